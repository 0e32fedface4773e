"""Turning cells into numbers and labels. Nothing is dropped or coerced without being asked."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.tables import dates
from accel.tables.decimals import WITH_UNIT, unit_of, without_unit, without_units
from accel.tables.formats import SPACES, grouped
from accel.tables.notation import settle_thousands, thousands_in
from accel.tables.table import GAPS, Piece, Table, TableError, with_gaps_as_null


class Cells(Piece):
    """Checked columns by number: Float64 or String, with null for a gap."""

    def complete(self, needed: Sequence[int]) -> np.ndarray | None:
        """Which rows have all these columns; None if all rows do."""
        gappy = [self.columns[k] for k in needed if self.columns[k].has_nulls()]
        return np.all([c.is_not_null().to_numpy() for c in gappy], axis=0) if gappy else None


def read_cells(
    table: Table,
    numbers: Sequence[int],
    texts: Sequence[int],
    gaps: Sequence[str],
    cures: dict[int, str],
    pieces: Iterable[Piece] | None = None,
) -> Iterator[Cells]:
    """The table's pieces, or those given, checked.

    `cures` says, for a column of `numbers`, which option deals with text in it.
    """
    gap_numbers = []
    for gap in gaps:  # -999 also stands for -999.0
        with suppress(ValueError):
            gap_numbers.append(float(gap.replace(table.decimal, ".")))
    gap_numbers = [value for value in gap_numbers if not np.isnan(value)]
    for piece in table.pieces(numbers, texts) if pieces is None else pieces:
        columns = {k: _numbers(table, piece, k, gaps, gap_numbers, cures) for k in numbers}
        columns |= {k: _labels(table, piece, k, gaps) for k in texts}
        if len(piece.places):
            yield Cells(columns, piece.places)


def refuse_gaps(table: Table, cells: Cells, needed: Sequence[int], options: str) -> None:
    complete = cells.complete(needed)
    if complete is None:
        return
    row = int(np.argmin(complete))
    column = min(k for k in needed if cells.columns[k][row] is None)
    where, is_label = (
        table.where(cells.places[row], column),
        cells.columns[column].dtype == pl.String,
    )
    if is_label and (word := table.as_written(cells.places[row], column)) in GAPS:
        raise TableError(
            f"{where}: {word!r} marks a missing value",
            f"If it is a category, pass --no-default-na. Otherwise {options}",
        )
    raise TableError(f"{where}: the value is missing. Fill it in", f"Or {options}")


def take_logs(table: Table, cells: Cells, columns: Iterable[int]) -> None:
    for k in columns:
        require_above(table, cells, k, "has no logarithm; need values above 0", 0)
        cells.columns[k] = cells.columns[k].log()


def require_above(table: Table, cells: Cells, column: int, problem: str, limit: float) -> None:
    for row in (cells.columns[column] <= limit).arg_true()[:1]:
        where = table.where(cells.places[row], column)
        raise InputError(f"{where}: {cells.columns[column][row]:g} {problem}")


def parsed(table: Table, column: int, cells: pl.Series) -> pl.Series:
    """A column's cells as Float64, with null for whatever is no number in its format."""
    form, decimal = table.format(column), table.decimal
    if form.time:
        return dates.in_days(cells, form)
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    text = cells.cast(pl.String).str.strip_chars()
    if form.unit:
        unit = text.str.replace(WITH_UNIT, "${2}${5}")
        text = without_units(text).set((unit != form.unit).fill_null(False), None)
    if form.thousands:
        marks = SPACES if form.thousands == " " else form.thousands
        in_groups = text.str.contains(rf"^{grouped(marks)}(?:[{decimal}][0-9]*)?$")
        text = text.str.replace_all(f"[{marks}]", "").zip_with(in_groups.fill_null(False), text)
    if decimal == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    text = text.str.replace_all("−", "-", literal=True)  # as typeset text has it
    return text.cast(pl.Float64, strict=False)


def _text(table: Table, column: int, cells: pl.Series, gaps: Sequence[str]) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise TableError(
            f"{table.source}, {table.title(column)} holds {cells.dtype}; need numbers or text",
            "Leave it out with --columns",
        )
    return with_gaps_as_null(cells, gaps)


