"""What transformers share: `transform`, and the container that its result comes in."""

import sys
from importlib import import_module
from typing import Any, Self

import numpy as np

from accel.backends import Array, Backend, is_dask, to_numpy
from accel.core.options import choice
from accel.core.state import State
from accel.estimator.base import Estimator

_CONTAINERS = ("default", "pandas", "polars")


class Transformer(Estimator):
    _sklearn_output_config: dict[str, str]  # under this name, `clone` keeps it

    def _transform(self, backend: Backend, X: Array) -> Array:
        raise NotImplementedError

    def _output_names(self) -> list[str]:
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """Compute a row of new features for each sample.

        Parameters
        ----------
        X : array
            Samples, in a form that `fit` takes.

        Returns
        -------
        array of shape (n_samples, n_features_out)
            Or a data frame, after `set_output`.
        """
        result, container = self._apply(self._transform, X), self._container()
        if container == "default" or is_dask(result):
            return result
        values, names = to_numpy(result), self._output_names()
        if container == "polars":
            return import_module("polars").DataFrame(values, schema=names, orient="row")
        index = X.index if hasattr(X, "iloc") else None
        return import_module("pandas").DataFrame(
            values, index, names, copy=not values.flags.writeable
        )

    def fit_transform(self, X: Any, y: Any = None, *arguments: Any, **options: Any) -> Any:
        """Call `fit`, then `transform`.

        Parameters
        ----------
        X, y, *arguments, **options
            As for `fit`.

        Returns
        -------
        array of shape (n_samples, n_features_out)
        """
        return self.fit(X, y, *arguments, **options).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : sequence of str, default=None
            If given, they are checked against the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_features_out,)
        """
        self._require_fit()
        if input_features is not None:
            self._check_columns(len(input_features), list(input_features))
        return np.array(self._output_names(), dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` returns. A Dask array stays one.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            "default" is an array. None changes nothing.

        Returns
        -------
        self
        """
        if transform is not None:
            self._sklearn_output_config = {
                "transform": choice("transform", transform, *_CONTAINERS)
            }
        return self

    def _container(self) -> str:
        """This transformer's own choice, else scikit-learn's `transform_output`."""
        if "_sklearn_output_config" in vars(self):
            return self._sklearn_output_config["transform"]
        if "sklearn" not in sys.modules:
            return "default"
        chosen = sys.modules["sklearn"].get_config()["transform_output"]
        return choice("transform_output", chosen, *_CONTAINERS)

    def _to_record(self, resumable: bool) -> dict[str, Any]:
        output = vars(self).get("_sklearn_output_config", {}).get("transform")
        return super()._to_record(resumable) | {"output": output}

    @classmethod
    def _from_record(cls, record: State) -> Self:
        record.require(record.values.get("output") in (None, *_CONTAINERS), "output")
        return super()._from_record(record).set_output(transform=record.values.get("output"))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags
