"""A fitted model together with the table columns that it was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.core.encoding import Encoding
from accel.core.state import State
from accel.tables.recipe import Recipe


@dataclass(frozen=True)
class TableModel:
    """What `accel fit --save` writes. `model` is the estimator itself.

    Methods take a file's path, a data frame or a mapping of names to columns, matched by name; or
    rows of values in the order of `recipe.inputs`.
    """

    model: Any
    recipe: Recipe

    @classmethod
    def around(cls, model: Any) -> "TableModel":
        """For an estimator that was fitted through the library."""
        from accel.models import NaiveBayes
        from accel.tables.table import GAPS, numbered

        names, count = getattr(model, "feature_names_in_", None), model.n_features_in_
        inputs = numbered(count) if names is None else [str(name) for name in names]
        encoding = model._encoding or Encoding(inputs=inputs, categories={})
        if isinstance(model, NaiveBayes):
            times = {inputs[k]: kind for k, kind in model._times.items()}
            model, words = model._on_codes()
            categories = {inputs[k]: labels for k, labels in words.items()}
            encoding = Encoding(inputs=inputs, categories=categories, times=times)
        model, spellings = model._on_numbers(), encoding.categories.values()
        recipe = Recipe(
            **encoding.to_state(),
            target="y",
            named=names is not None,
            places=list(range(count)),
            width=count + hasattr(model, "predict"),  # a table may still have its target, last
            gaps=[gap for gap in GAPS if not any(gap in labels for labels in spellings)],
            coded=isinstance(model, NaiveBayes),
        )
        return cls(model, recipe)

    @classmethod
    def _from_record(cls, record: State, model: Any) -> "TableModel":
        recipe = Recipe.from_state(record.section("columns"))
        try:
            width = len(recipe.names())
        except InputError:  # too many terms
            width = 0
        record.require(width == getattr(model, "n_features_in_", None), "columns")
        return cls(model, recipe)

    def inputs(self, table: Any) -> np.ndarray:
        """The matrix that `model` takes, with categories and their terms spelled out."""
        from accel.tables.queries import Queries, table_for
        from accel.tables.table import TableError

        try:
            pieces = [
                X for X, _ in Queries(self.recipe, table_for(self.recipe, table), self.recipe.gaps)
            ]
        except TableError as error:
            raise InputError(error.problem) from None  # without its advice on the command's flags
        return np.concatenate([np.empty((0, len(self.recipe.names()))), *pieces])

    def predict(self, table: Any, **options: Any) -> Any:
        """The estimator's prediction for each row, with any logarithm of the target undone."""
        if options.get("return_std") and self.recipe.target in self.recipe.logs:
            raise InputError("the model is of the target's logarithm; use predict_interval")
        return self.recipe.on_own_scale(self.model.predict(self.inputs(table), **options))

    def predict_interval(self, table: Any, **options: Any) -> tuple[np.ndarray, ...]:
        """`(lower, upper)`, as the estimator gives them."""
        ends = self.model.predict_interval(self.inputs(table), **options)
        return tuple(map(self.recipe.on_own_scale, ends))

    def predict_proba(self, table: Any) -> np.ndarray:
        """For a classifier, each row's probability of each of `model.classes_`."""
        return self.model.predict_proba(self.inputs(table))
