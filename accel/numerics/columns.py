"""Each column's own mean and variance: what an iterative model needs before its first step."""

from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.numerics.basis import Basis
from accel.numerics.moments import Moments, diagonal_sums, weighted_sums
from accel.numerics.polynomials import Terms, expand
from accel.numerics.scaling import Scaling, middle


class Columns(NamedTuple):
    basis: Basis
    terms: Moments  # in the units of the basis
    targets: Moments
    nonzero: np.ndarray | None  # the share of the rows in which a term is not at the basis's centre


class _Centres(NamedTuple):
    inputs: Scaling
    targets: Array


def describe(rows: Rows, basis: Basis, dtype: str | np.dtype, nonzero: bool = False) -> Columns:
    """One pass over the rows, which refuses NaN and infinity. Terms are formed in `dtype`."""
    centres = _Centres(basis.scaling.astype(dtype), middle(rows.sample()[1]))
    row_bytes = 8 * (basis.terms.size + rows.targets)
    sums = rows.total(_block_sums, (basis.terms, nonzero), centres, row_bytes=row_bytes)
    if not np.isfinite(sum(total.sum() for total in sums)):
        rows.explain_non_finite()
    terms = Moments.of_sums(np.zeros(basis.terms.size), *sums[:3])
    targets = Moments.of_sums(centres.targets, *sums[3:6])
    return Columns(basis, terms, targets, sums[6] / terms.weight if nonzero else None)


def describe_inputs(rows: Rows, centred: bool = True, nonzero: bool = False) -> Columns:
    """`describe` for the inputs themselves, in the narrowest float that holds them."""
    basis = Basis.around(Terms(rows.width), rows.sample()[0], centred, rows.size)
    dtype = np.result_type(rows.dtype, "float32") if basis.scaling.scale is None else "float64"
    return describe(rows, basis, dtype, nonzero)


def _block_sums(
    backend: Backend,
    spec: tuple[Terms, bool],
    X: Array,
    Y: Array | None,
    weights: Array | None,
    centres: _Centres,
) -> tuple[Array, ...]:
    terms, nonzero = spec
    Z = expand(backend, terms, X, centres.inputs)
    counts = []
    if nonzero:
        counts = [weighted_sums(backend, backend.astype(Z != 0, backend.dtype_of(Z)), weights)]
    Y = backend.shifted(X[:, :0] if Y is None else Y, centres.targets)
    return *diagonal_sums(backend, Z, weights), *diagonal_sums(backend, Y, weights), *counts
