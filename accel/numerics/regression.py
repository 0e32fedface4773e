"""The statistics that least squares needs, gathered in one pass over the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, linalg
from accel.core.folds import Folds
from accel.core.rows import Rows
from accel.core.state import State
from accel.numerics.basis import Basis
from accel.numerics.moments import Moments
from accel.numerics.polynomials import Terms, expand
from accel.numerics.rank import EPS, precision_of
from accel.numerics.scaling import Scaling, middle, power_of_two


@dataclass(eq=False)
class Statistics:
    """The moments of a basis's terms and of the targets, and the scatter between the two."""

    basis: Basis
    count: int
    terms: Moments  # full: its scatter is the centred Gram matrix
    targets: Moments
    cross: np.ndarray  # (terms, targets)
    eps: float = EPS  # of the arithmetic that formed the products
    input_eps: float = EPS  # of the type in which the inputs came
    log_weight: float = 0.0  # the sum of the weights' logarithms; NaN if unknown
    folds: Sequence["Statistics"] = ()  # of which these are the merger, if they were asked for

    @property
    def weight(self) -> float:
        return self.terms.weight

    def merged(self, other: "Statistics") -> "Statistics":
        """The statistics of both sets of rows, in this one's basis."""
        terms, cross = other._in_basis(self.basis)
        between = self.terms.gap_to(terms)[:, None] * self.targets.gap_to(other.targets)
        return Statistics(
            self.basis,
            self.count + other.count,
            self.terms.merged(terms),
            self.targets.merged(other.targets),
            self.cross
            + cross
            + between * (self.weight * other.weight / (self.weight + other.weight)),
            max(self.eps, other.eps),
            max(self.input_eps, other.input_eps),
            self.log_weight + other.log_weight,
        )

    def only(self, terms: Terms) -> "Statistics":
        """Those of a lower degree."""
        if terms == self.basis.terms:
            return self
        kept, old = terms.places_among(self.basis.terms), self.terms
        gram = old.scatter[np.ix_(kept, kept)]
        moments = Moments(old.weight, old.centre[kept], old.offset[kept], gram)
        basis = replace(self.basis, terms=terms)
        return replace(self, basis=basis, terms=moments, cross=self.cross[kept])

    def _in_basis(self, basis: Basis) -> tuple[Moments, np.ndarray]:
        """`terms` and `cross`. Plain inputs can change their basis; polynomials must share it."""
        if basis is self.basis or not basis.terms.plain:
            return self.terms, self.cross
        factor = self.basis.unit / basis.unit
        centre = (self.basis.centre - basis.centre) / basis.unit
        gram = self.terms.scatter * factor * factor[:, None]
        terms = Moments(self.weight, centre, self.terms.mean * factor, gram)
        return terms, self.cross * factor[:, None]

    def to_state(self) -> dict[str, Any]:
        return {
            "basis": self.basis.to_state(),
            "count": self.count,
            "weight": self.weight,
            "terms": self.terms.to_state(),
            "targets": self.targets.to_state(),
            "cross": self.cross,
            "product_precision": self.eps,
            "input_precision": self.input_eps,
            "log_weight": self.log_weight,
        }

    @classmethod
    def from_state(cls, state: State, outputs: str = "targets") -> "Statistics":
        basis, weight = Basis.from_state(state.section("basis")), state.value("weight", float)
        return cls(
            basis,
            state.value("count", int),
            Moments.from_state(state.section("terms"), weight, str(basis.terms.size), full=True),
            Moments.from_state(state.section("targets"), weight, outputs),
            state.array("cross", f"{basis.terms.size} {outputs}"),
            state.value("product_precision", float),
            state.value("input_precision", float),
            state.value("log_weight", float),
        )


def geometric_mean(log_weight: float, count: int) -> float:
    """Of the weights; 1 if their logarithms are unknown."""
    return 1.0 if math.isnan(log_weight) else math.exp(log_weight / count)


def terms_of(rows: Rows, degree: int | None, interactions: bool) -> Terms:
    """With no `degree`, the highest that is usually tried."""
    terms = Terms(rows.width, degree or 1, interactions)
    if rows.encoding is not None and (degree != 1 or interactions):
        terms = terms._replace(indicators=rows.encoding.indicator_spans())
    return terms if degree else terms.usual_top()


def gather(
    rows: Rows,
    terms: Terms,
    *,
    basis: Basis | None = None,
    centred: bool = True,
    dtype: str = "float64",
    folds: Folds | None = None,
) -> Statistics:
    """Gather the statistics of `rows`, refusing NaN and infinity.

    `basis` is chosen from a sample unless given; with `centred=False` it is only scaled. Products
    are formed in `dtype` and added up in float64.
    """
    terms.check_size()
    sample, sample_targets = rows.sample()
    may_move = basis is None and centred
    basis = basis or Basis.around(terms, sample, centred, rows.size)
    stats = _pass(rows, basis, middle(sample_targets), dtype, folds=folds)
    if may_move and terms.degree > 3:
        # High powers are well conditioned only about the middle, which a stream's start may miss.
        mean, variance = stats.terms.mean[: terms.inputs], stats.terms.variance[: terms.inputs]
        if (mean**2 > 1.5 * variance).any():
            scale = basis.unit * power_of_two(2 * np.sqrt(variance))
            moved = replace(basis, scaling=Scaling(basis.centre + mean * basis.unit, scale))
            return gather(rows, terms, basis=moved, dtype=dtype, folds=folds)
    if stats.terms.lost_digits() or stats.targets.lost_digits():
        return _pass(
            rows, basis, stats.targets.mean, dtype, stats.terms.mean.astype(dtype), folds=folds
        )
    return stats


