"""The epochs of a network's training: the step's decay, held-out rows, and when to stop."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, to_numpy
from accel.models.mlp.adam import Adam
from accel.models.mlp.baseline import linear_baseline
from accel.models.mlp.network import Architecture, row_losses
from accel.numerics.optimize.driver import Result, Step, diverged, minimise
from accel.numerics.optimize.plateau import Plateau

# The loss is read over at least this many steps: fewer say little, however many epochs they are.
_MIN_STEPS_PER_READING = 20
_MIN_EPOCHS, _MIN_STEPS = 200, 20_000  # the default allowance
_FEW_ROWS = 50  # added to their count, so that a tiny exact table is not taken for noise
_REGRESSION_PRIOR = 20
# As multiples of the loss of a network that ignores its inputs:
_BLOW_UP = 20
_MARGIN, _CONVEX_MARGIN = 0.05, 0.005  # by which a linear model must be better
_BASELINE_ROWS = 5000


class TrainingOptions(NamedTuple):
    alpha: float | None
    batch_size: int
    decaying: bool
    rate: float
    max_iter: int | None
    tol: float
    patience: int
    progress: bool
    # A level loss may be due to the caller's rate, or hide a convex problem's optimum.
    verify: bool


def hold_out(
    rows: np.ndarray, labels: np.ndarray | None, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, and rows to hold out: the same share of each class, but never all."""
    rows = rng.permutation(rows)
    groups = np.zeros(len(rows), "int32") if labels is None else labels[rows]
    by_group = np.argsort(groups, kind="stable")
    rows, groups = rows[by_group], groups[by_group]
    held = np.diff(np.floor(np.arange(len(rows) + 1) * fraction + 0.5)) > 0
    held &= np.diff(groups, prepend=-1) == 0
    if not held.any():
        raise InputError(
            f"validation_fraction={fraction:g} holds out none of the {len(rows)} sample(s); "
            "use more rows, a larger fraction, or early_stopping=False"
        )
    return np.sort(rows[~held]), np.sort(rows[held])


class _HeldOut:
    """Scores the network on the held-out rows, and remembers its best weights."""

    def __init__(self, adam: Adam, rows: np.ndarray, weights: np.ndarray | None) -> None:
        backend, index = adam.backend, adam.backend.asarray(rows)
        self.adam, self.weights = adam, None if weights is None else weights[rows]
        self.data = [backend.take_rows(x, index) for x in adam.data[:2]]
        self.losses: list[float] = []
        self.best, self.best_iter = _snapshot(adam), 0

    def score(self) -> None:
        backend, layers = self.adam.backend, self.adam.layers
        row_bytes = 8 * sum(x.shape[0] for x in layers[::2])
        each = backend.map_blocks(
            row_losses, self.adam.architecture, self.data, layers, row_bytes=row_bytes, min_rows=256
        )
        self.losses.append(float(np.average(to_numpy(each), weights=self.weights)))
        if not self.best_iter or self.losses[-1] < self.losses[self.best_iter - 1]:
            self.best, self.best_iter = _snapshot(self.adam), len(self.losses)


def _snapshot(adam: Adam) -> list[np.ndarray]:
    return [np.array(adam.backend.to_numpy(layer)) for layer in adam.layers]


