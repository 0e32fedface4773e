"""The rows of a table as the inputs of a model that is already fitted."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.backends.forks import refuse_after_fork
from accel.core.encoding.categories import recognised
from accel.core.frames import is_missing
from accel.tables import table as sizes
from accel.tables.cells import Cells, read_cells, refuse_gaps, take_logs
from accel.tables.files import open_table
from accel.tables.notation import settle_formats
from accel.tables.recipe import Recipe
from accel.tables.roles import use_dated_index
from accel.tables.table import HeldTable, Reading, Table, TableError, counted, folded, listed


def table_for(recipe: Recipe, source: Any, reading: Reading | None = None) -> Table:
    """A file, a data frame, a mapping of names to columns, or rows of values, as a table."""
    refuse_after_fork("polars")
    if isinstance(source, str | os.PathLike):
        reading = reading or Reading(gaps=tuple(recipe.gaps))
        # Predictions are matched to rows by their order, so no row may go missing.
        widths = (len(recipe.inputs), recipe.width)
        fitted: dict[str, Any] = {"fitted_layout": recipe.layout, "fitted_decimal": recipe.decimal}
        return open_table(source, replace(reading, widths=widths, empty_rows=True, **fitted))
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        keys = list(source if isinstance(source, Mapping) else source.columns)
        columns = [_series(source[key]) for key in keys]
        if len({len(column) for column in columns}) != 1:
            raise InputError("the table needs one or more columns, all of the same length")
        return HeldTable("the table", columns, keys if isinstance(keys[0], str) else None)
    rows = source if isinstance(source, np.ndarray) else np.array(source, dtype=object)
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(f"the table has shape {rows.shape}; need (samples, {len(recipe.inputs)})")
    return HeldTable("the table", [_series(column) for column in rows.T], None)


def _series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    values = np.array(column, dtype=None if hasattr(column, "dtype") else object)
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind in "buif":
        return pl.Series(values)
    absent = column.isna() if hasattr(column, "isna") else map(is_missing, values)
    words = [str(v).lower() if isinstance(v, bool | np.bool_) else str(v) for v in values]
    return pl.Series(
        [None if a else w for a, w in zip(absent, words, strict=True)], dtype=pl.String
    )


def match_columns(recipe: Recipe, table: Table) -> tuple[list[int], bool]:
    """The table's column for each input, and whether they were found by name."""
    if recipe.times and not recipe.named:
        use_dated_index(table)
    if table.named:
        found = [table.called(name) for name in recipe.inputs]
        if None not in found:
            return [k for k in found if k is not None], True
        if recipe.named:
            absent = [name for name, k in zip(recipe.inputs, found, strict=True) if k is None]
            raise InputError(f"{table.source} lacks the model's {listed(absent)}. {table.menu()}")
        _refuse_row_as_header(recipe, table)
    elif recipe.named and table.titled:
        raise TableError(
            f"{table.source} starts with words that are no header for its rows, read as "
            f"{table.describe()}. Give it the header {listed(recipe.inputs)}",
            "Or see --separator",
        )
    columns = table.variables
    if len(columns) == len(recipe.inputs):
        return columns, False
    if len(columns) == recipe.width:
        return [columns[place] for place in recipe.places], False
    also = f", or the {recipe.width} it was fitted on" * (recipe.width != len(recipe.inputs))
    raise InputError(
        f"{table.source} has {counted(len(columns), 'variable')} and no names to match; the model "
        f"needs its {counted(len(recipe.inputs), 'input')} in order{also}"
    )


def _refuse_row_as_header(recipe: Recipe, table: Table) -> None:
    categories = {label for labels in recipe.categories.values() for label in labels}
    if table.is_text and (taken := categories.intersection(table.names)):
        raise TableError(
            f"{table.source} starts with {min(taken)!r}, which could be a name or a category. Give "
            f"the table the header {listed(recipe.inputs)}",
            "Or pass --header-line 0 if it has none",
        )


