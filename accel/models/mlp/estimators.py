"""`MLPClassifier` and `MLPRegressor`: options and fitted attributes."""

import math
import numbers
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, computing, to_numpy
from accel.core import validation
from accel.core.rows import Rows, require_in_memory, require_two_classes, training_rows
from accel.core.state import Saved, State
from accel.estimator.base import Estimator, Regressor
from accel.models.mlp.network import Design, Network, float_type, initial_layers
from accel.models.mlp.scaling import input_scaling, target_scaling, unscaled
from accel.models.mlp.training import Options, Trained, hold_out, train
from accel.numerics.columns import uploaded
from accel.numerics.softmax import LogitClassifier, logit_count

_MOST_WEIGHTS = 1 << 28


class _MLP(Estimator):
    coefs_: Annotated[tuple[Array, ...], Saved(derived=True)]
    intercepts_: Annotated[tuple[Array, ...], Saved(derived=True)]
    compressed_columns_: Annotated[np.ndarray, Saved(derived=True)]
    loss_curve_: list[float]
    validation_loss_curve_: list[float] | None
    n_iter_: int
    best_iter_: int
    converged_: bool
    _target: str
    _network: Network
    _flat: bool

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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train from new random weights on `X` of shape `(samples, features)`."""
        validation.choice("activation", self.activation, "relu", "tanh")
        with training_rows(X, y, sample_weight, self._target) as rows:
            require_in_memory(rows, type(self).__name__)
            require_two_classes(rows)
            rng = validation.generator(self.random_state)
            split = self._split(rows, rng)
            with uploaded(rows) if rows.backend.is_gpu else nullcontext(rows) as kept:
                network, trained = self._train(kept, split, rng)
            self._set_fitted(
                rows.width,
                rows.names,
                **_readable(network, rows.backend.export),
                loss_curve_=trained.losses,
                validation_loss_curve_=trained.held_out_losses or None,
                n_iter_=len(trained.losses),
                best_iter_=trained.best_iter,
                converged_=trained.converged,
                _network=network,
                _flat=rows.flat,
                **{} if rows.classes is None else {"classes_": rows.classes},
            )
        return self

    def _state(self) -> dict[str, Any]:
        return {"network": self._network.to_state(), "one_target": self._flat}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        one_target = state.value("one_target", bool)
        if one_target or "classes" in state.sizes:
            state.size("outputs", logit_count(state.sizes.get("classes", 1)))
        network = Network.from_state(state.section("network"))
        return {"_network": network, "_flat": one_target} | _readable(network, np.asarray)

    def _split(self, rows: Rows, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        used = np.arange(rows.count()) if rows.weights is None else np.flatnonzero(rows.weights)
        labels = None if rows.classes is None else to_numpy(rows.Y).astype("intp")
        if labels is not None and not np.ptp(labels[used]):
            raise InputError("only 1 class has any weight; a classifier needs two or more")
        if not validation.choice("early_stopping", self.early_stopping, False, True):
            return used, None
        share = validation.number(
            "validation_fraction", self.validation_fraction, above=True, below=1
        )
        return hold_out(used, labels, share, rng)

    def _train(self, rows: Rows, split: Any, rng: np.random.Generator) -> tuple[Network, Trained]:
        backend, classes = rows.backend, 0 if rows.classes is None else rows.targets
        inputs, targets = input_scaling(rows), None if classes else target_scaling(rows)
        kept, dtype = np.flatnonzero(inputs.scale), float_type(backend, rows.dtype)
        sizes = self._sizes(len(kept), 1 if classes == 2 else rows.targets)
        options = self._options(sizes)
        Z = inputs.applied(backend, rows.X, dtype, kept)
        if targets is None:
            Y = backend.asarray(rows.Y)
        else:
            Y = targets.applied(backend, rows.Y, dtype, np.arange(rows.targets))
        design, layers = Design(self.activation, classes), initial_layers(sizes, rng)
        trained = train(backend, design, layers, (Z, Y), rows.weights, split, options, rng)
        return unscaled(self.activation, trained.layers, inputs, targets), trained

    def _sizes(self, inputs: int, outputs: int) -> list[int]:
        hidden = self.hidden_layer_sizes
        hidden = hidden if isinstance(hidden, list | tuple | np.ndarray) else [hidden]
        if not all(isinstance(units, numbers.Integral) and int(units) > 0 for units in hidden):
            raise InputError(
                f"hidden_layer_sizes is {self.hidden_layer_sizes!r}; need a whole number, 1 or "
                "more, for each hidden layer"
            )
        sizes = [inputs, *map(int, hidden), outputs]
        if (weights := sum(a * b for a, b in pairwise(sizes))) > _MOST_WEIGHTS:
            raise InputError(
                f"hidden_layer_sizes={self.hidden_layer_sizes!r} makes {weights:,} weights; the "
                f"limit is {_MOST_WEIGHTS:,}"
            )
        return sizes

    def _options(self, sizes: list[int]) -> Options:
        alpha, batch, rate = self.alpha, self.batch_size, self.learning_rate_init
        schedule = validation.choice("learning_rate", self.learning_rate, "decaying", "constant")
        # Adam moves every weight by about the rate, and a wide layer adds up many such moves.
        rate = min(0.01, 0.1 / math.sqrt(max(sizes[:-1]))) if rate is None else rate
        return Options(
            alpha=None if alpha is None else validation.number("alpha", alpha),
            batch_size=200 if str(batch) == "auto" else validation.whole("batch_size", batch),
            decaying=schedule == "decaying",
            rate=validation.number("learning_rate_init", rate, above=True),
            max_iter=None if self.max_iter is None else validation.whole("max_iter", self.max_iter),
            tol=validation.number("tol", self.tol),
            patience=validation.whole("n_iter_no_change", self.n_iter_no_change),
            progress=bool(validation.choice("progress", self.progress, False, True)),
            doubted=self.learning_rate_init is not None or len(sizes) == 2,
        )

    def _outputs(self, backend: Backend, X: Any) -> Array:
        X = self._query(backend, X)
        return self._network.predict(backend, X)


def _readable(network: Network, export: Callable[[np.ndarray], Array]) -> dict[str, Any]:
    """The fitted attributes that show a network in the caller's units."""
    layers = list(network.layers)
    layers[1] = layers[1] - network.centre @ layers[0]
    layers = [export(layer.copy()) for layer in layers]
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

    _target = "numbers"

    def predict(self, X: Any) -> Array:
        """The fitted value of each row: float32 for inputs that it holds exactly, else float64."""
        with computing(X=X) as backend:
            predicted = self._outputs(backend, X)
            return predicted[:, 0] if self._flat else predicted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class MLPClassifier(_MLP, LogitClassifier):
    """A multilayer perceptron trained by Adam on cross-entropy. X needs no scaling.

    Takes the options of `MLPRegressor`, and has its attributes and `classes_`.
    """

    _target = "labels"

    def _logits(self, backend: Backend, X: Any) -> Array:
        return self._outputs(backend, X)
