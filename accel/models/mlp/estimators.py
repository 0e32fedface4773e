"""`MLPClassifier` and `MLPRegressor`: options and fitted attributes."""

import math
import numbers
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, to_numpy
from accel.core import options
from accel.core.rows import ArrayRows, Rows
from accel.core.state import Saved, State
from accel.estimator.base import Estimator
from accel.estimator.classifier import LogitClassifier
from accel.estimator.regressor import Regressor
from accel.models.mlp.network import Architecture, Network, float_type, initial_layers
from accel.models.mlp.scaling import standardisers, unscaled
from accel.models.mlp.training import TrainingOptions, hold_out, train
from accel.numerics.softmax import logit_count

_MAX_WEIGHTS = 1 << 28


class _MLP(Estimator):
    coefs_: Annotated[tuple[Array, ...], Saved(derived=True)]
    intercepts_: Annotated[tuple[Array, ...], Saved(derived=True)]
    compressed_columns_: Annotated[np.ndarray, Saved(derived=True)]
    loss_curve_: list[float]
    validation_loss_curve_: list[float] | None
    n_iter_: int
    best_iter_: int
    converged_: bool
    _network: Network

    _finds_non_finite = True
    _checks: ClassVar = {
        "activation": options.one_of("relu", "tanh"),
        "alpha": options.optional(options.number),
        "batch_size": options.or_auto(options.integer),
        "learning_rate": options.one_of("decaying", "constant"),
        "learning_rate_init": options.optional(options.positive),
        "max_iter": options.optional(options.integer),
        "tol": options.number,
        "n_iter_no_change": options.integer,
        "early_stopping": options.boolean,
        "validation_fraction": partial(options.number, above=True, below=1),
        "progress": options.boolean,
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        alpha: float | None = None,
        batch_size: int | str = "auto",
        learning_rate: str = "decaying",
        learning_rate_init: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-4,
        n_iter_no_change: int = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.progress = progress
        self.random_state = random_state

    def _fit(self, rows: Rows) -> dict[str, Any]:
        rows = rows.in_memory(type(self).__name__).for_many_passes()
        backend, rng = rows.backend, options.generator(self.random_state)
        split, (inputs, targets) = self._split(rows, rng), standardisers(rows)
        kept, dtype = np.flatnonzero(inputs.scaling.unit), float_type(backend, rows.dtype)
        classes = rows.targets if targets is None else 0
        sizes = self._sizes(len(kept), logit_count(classes) or rows.targets)

        Z = inputs.applied(backend, rows.X, dtype, kept)
        if targets is None:
            Y = backend.asarray(rows.Y)
        else:
            Y = targets.applied(backend, rows.Y, dtype, np.arange(rows.targets))
        architecture, layers = Architecture(self.activation, classes), initial_layers(sizes, rng)
        result, stopping = train(
            backend, architecture, layers, (Z, Y), rows.weights, split, self._options(sizes), rng
        )
        result.warn()
        network = unscaled(self.activation, result.x, inputs, targets)
        return {"_network": network} | _readable(network) | result.attributes() | stopping

    def _state(self) -> dict[str, Any]:
        return {"network": self._network.to_state()}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        if state.value("one_target", bool) or "classes" in state.sizes:
            state.size("outputs", logit_count(state.sizes.get("classes", 1)))
        network = Network.from_state(state.section("network"))
        return {"_network": network} | _readable(network)

    def _split(
        self, rows: ArrayRows, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        used = np.arange(rows.count()) if rows.weights is None else np.flatnonzero(rows.weights)
        labels = None if rows.classes is None else to_numpy(rows.Y).astype("intp")
        if labels is not None and not np.ptp(labels[used]):
            raise InputError("only 1 class has any weight; a classifier needs two or more")
        if not self.early_stopping:
            return used, None
        return hold_out(used, labels, self.validation_fraction, rng)

    def _sizes(self, inputs: int, outputs: int) -> list[int]:
        hidden = self.hidden_layer_sizes
        hidden = hidden if isinstance(hidden, list | tuple | np.ndarray) else [hidden]
        if not all(isinstance(units, numbers.Integral) and int(units) > 0 for units in hidden):
            raise InputError(
                f"hidden_layer_sizes is {self.hidden_layer_sizes!r}; need a whole number, 1 or "
                "more, for each hidden layer"
            )
        sizes = [inputs, *map(int, hidden), outputs]
        if (weights := sum(a * b for a, b in pairwise(sizes))) > _MAX_WEIGHTS:
            raise InputError(
                f"hidden_layer_sizes={self.hidden_layer_sizes!r} makes {weights:,} weights; the "
                f"limit is {_MAX_WEIGHTS:,}"
            )
        return sizes

    def _options(self, sizes: list[int]) -> TrainingOptions:
        # Adam moves every weight by about the rate, and a wide layer adds up many such moves.
        rate = self.learning_rate_init or min(0.01, 0.1 / math.sqrt(max(sizes[:-1])))
        return TrainingOptions(
            alpha=self.alpha,
            batch_size=200 if isinstance(self.batch_size, str) else self.batch_size,
            decaying=self.learning_rate == "decaying",
            rate=rate,
            max_iter=self.max_iter,
            tol=self.tol,
            patience=self.n_iter_no_change,
            progress=self.progress,
            verify=self.learning_rate_init is not None or len(sizes) == 2,
        )


def _readable(network: Network) -> dict[str, Any]:
    """The fitted attributes that show a network in the caller's units."""
    layers = list(network.layers)
    layers[1] = layers[1] - network.centre @ layers[0]
    return {
        "coefs_": tuple(layers[::2]),
        "intercepts_": tuple(layers[1::2]),
        "compressed_columns_": network.compressed_columns(),
    }


class MLPRegressor(_MLP, Regressor):
    """A multilayer perceptron trained by Adam on squared error. `X` and `y` need no scaling.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(100,)
        The units in each hidden layer.
    activation : {"relu", "tanh"}, default="relu"
    alpha : float, default=None
        The L2 penalty, as in scikit-learn but on the scaled data. None chooses it from the size of
        the data and, for regression, the residuals.
    batch_size : int or "auto", default="auto"
        Rows in a step. "auto" is 200.
    learning_rate : {"decaying", "constant"}, default="decaying"
        "decaying" falls linearly to zero at `max_iter`, and halves whenever the loss stalls.
    learning_rate_init : float, default=None
        The first step size. None means `0.1 / sqrt(inputs of the widest layer)`, at most 0.01.
    max_iter : int, default=None
        The most epochs. None means 200, or 20,000 steps if that is more.
    tol : float, default=1e-4
        The least fall in the loss that counts as progress.
    n_iter_no_change : int, default=10
        Stop after this many readings of the loss without progress. A reading is an epoch, or 20
        steps if that is more.
    early_stopping : bool, default=False
        Read the loss on held-out rows, and keep the weights for which it was least.
    validation_fraction : float, default=0.1
        The share of rows that is held out; for a classifier, of each class.
    progress : bool, default=False
        Show a progress bar on standard error.
    random_state : int or numpy.random.Generator, default=None
        A seed gives one model on every backend, up to rounding, which grows over a long run.

    Attributes
    ----------
    coefs_, intercepts_ : tuple of arrays
        Each layer's weights `(inputs, units)` and biases `(units,)`, in the units of the data.
    compressed_columns_ : ndarray of int
        The inputs whose outliers are shrunk before the first layer.
    loss_curve_ : list of float
        Each epoch's mean loss, without the penalty; for regression, on standardised targets.
    validation_loss_curve_ : list of float or None
        The same on the held-out rows.
    n_iter_, best_iter_ : int
        The epochs run, and the epoch whose weights were kept.
    converged_ : bool
        Whether the loss levelled off.

    Notes
    -----
    Training keeps a scaled copy of `X` on the device: in float32 for float32 and 8- or 16-bit
    inputs, else in float64. Weighting a row is not exactly repeating it, since the batches differ.

    Examples
    --------
    >>> from accel.models import MLPRegressor
    >>> year = np.linspace(2000, 2010, 100)[:, None]
    >>> sales = 50_000 + 100 * (year[:, 0] - 2005) ** 2
    >>> model = MLPRegressor((16,), random_state=0).fit(year, sales)
    >>> model.score(year, sales) > 0.99
    True
    """

    def _predict(self, backend: Backend, X: Array) -> Array:
        return self._network.predict(backend, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class MLPClassifier(_MLP, LogitClassifier):
    """A multilayer perceptron trained by Adam on cross-entropy. `X` needs no scaling.

    Each row has one label.

    Parameters
    ----------
    hidden_layer_sizes, activation, alpha, batch_size, learning_rate, learning_rate_init, max_iter
        As for `MLPRegressor`.
    tol, n_iter_no_change, early_stopping, validation_fraction, progress, random_state
        As for `MLPRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coefs_, intercepts_, compressed_columns_, loss_curve_, validation_loss_curve_
        As for `MLPRegressor`.
    n_iter_, best_iter_, converged_
        As for `MLPRegressor`.

    Examples
    --------
    >>> from accel.models import MLPClassifier
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    >>> model = MLPClassifier((16,), random_state=0).fit(X, X[:, 0] * X[:, 1] > 0)
    >>> model.predict([[0.5, 0.5], [0.5, -0.5]])
    array([ True, False])
    """

    def _logits(self, backend: Backend, X: Array) -> Array:
        return self._network.predict(backend, X)
