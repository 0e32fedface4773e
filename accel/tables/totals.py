"""Rows that sum up the others, and so are no samples."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from accel.tables.cells import Cells, parsed
from accel.tables.table import Piece, Table, TableError

_TOTAL = r"((grand|sub)[ -]?)?(totals?|sums?|totale|totaal|summe|gesamt|somme|suma|итого|合[计計])"
_NAMED_TOTAL = rf"(?i)^\W*{_TOTAL}\b|\b{_TOTAL}\W*$"
_ONLY_TOTAL = rf"(?i)^\W*{_TOTAL}\W*$"
_NAMED_MEAN = r"(?i)^\W*(mean|average|avg)\W*$"
_FOOTER_ROWS = 4  # in which a mean is looked for: higher up, "Average" is more likely a category
_SAMPLE_ROWS = 200
_CHANCE = 1e-4  # that a sample happens to equal the others' sums as closely as an unnamed total
_DOMINANT = 3  # times the largest other row; in 1, 2, 4, 8 each row is nearly a total


class TotalsFinder:
    """Watches one pass over a table's numeric columns.

    Rows with a name like "Total" are set aside, and count as totals if their numbers bear that
    out. A total with no name must be the last or the largest row, and match beyond chance.
    """

    def __init__(self, table: Table, numbers: Sequence[int]) -> None:
        self.table, self.numbers = table, numbers
        self.label_columns = sorted({0, *sorted(table.text_columns)[:2]})
        self.set_aside: list[int] = []  # places
        self._names: list[str] = []
        self._named: list[np.ndarray] = []
        self._above: list[np.ndarray] = []  # the running sums at each named row
        self._running = np.zeros(len(numbers) + 1)  # of the other rows; last, their count
        self._sample: Cells | None = None
        self._last: Cells | None = None
        self._largest: Cells | None = None

    def sifted(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """The pieces without their named rows. `add` must be called on each before the next."""
        for piece in pieces:
            names = self._row_names(piece)
            if names is None:
                yield piece
                continue
            named = names.is_not_null().to_numpy()
            self.set_aside += piece.places[named].tolist()
            self._names += names.drop_nulls().to_list()
            values = self._matrix(piece.columns)
            counted = np.column_stack([np.nan_to_num(values), np.ones(len(values))])
            counted[named] = 0
            self._above += list(self._running + np.cumsum(counted, axis=0)[named])
            self._named += list(values[named])
            yield piece.only(~named)

    def _row_names(self, piece: Piece) -> pl.Series | None:
        """The label of each row that is named like a total, and null for the others."""
        for column in self.label_columns:
            labels = piece.columns[column]
            if labels.dtype != pl.String:
                continue
            named = labels.str.contains(_NAMED_TOTAL).fill_null(False).to_numpy(writable=True)
            footer = labels.tail(_FOOTER_ROWS).str.contains(_NAMED_MEAN).fill_null(False)
            named[-_FOOTER_ROWS:] |= footer.to_numpy()
            if 0 < named.sum() <= max(len(named) // 2 + 1, _FOOTER_ROWS):
                return labels.set(pl.Series(~named), None)
        return None

    def _matrix(self, columns: dict[int, pl.Series]) -> np.ndarray:
        values = [parsed(self.table, k, columns[k]).to_numpy() for k in self.numbers]
        return np.column_stack(values)

    def add(self, cells: Cells) -> None:
        """Count a piece's other rows, gaps and all."""
        sums = [cells.columns[k].sum() for k in self.numbers]
        self._running += np.array([*sums, len(cells.places)])
        self._sample = self._sample or cells.slice(0, _SAMPLE_ROWS)
        self._last = cells.slice(len(cells.places) - 1, 1)
        sizes = cells.columns[self.numbers[-1]].abs()
        if (row := sizes.arg_max()) is not None and (
            self._largest is None or sizes[row] > abs(self._largest.columns[self.numbers[-1]][0])
        ):
            self._largest = cells.slice(row, 1)

    def places(self) -> list[int]:
        """Where the totals are, once the pass is over."""
        if self._sample is None or self._last is None:
            return []
        found = self._named_totals(self._sample, int(self._last.places[0]))
        for row in filter(None, (self._last, self._largest)):
            if self._is_total(row, self._sample):
                return sorted([*found, int(row.places[0])])
        return found

    def _named_totals(self, sample: Cells, last_place: int) -> list[int]:
        if not self.set_aside:
            return []
        values, unit = np.array(self._named), _units(self._matrix(sample.columns))
        stops = np.array([np.zeros_like(self._running), *self._above, self._running])
        stretches = np.diff(stops, axis=0)  # between one named row and the next
        agrees = np.zeros(len(values), bool)
        for group in (stretches[:-1], stretches[1:], stops[1:-1], stops[-1:]):
            sums, count = group[:, :-1], group[:, -1:]
            is_sum = np.abs(values - sums) <= _rounding(sums, unit, count)
            is_mean = np.abs(values - sums / np.maximum(count, 1)) <= np.minimum(
                unit / 2, 0.01 * np.abs(values)
            ) + 1e-3 * np.abs(values)
            matches = (is_sum | is_mean) & (count > 0)
            agrees |= 2 * matches.sum(axis=1) >= np.isfinite(values).sum(axis=1)
        if len(values) == 1 and not agrees[0] and self.set_aside[0] > last_place:
            self._refuse_stale(self.set_aside[0], self._names[0])
        if 2 * agrees.sum() < len(agrees):  # the word is a category, and the matches are chance
            return []
        return np.array(self.set_aside)[agrees].tolist()

    def _refuse_stale(self, place: int, name: str) -> None:
        if pl.Series([name]).str.contains(_ONLY_TOTAL)[0]:
            raise TableError(
                f"{self.table.source}, {self.table.row_title(place)} is named {name.strip()!r}, "
                "but does not hold the sums of the rows above it. Delete it if it is no sample",
                "If it is one, pass --keep-totals",
            )

    def _is_total(self, row: Cells, sample: Cells) -> bool:
        values = np.array([row.columns[k][0] for k in self.numbers], "float64")
        sums, count = self._running[:-1] - values, self._running[-1] - 1
        telling = np.abs(values) > 0
        near = telling & (np.abs(values - sums) <= 0.05 * np.abs(values))
        if count < 3 or not near.any() or 2 * near.sum() < telling.sum():
            return False
        others = self._matrix(sample.only(sample.places != row.places[0]).columns)[:, near]
        values, sums, size = values[near], sums[near], np.abs(values[near])
        largest = np.fmax.reduce(np.abs(others), initial=0)
        share = np.where(largest > 0, np.minimum(largest / size, 1), 1)
        unit, error = _units(others), np.abs(values - sums)
        exact = (error <= 1e-6 * size) & ((unit == 0) | (error < unit / 2))
        # A total may also be shown with fewer decimals than its rows.
        slack = _rounding(sums, unit, count) + np.minimum(_units(values[None]), 1) / 2
        matches = exact | ((error <= slack) & (share < 1 / _DOMINANT))
        window = np.where(exact, np.maximum(unit, 2e-6 * size), 2 * slack)
        luck = np.minimum(window / np.maximum(size, largest), 1)[matches].prod()
        rarity = np.square(share[matches]).prod()  # of so large a sample
        every_column = matches.sum() == telling.sum()
        return bool(luck * rarity < _CHANCE and (every_column or rarity < 1 / _DOMINANT**2))


def _rounding(sums: np.ndarray, unit: np.ndarray, count: np.ndarray) -> np.ndarray:
    """How far a true total may lie from the sum of `count` values that were rounded to `unit`."""
    return np.minimum(unit, 1) * np.sqrt(count) + 1e-6 * np.abs(sums)


def _units(values: np.ndarray) -> np.ndarray:
    """For each column, the largest decimal number of which all its values are multiples, or 0."""
    units, values = np.zeros(values.shape[1]), np.nan_to_num(values)
    for decimals in reversed(range(7)):
        scaled = values * 10**decimals
        whole = np.rint(scaled)
        exact = ((np.abs(scaled - whole) < 1e-6) & (np.abs(whole) < 2**53)).all(axis=0)
        units[exact] = np.gcd.reduce(whole[:, exact].astype("int64")) / 10**decimals
    return units
