"""The epochs of a network's training: the step's decay, held-out rows, and when to stop."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from accel._errors import ConvergenceWarning, InputError, warn
from accel.backends import Array, Backend, to_numpy
from accel.models.mlp.adam import Adam
from accel.models.mlp.baseline import linear_baseline
from accel.models.mlp.network import Design, row_losses
from accel.numerics.optimize.driver import Plateau, diverged, warn_unconverged

# The loss is read over at least this many steps: fewer say little, however many epochs they are.
_STRETCH = 20
_LEAST_EPOCHS, _LEAST_STEPS = 200, 20_000  # the default allowance
_FEW_ROWS = 50  # added to their count, so that a tiny exact table is not taken for noise
_REGRESSION_PRIOR = 20
# As multiples of the loss of a network that ignores its inputs:
_BLOW_UP = 20
_MARGIN, _CONVEX_MARGIN = 0.05, 0.005  # by which a linear model must be better
_BASELINE_ROWS = 5000


class Options(NamedTuple):
    alpha: float | None
    batch_size: int
    decaying: bool
    rate: float
    max_iter: int | None
    tol: float
    patience: int
    progress: bool
    doubted: (
        bool  # a level loss may be due to the caller's rate, or hide a convex problem's optimum
    )


class Trained(NamedTuple):
    layers: list[np.ndarray]
    losses: list[float]
    held_out_losses: list[float]
    best_iter: int
    converged: bool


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
        size = backend.block_rows(8 * sum(x.shape[0] for x in layers[::2]), 256)
        each = backend.map_blocks(row_losses, self.adam.design, self.data, layers, rows=size)
        self.losses.append(float(np.average(to_numpy(each), weights=self.weights)))
        if not self.best_iter or self.losses[-1] < self.losses[self.best_iter - 1]:
            self.best, self.best_iter = _snapshot(self.adam), len(self.losses)


def _snapshot(adam: Adam) -> list[np.ndarray]:
    return [np.array(adam.backend.to_numpy(layer)) for layer in adam.layers]


def train(
    backend: Backend,
    design: Design,
    layers: list[np.ndarray],
    data: Sequence[Array],
    weights: np.ndarray | None,
    split: tuple[np.ndarray, np.ndarray | None],
    options: Options,
    rng: np.random.Generator,
) -> Trained:
    """Train on the first rows of `split`, watching the loss on the second if there are any."""
    (rows, held), dtype = split, backend.dtype_of(data[0])
    batch = min(options.batch_size, len(rows))
    shares = None if weights is None else backend.asarray(weights / weights[rows].mean(), dtype)
    adam = Adam(backend, design, layers, (*data, shares), batch)
    held_out = None if held is None else _HeldOut(adam, held, weights)

    steps = -(-len(rows) // batch)
    stretch = -(-_STRETCH // steps)  # in epochs
    epochs = options.max_iter or max(_LEAST_EPOCHS, _LEAST_STEPS // steps)
    plateau, rate = Plateau(options.tol, 1.0), options.rate
    losses: list[float] = []
    with _progress_bar(epochs, options.progress) as bar:
        while len(losses) < epochs and plateau.stalled < options.patience:
            left = 1 - (len(losses) + np.arange(steps) / steps) / epochs
            rates = rate * left if options.decaying else np.full(steps, rate)
            if options.alpha is None:
                penalty = _penalty(design, layers, len(rows), losses)
            else:
                penalty = options.alpha / batch
            losses.append(adam.run(rng.permutation(rows), rates, penalty) / len(rows))
            if not np.isfinite(losses[-1]):
                raise diverged(options.rate)
            if held_out:
                held_out.score()
            if len(losses) % stretch == 0:
                recent = held_out.losses[-stretch:] if held_out else losses[-stretch:]
                plateau.observe(min(recent) if held_out else sum(recent) / stretch)
                rate /= 2 if options.decaying and plateau.stalled > 1 else 1
            if bar is not None:
                bar.set_postfix_str(f"loss {losses[-1]:.4g}", refresh=False)
                bar.update()
    if losses[-1] > 10 * max(_useless(design, len(layers[-1])), min(losses)):
        raise diverged(options.rate)
    converged = plateau.stalled >= options.patience
    if not converged:
        warn_unconverged(epochs, f"the loss {losses[-1]:.6g} has not levelled off")
    elif options.doubted and _fell_short(adam, rows, weights, losses, penalty):
        converged = False
        warn(
            ConvergenceWarning,
            f"the fit has not converged: the loss stalled at {losses[-1]:.6g}, far from its "
            f"minimum, with learning_rate_init={options.rate:g}; try another rate, or the default",
        )
    if held_out:
        return Trained(held_out.best, losses, held_out.losses, held_out.best_iter, converged)
    return Trained(_snapshot(adam), losses, [], len(losses), converged)


def _fell_short(
    adam: Adam, rows: np.ndarray, weights: np.ndarray | None, losses: list[float], penalty: float
) -> bool:
    """Whether training blew up and never recovered, or ended worse than a linear model would.

    Too long a step kills the units, and too short a one goes nowhere; both leave the loss level.
    """
    backend, design, layers = adam.backend, adam.design, adam.layers
    useless = _useless(design, layers[-1].shape[0])
    widths = [biases.shape[0] for biases in layers[1::2]]
    if len(widths) > 1 and max(losses) > _BLOW_UP * useless and losses[-1] > useless / 2:
        return True
    if min(widths[:-1], default=math.inf) < 2 * widths[-1]:  # too narrow to be linear
        return False
    rows = rows[:: len(rows) // _BASELINE_ROWS + 1]
    weights = None if weights is None else weights[rows]
    Z, Y = (backend.take_rows(x, backend.asarray(rows.copy())) for x in adam.data[:2])
    own = np.average(to_numpy(row_losses(backend, design, Z, Y, *layers)), weights=weights)
    linear, norm = linear_baseline(to_numpy(Z), to_numpy(Y), weights, bool(design.classes))
    # A deep network needs weights whose squares add up to about this to be that linear model.
    squares = (
        norm**2 if len(widths) == 1 else 2 * len(widths) * max(norm, norm ** (2 / len(widths)))
    )
    margin = _CONVEX_MARGIN if len(widths) == 1 else _MARGIN
    return bool(own > linear + penalty * squares / 2 + margin * useless)


def _useless(design: Design, outputs: int) -> float:
    """The loss of a network that ignores its inputs."""
    return float(np.log(design.classes)) if design.classes else outputs / 2


def _penalty(design: Design, layers: list[np.ndarray], count: int, losses: list[float]) -> float:
    """The default penalty: a Gaussian prior on the weights, which more rows outweigh.

    Rows fill a space of few inputs densely and support sharper bends, so there it is weaker.
    """
    prior = min(1.0, len(layers[0]) ** 1.5 / 20) / (count + _FEW_ROWS)
    if design.classes:
        return prior
    # Squared error is a likelihood only once it is divided by the variance of the noise.
    noise = min(2 * losses[-1] / len(layers[-1]), 1.0) if losses else 0.0
    return _REGRESSION_PRIOR * noise * prior


def _progress_bar(epochs: int, wanted: bool) -> Any:
    if not wanted:
        return nullcontext()
    from tqdm import tqdm

    return tqdm(total=epochs, unit="epoch", desc="training")
