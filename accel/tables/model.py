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
    """What `accel fit --save` writes, as `accel.load` returns it.

    Methods take a file's path, a data frame or a mapping of names to columns, matched by name; or
    rows of values in the order of `recipe.inputs`.

    Attributes
    ----------
    model : estimator
        The fitted estimator itself.
    recipe : Recipe
        How columns become inputs. `recipe.names()` names the columns of the estimator's matrix.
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
        """Build the matrix that `model` takes, with categories and their terms spelled out.

        Parameters
        ----------
        table : path, data frame, mapping or rows

        Returns
        -------
        ndarray of shape (n_samples, n_terms)
        """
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
        """Predict each row, with any logarithm of the target undone.

        Parameters
        ----------
        table : path, data frame, mapping or rows
        **options
            For the estimator's `predict`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if options.get("return_std") and self.recipe.target in self.recipe.logs:
            raise InputError("the model is of the target's logarithm; use predict_interval")
        return self.recipe.on_own_scale(self.model.predict(self.inputs(table), **options))

    def predict_interval(self, table: Any, **options: Any) -> tuple[np.ndarray, ...]:
        """Compute an interval about each prediction, on the target's own scale.

        Parameters
        ----------
        table : path, data frame, mapping or rows
        **options
            For the estimator's `predict_interval`.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
        """
        ends = self.model.predict_interval(self.inputs(table), **options)
        return tuple(map(self.recipe.on_own_scale, ends))

    def predict_proba(self, table: Any) -> np.ndarray:
        """For a classifier, compute the probability of each of `model.classes_`.

        Parameters
        ----------
        table : path, data frame, mapping or rows

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self.model.predict_proba(self.inputs(table))
