"""What the iterative models need to know and do about their rows before the first step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, computing
from accel.core.rows import Rows
from accel.numerics.polynomials import Basis, Terms, expand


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
    dtype = np.result_type(rows.dtype, "float32").name if basis.scale is None else "float64"
    weight, mean, squares, unusual = column_means(rows, basis, dtype)
    mean = mean * centred
    return Columns(basis, weight, mean, np.maximum(squares - mean**2, 0), unusual)


def column_means(
    rows: Rows, basis: Basis, dtype: str, target_centre: np.ndarray | None = None
) -> tuple[Any, ...]:
    """The total weight; then the weighted means of each term and of its square; then the same for
    the targets about `target_centre` or, with none, the share of each term that is not zero."""
    where = [None if x is None else x.astype(dtype) for x in (basis.centre, basis.scale)]
    row_bytes = 8 * (basis.terms.size + rows.targets)
    weight, *sums = rows.total(
        _block_sums, basis.terms, [*where, target_centre], row_bytes=row_bytes
    )
    if not np.isfinite(sum(total.sum() for total in sums)):
        rows.explain_non_finite()
    return float(weight), *(total / weight for total in sums)


def _block_sums(
    backend: Backend, terms: Terms, X: Array, Y: Array, weights: Array | None, *consts: Array
) -> tuple[Array, ...]:
    centre, scale, target_centre = consts
    Z = expand(backend, terms, X, centre, scale)
    dtype = backend.dtype_of(Z)
    weights = backend.full((X.shape[0],), 1, "float64") if weights is None else weights
    narrow = backend.astype(weights, dtype)
    if target_centre is None:
        more = [backend.product(narrow, backend.astype(Z != 0, dtype))]
    else:
        Y = backend.shifted(Y, target_centre)
        more = [backend.product(weights, x) for x in (Y, Y * Y)]
    sums = backend.product(narrow, Z)
    Z *= Z
    return backend.xp.sum(weights), sums, backend.product(narrow, Z), *more


def require_variation(rows: Rows, varies: np.ndarray) -> None:
    if not varies.any():
        raise InputError(
            f"every column of X is constant over its {rows.count()} sample(s); "
            "need at least one input that varies"
        )


@contextmanager
def uploaded(rows: Rows) -> Iterator[Rows]:
    """The same rows kept on the device, so that a pass over them carries nothing across."""
    X, Y = rows.backend.asarray(rows.X), rows.backend.asarray(rows.Y)
    with computing(fitting=True, X=X) as backend:
        yield Rows(
            backend, X, Y, rows.weights, classes=rows.classes, names=rows.names, flat=rows.flat
        )
