"""The careful path, for problems that are singular or nearly so: QR, then the triangle's SVD."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from accel.backends import Array, Backend, linalg, spans_of
from accel.backends.threads import share_out
from accel.models.many.normal import Standardised
from accel.models.many.problems import Problems, centred
from accel.numerics.rank import (
    EPS,
    Explained,
    kept_directions,
    null_noise,
    precision_of,
    resolution,
)

_NUMBERS_AT_ONCE = 1 << 23
_NUMBERS_FOR_A_THREAD = 1 << 15
# Where dependent inputs differ in scale by more than this, rounding noise could decide which
# solution has the least norm.
_EVEN_SCALES = 1e3
_OUTSIDE = 1e-7  # a smaller share of a vector is rounding


def _triangle(backend: Backend, intercept: bool, X: Array, y: Array, *rest: Array) -> Array:
    """The triangular factor of `[X y] / sqrt(weight)`; below it the means, and the weight."""
    xp, (*given, _alpha) = backend.xp, rest
    weights = given[0] if given else backend.full(y.shape, 1, "float64")
    total = xp.sum(weights, axis=1, keepdims=True)
    share = weights / total
    Z, means = centred(backend, intercept, X, y, weights)
    Z = Z[:, :-1, :]
    if intercept:  # take out what rounding left of the means
        drift = Z @ share[:, :, None]
        Z, means = Z - drift, means + drift[:, :, 0]
    triangle = linalg.triangles(backend, (Z * xp.sqrt(share)[:, None, :]).mT)
    below = xp.stack([means, xp.broadcast_to(total, means.shape)], axis=1)
    return xp.concat([triangle, below], axis=1)


class Factors:
    """The singular values and vectors of some problems' standardised inputs, on the host."""

    def __init__(self, problems: Problems, table: np.ndarray) -> None:
        """`table` is `_triangle` of some of the `problems`."""
        m, n = problems.size
        R, b, self.means = table[:, :-2, :-1], table[:, :-2, -1], table[:, -2]
        self.triangle, self.weight = table[:, :-2], table[:, -1, :1]
        self.intercept = problems.intercept
        self.spread = np.hypot.reduce(b, axis=1, initial=0)
        scale, level = np.hypot.reduce(R, axis=1, initial=0), np.abs(self.means[:, :-1])
        varies = scale > resolution(level)
        if problems.alpha:
            ridge = np.sqrt(problems.alpha / self.weight)
            R = np.concatenate((R, ridge[:, :, None] * np.eye(n)), axis=1)
            b, scale = np.pad(b, ((0, 0), (0, n))), np.hypot(scale, ridge)
        self.unit = varies / np.where(varies, scale, 1)
        left, singular, right = np.linalg.svd(R * self.unit[:, None, :], full_matrices=False)
        cutoff = EPS * max(8 * np.sqrt(n), np.sqrt(m)) * singular[:, :1]
        kept, parts = singular > cutoff, (b[:, None, :] @ left)[:, 0]
        if not problems.alpha:
            precision = precision_of(problems.backend.dtype_of(problems.data[0]))
            noise, dof = precision * np.hypot(1, level * self.unit), m - problems.intercept
            norm, y_mean = self.spread[:, None], self.means[:, -1:]
            explained = Explained(parts[:, None], norm, y_mean, dof, precision)
            kept = kept_directions(singular, right, cutoff, noise, explained)
        first = np.argsort(~kept, axis=1, kind="stable")
        self.kept, self.singular, self.parts = (
            np.take_along_axis(x, first, axis=1) for x in (kept, singular * kept, parts)
        )
        self.axes = np.take_along_axis(right, first[:, :, None], axis=1).mT
        self.inverse = self.kept / np.where(self.kept, self.singular, 1)
        self.rank = self.kept.sum(axis=1)
        self._find_dependent(varies, slack=(singular * ~kept).max(axis=1))

    def _find_dependent(self, varies: np.ndarray, slack: np.ndarray) -> None:
        """Mark the inputs that take part in a dependency, and say how they weigh in the norm."""
        dependent = varies & (self.rank < varies.sum(axis=1))[:, None]
        if self.axes.shape[1] == self.axes.shape[2]:  # else too few rows to show the null space
            share = np.linalg.norm(self.axes * ~self.kept[:, None, :], axis=2)
            dependent &= share > null_noise(self.inverse.max(axis=1), slack)[:, None]
        largest = np.max(self.unit, axis=1, where=dependent, initial=0, keepdims=True)
        self.dependent = dependent
        self.metric = np.where(dependent, self.unit / np.where(largest > 0, largest, 1), 1)
        self.uneven = self.metric.min(axis=1) < 1 / _EVEN_SCALES

    def solution(self) -> np.ndarray:
        """Standardised weights that minimise the loss."""
        return (self.axes @ (self.parts * self.inverse)[:, :, None])[:, :, 0]

    def least_norm(self, w: np.ndarray) -> np.ndarray:
        """The coefficients of least norm, in the caller's units, that fit as the weights `w` do."""
        w, some = w.copy(), self.dependent.any(axis=1) & ~self.uneven
        if some.any():
            metric = self.metric[some, :, None]
            span = np.linalg.qr(self.axes[some] / metric)[0] * self.kept[some, None, :]
            moved = (span @ (span.mT @ (w[some, :, None] * metric)) / metric)[:, :, 0]
            w[some] = np.where(self.dependent[some], moved, w[some])
        return w * self.unit

    def errors(self, coef: np.ndarray) -> np.ndarray:
        """What `solved` has between the coefficients and the rank."""
        residuals = (self.triangle[..., :-1] @ coef[..., None])[..., 0] - self.triangle[..., -1]
        squares = np.column_stack([np.vecdot(residuals, residuals), self.spread**2]) * self.weight
        root, lever = self.axes * self.inverse[:, None, :], self.means[:, :-1] * self.unit
        errors = np.linalg.norm(root, axis=2) * self.unit
        of_intercept = np.sqrt(1 + ((lever[:, None, :] @ root) ** 2).sum(axis=(1, 2)))
        # The intercept is free if the means lie partly outside the span of the rows.
        span, constant = self.axes * self.kept[:, None, :], self.unit == 0
        outside = lever - (span @ (span.mT @ lever[..., None]))[..., 0]
        size = np.linalg.norm(lever * self.dependent, axis=1) + 1
        free = np.linalg.norm(outside * self.dependent, axis=1) > _OUTSIDE * size
        free |= (constant & (self.means[:, :-1] != 0)).any(axis=1)
        errors[self.dependent | constant], of_intercept[free] = np.inf, np.inf
        of_intercept = of_intercept if self.intercept else np.zeros(len(coef))
        unit_errors = np.column_stack([errors, of_intercept]) / np.sqrt(self.weight)
        return np.hstack([unit_errors, squares])

    def standardised(self) -> Standardised:
        root = self.axes * self.singular[:, None, :]
        cross, trace_inv_hessian = (
            (root @ self.parts[:, :, None])[:, :, 0],
            (self.inverse**2).sum(axis=1),
        )
        return Standardised(
            root @ root.mT, cross, self.unit, self.means, self.spread, trace_inv_hessian, self.rank
        )


def factorised(
    problems: Problems, index: np.ndarray, use: Callable[[np.ndarray, Factors], None]
) -> None:
    """Call `use` with some of `index` at a time and their factors, on several threads."""
    m, n = problems.size
    each = (m + n * bool(problems.alpha)) * (n + 2)

    def factor(some: np.ndarray, table: np.ndarray, share: Iterable[slice]) -> None:
        for span in share:
            with np.errstate(all="ignore"):
                use(some[span], Factors(problems, table[span]))

    for span in spans_of(len(index), max(1, _NUMBERS_AT_ONCE // each)) if len(index) else ():
        picked = problems.picked(index[span])
        table = picked.map(_triangle)
        if not (finite := np.isfinite(table).all(axis=(1, 2))).all():
            picked.explain_non_finite(int(finite.argmin()))
        pieces = spans_of(len(table), max(1, _NUMBERS_FOR_A_THREAD // table[0].size))
        share_out(partial(factor, index[span], table), pieces)
