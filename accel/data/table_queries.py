"""The rows of a table as the inputs of a model that is already fitted."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.backends.forks import refuse_after_fork
from accel.data import table as sizes
from accel.data.table import HeldTable, Reading, Table, counted, listed, open_table
from accel.data.table_cells import Cells, read_cells, refuse_gaps
from accel.data.table_recipe import Recipe


def table_for(recipe: Recipe, source: Any, reading: Reading | None = None) -> Table:
    """A file, a data frame, a mapping of names to columns, or rows of values, as a table."""
    refuse_after_fork("polars")
    if isinstance(source, str | os.PathLike):
        reading = reading or Reading(gaps=tuple(recipe.gaps))
        # Predictions are matched to rows by their order, so no row may go missing.
        widths = (len(recipe.inputs), recipe.width)
        return open_table(source, replace(reading, widths=widths, empty_rows=True))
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
    if values.dtype.kind in "buif":
        return pl.Series(values)
    absent = column.isna() if hasattr(column, "isna") else [v is None or v != v for v in values]
    words = [str(v).lower() if isinstance(v, bool) else str(v) for v in values]
    return pl.Series(
        [None if a else w for a, w in zip(absent, words, strict=True)], dtype=pl.String
    )


def match_columns(recipe: Recipe, table: Table) -> tuple[list[int], bool]:
    """The table's column for each input, and whether they were found by name."""
    if table.named:
        found = [table.called(name) for name in recipe.inputs]
        if None not in found:
            return [k for k in found if k is not None], True
        if recipe.named:
            absent = [name for name, k in zip(recipe.inputs, found, strict=True) if k is None]
            raise InputError(f"{table.source} lacks the model's {listed(absent)}. {table.menu()}")
    elif recipe.named and table.titled:
        raise InputError(
            f"{table.source} starts with words that are no header for its rows, read as "
            f"{table.describe()}. Give it the header {listed(recipe.inputs)}, or see --separator"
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


def queries(
    recipe: Recipe, table: Table, gaps: Sequence[str], skip_missing: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Pieces of `X`, each with a mask of the rows that it holds if some were skipped."""
    columns, _ = match_columns(recipe, table)
    known = {
        k: recipe.categories[name]
        for k, name in zip(columns, recipe.inputs, strict=True)
        if name in recipe.categories
    }
    numbers, needed = [k for k in columns if k not in known], [] if recipe.coded else columns
    rows = max(1, 4 * sizes.PIECE_BYTES // (8 * len(recipe.names())))
    for whole in read_cells(table, numbers, list(known), gaps, {}):
        if not skip_missing:
            cure = "Fill it in, or leave such rows without a prediction with --skip-missing"
            refuse_gaps(table, whole, needed, cure)
        if not recipe.coded:  # naive Bayes takes a new category as missing
            _refuse_unknown(table, whole, known)
        for start in range(0, len(whole.places), rows):
            part = {k: column.slice(start, rows) for k, column in whole.columns.items()}
            cells = Cells(part, whole.places[start : start + rows])
            kept = cells.complete(needed)
            part = cells.only(kept).columns
            yield recipe.matrix([part[k] for k in columns]), kept


def _refuse_unknown(table: Table, cells: Cells, known: dict[int, list[str]]) -> None:
    for k, categories in known.items():
        for row in (~cells.columns[k].is_in(categories)).arg_true()[:1]:
            raise InputError(
                f"{table.where(cells.places[row], k)}: the model was not fitted on the category "
                f"{cells.columns[k][row]!r}; it knows {listed(categories)}"
            )
