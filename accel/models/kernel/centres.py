"""The normal equation on some of the rows as centres (the Nyström method).

With `K` the kernel between rows and centres, and `C` that among the centres, the equation is
`(KᵀK + alpha C) w = KᵀY`. Forming `KᵀK` costs a row the square of the centres' number, so for many
it is formed from a sample, and preconditions conjugate gradients, which need only `Kᵀ(K p)`.
"""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, linalg
from accel.backends.threads import on_this_thread
from accel.core.rows import ArrayRows
from accel.models.kernel.gaussian import Expansion, Kernel, kernel_block, kernel_matrix
from accel.numerics.optimize.conjugate import conjugate_gradients
from accel.numerics.optimize.driver import Result, Step, minimise

# Speed thresholds.
_DIRECT_CENTRES = 700  # for fewer, one pass for the whole of KᵀK is quicker than several without
_SAMPLE_PER_CENTRE = 2  # rows, from which the preconditioner is made
_GRAM_ROWS = 2048


class Limits(NamedTuple):
    max_memory: float  # bytes of K that are kept between passes
    max_iter: int
    tol: float


def hard_rows(
    rows: ArrayRows, rough: Expansion, targets: np.ndarray, count: int, random: Any
) -> np.ndarray:
    """The places of `count` rows, drawn half evenly and half where a rough fit misses."""
    backend = rows.backend
    fitted = backend.to_numpy(rough.predict(backend, rows.X, backend.float64))
    misses = np.square(fitted - targets).sum(axis=1)
    chances = misses + np.average(misses, weights=rows.weights) + np.finfo(float).tiny
    chances = chances if rows.weights is None else chances * rows.weights
    return np.sort(np.argsort(random.exponential(size=len(chances)) / chances)[:count])


def solve(
    rows: ArrayRows,
    places: np.ndarray,
    start: Expansion,
    alpha: float,
    limits: Limits,
    random: Any,
) -> Result:
    """The weights for the centres of `start`, which are the rows at `places`."""
    size, eps = len(places), np.finfo(start.weights.dtype).eps
    direct = size <= _DIRECT_CENTRES or rows.count() <= 2 * _SAMPLE_PER_CENTRE * size
    with on_this_thread():  # one matrix of this size for each worker could fill the memory
        gram, right, squares = (rows if direct else _sampled(rows, places, random)).total(
            _normal_block,
            None,
            (start.kernel, start.offset),
            row_bytes=24 * size,
            min_rows=_GRAM_ROWS,
        )
    penalty = kernel_matrix(start.centres, start.gamma)
    penalty *= alpha
    # Centres that nearly coincide must not be told apart by rounding errors.
    penalty.flat[:: size + 1] += np.trace(gram) * (np.finfo(float).eps + eps * eps)
    gram += penalty
    inverse = linalg.cholesky_solver(gram)
    if direct:
        weights = inverse(right)
        loss = max(squares.sum() - np.vdot(right, weights), 0)
        return minimise([Step(weights, [float(loss)], True)], limits.max_iter)
    parts = _parts(rows, start.kernel, limits.max_memory)

    def total(fn: Any, consts: Any) -> list[np.ndarray]:
        sizes = {"row_bytes": size * start.weights.itemsize}
        sums = [part.total(fn, None, (kernel, consts), **sizes) for part, kernel in parts]
        return [np.sum(terms, axis=0) for terms in zip(*sums, strict=True)]

    def times(direction: np.ndarray) -> np.ndarray:
        return total(_product_block, direction.astype(start.weights.dtype))[0] + penalty @ direction

    right, squares = total(_right_block, start.offset)
    return minimise(
        conjugate_gradients(times, inverse, right, squares, limits.tol), limits.max_iter
    )


def _sampled(rows: ArrayRows, places: np.ndarray, random: Any) -> ArrayRows:
    """The centres, and some other rows, weighted so as to stand for the rest."""
    weights = np.ones(rows.X.shape[0]) if rows.weights is None else rows.weights.copy()
    others = np.setdiff1d(np.flatnonzero(weights), places)
    shares = weights[others] / weights[others].sum()
    draws = _SAMPLE_PER_CENTRE * len(places)
    # Evenly spaced draws along a shuffle take a row twice only if it is heavy.
    order = random.permutation(len(others))
    drawn = others[order[np.searchsorted(np.cumsum(shares[order]), np.arange(0.5, draws) / draws)]]
    rest, weights[others] = weights[others].sum(), 0
    np.add.at(weights, drawn, rest / draws)
    return rows.with_weights(weights).picked(np.flatnonzero(weights))


def _parts(rows: ArrayRows, kernel: Kernel, max_memory: float) -> list[tuple[ArrayRows, Any]]:
    """The first rows as their part of K, with no kernel to apply; then the others as they are."""
    count, row_bytes = rows.X.shape[0], kernel.centres[:1].nbytes
    kept = int(min(count, max_memory // row_bytes))
    parts: list[tuple[ArrayRows, Any]] = []
    if kept:
        first = rows.picked(np.arange(kept)) if kept < count else rows
        K = rows.backend.map_blocks(
            kernel_block, None, [first.X], kernel, row_bytes=2 * row_bytes, min_rows=256
        )
        parts.append((first.with_inputs(K), None))
    if kept < count:
        parts.append((rows.picked(np.arange(kept, count)) if kept else rows, kernel))
    return parts


def _weighted(backend: Backend, values: Array, weights: Array | None) -> Array:
    if weights is None:
        return values
    return values * backend.astype(weights, backend.dtype_of(values))[:, None]


def _normal_block(
    backend: Backend, _: None, X: Array, Y: Array, weights: Array | None, consts: Any
) -> tuple[Array, ...]:
    kernel, offset = consts
    K = backend.astype(kernel.apply(backend, X), "float64")
    gram = backend.gram(_weighted(backend, K, None if weights is None else weights**0.5))
    return gram, *_right_block(backend, None, K, Y, weights, (None, offset))


def _right_block(
    backend: Backend, _: None, X: Array, Y: Array, weights: Array | None, consts: Any
) -> tuple[Array, Array]:
    """`KᵀY`, and each target's squares."""
    kernel, offset = consts
    K, Y = X if kernel is None else kernel.apply(backend, X), backend.shifted(Y, offset)
    weighted = _weighted(backend, Y, weights)
    right = backend.matmul(backend.astype(weighted, backend.dtype_of(K)).T, K).T
    return right, backend.xp.sum(weighted * Y, axis=0)


def _product_block(
    backend: Backend, _: None, X: Array, Y: Array, weights: Array | None, consts: Any
) -> tuple[Array]:
    kernel, direction = consts
    K = X if kernel is None else kernel.apply(backend, X)
    return (backend.matmul(_weighted(backend, backend.matmul(K, direction), weights).T, K).T,)
