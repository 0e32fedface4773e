"""Kernel ridge regression with every row a centre, on the host; and choosing its settings.

One eigendecomposition gives the leave-one-out error of every penalty, so a search over the
kernel's widths on a sample of the rows takes only a few of them.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from accel.backends import Backend, linalg
from accel.core.rows import ArrayRows
from accel.models.kernel.gaussian import kernel_matrix
from accel.numerics.moments import ratio

_ALPHAS = np.logspace(-9, 2, 23)  # times the mean weight
_GAMMA_STEP = 2.5
_MAX_STEPS = 12
_MIN_GAIN = 0.002  # a share of the error that is worth another step
_FOUND = 0.9  # of the error of a constant
_MAX_TWINS = 10
_TWIN_DISTANCE = 0.2
_RELEVANCE_ROUNDS = 3
# Relevance is learnt from the rows that then judge it, so it must win by a share of the error:
# this much, and as much again for each input that it weighs in a hundred rows.
_RELEVANCE_GAIN = 0.02


class Sample(NamedTuple):
    """Distinct rows on the host. A row's twin would give it away when it is left out."""

    X: np.ndarray
    Y: np.ndarray  # the mean over each row's copies, less the model's offset
    weights: np.ndarray

    @classmethod
    def of(cls, rows: ArrayRows, offset: np.ndarray) -> "Sample":
        X, Y = rows.host_inputs(), rows.host_targets()
        weights = np.ones(len(X)) if rows.weights is None else rows.weights
        as_bytes = np.ascontiguousarray(X + 0.0).view(f"V{8 * X.shape[1]}").ravel()
        _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
        totals, sums = np.bincount(group, weights), np.zeros((len(first), Y.shape[1]))
        np.add.at(sums, group, weights[:, None] * (Y - offset))
        return cls(X[first], sums / totals[:, None], totals)

    def for_search(self) -> tuple["Sample", np.ndarray]:
        """With targets of one size, and without near twins either; and the targets' units."""
        unit = np.sqrt(np.average(self.Y**2, axis=0, weights=self.weights))
        Y, kept = ratio(self.Y, unit), np.ones(len(self.X), bool)
        if len(self.X) > 2 * _MAX_TWINS:
            Z = (self.X - self.X.mean(axis=0)) * np.sqrt(_metrics(self.X)[0])
            squares = np.vecdot(Z, Z)
            distances = np.maximum(squares + squares[:, None] - 2 * Z @ Z.T, 0)
            nearest = np.sort(np.partition(distances, _MAX_TWINS + 1)[:, : _MAX_TWINS + 2])[:, 1:]
            # Twins are far closer to each other than to the next row, and have the same targets.
            gaps = nearest[:, :-1] < _TWIN_DISTANCE**2 * nearest[:, 1:]
            reach = np.where(gaps, nearest[:, :-1], -1).max(axis=1)
            rows, twins = np.nonzero(np.tril(distances <= reach[:, None], -1))
            kept[rows[np.abs(Y[rows] - Y[twins]).max(axis=1, initial=0) < _TWIN_DISTANCE]] = False
        return Sample(self.X[kept], Y[kept], self.weights[kept]), unit


class Trial(NamedTuple):
    """The fit to a sample with these widths, at its best penalty."""

    error: float  # leave-one-out
    gamma: np.ndarray
    alpha: float
    weights: np.ndarray
    eigenvalues: np.ndarray  # of the weighted kernel matrix, ascending

    @property
    def has_neighbours(self) -> bool:
        """Whether the kernel still reaches from a row to several others."""
        return bool(self.eigenvalues[-1] > 8 * self.eigenvalues.mean())


def solve(sample: Sample, gamma: np.ndarray, alpha: float) -> np.ndarray:
    """The weight of each row's kernel."""
    matrix = kernel_matrix(sample.X, gamma)
    rounding = 4 * len(matrix) * np.finfo(float).eps
    matrix.flat[:: len(matrix) + 1] += np.maximum(alpha / sample.weights, rounding)
    return linalg.cholesky_solver(matrix)(sample.Y)


