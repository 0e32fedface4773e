"""The score of predictions, where the table also holds the target."""

from typing import Any

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.core.encoding.categories import recognised
from accel.estimator.scores import r_squared
from accel.tables.cells import Cells, read_cells, take_logs
from accel.tables.notation import settle_formats
from accel.tables.queries import Queries
from accel.tables.table import counted


class Score:
    """It never stops a prediction: a target that cannot be read only leaves the score out."""

    def __init__(self, model: Any, queries: Queries) -> None:
        self.queries, self.classes = queries, getattr(model, "classes_", None)
        self.column = queries.target if hasattr(model, "predict") else None
        self.problem = ""
        # Rows, their mean, their squares about it, and the loss; for each piece.
        self._pieces: list[tuple[int, float, float, float]] = []
        if self.column is not None and self.classes is None:
            fitted = {self.column: queries.recipe.format(queries.recipe.target)}
            try:
                settle_formats(queries.table, [self.column], queries.gaps, fitted)
            except InputError as error:
                self._give_up(error)

    def _give_up(self, error: InputError) -> None:
        self.column, self.problem, self._pieces = None, getattr(error, "problem", str(error)), []

    def add(self, rows: Cells, predictions: np.ndarray) -> None:
        if self.column is None or predictions.ndim > 1 or not len(predictions):
            return
        try:
            actual = self._actual(rows, self.column)
        except InputError as error:
            return self._give_up(error)
        y, predictions = (
            actual.drop_nulls().to_numpy(),
            predictions[actual.is_not_null().to_numpy()],
        )
        if len(y) and self.classes is not None:
            self._pieces.append((len(y), 0, 0, np.sum(y != predictions.astype(str))))
        elif len(y):
            self._pieces.append(
                (len(y), y.mean(), len(y) * y.var(), np.sum((y - predictions) ** 2))
            )

    def _actual(self, rows: Cells, column: int) -> pl.Series:
        table, recipe, gaps = self.queries.table, self.queries.recipe, self.queries.gaps
        numbers, texts = ([column], []) if self.classes is None else ([], [column])
        (cells,) = read_cells(table, numbers, texts, gaps, {}, [rows])
        take_logs(table, cells, numbers * (recipe.target in recipe.logs))
        actual = cells.columns[column]
        if self.classes is None:
            return actual
        return actual.replace(
            recognised(actual.drop_nulls().unique(), list(map(str, self.classes)))
        )

    def result(self) -> dict[str, Any]:
        if not self._pieces:
            return {}
        counts, means, squares, losses = np.array(self._pieces, "float64").T
        found = {"accuracy": 1 - losses.sum() / counts.sum()}
        if self.classes is None:
            total = squares.sum() + counts @ (means - np.average(means, weights=counts)) ** 2
            found = {"rmse": np.sqrt(losses.sum() / counts.sum())}
            found |= {"r2": float(r_squared(losses.sum(), total))} if total else {}
        return {"score": {"rows": int(counts.sum())} | found}

    def describe(self) -> str:
        if not (score := self.result().get("score")):
            return f"no score: {self.problem}" * bool(self.problem)
        recipe, titles = self.queries.recipe, {"r2": "R²", "rmse": "RMSE", "accuracy": "accuracy"}
        facts = ", ".join(f"{title} = {score[x]:.4g}" for x, title in titles.items() if x in score)
        return (
            f"score on {recipe.label(recipe.target)}, over {counted(score['rows'], 'row')}: {facts}"
        )
