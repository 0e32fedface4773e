"""The discrete and binned columns of naive Bayes: counts for each class, and their look-up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core.rows import ArrayRows, Rows
from accel.core.state import State

MAX_COUNTS = 1 << 27  # categories and bins, times classes: 1 GiB


@dataclass(frozen=True, eq=False)
class CountedColumn:
    """One column's weighted counts, as (classes, categories or bins)."""

    column: int
    binned: bool
    values: np.ndarray  # the sorted categories, or the bins' edges
    counts: np.ndarray

    @classmethod
    def from_state(cls, state: State) -> "CountedColumn":
        column, binned = state.value("column", int), state.value("binned", bool)
        values = state.array("values", "_")
        state.require(0 <= column < state.sizes["inputs"] and len(values) >= 2 * binned, "column")
        return cls(column, binned, values, state.array("counts", f"classes {len(values) - binned}"))

    @property
    def size(self) -> int:
        return len(self.values) - self.binned

    def merged(self, other: "CountedColumn") -> "CountedColumn":
        if self.binned:
            return replace(self, counts=self.counts + other.counts)
        values = np.union1d(self.values, other.values)
        counts = np.zeros((len(self.counts), len(values)))
        for part in (self, other):
            counts[:, np.searchsorted(values, part.values)] += part.counts
        return replace(self, values=values, counts=counts)

    def log_probabilities(self, alpha: float) -> np.ndarray:
        counts = self.counts + alpha
        return np.log(counts / counts.sum(axis=1, keepdims=True))


