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
    """A multilayer perceptron trained by Adam on squared error. X and y need no scaling.

    Options:
        hidden_layer_sizes, activation: the units in each hidden layer; "relu" or "tanh".
        alpha: a batch's summed loss gains `alpha / 2` times the squared weights on scaled data. By
            default it is chosen from the number of rows and, for regression, the residuals.
        batch_size: rows in a step; "auto" is 200.
        learning_rate_init: the first step size; by default smaller for wider layers.
        learning_rate: "decaying" falls linearly to zero at `max_iter`, and halves whenever the loss
            stalls; or "constant".
        max_iter: most epochs; by default 200, or 20,000 steps if that is more.
        tol, n_iter_no_change: stop once that many readings of the loss fail to lower it by `tol`.
            A reading is an epoch, or 20 steps if that is more.
        early_stopping: read the loss on a held-out `validation_fraction` of the rows, and keep the
            weights for which it was least.
        progress: show a progress bar on standard error.

    After `fit`: `coefs_` and `intercepts_` in the caller's units, `loss_curve_` and
    `validation_loss_curve_` (mean loss in each epoch, without the penalty), `n_iter_`,
    `best_iter_` (the epoch whose weights were kept) and `converged_`.
    """

    def _predict(self, backend: Backend, X: Array) -> Array:
        return self._network.predict(backend, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class MLPClassifier(_MLP, LogitClassifier):
    """A multilayer perceptron trained by Adam on cross-entropy. X needs no scaling.

    Takes the options of `MLPRegressor`, and has its attributes and `classes_`.
    """

    def _logits(self, backend: Backend, X: Array) -> Array:
        return self._network.predict(backend, X)
