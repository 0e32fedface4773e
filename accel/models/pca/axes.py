"""Principal axes: the eigenvectors of the Gram matrix, or of the rows' inner products."""

from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, linalg
from accel.core.rows import ArrayRows, Rows
from accel.models.linear.wide import CentredRows
from accel.numerics.columns import describe_inputs
from accel.numerics.krylov import block_size, leading_eigenpairs
from accel.numerics.rank import EPS
from accel.numerics.regression import Statistics

# The smallest variance, as a share of the largest, that each route gives to about six digits.
FLOAT32_RANGE = 1e-3
_FLOAT64_RANGE = 1e-10
_WIDE_RANGE = 1e-7
# Of a component found by iteration: its residual over its variance.
_TOLERANCES = {"float32": 3e-6, "float64": 1e-8}
_MIN_BLOCKS = 40  # of vectors in a Gram matrix, for iteration to be quicker than LAPACK


class Axes(NamedTuple):
    """Principal axes through `centre + offset`, which are kept apart for the sake of its digits."""

    centre: np.ndarray
    offset: np.ndarray
    squares: np.ndarray  # the sum of squares along every axis, falling
    components: np.ndarray  # (kept, inputs)
    noise: Any  # the sum of squares that rounding alone may leave along a component
    samples: int
    weight: float


def of_statistics(backend: Backend, stats: Statistics, wanted: float | None) -> Axes:
    """`wanted` is the estimator's `n_components`."""
    unit, gram = stats.basis.unit, stats.terms.scatter
    if stats.basis.scaling.scale is not None:
        gram = gram * unit * unit[:, None]
    if not np.isfinite(gram.trace()):
        raise InputError("X is so large that its squares overflow; divide it by a constant")
    few = wanted is not None and 1 <= wanted <= stats.count / 16
    squares, vectors = _leading(backend, gram, int(wanted or 0)) if few else _falling(backend, gram)
    squares = _with_rest(squares, gram.trace(), min(len(gram), stats.count))
    kept, spread = _kept(squares, stats.count, wanted), gram.diagonal()
    graded = ((spread > 0) & (spread < _FLOAT64_RANGE * squares[0])).any()
    noise = len(gram) * EPS * squares[0]
    if graded and not within(squares, kept, _FLOAT64_RANGE):
        squares, vectors = _of_graded(backend, gram)
        noise = len(gram) * EPS * (vectors[:kept] ** 2 @ spread + noise)
    centre, offset = stats.basis.centre, stats.terms.mean * unit
    return Axes(centre, offset, squares, vectors[:kept], noise, stats.count, stats.weight)


def by_iteration(rows: ArrayRows, count: int) -> Axes | None:
    """A few axes of a table so large both ways that its Gram matrix costs more than many passes.

    None if they are too close to the next ones to be told apart in that many.
    """
    rows = rows.for_many_passes()
    basis, inputs, _, _ = describe_inputs(rows)
    if basis.scaling.scale is not None or inputs.lost_digits(10):
        return None
    dtype = np.result_type(rows.dtype, "float32")
    scaling, mean = basis.block_scaling(rows.dtype, dtype), inputs.mean

    def times(vectors: np.ndarray) -> np.ndarray:
        consts = scaling, vectors.T.astype(dtype, order="C"), (vectors @ mean).astype(dtype)
        products, sums = rows.total(_scatter_products, None, consts, row_bytes=rows.width)
        return products - sums[:, None] * mean

    tol, available = _TOLERANCES[dtype.name], min(rows.count(), rows.width)
    if (found := leading_eigenpairs(times, rows.width, count, tol, available // 2)) is None:
        return None
    squares = _with_rest(found[0], inputs.squares.sum(), available)
    noise = rows.width * EPS * squares[0]
    return Axes(basis.centre, mean, squares, found[1], noise, rows.count(), inputs.weight)


def _scatter_products(
    backend: Backend, _: None, X: Array, Y: None, weights: Array | None, consts: Any
) -> tuple[Array, Array]:
    scaling, vectors, levels = consts
    Z = X if scaling is None else scaling.apply(backend, X)
    scores = backend.matmul(Z, vectors) - levels
    if weights is not None:
        scores *= backend.astype(weights, backend.dtype_of(Z))[:, None]
    return backend.matmul(scores.T, Z), linalg.column_sums(backend, scores)


def _with_rest(squares: np.ndarray, total: float, available: int) -> np.ndarray:
    """The axes that were not found share what remains equally."""
    others = max(available - len(squares), 0)
    return np.append(squares, np.full(others, max(total - squares.sum(), 0) / max(others, 1)))


def _leading(backend: Backend, gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`_falling`, which may leave out all but `count` pairs."""
    size, found = len(gram), None
    if size >= _MIN_BLOCKS * block_size(count):
        found = leading_eigenpairs(lambda rows: rows @ gram, size, count, 1e-11, size // 4)
    return found or _falling(backend, gram, count)


def of_wide(rows: Rows, wanted: float | None) -> Axes:
    """With fewer rows than columns, the rows' inner products are the smaller matrix."""
    data = CentredRows(rows)
    Z = data.Z
    squares, vectors = _falling(rows.backend, data.inner_products(Z))
    kept = _kept(squares, len(Z), wanted)
    filled = min(kept, len(Z) - 1)  # centring leaves the last axis empty
    if filled and within(squares, filled, _WIDE_RANGE):
        components = (vectors[:filled] / np.sqrt(squares[:filled, None])) @ Z
        squares[-1] = 0
        if filled < kept:
            components = np.vstack([components, _at_right_angles(components)])
    else:
        vectors, singular, _ = np.linalg.svd(Z.T, full_matrices=False)
        squares, components = singular**2, vectors.T[:kept]
    noise = (rows.width * EPS) ** 2 * squares[0]
    return Axes(data.centre, data.offset, squares, components, noise, len(Z), data.weight)


def within(squares: np.ndarray, kept: int, share: float) -> bool:
    return bool(squares[kept - 1] > share * squares[0])


def _kept(squares: np.ndarray, count: int, wanted: float | None) -> int:
    available = min(count, len(squares))
    if wanted is None:
        return available
    if wanted >= 1:
        return int(wanted)
    return min(int((np.cumsum(squares) <= wanted * squares.sum()).sum()) + 1, available)


def _falling(
    backend: Backend, gram: np.ndarray, leading: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the largest down, and eigenvectors as rows."""
    values, vectors = linalg.eigh(backend, gram, leading)
    return np.maximum(values[::-1], 0), vectors.T[::-1]


def _of_graded(backend: Backend, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`_falling` for columns of very different size, whose small axes it would round away.

    The correlations give a square root of the matrix, which spans half as many digits.
    """
    length = np.sqrt(np.maximum(gram.diagonal(), 0))
    unit, order = np.where(length > 0, length, 1), np.argsort(-length)
    values, vectors = _falling(backend, gram / unit / unit[:, None])
    _, singular, axes = np.linalg.svd((np.sqrt(values)[:, None] * vectors * length)[:, order])
    return singular**2, axes[:, np.argsort(order)]


def _at_right_angles(components: np.ndarray) -> np.ndarray:
    """A unit vector that is orthogonal to these, which are fewer than their length."""
    least = np.vecdot(components.T, components.T).argmin()
    vector = -components[:, least] @ components
    vector[least] += 1
    return vector / np.linalg.norm(vector)
