"""The normal equation: solve from the statistics, then refine against the true residual."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, linalg
from accel.core.rows import Rows
from accel.models.linear.solution import Solution
from accel.numerics.double_double import DoubleDouble
from accel.numerics.factor import Factor, System
from accel.numerics.polynomials import Terms, expand, expand_exactly
from accel.numerics.rank import EPS
from accel.numerics.scaling import power_of_two

_MAX_PASSES = 8
_WANTED = 1e-11  # relative error of the coefficients
_WANTED_FLOAT32 = 2e-6
# Up to this many numbers another pass is cheap, so even the smallest coefficient gets all its
# digits. Above it the coefficients are judged together, as a vector.
_SMALL = 100_000
_QUICK_ERROR = 1e-4
_QUICK_RESIDUAL = 1e-5  # of the squares


def solution_for(system: System, weights: np.ndarray) -> Solution:
    """The given weights, with the intercept that goes with them."""
    stats = system.stats
    return Solution.through_means(
        stats.basis, weights, stats.terms.mean, stats.targets, system.intercept
    )


def residual_squares(system: System, solution: Solution) -> np.ndarray:
    """Each target's weighted sum of squared residuals, from the statistics."""
    w = solution.weights
    squares = system.squares - np.vecdot(w.T, (2 * system.cross - system.hessian @ w).T)
    if system.alpha:
        squares -= system.alpha * np.vecdot(solution.coef.T, solution.coef.T)
    return np.maximum(squares, 0)


def solve_normal(factor: Factor, rows: Rows | None) -> tuple[Solution, np.ndarray]:
    """The solution and its sums of squared residuals. With `rows`, refine where it is needed."""
    system, stats = factor.system, factor.system.stats
    solution = solution_for(system, factor.solve(system.cross))
    squares = residual_squares(system, solution)
    if rows is None:
        return solution, squares
    in_float32, small = stats.eps > EPS, stats.count * stats.basis.terms.size <= _SMALL
    # The size of the fitted part, which is what rounding errors are proportional to.
    size = np.sqrt(system.hessian.diagonal() @ solution.weights**2 + system.squares)
    wanted = _WANTED_FLOAT32 if in_float32 else _WANTED
    if small:
        wanted *= _smallest_share(system, solution, size)
    # Rounding errors in float32 residuals average out, unless the residuals are as small.
    if in_float32 and factor.error < _QUICK_ERROR and (squares > _QUICK_RESIDUAL * size**2).all():
        return _refine(factor, rows, solution, size, wanted, "float32")
    if in_float32 or factor.error > wanted:
        return _refine(factor, rows, solution, size, wanted, "float64" if in_float32 else None)
    if (squares < 1e6 * stats.eps * size**2).any():  # a fit so close that the statistics cancel
        squares = _residual_pass(system, rows, solution, None)[2]
    return solution, squares


def _smallest_share(system: System, solution: Solution, size: np.ndarray) -> float:
    """The smallest coefficient, relative to how far an error of `size` in the fit could move it."""
    basis, unit = system.stats.basis, system.unit
    if basis.terms.plain:
        sensitivity = unit / basis.unit
    else:
        sensitivity = np.abs(basis.to_caller(np.diag(unit))).sum(axis=1)
    # A constant term has no sensitivity; `fmin` passes over its 0 / 0.
    shares = np.fmin.reduce(np.abs(solution.coef) / sensitivity[:, None])
    if system.intercept:
        lever = np.abs(basis.at_origin - system.mean) @ unit + system.stats.weight**-0.5
        shares = np.fmin(shares, np.abs(solution.intercept) / lever)
    return max(float(np.fmin.reduce(shares / size, initial=1)), 1e-10)


