"""Principal axes: the eigenvectors of the Gram matrix, or of the rows' inner products."""

from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Backend, linalg
from accel.core.rows import Rows
from accel.models.linear.wide import CentredRows
from accel.numerics.rank import EPS
from accel.numerics.regression import Statistics

# The smallest variance, as a share of the largest, that each route gives to about six digits.
FLOAT32_RANGE = 1e-3
_FLOAT64_RANGE = 1e-10
_WIDE_RANGE = 1e-7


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
    squares, vectors = _falling(backend, gram, int(wanted) if wanted and few else None)
    if len(squares) < len(gram):  # the other axes share what remains equally
        others = min(len(gram), stats.count) - len(squares)
        squares = np.append(squares, np.full(others, max(gram.trace() - squares.sum(), 0) / others))
    kept, spread = _kept(squares, stats.count, wanted), gram.diagonal()
    graded = ((spread > 0) & (spread < _FLOAT64_RANGE * squares[0])).any()
    noise = len(gram) * EPS * squares[0]
    if graded and not within(squares, kept, _FLOAT64_RANGE):
        squares, vectors = _of_graded(backend, gram)
        noise = len(gram) * EPS * (vectors[:kept] ** 2 @ spread + noise)
    centre, offset = stats.basis.centre, stats.terms.mean * unit
    return Axes(centre, offset, squares, vectors[:kept], noise, stats.count, stats.weight)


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