class Queries:
    """A table's rows as pieces of `X`, each with a mask of the rows that it holds if some were
    skipped."""

    def __init__(
        self, recipe: Recipe, table: Table, gaps: Sequence[str], skip_missing: bool = False
    ) -> None:
        self.recipe, self.table, self.gaps, self.skip_missing = recipe, table, gaps, skip_missing
        self.columns, self.by_name = match_columns(recipe, table)
        self.categories = {
            k: recipe.categories[name]
            for k, name in zip(self.columns, recipe.inputs, strict=True)
            if name in recipe.categories
        }
        self.numbers = [k for k in self.columns if k not in self.categories]
        names = dict(zip(self.columns, recipe.inputs, strict=True))
        for k, unit in table.units.items():
            if (fitted := recipe.units.get(names.get(k, ""), unit)) != unit:
                raise InputError(
                    f"{table.source}, {table.title(k)} is in {unit!r}, but the model was fitted on "
                    f"{fitted!r}; convert it, or if they are one unit, spell them alike"
                )
        settle_formats(table, self.numbers, gaps, {k: recipe.format(x) for k, x in names.items()})
        self.target = self._target()
        self._logs = [k for k, name in names.items() if name in recipe.logs]
        self.latest = Cells({}, np.empty(0))  # the cells of the piece that was given last
        self.rows = self.skipped = 0
        # By column, the cells with a category that the fit met, and with another.
        self.known, self.unknown = Counter[int](), Counter[int]()

    def _target(self) -> int | None:
        recipe, table = self.recipe, self.table
        others = [k for k in table.variables if k not in self.columns]
        named = [k for k in others if folded(table.names[k]) == folded(recipe.target)]
        if not table.named and len(others) == 1 and len(table.variables) == recipe.width:
            return others[0]
        return named[0] if table.named and len(named) == 1 else None

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        recipe, table = self.recipe, self.table
        needed = [] if recipe.coded else self.columns
        rows = max(1, 4 * sizes.PIECE_BYTES // (8 * len(recipe.names())))
        for whole in self._pieces():
            if not self.skip_missing:
                cure = "leave such rows without a prediction with --skip-missing"
                refuse_gaps(table, whole, needed, cure)
            take_logs(table, whole, self._logs)
            for k in self.categories:
                whole.columns[k] = self._as_fitted(whole, k)
            for start in range(0, len(whole.places), rows):
                cells = whole.slice(start, rows)
                kept = cells.complete(needed)
                self.latest = part = cells.only(kept)
                self.rows += len(cells.places)
                self.skipped += len(cells.places) - len(part.places)
                yield recipe.matrix([part.columns[k] for k in self.columns]), kept
        for k, count in self.unknown.items():
            if count > 1 and not self.known[k]:
                raise InputError(
                    f"{table.source}, {table.title(k)} holds none of the categories that the model "
                    f"was fitted on; it knows {listed(self.categories[k])}"
                )

    def _pieces(self) -> Iterator[Cells]:
        """The inputs, checked; and any target as it stands, since no prediction needs it."""
        texts, target = list(self.categories), [] if self.target is None else [self.target]
        for piece in self.table.pieces(self.numbers, texts + target):
            for cells in read_cells(self.table, self.numbers, texts, self.gaps, {}, [piece]):
                yield Cells(piece.columns | cells.columns, cells.places)

    def _as_fitted(self, cells: Cells, column: int) -> pl.Series:
        """Categories as the fit's table spelled them. To naive Bayes a new one is a gap."""
        labels, categories = cells.columns[column], self.categories[column]
        spellings = recognised(labels.drop_nulls().unique(), categories)
        fitted = labels.replace_strict(spellings, default=None, return_dtype=pl.String)
        new = fitted.is_null() & labels.is_not_null()
        if new.any() and not self.recipe.coded:
            row = new.arg_true()[0]
            raise InputError(
                f"{self.table.where(cells.places[row], column)}: the model was not fitted on the "
                f"category {labels[row]!r}; it knows {listed(categories)}"
            )
        self.known[column] += fitted.count()
        self.unknown[column] += int(new.sum())
        return fitted
