"""Least squares for a trend plus sinusoids: Newton's method on the frequencies alone.

For given frequencies the rest is linear, and is solved exactly (variable projection). Frequencies
are in cycles over the span of the points, and `t` runs from -1/2 to 1/2.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, for_many_passes
from accel.numerics.rank import EPS

_LONGEST_STEP = 0.25  # cycles: a step stays on the peak where it began
_SETTLED = 1e-10  # the share of the loss that a step must promise to be worth checking
_NEGLIGIBLE = 1e-14  # an eigenvalue of the Gram matrix, whose diagonal is about 1
# Frequencies closer than this many cycles have merged: their amplitudes grow without bound.
MERGED = 0.01


class Fit(NamedTuple):
    """The best linear weights for these frequencies, and the loss as a function of them."""

    cycles: np.ndarray
    linear: np.ndarray  # the trend's weights, then the cosines', then the sines'
    loss: float  # the weighted mean of the squared residuals
    descent: np.ndarray  # minus half the loss's gradient
    curvature: np.ndarray  # half its Hessian
    outer: np.ndarray  # the part of that which Gauss-Newton uses, never negative
    gram: np.ndarray  # of the linear terms
    # Those terms by the waves' derivatives in their frequencies, and the derivatives by themselves.
    jacobian_products: tuple[np.ndarray, np.ndarray]
    converged: bool = True
    steps: int = 0

    @property
    def waves(self) -> np.ndarray:
        """The weights of the cosines and of the sines, as two rows."""
        return self.linear[len(self.linear) - 2 * len(self.cycles) :].reshape(2, -1)

    @property
    def rounding(self) -> float:
        """The loss that rounding alone would leave, mostly that of the phases."""
        sizes = np.abs(self.linear).sum() + np.hypot(*self.waves) @ self.cycles * math.pi
        return float(4 * EPS * (1 + sizes)) ** 2


class _Curve(NamedTuple):
    cycles: Array
    linear: Array


@dataclass(frozen=True, eq=False)
class Points:
    """Places `t`, targets `y` within ±1, weights adding up to 1."""

    backend: Backend
    t: Array
    y: Array
    w: Array
    degree: int  # of the trend

    @classmethod
    def of(
        cls, backend: Backend, t: np.ndarray, y: np.ndarray, w: np.ndarray, degree: int
    ) -> "Points":
        backend, (t, y, w) = for_many_passes(backend, t, y, w / w.sum())
        return cls(backend, t, y, w, degree)

    def some(self, index: np.ndarray) -> "Points":
        t, y, w = (self.backend.to_numpy(x)[index] for x in (self.t, self.y, self.w))
        return Points.of(self.backend, t, y, w, self.degree)

    def residual(self, fit: Fit) -> Array:
        curve, row_bytes = _Curve(fit.cycles, fit.linear), 24 * len(fit.linear)
        return self.backend.map_blocks(
            _residual, self.degree, [self.t, self.y], curve, row_bytes=row_bytes, min_rows=256
        )

    def solve(self, cycles: np.ndarray, guess: np.ndarray | None = None) -> Fit:
        """One pass. It sums the residual of `guess`, so that a close fit cancels no digits."""
        size = self.degree + 1 + 2 * len(cycles)
        guess = np.zeros(size) if guess is None else guess
        curve, row_bytes = _Curve(cycles, guess), 24 * (size + 4 * len(cycles))
        (total,) = self.backend.sum_blocks(
            _products,
            self.degree,
            [self.t, self.y],
            self.w,
            curve,
            row_bytes=row_bytes,
            min_rows=256,
        )
        return _project(total, cycles, guess)

    def refine(self, fit: Fit, low: np.ndarray, high: np.ndarray, max_iter: int) -> Fit:
        """Move each frequency within its bounds to the nearest minimum of the loss."""
        for steps in range(max_iter):
            step = _newton_step(fit, low, high)
            promised = float(step @ fit.descent)
            if promised <= _SETTLED * fit.loss + fit.rounding:
                # The loss can no longer judge a step, but the gradient still knows the way.
                last = self.solve(np.clip(fit.cycles + step, low, high), fit.linear)
                harmless = last.loss <= fit.loss * (1 + _SETTLED) + fit.rounding
                return (last if harmless else fit)._replace(steps=steps + 1)
            step *= min(1, _LONGEST_STEP / np.abs(step).max())
            for _ in range(12):
                trial = self.solve(np.clip(fit.cycles + step, low, high), fit.linear)
                if trial.loss < fit.loss:
                    break
                step /= 4
            else:
                stuck = promised > 1e-6 * fit.loss + 1e4 * fit.rounding
                return fit._replace(converged=not stuck, steps=steps + 1)
            fit = trial
            if merged(fit, low < high):
                return fit._replace(converged=False, steps=steps + 1)
        return fit._replace(converged=False, steps=max_iter)


def forecast_loss(fit: Fit) -> float:
    """The loss that one more Newton step promises."""
    unbounded = np.full(len(fit.cycles), np.inf)
    return fit.loss - float(_newton_step(fit, -unbounded, unbounded) @ fit.descent)


def merged(fit: Fit, free: np.ndarray) -> bool:
    """Whether a free frequency has run into another."""
    gaps = np.abs(fit.cycles[:, None] - fit.cycles) + np.eye(len(free))
    return bool((gaps[free] < MERGED).any())


def linear_terms(backend: Backend, degree: int, t: Array, cycles: Array) -> Array:
    """One row for each linear term."""
    xp, angle = backend.xp, (math.tau * cycles)[:, None] * t
    powers = [xp.ones_like(t)]
    for _ in range(degree):
        powers.append(powers[-1] * (2 * t))
    return xp.concat([xp.stack(powers), xp.cos(angle), xp.sin(angle)], axis=0)


def _residual(backend: Backend, degree: int, t: Array, y: Array, curve: _Curve) -> Array:
    return y - curve.linear @ linear_terms(backend, degree, t, curve.cycles)


def _products(backend: Backend, degree: int, t: Array, y: Array, w: Array, curve: _Curve) -> Any:
    """The Gram matrix of the terms, the residual, and the waves times 2πt and its square."""
    root = backend.xp.sqrt(w)
    terms = linear_terms(backend, degree, t, curve.cycles)
    residual = (y - curve.linear @ terms) * root
    terms *= root
    once = terms[degree + 1 :, :] * (math.tau * t)
    rows = backend.xp.concat([terms, residual[None, :], once, once * (math.tau * t)], axis=0)
    return (backend.gram(rows.T),)


def _inverse_root(matrix: np.ndarray, cutoff: float) -> np.ndarray:
    """`root @ root.T` inverts `matrix`, but for eigenvalues below `cutoff`."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, values > cutoff] / np.sqrt(values[values > cutoff])


