"""`accel predict` with a model of tables."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import click
import numpy as np
import polars as pl

from accel._errors import InputError
from accel.cli._table_options import refuse_overwriting, take_reading
from accel.cli.predict.score import Score
from accel.core.files import replacing
from accel.data.feature_files import as_text
from accel.tables.dates import as_written
from accel.tables.model import TableModel
from accel.tables.queries import Queries, table_for
from accel.tables.recipe import Recipe
from accel.tables.table import in_words

Results = dict[str, np.ndarray]
_DATES = "dates:"  # in a key of the results, before the name of an input that holds dates


def predict_table(
    model_file: Path, saved: Any, path: Path, as_json: bool, options: dict[str, Any]
) -> None:
    """Print or write one prediction for each row. A refused table prints none."""
    fitted = _as_table_model(model_file, saved)
    model, recipe, output = fitted.model, fitted.recipe, options["output"]
    if options["probabilities"] and not hasattr(model, "predict_proba"):
        raise InputError(f"--probabilities: a {type(model).__name__} gives none")
    if options["interval"] and not hasattr(model, "predict_interval"):
        raise InputError(f"--interval: a {type(model).__name__} gives none")
    if options["level"] and not options["interval"]:
        raise InputError("--level is that of an interval; it needs --interval")
    refuse_overwriting([model_file, path], output=output)
    with ExitStack() as stack:
        draft = None if output is None else stack.enter_context(replacing(output))
        out: IO[bytes] = (
            stack.enter_context(draft.open("wb")) if draft else stack.enter_context(TemporaryFile())
        )
        reading = take_reading(options, recipe.gaps)
        table = table_for(recipe, path, reading)
        queries = Queries(recipe, table, reading.gaps, options["skip_missing"])
        places = ", ".join(map(table.title, queries.columns[:20]))
        how = "by name" if queries.by_name else f"by place, {places}"
        click.echo(f"{table.source}: {table.describe()}\ninputs: matched {how}", err=True)
        score = Score(model, queries)
        pieces = ((_apply(fitted, queries, X, score, options), kept) for X, kept in queries)
        if as_json:
            _write_json(fitted, pieces, score, out)
        else:
            _write_csv(fitted, pieces, out)
        click.echo("\n".join(filter(None, [_account(queries), score.describe()])), err=True)
        if draft is None:
            out.seek(0)
            shutil.copyfileobj(out, sys.stdout.buffer)


def _account(queries: Queries) -> str:
    """What became of the table's lines."""
    lines = [f"rows: {queries.rows:,}"]
    if queries.skipped:
        lines[0] += f", of which {queries.skipped:,} have gaps and no prediction"
    for column, count in (+queries.unknown).items():
        lines.append(
            f"{queries.table.title(column)}: {count:,} of a new category, taken as unknown"
        )
    lines += [f"{name}: {note}" for name, note in queries.table.format_notes().items()]
    if passed := in_words(queries.table.passed_over):
        lines.append(f"passed over: {', '.join(passed)}")
    return "\n".join(lines)


def _as_table_model(model_file: Path, saved: Any) -> TableModel:
    if isinstance(saved, TableModel):
        return saved
    if not hasattr(saved, "n_features_in_"):
        raise InputError(
            f"{model_file} holds a {type(saved).__name__} that was not fitted on a table; "
            "save a model after its fit"
        )
    return TableModel.around(saved)


def _apply(
    fitted: TableModel, queries: Queries, X: np.ndarray, score: Score, options: dict[str, Any]
) -> Results:
    model, recipe = fitted.model, fitted.recipe
    if not hasattr(model, "predict"):
        return {"predictions": model.transform(X)}
    with_std = hasattr(model, "log_evidence_") and recipe.target not in recipe.logs
    predictions, std = model.predict(X, return_std=True) if with_std else (model.predict(X), None)
    found = {"predictions": predictions}
    score.add(queries.latest, predictions)
    if options["interval"]:
        # A new row's weight is unknown, and 1 may be far from any that the fit saw.
        weight = model._typical_weight() if recipe.weights and model._noise() else None
        ends = model.predict_interval(X, options["level"] or 0.95, sample_weight=weight)
        found |= dict(zip(("lower", "upper"), ends, strict=True))
    found = {kind: _as_target(recipe, values) for kind, values in found.items()}
    if std is not None:
        found["std"] = std
    if options["probabilities"]:
        found["probabilities"] = model.predict_proba(X)
    times = {
        f"{_DATES}{name}": as_written(queries.latest.columns[k].to_numpy(), recipe.times[name])
        for k, name in zip(queries.columns, recipe.inputs, strict=True)
        if recipe.format(name).is_date
    }
    return times | found


def _as_target(recipe: Recipe, values: np.ndarray) -> np.ndarray:
    if (form := recipe.format(recipe.target)).is_date:
        return as_written(np.round(values * 86_400) / 86_400, str(form.time))
    return recipe.on_own_scale(values)


def _spread(values: np.ndarray, kept: np.ndarray | None) -> pl.Series:
    """One entry for each row of the table: null where the row was skipped."""
    series = pl.Series(values.astype(str) if values.dtype == object else values)
    if values.ndim == 1 and values.dtype.kind == "f":  # an interval may have no ends
        series = series.set(~series.is_finite(), None)
    if kept is None:
        return series
    return series.gather(pl.Series(np.cumsum(kept) - 1).set(pl.Series(~kept), None))


def _write_csv(
    fitted: TableModel, pieces: Iterator[tuple[Results, np.ndarray | None]], out: IO[bytes]
) -> None:
    for count, (results, kept) in enumerate(pieces):
        columns = []
        for kind, values in results.items():
            parts = values.T if values.ndim == 2 else [values]
            for title, part in zip(_titles(fitted, kind, len(parts)), parts, strict=True):
                columns.append(_as_text_cells(_spread(part, kept)).alias(title))
        # A blank line would not count as a row.
        blank = '""' if len(columns) == 1 else ""
        out.write(
            pl.DataFrame(columns).write_csv(include_header=not count, null_value=blank).encode()
        )


def _titles(fitted: TableModel, kind: str, count: int) -> list[str]:
    if kind == "probabilities":
        return [f"P({label})" for label in fitted.model.classes_]
    if kind.startswith(_DATES):
        return [as_text(kind.removeprefix(_DATES))]
    stem = f"predicted_{fitted.recipe.target}" if kind == "predictions" else kind
    stem = stem if hasattr(fitted.model, "predict") else "component"
    return [stem] if count == 1 else [f"{stem}_{k + 1}" for k in range(count)]


def _as_text_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    labels = cells.drop_nulls().unique()
    return cells.replace(labels, pl.Series([as_text(label) for label in labels], dtype=pl.String))


def _write_json(
    fitted: TableModel,
    pieces: Iterator[tuple[Results, np.ndarray | None]],
    score: Score,
    out: IO[bytes],
) -> None:
    lists: dict[str, list[Any]] = {"predictions": []}
    for results, kept in pieces:
        for kind, values in results.items():
            lists.setdefault(kind, []).extend(_spread(values, kept).to_list())
    classes = {"classes": fitted.model.classes_.tolist()} if "probabilities" in lists else {}
    dates = {x.removeprefix(_DATES): lists.pop(x) for x in list(lists) if x.startswith(_DATES)}
    result = {"target": fitted.recipe.target} | classes | ({"dates": dates} if dates else {})
    text = json.dumps(result | lists | score.result(), allow_nan=False)
    out.write(f"{text}\n".encode())