def _labels(table: Table, piece: Piece, column: int, gaps: Sequence[str]) -> pl.Series:
    cells = piece.columns[column]
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    if cells.dtype != pl.String:
        cells = _text(table, column, cells, gaps)
    spellings = cells.drop_nulls().unique()
    # 4 and 4.0 are one category: programs write either, as a column has gaps or not.
    labels = _text(table, column, spellings, gaps).str.normalize("NFC")
    labels = labels.str.replace(rf"^(-?[0-9]+){re.escape(table.decimal)}0+$", "${1}")
    labels = _text(table, column, labels, gaps)
    return cells if labels.equals(spellings) else cells.replace(spellings, labels)


def _numbers(
    table: Table,
    piece: Piece,
    column: int,
    gaps: Sequence[str],
    gap_numbers: list[float],
    cures: dict[int, str],
) -> pl.Series:
    cells = piece.columns[column]
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean or cells.dtype.is_temporal():
        values = parsed(table, column, cells)
    else:
        text = _text(table, column, cells, gaps)
        while (values := parsed(table, column, text)).null_count() > text.null_count():
            row = (values.is_null() & text.is_not_null()).arg_true()[0]
            form, mark = table.format(column), thousands_in(text[row], table.decimal)
            # The first such cell may come late in a file, so only now is the column searched.
            if (
                form.time
                or form.thousands
                or not (mark and settle_thousands(table, column, mark, gaps))
            ):
                raise _not_a_number(table, piece.places[row], column, text[row], cures)
    if gap_numbers and not table.format(column).time:
        marks = pl.Series(gap_numbers)
        if cells.dtype.is_float():  # -999.9 is another number in float32
            marks = marks.cast(cells.dtype).cast(pl.Float64)
        values = values.set(values.is_in(marks.to_list()).fill_null(False), None)
    if not math.isfinite(values.sum()):
        for row in values.is_infinite().arg_true()[:1]:
            raise TableError(
                f"{table.where(piece.places[row], column)}: the value is infinite. Correct it",
                f"Or leave such rows out with --na-values={values[row]} --drop-missing",
            )
        values = values.fill_nan(None)
    return values


def _not_a_number(
    table: Table, place: int, column: int, cell: str, cures: dict[int, str]
) -> InputError:
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    problem = f"{table.where(place, column)}: {shown} is not a number"
    form, unit = table.format(column), unit_of(cell)
    gap = f"If it marks a gap, pass --na-values {shown}"
    if form.time:
        problem = f"{table.where(place, column)}: {shown} is not like the column's other"
        problem += f" {form.describe_times()}. Correct it"
        return TableError(problem, f"If the column is written otherwise, pass --date-format. {gap}")
    if re.fullmatch(r"\W*\(\W*[0-9][0-9.,]*\W*\)", cell):
        return TableError(f"{problem}. If it is a negative amount, write it with a minus sign")
    if unit != form.unit and re.search("[0-9]", cell):
        first = f"is in {form.unit}" if form.unit else "has no unit"
        return TableError(f"{problem} like the column's first, which {first}. Use one unit", gap)
    if re.fullmatch(r"[+-]?[0-9]+([.,'\s][0-9]+)+", bare := without_unit(cell)):
        other = "," if table.decimal == "." else "."
        why = ", as in the table that was fitted" * (table.decimal == table.remembered_decimal)
        problem += f". The decimal mark was taken to be {table.decimal!r}{why}"
        options = f"If the decimal mark is {other!r}, pass --decimal {other!r}"
        if not form.thousands and thousands_in(bare, table.decimal):
            options += f"; if it marks thousands, pass --thousands {other!r}"
    else:
        options = gap
        if column in cures and column in table.text_columns:
            if re.search(r"\w[-/_. ]\w", cell) and re.search("[0-9]{2}", cell):
                options = f"If it is a date, describe it with --date-format. {options}"
            options = f"{cures[column]}. {options}"
        else:
            problem += ". Correct it"
    return TableError(problem, options + table.advice(place))
