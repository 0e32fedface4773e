"""The statistics that least squares needs, gathered in one pass over the rows."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.backends.cores import worker_count
from accel.backends.threads import on_this_thread
from accel.core.rows import Rows
from accel.core.state import State
from accel.numerics.polynomials import Basis, Terms, expand, middle, power_of_two

EPS = float(np.finfo("float64").eps)
_EPS_32 = float(np.finfo("float32").eps)
# Sums are taken about a guess at the mean. If its squared error exceeds this many variances, too
# many digits would cancel, and the pass is repeated about the mean itself.
_POOR_GUESS = 100


@dataclass(frozen=True, eq=False)
class Statistics:
    """Weighted means, and sums of products about them, of a basis's terms and the targets."""

    basis: Basis
    count: int
    weight: float
    mean: np.ndarray  # (terms,)
    gram: np.ndarray  # (terms, terms)
    cross: np.ndarray  # (terms, targets)
    target_centre: np.ndarray  # the targets' mean is `target_centre + target_mean`, kept apart
    target_mean: np.ndarray  # so that a large offset costs no digits
    target_squares: np.ndarray
    eps: float = EPS  # of the arithmetic that formed the products
    input_eps: float = EPS  # of the type in which the inputs came

    def to_state(self) -> dict[str, Any]:
        targets = {"centre": self.target_centre, "offset": self.target_mean}
        return {
            "basis": self.basis.to_state(),
            "count": self.count,
            "weight": self.weight,
            "terms": {"centre": 0 * self.mean, "offset": self.mean, "scatter": self.gram},
            "targets": targets | {"scatter": self.target_squares},
            "cross": self.cross,
            "product_precision": self.eps,
            "input_precision": self.input_eps,
        }

    @classmethod
    def from_state(cls, state: State, outputs: str = "targets") -> "Statistics":
        basis = Basis.from_state(state.section("basis"))
        terms, targets, size = state.section("terms"), state.section("targets"), basis.terms.size
        return cls(
            basis,
            state.value("count", int),
            state.value("weight", float),
            terms.array("offset", f"{size}"),
            terms.array("scatter", f"{size} {size}"),
            state.array("cross", f"{size} {outputs}"),
            targets.array("centre", outputs),
            targets.array("offset", outputs),
            targets.array("scatter", outputs),
            state.value("product_precision", float),
            state.value("input_precision", float),
        )

    def about_zero(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`gram`, `cross` and `target_squares` for a model with no intercept."""
        mean, y = self.mean[:, None], self.target_centre + self.target_mean
        return (
            self.gram + self.weight * (mean * self.mean),
            self.cross + self.weight * (mean * y),
            self.target_squares + self.weight * y * y,
        )

    def merged(self, other: "Statistics") -> "Statistics":
        """The statistics of both sets of rows, in this one's basis.

        Plain inputs may have been gathered in another basis; polynomial terms must share it.
        """
        if self.basis.terms.plain:
            ratio = other.basis.unit / self.basis.unit
            moved = (other.basis.centre - self.basis.centre) / self.basis.unit
            gram, cross = other.gram * ratio * ratio[:, None], other.cross * ratio[:, None]
            other = replace(other, mean=other.mean * ratio + moved, gram=gram, cross=cross)
        weight = self.weight + other.weight
        share = other.weight / weight
        gap, both = other.mean - self.mean, self.weight * share
        y_gap = (other.target_centre - self.target_centre) + (other.target_mean - self.target_mean)
        return replace(
            self,
            count=self.count + other.count,
            weight=weight,
            mean=self.mean + share * gap,
            gram=self.gram + other.gram + both * (gap[:, None] * gap),
            cross=self.cross + other.cross + both * (gap[:, None] * y_gap),
            target_mean=self.target_mean + share * y_gap,
            target_squares=self.target_squares + other.target_squares + both * y_gap**2,
            eps=max(self.eps, other.eps),
            input_eps=max(self.input_eps, other.input_eps),
        )


def gather(
    rows: Rows,
    terms: Terms,
    *,
    basis: Basis | None = None,
    centred: bool = True,
    dtype: str = "float64",
    turn: np.ndarray | None = None,
    about: np.ndarray | None = None,
) -> Statistics:
    """Gather the statistics of `rows`, refusing NaN and infinity.

    `basis` is chosen from a sample unless given; with `centred=False` it is only scaled. Products
    are formed in `dtype` and added up in float64. With `turn`, the statistics are those of
    `(basis terms - about) @ turn`.
    """
    terms.check_size()
    sample, sample_targets = rows.sample()
    free = basis is None and centred
    basis = basis or Basis.around(terms, sample, centred)
    stats = _pass(rows, basis, middle(sample_targets), dtype, about, turn)
    if turn is not None:
        return stats
    if free and terms.degree > 3:
        # High powers are well conditioned only about the middle, which a stream's start may miss.
        inputs = slice(terms.inputs)
        mean, variance = stats.mean[inputs], stats.gram.diagonal()[inputs] / stats.weight
        if (mean**2 > 1.5 * variance).any():
            scale = basis.unit * power_of_two(2 * np.sqrt(np.maximum(variance, 0)))
            moved = replace(basis, centre=basis.centre + mean * basis.unit, scale=scale)
            return gather(rows, terms, basis=moved, dtype=dtype)
    guessed = ((stats.mean, stats.gram.diagonal()), (stats.target_mean, stats.target_squares))
    limit = _POOR_GUESS / stats.weight
    if any(np.count_nonzero(mean * mean > limit * squares) for mean, squares in guessed):
        guess = stats.mean.astype(dtype)
        stats = _pass(rows, basis, stats.target_centre + stats.target_mean, dtype, guess, None)
        return replace(stats, mean=stats.mean + guess)
    return stats


def extended(stats: Statistics | None, rows: Rows, terms: Terms, intercept: bool) -> Statistics:
    """The statistics of an earlier fit, with more rows."""
    if stats is None:
        raise InputError(
            "this model kept no statistics to add rows to, for it was fitted in mini-batches or on "
            "more inputs than rows, or saved with resumable=False; start a new model with "
            "partial_fit"
        )
    if stats.basis.terms != terms or (not intercept and stats.basis.centre.any()):
        raise InputError(
            "degree, interactions and fit_intercept cannot change between partial_fit calls"
        )
    if rows.targets != len(stats.target_mean):
        raise InputError(
            f"y has {rows.targets} targets, but earlier rows had {len(stats.target_mean)}"
        )
    return stats.merged(gather(rows, terms, basis=None if terms.plain else stats.basis))


def _pass(
    rows: Rows,
    basis: Basis,
    target_centre: np.ndarray,
    dtype: str,
    about: np.ndarray | None,
    turn: np.ndarray | None,
) -> Statistics:
    size = basis.terms.size
    dtype = dtype if basis.scale is None else "float64"  # extreme inputs need its range
    consts = [
        None if x is None else x.astype(dtype) for x in (basis.centre, basis.scale, about, turn)
    ]
    row_bytes = (16 if basis.terms.plain else 24) * (size + rows.targets + 1)
    least = min(4 * size, 4096)  # or adding up the blocks' matrices would rival forming them
    # A few huge blocks would leave cores idle; one after another, BLAS spreads each over all.
    huge = rows.in_memory and least * row_bytes > 4 * rows.backend.block_bytes
    with on_this_thread() if huge and 2 * rows.count() < least * worker_count() else nullcontext():
        total, sums, gram, cross, y_sums, y_squares = rows.total(
            _block_sums, basis.terms, [target_centre, *consts], row_bytes=row_bytes, min_rows=least
        )
    if not math.isfinite(sum(gram.diagonal().tolist()) + sum(y_squares.tolist())):
        if dtype == "float32":
            return _pass(rows, basis, target_centre, "float64", about, turn)
        rows.explain_non_finite()
    weight = float(total)
    mean, target_mean = sums / weight, y_sums / weight
    gram -= sums[:, None] * mean
    return Statistics(
        basis=basis,
        count=rows.count(),
        weight=weight,
        mean=mean,
        gram=gram,
        cross=cross - sums[:, None] * target_mean,
        target_centre=target_centre,
        target_mean=target_mean,
        target_squares=np.maximum(y_squares - y_sums * target_mean, 0),
        eps=_EPS_32 if dtype == "float32" else EPS,
        input_eps=_EPS_32 if rows.dtype == "float32" else EPS,
    )


def _block_sums(
    backend: Backend,
    terms: Terms,
    X: Array,
    Y: Array | None,
    weights: Array | None,
    target_centre: Array,
    centre: Array,
    scale: Array | None,
    about: Array | None,
    turn: Array | None,
) -> tuple[Array, ...]:
    xp, dtype = backend.xp, backend.dtype_of(centre)
    Z = expand(backend, terms, X, centre, scale)
    if about is not None:
        Z -= about
    if turn is not None:
        Z = Z @ turn
    Y = backend.astype(backend.shifted(X[:, :0] if Y is None else Y, target_centre), dtype)
    if weights is None:
        weight = backend.full((), X.shape[0], "float64")
        (sums, cross), y_sums = backend.sums_and_products(Z, Y), backend.column_sums(Y)
    else:
        root = backend.astype(xp.sqrt(weights), dtype)
        Z *= root[:, None]
        Y *= root[:, None]
        weight, sums, y_sums = (backend.product(root, x) for x in (root, Z, Y))
        cross = backend.product(Z.T, Y)
    return weight, sums, backend.gram(Z), cross, y_sums, backend.column_sums(Y * Y)