def train(
    backend: Backend,
    architecture: Architecture,
    layers: list[np.ndarray],
    data: Sequence[Array],
    weights: np.ndarray | None,
    split: tuple[np.ndarray, np.ndarray | None],
    options: TrainingOptions,
    rng: np.random.Generator,
) -> tuple[Result, dict[str, Any]]:
    """Train on the first rows of `split`, watching the loss on the second if there are any.

    Returns a result whose `x` is the layers, and the fitted attributes of early stopping.
    """
    (rows, held), dtype = split, backend.dtype_of(data[0])
    batch = min(options.batch_size, len(rows))
    shares = None if weights is None else backend.asarray(weights / weights[rows].mean(), dtype)
    adam = Adam(backend, architecture, layers, (*data, shares), batch)
    held_out = None if held is None else _HeldOut(adam, held, weights)
    steps = -(-len(rows) // batch)
    epochs = options.max_iter or max(_MIN_EPOCHS, _MIN_STEPS // steps)

    def penalty(loss: float) -> float:
        if options.alpha is None:
            return _default_penalty(architecture, layers, len(rows), loss)
        return options.alpha / batch

    def each_epoch() -> Iterator[Step]:
        plateau = Plateau(
            -(-_MIN_STEPS_PER_READING // steps), options.tol, 1.0, min if held_out else None
        )
        loss = 0.0
        for k in range(epochs):
            rates = np.full(steps, options.rate)
            if options.decaying:
                rates *= plateau.damping * (1 - (k + np.arange(steps) / steps) / epochs)
            loss = adam.run(rng.permutation(rows), rates, penalty(loss)) / len(rows)
            if held_out:
                held_out.score()
            plateau.observe(held_out.losses[-1] if held_out else loss)
            yield Step(None, [loss], done=plateau.stalled >= options.patience)

    with _progress_bar(epochs, options.progress) as show:
        result = minimise(each_epoch(), epochs, learning_rate=options.rate, callback=show)
    losses = result.losses
    if losses[-1] > 10 * max(_useless(architecture, len(layers[-1])), min(losses)):
        raise diverged(options.rate)
    verify = result.converged and options.verify
    if verify and _fell_short(adam, rows, weights, losses, penalty(losses[-1])):
        result = result.failed(
            f"the loss stalled at {losses[-1]:.6g}, far from its minimum, with "
            f"learning_rate_init={options.rate:g}; try another rate, or the default"
        )
    stopping = {
        "validation_loss_curve_": held_out.losses if held_out else None,
        "best_iter_": held_out.best_iter if held_out else len(losses),
    }
    return result._replace(x=held_out.best if held_out else _snapshot(adam)), stopping


def _fell_short(
    adam: Adam, rows: np.ndarray, weights: np.ndarray | None, losses: list[float], penalty: float
) -> bool:
    """Whether training blew up and never recovered, or ended worse than a linear model would.

    Too long a step kills the units, and too short a one goes nowhere; both leave the loss level.
    """
    backend, architecture, layers = adam.backend, adam.architecture, adam.layers
    useless = _useless(architecture, layers[-1].shape[0])
    widths = [biases.shape[0] for biases in layers[1::2]]
    if len(widths) > 1 and max(losses) > _BLOW_UP * useless and losses[-1] > useless / 2:
        return True
    if min(widths[:-1], default=math.inf) < 2 * widths[-1]:  # too narrow to be linear
        return False
    rows = rows[:: len(rows) // _BASELINE_ROWS + 1]
    weights = None if weights is None else weights[rows]
    Z, Y = (backend.take_rows(x, backend.asarray(rows.copy())) for x in adam.data[:2])
    own = np.average(to_numpy(row_losses(backend, architecture, Z, Y, layers)), weights=weights)
    linear, norm = linear_baseline(to_numpy(Z), to_numpy(Y), weights, bool(architecture.classes))
    # A deep network needs weights whose squares add up to about this to be that linear model.
    squares = (
        norm**2 if len(widths) == 1 else 2 * len(widths) * max(norm, norm ** (2 / len(widths)))
    )
    margin = _CONVEX_MARGIN if len(widths) == 1 else _MARGIN
    return bool(own > linear + penalty * squares / 2 + margin * useless)


def _useless(architecture: Architecture, outputs: int) -> float:
    """The loss of a network that ignores its inputs."""
    return float(np.log(architecture.classes)) if architecture.classes else outputs / 2


def _default_penalty(
    architecture: Architecture, layers: list[np.ndarray], count: int, loss: float
) -> float:
    """A Gaussian prior on the weights, which more rows outweigh.

    Rows fill a space of few inputs densely and support sharper bends, so there it is weaker.
    """
    prior = min(1.0, len(layers[0]) ** 1.5 / 20) / (count + _FEW_ROWS)
    if architecture.classes:
        return prior
    # Squared error is a likelihood only once it is divided by the variance of the noise.
    noise = min(2 * loss / len(layers[-1]), 1.0)
    return _REGRESSION_PRIOR * noise * prior


@contextmanager
def _progress_bar(epochs: int, wanted: bool) -> Iterator[Callable[[Result], None] | None]:
    if not wanted:
        yield None
        return
    from tqdm import tqdm

    def show(result: Result) -> None:
        bar.set_postfix_str(f"loss {result.losses[-1]:.4g}", refresh=False)
        bar.update()

    with tqdm(total=epochs, unit="epoch", desc="training") as bar:
        yield show