def search(
    backend: Backend, sample: Sample, gamma: np.ndarray | None, alpha: float | None
) -> Trial:
    """The trial with the least error. Either setting may be given."""
    alphas = _ALPHAS * sample.weights.mean() if alpha is None else np.array([alpha])
    trial = partial(_trial, backend, sample, alphas)
    if gamma is not None:
        return trial(gamma)
    starts = [trial(_normalised(sample.X, metric)) for metric in _metrics(sample.X)]
    baseline = float(sample.weights @ np.vecdot(sample.Y, sample.Y))
    best = _best_width(trial, min(starts, key=attrgetter("error")), baseline)
    count, width = sample.X.shape
    needed = 1 - _RELEVANCE_GAIN * (1 + 100 * width / count)
    for _ in range(_RELEVANCE_ROUNDS if width > 1 and needed > 0.5 else 0):
        other = trial(_by_relevance(sample, best))
        if not other.error < needed * best.error:
            break
        best = _best_width(trial, other, baseline)
    return best


def _trial(backend: Backend, sample: Sample, alphas: np.ndarray, gamma: np.ndarray) -> Trial:
    root = np.sqrt(sample.weights)[:, None]
    values, vectors = linalg.eigh(backend, root * kernel_matrix(sample.X, gamma) * root.T)
    inverses = 1 / (np.maximum(values, np.finfo(float).eps * values[-1]) + alphas[:, None])
    projected = vectors.T @ (root * sample.Y)
    duals = np.tensordot(vectors, inverses[:, :, None] * projected, (1, 1))  # rows, alphas, targets
    diagonals = (vectors * vectors) @ inverses.T
    errors = np.sum(np.vecdot(duals, duals) / diagonals**2, axis=0)
    best = np.flatnonzero(errors <= (1 + _MIN_GAIN / 2) * errors.min())[-1]  # the best conditioned
    return Trial(errors[best], gamma, float(alphas[best]), root * duals[:, best], values)


def _metrics(X: np.ndarray) -> list[np.ndarray]:
    """Weights for the inputs' squared distances: as for one unit, like pixels; and for many."""
    low, lower, upper, high = np.percentile(X, [0, 5, 95, 100], axis=0)
    spread = np.where(upper > lower, upper - lower, high - low)
    separate = ratio(1.0, spread) ** 2
    return [separate, 1.0 * (spread > 0)] if X.shape[1] > 1 else [separate]


def _normalised(X: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """The multiple of `metric` under which the typical pair of rows lies one apart."""
    half = len(X) // 2
    shuffled = X[np.random.default_rng(0).permutation(len(X))]
    distances = (shuffled[:half] - shuffled[half : 2 * half]) ** 2 @ metric
    return ratio(metric, float(np.median(distances))) if half else metric


def _best_width(trial: Callable[[np.ndarray], Trial], start: Trial, baseline: float) -> Trial:
    """Narrow the kernel while that helps, or else widen it. `baseline` is a constant's error."""
    best = start
    for factor in (_GAMMA_STEP, 1 / _GAMMA_STEP):
        other = start
        for _ in range(_MAX_STEPS):
            other = trial(other.gamma * factor)
            # A kernel too wide for fine detail finds nothing, and neither does the next.
            is_lost = factor > 1 and best.error > _FOUND * baseline and other.has_neighbours
            if other.error < (1 - _MIN_GAIN) * best.error:
                best = other
            elif not is_lost:
                break
        if best is not start:
            break
    return best


def _by_relevance(sample: Sample, fit: Trial) -> np.ndarray:
    """Widths under which an input counts by how steeply the fit depends on it."""
    Z = (sample.X - sample.X.mean(axis=0)) * np.sqrt(fit.gamma)
    kernel, squares = kernel_matrix(sample.X, fit.gamma), np.zeros(Z.shape[1])
    for weights in fit.weights.T[:, :, None]:
        slopes = kernel @ (weights * Z) - (kernel @ weights) * Z
        squares += sample.weights @ slopes**2
    relevance, variance = np.sqrt(squares), Z.var(axis=0)
    return fit.gamma * ratio(relevance * variance.sum(), float(relevance @ variance))
