"""Which of point and comma is a text table's decimal mark. `1.250` alone cannot say."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

import polars as pl

from accel.tables.formats import UNIT, grouped
from accel.tables.table import Table, TableError, with_gaps_as_null

# Patterns that Python and polars read alike.
_MARKED = r"[+−-]?([0-9]+[.,][0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?"
_DOUBTFUL = r"[+−-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # its mark could as well group thousands
_UNMARKED = r"[+−-]?0*[1-9][0-9]*"  # zero is the same under both readings
_is_marked, _is_doubtful = re.compile(_MARKED).fullmatch, re.compile(_DOUBTFUL).fullmatch
_VOTES = 1000
# A unit stands before the digits, perhaps after their sign, or else behind them.
WITH_UNIT = rf"^(?:([+−-]?)({UNIT})\s?([^%]*[0-9.])|(.*[0-9.])\s?({UNIT}))$"
_WITH_UNIT = re.compile(WITH_UNIT)
# By decimal mark, the numbers whose thousands marks leave no doubt.
_GROUPED = {
    mark: re.compile(rf"{grouped(other)}[{mark}][0-9]+|(?=.*[{other}].*[{other}]){grouped(other)}")
    for mark, other in (".,", ",.")
}


def unit_of(cell: str) -> str | None:
    return (found[2] or found[5]) if (found := _WITH_UNIT.match(cell)) else None


def without_unit(cell: str) -> str:
    return _WITH_UNIT.sub(r"\1\3\4", cell)


def without_units(cells: pl.Series) -> pl.Series:
    return cells.str.replace(WITH_UNIT, "${1}${3}${4}")


class _Doubt(NamedTuple):
    place: int
    column: int
    cell: str

    @property
    def mark(self) -> str:
        return "," if "," in self.cell else "."


def sure_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of these cells show beyond doubt, if any does."""
    votes = Counter(islice(filter(None, map(_shown_mark, cells)), _VOTES))
    return votes.most_common(1)[0][0] if votes else None


def _shown_mark(cell: str) -> str | None:
    if cell.isdigit():
        return None
    cell = cell if _is_marked(cell) else re.sub(r"(?<=\d)['’\s](?=\d{3})", "", without_unit(cell))
    if _is_marked(cell):
        return None if _is_doubtful(cell) else "," if "," in cell else "."
    return next((mark for mark, number in _GROUPED.items() if number.fullmatch(cell)), None)


def settle_decimal(table: Table, numbers: Sequence[int], gaps: Sequence[str]) -> None:
    """Set `table.decimal` from the numeric columns in use: their first rows, or else all."""
    if table.decimal_is_known or not numbers:
        return
    first_rows = zip(*map(table.first_cells, numbers), strict=True)
    mark = sure_mark(cell for cell in chain.from_iterable(first_rows) if cell not in gaps)
    if mark is None and table.may_hold_marks():
        mark = _from_all_rows(table, numbers, gaps)
    if mark is not None:
        table.decimal, table.decimal_is_known = mark, True


def _from_all_rows(table: Table, numbers: Sequence[int], gaps: Sequence[str]) -> str | None:
    doubts: dict[int, _Doubt] = {}
    unmarked: set[int] = set()
    for piece in table.pieces([], numbers):
        for column in numbers:
            cells = with_gaps_as_null(piece.columns[column], gaps)
            cells = without_units(cells) if table.format(column).unit else cells
            doubtful = _matching(cells, _DOUBTFUL)
            if mark := sure_mark(
                cells.filter(_matching(cells, ".*[.,].*") & ~doubtful).head(_VOTES)
            ):
                return mark
            if column not in doubts and doubtful.any():
                row = doubtful.arg_true()[0]
                doubts[column] = _Doubt(piece.places[row], column, cells[row])
            if column not in unmarked and _matching(cells, _UNMARKED).any():
                unmarked.add(column)
    if not doubts or table.remembered_decimal:
        return table.remembered_decimal
    for doubt in sorted(doubts.values()):
        # A program that writes 1.200 for 1.2 would write 900.000 for 900.
        if doubt.mark != table.usual_decimal or doubt.column in unmarked:
            raise _ambiguous(table, doubt)
    table.doubtful_cell = min(doubts.values()).cell
    return table.usual_decimal


def _matching(cells: pl.Series, pattern: str) -> pl.Series:
    return cells.str.contains(f"^{pattern}$").fill_null(False)


def as_decimal(cell: str) -> str:
    return f"{float(cell.replace(',', '.').replace('−', '-')):g}"


def _ambiguous(table: Table, doubt: _Doubt) -> TableError:
    return TableError(
        f"{table.where(doubt.place, doubt.column)}: in {doubt.cell!r} the {doubt.mark!r} could "
        f"mark decimals or thousands, so it is {as_decimal(doubt.cell)} or "
        f"{doubt.cell.replace(doubt.mark, '')}. Save the file without thousands marks",
        f"Or for decimals pass --decimal {doubt.mark!r}, and for thousands --thousands "
        f"{doubt.mark!r}",
    )
