"""The quick path for many problems: one Gram matrix each, where that is well conditioned."""

import math
from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.models.many.problems import centred
from accel.numerics.rank import resolution

# The normal equation loses as many digits as this estimate of the condition number has.
_WELL_CONDITIONED = 1e4
# Added to each diagonal, so that a singular matrix has a huge inverse and not a failed one: NumPy
# would raise for the whole stack, and CuPy and JAX would say nothing.
_LIFT = 1e-11
_TINY = 1e-120  # a square of anything smaller may have lost digits to underflow


class Standardised(NamedTuple):
    """Minimise `w @ hessian @ w / 2 - w @ cross`; the coefficients are `w * unit`."""

    hessian: Array  # (problems, n, n), with ones on the diagonal, or zeros for constant inputs
    cross: Array
    unit: Array
    means: Array  # of the inputs, then of y
    spread: Array  # of y
    trace_inv_hessian: Array  # the trace of the Hessian's pseudo-inverse
    rank: Array  # -1 where the Gram matrix cannot be trusted

    @classmethod
    def unpacked(cls, table: np.ndarray, n: int) -> "Standardised":
        hessian, cross, unit, means, rest = np.split(table, np.cumsum([n * n, n, n, n + 1]), axis=1)
        return cls(hessian.reshape(-1, n, n), cross, unit, means, *rest.T)


def _standardised(
    backend: Backend, intercept: bool, X: Array, y: Array, *rest: Array
) -> tuple[Standardised, Array, Array, Array]:
    """A block's systems, roughly the inverses of their Hessians, its `centred` form, and what that
    left of the means."""
    xp, (m, n), (*weights, alpha) = backend.xp, X.shape[1:], rest
    Z, means = centred(backend, intercept, X, y, weights[0] if weights else None)
    weight = xp.sum(weights[0], axis=1)[:, None, None] if weights else float(m)
    # An unequal pair, for BLAS's symmetric product is slow on narrow matrices.
    left = Z[:, :-1, :] * weights[0][:, None, :] if weights else Z[:, :-1, :]
    products = (left @ Z.mT) / weight
    moments, drift = products[:, :, :-1], products[:, :, -1:]
    if intercept:  # take out what rounding left of the means
        moments, means = moments - drift * drift.mT, means + drift[:, :, 0]
    eye = backend.astype(
        backend.arange(n, "int32")[:, None] == backend.arange(n, "int32"), "float64"
    )
    variance, level = xp.linalg.diagonal(moments)[:, :-1], xp.abs(means[:, :-1])
    varies = variance > resolution(level) ** 2
    hessian = moments[:, :-1, :-1] + eye * (alpha / weight)
    unit = xp.where(varies, xp.linalg.diagonal(hessian), math.inf) ** -0.5
    hessian = hessian * (unit[:, :, None] * unit[:, None, :])
    cross = moments[:, :-1, -1] * unit
    spread = xp.sqrt(xp.abs(moments[:, -1, -1]))

    finite = xp.isfinite(xp.sum(xp.linalg.diagonal(moments), axis=1) + xp.sum(unit, axis=1))
    lifted = hessian + eye * xp.where(varies, xp.full_like(unit, _LIFT), 1.0)[:, None, :]
    inverse = xp.linalg.inv(xp.where(finite[:, None, None], lifted, eye))
    trace_inv_hessian = xp.sum(xp.abs(xp.linalg.diagonal(inverse)), axis=1)
    in_range = xp.all(xp.where(varies, variance > _TINY**2, level > _TINY), axis=1)
    sound = finite & in_range & (trace_inv_hessian < _WELL_CONDITIONED + 10 * n)
    rank = xp.where(sound, xp.sum(backend.astype(varies, "float64"), axis=1), -1.0)
    return (
        Standardised(hessian, cross, unit, means, spread, trace_inv_hessian, rank),
        inverse,
        Z,
        drift,
    )


def solved(backend: Backend, intercept: bool, *block: Array) -> Array:
    """A row for each problem: the coefficients and the intercept, their errors for a noise of one,
    the squares of the residuals and of y, and the rank."""
    return _solved(backend, intercept, block, *_standardised(backend, intercept, *block))


def _solved(
    backend: Backend,
    intercept: bool,
    block: tuple[Array, ...],
    system: Standardised,
    inverse: Array,
    Z: Array,
    drift: Array,
) -> Array:
    xp, weights = backend.xp, block[2] if len(block) > 3 else None
    weight = float(Z.shape[2]) if weights is None else xp.sum(weights, axis=1, keepdims=True)
    means = system.means[:, :-1]
    lever = means * system.unit
    # Each second term undoes the lift.
    once = inverse @ xp.stack([system.cross, lever], axis=2)
    along = once + _LIFT * (inverse @ once)
    variances = xp.linalg.diagonal(inverse) + _LIFT * xp.vecdot(inverse, inverse)
    coef = along[:, :, 0] * system.unit
    offset = system.means[:, -1:] - xp.sum(means * coef, axis=1, keepdims=True)

    factors = xp.concat([coef, -xp.ones_like(offset)], axis=1)
    level = xp.sum(factors * drift[:, :, 0], axis=1, keepdims=True) * -float(intercept)
    residuals = (xp.concat([factors, level], axis=1)[:, None, :] @ Z)[:, 0, :]
    rss = xp.vecdot(residuals, residuals if weights is None else residuals * weights)

    constant, errors = system.unit == 0, xp.sqrt(variances / weight) * system.unit
    of_offset = xp.sqrt((1 + xp.vecdot(lever, along[:, :, 1])[:, None]) / weight) * float(intercept)
    of_offset = xp.where(
        xp.any(constant & (means != 0), axis=1, keepdims=True), math.inf, of_offset
    )
    rest = rss[:, None], system.spread[:, None] ** 2 * weight, system.rank[:, None]
    return xp.concat([coef, offset, xp.where(constant, math.inf, errors), of_offset, *rest], axis=1)


def described(backend: Backend, intercept: bool, *block: Array) -> Array:
    """A row for each problem: that of `solved`, and then that for `Standardised.unpacked`."""
    xp, found = backend.xp, _standardised(backend, intercept, *block)
    parts = (xp.reshape(part, (part.shape[0], -1)) for part in found[0])
    return xp.concat([_solved(backend, intercept, block, *found), *parts], axis=1)
