"""scikit-learn's estimator conventions, without scikit-learn."""

import copy
import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial, wraps
from typing import Any, Self

import numpy as np

from accel._errors import InputError, NotFittedError, with_sklearn_twin
from accel.backends import (
    Array,
    Backend,
    BlockFunction,
    computing,
    needs_widening,
    on_host,
)
from accel.backends.dask_arrays import is_dask, map_lazily
from accel.models._inputs import column_names, matrix, refuse_non_finite
from accel.models._scores import mean_r_squared


def _read_defaults(cls: type) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(cls).parameters.items()}


_defaults: Callable[[type], dict[str, Any]] = cache(_read_defaults)


_ROW_BY_ROW = {
    "decision_function",
    "inverse_transform",
    "predict",
    "predict_log_proba",
    "predict_proba",
    "transform",
}


def _row_by_row(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a method lazy on Dask arrays, and exact on integers too long for float32."""

    @wraps(method)
    def run(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if is_dask(X):
            # A copy, so that a later fit does not change what is still to be computed.
            on_block = partial(_call_method, copy.copy(self), method.__name__, args, options)
            return map_lazily(on_block, X, X.ndim - 1)
        if not needs_widening(X):
            return method(self, X, *args, **options)
        with computing(fitting=True, X=X) as backend:
            result = method(self, X, *args, **options)
            if isinstance(result, tuple):
                return tuple(map(backend.export, result))
            return result if on_host(result) else backend.export(result)

    return run


def _call_method(model: Any, name: str, args: Any, options: Any, block: Any) -> Any:
    return getattr(model, name)(block, *args, **options)


class Estimator:
    """A constructor only stores its options. `fit` sets attributes whose names end in `_`."""

    n_features_in_: int
    feature_names_in_: np.ndarray

    def __init_subclass__(cls) -> None:
        for name in _ROW_BY_ROW & vars(cls).keys():
            setattr(cls, name, _row_by_row(vars(cls)[name]))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's options, by name."""
        return {name: getattr(self, name) for name in _defaults(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Change options. They take effect at the next `fit`."""
        known = _defaults(type(self))
        for name in params.keys() - known:
            raise InputError(
                f"Invalid parameter {name!r} for {type(self).__name__}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self))
        changed = (
            f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def _set_fitted(self, width: int, names: np.ndarray | None, **attributes: Any) -> None:
        """Replace what an earlier fit left, all at once, so that a refused fit changes nothing."""
        for stale in [name for name in vars(self) if name[-1] == "_" and name not in attributes]:
            delattr(self, stale)
        vars(self).update(attributes, n_features_in_=width)
        if names is not None:
            self.feature_names_in_ = names

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise with_sklearn_twin(NotFittedError)(
                f"this {type(self).__name__} is not fitted yet; call fit first"
            )

    def _check_columns(self, width: int, names: np.ndarray | None) -> None:
        known = getattr(self, "feature_names_in_", None)
        if names is not None and known is not None and list(names) != list(known):
            raise InputError(_name_mismatch(list(known), list(names)))
        if width != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )

    def _input_names(self, names: Sequence[str] | None = None) -> list[str]:
        """The names given, else the training table's, else x_1, x_2, ..."""
        self._require_fit()
        known: Any = getattr(self, "feature_names_in_", None) if names is None else names
        if known is None:
            return [f"x_{k + 1}" for k in range(self.n_features_in_)]
        if len(known) != self.n_features_in_:
            raise InputError(f"names has {len(known)} entries; need {self.n_features_in_}")
        return [str(name) for name in known]

    def _query(self, backend: Backend, X: Any) -> Array:
        """`X`, checked against what the model was fitted on."""
        self._require_fit()
        names, X = column_names(X), matrix(backend, X, min_rows=0)
        self._check_columns(X.shape[1], names)
        return X


def _name_mismatch(known: list[str], given: list[str]) -> str:
    # In scikit-learn's words, which its estimator checks look for.
    text = "The feature names should match those that were passed during fit.\n"
    unseen, missing = sorted(set(given) - set(known)), sorted(set(known) - set(given))
    for title, names in (
        ("unseen at fit time", unseen),
        ("seen at fit time, yet now missing", missing),
    ):
        if names:
            shown = names[:5] + ["..."] * (len(names) > 5)
            text += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
    if not unseen and not missing:
        text += "Feature names must be in the same order as they were in fit.\n"
    return text


def map_rows(
    backend: Backend,
    fn: BlockFunction,
    spec: Hashable,
    X: Array,
    consts: Sequence[np.ndarray],
    *,
    row_bytes: int,
    refuse_nan: bool = True,
) -> Array:
    """Apply a fitted model, `fn(backend, spec, block, *consts)`, to the rows of `X`.

    Host data with a NaN or an infinity is refused. Device arrays are not looked at, so that the
    call can be traced and never waits: there a NaN spoils its own row.
    """
    on_device = [backend.asarray(const) for const in consts]
    rows = backend.block_rows(row_bytes, 256)
    result = backend.map_blocks(fn, spec, [X], on_device, rows=rows)
    if refuse_nan and on_host(result) and not np.isfinite(result.sum()):
        refuse_non_finite(backend, X=X)
    return result


class Regressor(Estimator):
    def predict(self, X: Any) -> Array:
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, averaged over the targets."""
        with computing(fitting=True, X=X):
            return mean_r_squared(self.predict(X), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.required = True
        return tags
