"""Turning cells into numbers and labels. Nothing is dropped or coerced without being asked."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.data.table import Piece, Table


class Cells(NamedTuple):
    """Checked columns by number: Float64 or String, with null for a gap."""

    columns: dict[int, pl.Series]
    places: np.ndarray

    def complete(self, needed: Sequence[int]) -> np.ndarray | None:
        """Which rows have all these columns; None if all rows do."""
        gappy = [self.columns[k] for k in needed if self.columns[k].has_nulls()]
        return np.all([c.is_not_null().to_numpy() for c in gappy], axis=0) if gappy else None

    def only(self, kept: np.ndarray | None) -> "Cells":
        if kept is None:
            return self
        mask = pl.Series(kept)
        columns = {k: column.filter(mask) for k, column in self.columns.items()}
        return Cells(columns, self.places[kept])


def read_cells(
    table: Table,
    numbers: Sequence[int],
    texts: Sequence[int],
    gaps: Sequence[str],
    cures: dict[int, str],
) -> Iterator[Cells]:
    """The table in pieces. `cures` says, for a column of `numbers`, what to do about text in it."""
    gap_numbers = []
    for gap in gaps:  # -999 also stands for -999.0
        with suppress(ValueError):
            gap_numbers.append(float(gap.replace(table.decimal, ".")))
    gap_numbers = [value for value in gap_numbers if not np.isnan(value)]
    for piece in table.pieces(numbers, texts):
        columns = {k: _numbers(table, piece, k, gaps, gap_numbers, cures) for k in numbers}
        columns |= {k: _labels(table, piece, k, gaps) for k in texts}
        if len(piece.places):
            yield Cells(columns, piece.places)


def refuse_gaps(table: Table, cells: Cells, needed: Sequence[int], cure: str) -> None:
    complete = cells.complete(needed)
    if complete is not None:
        row = int(np.argmin(complete))
        column = min(k for k in needed if cells.columns[k][row] is None)
        raise InputError(f"{table.where(cells.places[row], column)}: the value is missing. {cure}")


def _text(table: Table, column: int, cells: pl.Series, gaps: Sequence[str]) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InputError(
            f"{table.source}, {table.title(column)} holds {cells.dtype}; need numbers or text. "
            "Leave it out with --columns"
        )
    text = cells.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(["", *gaps]).fill_null(False), None)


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
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        values = cells.cast(pl.Float64)
    else:
        text = _text(table, column, cells, gaps)
        spelled = text.str.replace_many([",", "."], [".", ","]) if table.decimal == "," else text
        spelled = spelled.str.replace_all("−", "-", literal=True)  # as typeset text has it
        values = spelled.cast(pl.Float64, strict=False)
        if values.null_count() > text.null_count():
            row = (values.is_null() & text.is_not_null()).arg_true()[0]
            raise _not_a_number(table, piece.places[row], column, text[row], cures)
    if gap_numbers:
        values = values.set(values.is_in(gap_numbers).fill_null(False), None)
    if not math.isfinite(values.sum()):
        for row in values.is_infinite().arg_true()[:1]:
            raise InputError(
                f"{table.where(piece.places[row], column)}: the value is infinite. Correct it, "
                f"or leave such rows out with --na-values={values[row]} --drop-missing"
            )
        values = values.fill_nan(None)
    return values


def _not_a_number(
    table: Table, place: int, column: int, cell: str, cures: dict[int, str]
) -> InputError:
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    if re.fullmatch(r"[+-]?[0-9]+([.,'\s][0-9]+)+", cell):
        other = "," if table.decimal == "." else "."
        cure = f"The decimal mark was taken to be {table.decimal!r}. "
        cure += f"Pass --decimal {other!r} if it is not, and write no thousands marks"
    else:
        gap = f"If it marks a gap, pass --na-values {shown}"
        wordy = column in cures and column in table.text_columns
        cure = f"{cures[column]}. {gap}" if wordy else f"Correct it. {gap}"
    return InputError(
        f"{table.where(place, column)}: {shown} is not a number. {cure}{table.advice(place)}"
    )