def _project(products: np.ndarray, cycles: np.ndarray, guess: np.ndarray) -> Fit:
    """Solve for the linear weights, and eliminate them from the loss's derivatives."""
    size, count = len(guess), len(cycles)
    gram = products[:size, :size]
    root = _inverse_root(gram, _NEGLIGIBLE)
    change = root @ (products[size, :size] @ root)
    with_residual = products[size] - change @ products[:size]
    loss = max(float(with_residual[size] - with_residual[:size] @ change), 0)
    linear = guess + change
    a, b = linear[size - 2 * count :].reshape(2, -1)
    once = slice(size + 1, size + 1 + 2 * count)
    cos1, sin1, cos2, sin2 = with_residual[size + 1 :].reshape(4, -1)
    slopes = np.vstack([np.diag(b), np.diag(-a)])  # each wave's derivative by its frequency
    own, shared = slopes.T @ products[once, once] @ slopes, products[:size, once] @ slopes
    outer = own - (shared.T @ root) @ (root.T @ shared)
    jacobian_products = shared.copy(), own
    shared[size - 2 * count :] -= np.vstack([np.diag(-sin1), np.diag(cos1)])
    curvature = own + np.diag(a * cos2 + b * sin2) - (shared.T @ root) @ (root.T @ shared)
    return Fit(cycles, linear, loss, b * cos1 - a * sin1, curvature, outer, gram, jacobian_products)


def _newton_step(fit: Fit, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Newton's step where the loss curves upwards, else Gauss-Newton's. A frequency that is
    pressed against a bound stays there."""
    size = np.hypot(*fit.waves)
    moves = np.where(fit.descent > 0, fit.cycles < high, fit.cycles > low) & (size > 100 * EPS)
    step = np.zeros(len(moves))
    if moves.any():
        block, size = np.ix_(moves, moves), size[moves]
        root = _inverse_root(fit.curvature[block] / size / size[:, None], _NEGLIGIBLE)
        if root.shape[1] < len(size):
            root = _inverse_root(fit.outer[block] / size / size[:, None], _NEGLIGIBLE)
        step[moves] = root @ (fit.descent[moves] / size @ root) / size
    return step
