"""Linear algebra whose best route, or best place, depends on the backend."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from accel.backends.base import Backend, BlockFunction
from accel.backends.cores import blas_threads, within_core_limit, worker_count
from accel.backends.library import Array

# Speed thresholds, in rows of a matrix.
_SMALL_MATRIX = 16  # BLAS wakes no threads for it
_LARGE_MATRIX = 256  # it repays BLAS's threads, a journey to a GPU, or a partial decomposition
_LEADING_SHARE = 16  # a partial decomposition is quicker for under one in so many eigenvectors


def column_sums(backend: Backend, x: Array) -> Array:
    """The sums down the columns of a block of floats."""
    return backend._column_sums(x)


def sums_and_products(backend: Backend, x: Array, y: Array) -> tuple[Array, Array]:
    """The column sums of `x`, and `x.T @ y`."""
    return backend._sums_and_products(x, y)


def triangles(backend: Backend, stack: Array) -> Array:
    """The R of each matrix's QR factorisation."""
    return backend._triangles(stack)


def map_matrices(
    backend: Backend,
    fn: BlockFunction,
    spec: Hashable,
    batch: Sequence[Array],
    consts: Any,
    *,
    largest_bytes: int,
    total_bytes: int,
) -> Array:
    """`map_blocks`, for a function that factors or inverts a stack of matrices.

    A cache need only hold a row's largest temporary, where a GPU must hold their total.
    """
    row_bytes = total_bytes if backend.is_gpu else largest_bytes
    return backend._map_matrices(fn, spec, batch, consts, row_bytes=row_bytes)


def eigh(
    backend: Backend, matrix: np.ndarray, leading: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`numpy.linalg.eigh` of a finite host matrix. It may leave out all but the `leading` pairs."""
    size = len(matrix)
    if size >= _LARGE_MATRIX and backend.is_gpu:
        values, vectors = backend._fetch(backend.xp.linalg.eigh(backend.asarray(matrix)))
        return values, vectors
    if size < _LARGE_MATRIX or leading is None or leading * _LEADING_SHARE > size:
        return np.linalg.eigh(matrix)
    from scipy import linalg

    with within_core_limit():  # again, since SciPy's BLAS may have loaded only now
        return linalg.eigh(matrix, subset_by_index=(size - leading, size - 1), check_finite=False)


def cholesky_solver(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """`solve(right)` for a finite, positive definite host matrix, which this overwrites."""
    from scipy import linalg

    with within_core_limit():
        factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return partial(linalg.cho_solve, factor, check_finite=False)


def jacobi_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`left, singular, right` of a host matrix, each singular value with all its own digits."""
    from scipy.linalg.lapack import dgejsv

    with within_core_limit():
        scaled, left, right, work, _, failed = dgejsv(
            matrix, joba=2, jobu=1, jobv=0, jobr=0, jobp=1
        )
    if failed:
        raise np.linalg.LinAlgError("SVD did not converge")
    return left, scaled * (work[0] / work[1]), right


def host_algebra(backend: Backend, size: int, rows: int = 0) -> AbstractContextManager[None]:
    """Hold this while passes over `rows` rows take turns with host matrices of `size` by `size`.

    BLAS's threads spin for a while after each use, and take cores from the next pass. So they are
    woken only for matrices that are large, and large beside the passes.
    """
    if size <= _SMALL_MATRIX:
        return nullcontext()
    passes_dominate = not backend.is_gpu and rows > 4 * size * worker_count()
    if size < _LARGE_MATRIX or passes_dominate:
        return blas_threads(1, spare_scipy=True)  # that one serves only a fit's last, large step
    return nullcontext()


def light_host_algebra() -> AbstractContextManager[None]:
    """`host_algebra`, for a solver that makes many passes and seldom factors a matrix."""
    return blas_threads(1)