def _refine(
    factor: Factor,
    rows: Rows,
    solution: Solution,
    size: np.ndarray,
    wanted: float,
    dtype: str | None,
) -> tuple[Solution, np.ndarray]:
    """Residuals are formed in `dtype`, or with None in extra precision."""
    system, stats, exact = factor.system, factor.system.stats, dtype is None
    weights = DoubleDouble(solution.weights, np.zeros_like(solution.weights))
    offset = DoubleDouble(solution.offset, np.zeros_like(solution.offset))
    length, before = np.sqrt(system.hessian.diagonal()), np.inf
    for _ in range(_MAX_PASSES):
        if dtype == "float32":  # the step must start from the weights that the pass has used
            weights = DoubleDouble(solution.weights.astype(dtype).astype(float), 0 * weights.lo)
            solution = Solution.of(stats.basis, weights.hi, solution.offset, solution.spread)
        total, gradient, squares = _residual_pass(
            system, rows, solution, (offset, weights) if exact else None, dtype or "float64"
        )
        gradient = gradient - system.mean[:, None] * total
        pull = system.alpha * stats.basis.from_caller(solution.coef)
        step = factor.solve(gradient - pull)
        change = float(
            (np.linalg.norm(length[:, None] * step, axis=0) / np.maximum(size, 1e-300)).max()
        )
        if not change < before:  # as good as it gets
            break
        shift = total / stats.weight * system.intercept
        weights, offset = weights.plus(step), offset.plus(shift - system.mean @ step)
        squares = np.maximum(squares - np.vecdot(step.T, (gradient + pull).T) - shift * total, 0)
        solution = Solution.of(
            stats.basis, weights.hi + weights.lo, offset.hi + offset.lo, solution.spread
        )
        if exact:
            intercept, coef = stats.basis.to_caller_exactly(offset, weights)
            solution = replace(solution, intercept=intercept, coef=coef)
        if change * min(1, 10 * factor.error) < wanted:
            break
        before = change
    return solution, squares


def _residual_pass(
    system: System,
    rows: Rows,
    solution: Solution,
    precise_model: tuple[DoubleDouble, DoubleDouble] | None,
    dtype: str = "float64",
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted sums of the residuals, of their products with each term, and of their squares.

    `precise_model` is the offset and the weights in extra precision, if the pass is to use that.
    """
    basis = solution.basis
    width = basis.terms.size + rows.targets
    if precise_model is None:
        scaling = basis.block_scaling(rows.dtype, dtype)
        model = _Model(scaling, solution.offset, solution.weights.astype(dtype))
        total, products, squares = rows.total(
            _residual_sums, basis.terms, model, row_bytes=2 * np.dtype(dtype).itemsize * width
        )
        return total, products, squares
    # All terms share one grid, so they are first brought to one size.
    terms, (offset, weights) = system.stats.terms, precise_model
    size = power_of_two(np.sqrt(terms.variance + terms.mean**2))
    weights = weights.each(lambda part: part * size[:, None]).on_grid(np, axis=0)
    model = _Model(basis.scaling, offset, weights, size)
    *parts, squares = rows.total(_exact_residual_sums, basis.terms, model, row_bytes=64 * width)
    return parts[0] + parts[1], (parts[2] + parts[3]) * size[:, None], squares


class _Model(NamedTuple):
    scaling: Any  # None: the inputs serve as they are
    offset: Any  # this and the weights are arrays, or in extra precision
    weights: Any
    term_size: Array = None


def _residual_sums(
    backend: Backend, terms: Terms, X: Array, Y: Array, w: Array | None, model: _Model
) -> tuple[Array, ...]:
    Z = X if model.scaling is None else expand(backend, terms, X, model.scaling)
    fitted = backend.astype(backend.matmul(Z, model.weights), "float64")
    residual = backend.shifted(Y, model.offset) - fitted
    weighted = residual if w is None else residual * w[:, None]
    total, squares = (linalg.column_sums(backend, x) for x in (weighted, weighted * residual))
    return total, backend.matmul(backend.astype(weighted, backend.dtype_of(Z)).T, Z).T, squares


def _exact_residual_sums(
    backend: Backend, terms: Terms, X: Array, Y: Array, w: Array | None, model: _Model
) -> tuple[Array, ...]:
    xp = backend.xp
    Z = expand_exactly(backend, terms, X, model.scaling)
    Z = Z.each(lambda part: part / model.term_size).on_grid(xp)
    fitted = Z @ model.weights
    residual = DoubleDouble(backend.astype(Y, "float64"), -model.offset.lo).plus(-model.offset.hi)
    residual = residual.plus(-fitted.hi).plus(-fitted.lo)
    weighted = residual if w is None else residual * DoubleDouble(w[:, None], 0.0)
    weighted = weighted.on_grid(xp, axis=0)
    squares = xp.sum((weighted.hi + weighted.lo) * (residual.hi + residual.lo), axis=0)
    totals = weighted.each(lambda part: xp.sum(part, axis=0))
    return *totals, *(Z.each(lambda part: part.T) @ weighted), squares
