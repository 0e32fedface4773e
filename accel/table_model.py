"""A fitted model together with the table columns that it was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel._stored import stored
from accel.data.table_recipe import Recipe


@stored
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
        """For an estimator that was fitted through the library, on numbers."""
        from accel.data.table import GAPS, numbered
        from accel.models import NaiveBayes

        names, count = getattr(model, "feature_names_in_", None), model.n_features_in_
        recipe = Recipe(
            inputs=numbered(count) if names is None else [str(name) for name in names],
            target="y",
            categories={},
            named=names is not None,
            places=list(range(count)),
            width=count + hasattr(model, "predict"),  # a table may still have its target, last
            gaps=list(GAPS),
            coded=isinstance(model, NaiveBayes),
        )
        return cls(model, recipe)

    def inputs(self, table: Any) -> np.ndarray:
        """The matrix that `model` takes, with categories and their terms spelled out."""
        from accel.data.table_queries import queries, table_for

        pieces = queries(self.recipe, table_for(self.recipe, table), self.recipe.gaps)
        return np.concatenate([np.empty((0, len(self.recipe.names()))), *(X for X, _ in pieces)])

    def predict(self, table: Any, **options: Any) -> Any:
        """The estimator's prediction for each row."""
        return self.model.predict(self.inputs(table), **options)

    def predict_proba(self, table: Any) -> np.ndarray:
        """For a classifier, each row's probability of each of `model.classes_`."""
        return self.model.predict_proba(self.inputs(table))
