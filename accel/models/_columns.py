"""What the iterative models need to know and do about their rows before the first step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend, computing
from accel.models._rows import Rows
from accel.models._terms import Basis, Terms, expand


class Columns(NamedTuple):
    """Weighted statistics of each input alone, in the units of `basis`."""

    basis: Basis
    weight: float
    mean: np.ndarray
    variance: np.ndarray
    unusual: np.ndarray  # the share of the rows in which the input is not at the basis's centre


def describe(rows: Rows, centred: bool = True) -> Columns:
    """One pass over the rows, which refuses NaN and infinity."""
    basis = Basis.around(Terms(rows.width), rows.sample()[0], centred)
    dtype = np.result_type(rows.dtype, "float32") if basis.scale is None else "float64"
    where = [None if x is None else x.astype(dtype) for x in (basis.centre, basis.scale)]
    weight, *sums = rows.total(_block_sums, basis.terms, where, row_bytes=8 * rows.width)
    mean, squares, unusual = (total / weight for total in sums)
    if not np.isfinite(squares.sum()):
        rows.explain_non_finite()
    mean = mean * centred
    return Columns(basis, float(weight), mean, np.maximum(squares - mean**2, 0), unusual)


def _block_sums(
    backend: Backend, terms: Terms, X: Array, Y: Array, weights: Array | None, *where: Array
) -> tuple[Array, ...]:
    Z = expand(backend, terms, X, *where)
    dtype = backend.dtype_of(Z)
    weights = backend.full((X.shape[0],), 1, dtype) if weights is None else weights
    narrow = backend.astype(weights, dtype)
    sums, unusual = narrow @ Z, narrow @ backend.astype(Z != 0, dtype)
    Z *= Z
    return backend.xp.sum(weights), sums, narrow @ Z, unusual


def require_variation(rows: Rows, varies: np.ndarray) -> None:
    if not varies.any():
        raise ValueError(
            f"every column of X is constant over its {rows.count()} sample(s); "
            "need at least one input that varies"
        )


def require_in_memory(rows: Rows, what: str) -> None:
    if not rows.in_memory:
        raise ValueError(f"{what} needs X as one array in memory, not a stream or a Dask array")


@contextmanager
def uploaded(rows: Rows) -> Iterator[Rows]:
    """The same rows kept on the device, so that a pass over them carries nothing across."""
    X, Y = rows.backend.asarray(rows.X), rows.backend.asarray(rows.Y)
    with computing(fitting=True, X=X) as backend:
        yield Rows(backend, X, Y, rows.weights, classes=rows.classes, flat=rows.flat)