def gather_more(
    rows: Rows, earlier: Statistics | None, terms: Terms, intercept: bool
) -> Statistics:
    """`gather`, in a form that can be merged into the statistics of an earlier fit."""
    if earlier is None:
        return gather(rows, terms, centred=intercept)
    if earlier.basis.terms != terms or (not intercept and earlier.basis.centre.any()):
        raise InputError(
            "degree, interactions and fit_intercept cannot change between partial_fit calls"
        )
    if rows.targets != (targets := len(earlier.targets.mean)):
        raise InputError(f"y has {rows.targets} targets, but earlier rows had {targets}")
    return gather(rows, terms, basis=None if terms.plain else earlier.basis)


def transformed_moments(
    rows: Rows, stats: Statistics, shift: np.ndarray, transform: np.ndarray
) -> Moments:
    """One more pass: the moments of `(basis terms - shift) @ transform`."""
    return _pass(rows, stats.basis, stats.targets.centre, "float64", shift, transform).terms


class _Consts(NamedTuple):
    scaling: Scaling | None  # None: the inputs serve as they are
    shift: Array | None
    transform: Array | None
    target_centre: Array


def _pass(
    rows: Rows,
    basis: Basis,
    target_centre: np.ndarray,
    dtype: str,
    shift: np.ndarray | None = None,
    transform: np.ndarray | None = None,
    folds: Folds | None = None,
) -> Statistics:
    size = basis.terms.size
    dtype = dtype if basis.scaling.scale is None else "float64"  # extreme inputs need its range
    scaling = basis.block_scaling(rows.dtype, dtype)
    work = _block_sums, basis.terms, _Consts(scaling, shift, transform, target_centre)
    row_bytes = (16 if basis.terms.plain else 24) * (size + rows.targets + 1)
    # With fewer rows, adding up the blocks' matrices would rival forming them.
    sizes: dict[str, Any] = {"row_bytes": row_bytes, "min_rows": min(4 * size, 4096)}

    def statistics(count: int, totals: Sequence[np.ndarray]) -> Statistics:
        weight, sums, gram, cross, y_sums, y_squares, log_weight = totals
        centre = (
            np.zeros(len(sums)) if shift is None or transform is not None else shift.astype(float)
        )
        terms = Moments.of_sums(centre, weight, sums, gram)
        targets = Moments.of_sums(target_centre, weight, y_sums, y_squares)
        cross = cross - sums[:, None] * targets.offset
        precisions = precision_of(dtype), precision_of(rows.dtype)
        return Statistics(basis, count, terms, targets, cross, *precisions, float(log_weight))

    if folds is None:
        totals = rows.total(*work, **sizes)
        stats = statistics(rows.count(), totals)
    else:
        parts = [
            statistics(int(x[0]), x[1:]) for x in rows.totals_by_fold(folds, *work, **sizes) if x
        ]
        stats = replace(reduce(Statistics.merged, parts), folds=parts)
    if not math.isfinite(sum(stats.terms.squares.tolist()) + sum(stats.targets.squares.tolist())):
        if dtype == "float32":
            return _pass(rows, basis, target_centre, "float64", shift, transform, folds)
        rows.explain_non_finite()
    return stats


def _block_sums(
    backend: Backend,
    terms: Terms,
    X: Array,
    Y: Array | None,
    weights: Array | None,
    consts: _Consts,
) -> tuple[Array, ...]:
    Z = X if consts.scaling is None else expand(backend, terms, X, consts.scaling)
    if consts.shift is not None:
        Z = Z - consts.shift
    if consts.transform is not None:
        Z = Z @ consts.transform
    dtype = backend.dtype_of(Z)
    Y = backend.astype(backend.shifted(X[:, :0] if Y is None else Y, consts.target_centre), dtype)
    if weights is None:
        weight, log_weight = (backend.full((), x, "float64") for x in (X.shape[0], 0))
        sums, cross = linalg.sums_and_products(backend, Z, Y)
        y_sums = linalg.column_sums(backend, Y)
    else:
        root = backend.astype(backend.xp.sqrt(weights), dtype)
        Z = Z * root[:, None]
        Y *= root[:, None]
        weight, sums, y_sums = (backend.matmul(root, x) for x in (root, Z, Y))
        cross = backend.matmul(Z.T, Y)
        log_weight = backend.xp.sum(backend.xp.log(backend.xp.where(weights > 0, weights, 1.0)))
    y_squares = linalg.column_sums(backend, Y * Y)
    return weight, sums, backend.gram(Z), cross, y_sums, y_squares, log_weight