def quantile_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Edges for at most `bins` bins that hold about as many of the values each."""
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return np.array([-np.inf, np.inf])
    ranks = np.arange(1, bins) * len(values)
    cuts = (values[(ranks - 1) // bins] + values[ranks // bins]) / 2
    # A value that would fill a bin or more by itself gets one of its own.
    above = np.append(values, values[-1])[np.searchsorted(values, cuts, side="right")]
    cuts = np.where(cuts == np.append(values[0], cuts[:-1]), above, cuts)
    return np.concatenate(([values[0]], np.unique(cuts[cuts > values[0]]), [values[-1]]))


def gather_counts(
    rows: Rows, discrete: Sequence[int], edges: dict[int, np.ndarray]
) -> list[CountedColumn]:
    """Count each class's rows in each category and bin. The result is in column order."""
    found = dict(zip(discrete, rows.candidates(discrete), strict=True)) if discrete else {}
    if rows.dtype == "float32" and isinstance(rows, ArrayRows):  # so rows in float64 can join them
        found = {column: _as_written(values) for column, values in found.items()}
    for column, values in found.items():
        if np.abs(values).max(initial=0) >= 2**53:
            raise InputError(
                f"column {column} of X has a category beyond 2**53, where float64 cannot tell "
                "neighbours apart; pass that column as text"
            )
    blank = [
        CountedColumn(column, column in edges, values, np.empty(0))
        for column, values in sorted((found | edges).items())
    ]
    sizes = [column.size for column in blank]
    if sum(sizes) * rows.targets > MAX_COUNTS:
        raise InputError(
            f"{sum(sizes):,} categories and bins, times {rows.targets:,} classes, exceed the "
            f"limit of {MAX_COUNTS:,} counts; is a continuous column listed in discrete?"
        )
    totals = np.zeros((sum(sizes), rows.targets))
    if sum(sizes):
        steps, slots = search_plan(blank, rows.dtype, rows.backend.float64)
        (totals,) = rows.total(
            _block_counts,
            steps,
            slots,
            row_bytes=40 * len(blank) + 4 * rows.targets,
            min_rows=max(256, totals.size // len(blank)),  # or the sums would outweigh the rows
        )
    parts = np.split(totals, np.cumsum(sizes))
    return [_with_counts(column, part.T) for column, part in zip(blank, parts, strict=False)]


def _with_counts(column: CountedColumn, counts: np.ndarray) -> CountedColumn:
    if column.binned:
        return replace(column, counts=counts)
    seen = counts.any(axis=0)  # in some row that carries weight
    return replace(column, values=column.values[seen], counts=counts[:, seen])


class Slots(NamedTuple):
    """All categories and bins, laid end to end."""

    columns: Array
    first: Array  # each column's first slot, and its last
    last: Array
    low: Array  # the lowest value that each slot takes, and the highest
    high: Array


def search_plan(
    counted: Sequence[CountedColumn], input_type: np.dtype, widest: np.dtype
) -> tuple[int, Slots]:
    """The steps of bisection that `_slots` needs, and its table."""
    counted = [column for column in counted if column.size]
    low, high = zip(*(_bounds(column, input_type) for column in counted), strict=True)
    sizes = np.array([column.size for column in counted])
    places = [column.column for column in counted], np.cumsum(sizes) - sizes, np.cumsum(sizes) - 1
    bounds = [np.concatenate(low), np.concatenate(high)]
    if widest == "float32" and input_type.kind in "iu":  # float32 would merge large neighbours
        limits = np.iinfo(input_type if input_type.itemsize == 4 else "int32")
        integers = np.ceil(bounds[0]), np.floor(bounds[1])
        bounds = [np.clip(bound, limits.min, limits.max).astype(limits.dtype) for bound in integers]
    else:
        bounds = [bound.astype(widest) for bound in bounds]
    return int(sizes.max() - 1).bit_length(), Slots(
        *(np.array(x, "int32") for x in places), *bounds
    )


def _bounds(column: CountedColumn, input_type: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """A fraction such as 0.1 must meet itself, whether either side has been through float32."""
    values = column.values
    if column.binned:
        edges = values[1:-1].astype("float32") if input_type == "float32" else values[1:-1]
        return np.append(-np.inf, edges), np.full(column.size, np.inf)
    fractions = values != np.rint(values)
    if not fractions.any():
        return values, values
    narrow = np.where(fractions, values.astype("float32"), values)
    forms = [values, narrow, np.where(narrow == values, _as_written(values), values)]
    low, high = np.min(forms, axis=0), np.max(forms, axis=0)
    return (low, high) if (high[:-1] < low[1:]).all() else (values, values)


def _as_written(values: np.ndarray) -> np.ndarray:
    """Fractions that came as float32, as the shortest decimals that give them."""
    written, fractions = values.copy(), values != np.rint(values)
    written[fractions] = values[fractions].astype("float32").astype(str).astype("float64")
    return written


def _slots(backend: Backend, steps: int, X: Array, slots: Slots) -> Array:
    """Each value's slot, by bisection in all columns at once; one past the last if it has none."""
    xp, (columns, first, last, low, high) = backend.xp, slots
    values = backend.astype(xp.take(X, columns, axis=1), backend.dtype_of(low))

    def at(table: Array, index: Array) -> Array:
        return xp.reshape(backend.take_rows(table, xp.reshape(index, (-1,))), index.shape)

    slot = first
    for step in reversed(range(steps)):
        further = xp.minimum(slot + (1 << step), last)
        slot = xp.where(at(low, further) <= values, further, slot)
    return xp.where((at(low, slot) <= values) & (values <= at(high, slot)), slot, low.shape[0])


def _block_counts(
    backend: Backend, steps: int, X: Array, hot: Array, weights: Array | None, table: Slots
) -> tuple[Array]:
    xp, slots, classes = backend.xp, table.low.shape[0], hot.shape[1]
    codes = backend.astype(xp.argmax(backend.astype(hot, "uint8"), axis=1), "int32")
    cells = _slots(backend, steps, X, table) * classes + codes[:, None]
    each = backend.full((1, 1), 1, "float64") if weights is None else weights[:, None]
    totals = backend.scatter(
        "add",
        backend.full(((slots + 1) * classes,), 0, "float64"),
        xp.reshape(cells, (-1,)),
        xp.reshape(xp.broadcast_to(each, cells.shape), (-1,)),
    )
    return (xp.reshape(totals, (slots + 1, classes))[:slots, :],)


def lookup_table(counted: Sequence[CountedColumn], alpha: float) -> np.ndarray:
    """(slots + 1, classes) log-probabilities. The last row, for a missing value, is zero."""
    logs = [column.log_probabilities(alpha).T for column in counted]
    return np.vstack([*logs, np.zeros(len(counted[0].counts))])


def looked_up(backend: Backend, steps: int, X: Array, table: Array, places: Slots) -> Array:
    """(rows, classes): the log-likelihood of the counted columns."""
    xp, slots = backend.xp, _slots(backend, steps, X, places).T
    logs = backend.take_rows(table, xp.reshape(slots, (-1,)))
    return xp.sum(xp.reshape(logs, (*slots.shape, table.shape[1])), axis=0)
