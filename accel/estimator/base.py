"""scikit-learn's estimator conventions, without scikit-learn."""

import copy
import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial, wraps
from types import FunctionType
from typing import Annotated, Any, Self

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
from accel.core.finite import non_finite_rows
from accel.core.frames import as_names, column_labels
from accel.core.state import Saved, State, unpacked
from accel.core.validation import matrix, refuse_non_finite
from accel.estimator.scores import mean_r_squared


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


def _adopt_private_methods(cls: type) -> None:
    """Python names a method's own class when it is called wrongly, and that should be `cls`."""
    for base in cls.__bases__:
        for name, method in vars(base).items() if base.__name__.startswith("_") else ():
            public = name == "__init__" or not name.startswith("_")
            if public and isinstance(method, FunctionType) and name not in vars(cls):
                plain = inspect.unwrap(method)
                own = FunctionType(
                    plain.__code__, plain.__globals__, name, plain.__defaults__, plain.__closure__
                )
                own.__kwdefaults__, own.__annotations__ = (
                    plain.__kwdefaults__,
                    plain.__annotations__,
                )
                own.__qualname__ = f"{cls.__name__}.{name}"
                setattr(cls, name, own)


def _read_declared(cls: type) -> dict[str, Any]:
    """The fitted attributes that a class declares, with their annotations."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        hints |= inspect.get_annotations(base, eval_str=True)
    return {name: hint for name, hint in hints.items() if name[-1] == "_" != name[0]}


_declared: Callable[[type], dict[str, Any]] = cache(_read_declared)


class Estimator:
    """A constructor only stores its options. `fit` sets attributes whose names end in `_`."""

    n_features_in_: int
    feature_names_in_: Annotated[np.ndarray, Saved("inputs", "OU", optional=True)]

    # The fitted attributes that predictions read, so that a new value takes effect.
    _assignable: tuple[str, ...] = ("classes_", "feature_names_in_")
    _unnamed_columns: list[Any] | None = None  # a training frame's labels, if none was text

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_"):
            _adopt_private_methods(cls)
        for name in _ROW_BY_ROW & vars(cls).keys():
            setattr(cls, name, _row_by_row(vars(cls)[name]))

    def __setattr__(self, name: str, value: Any) -> None:
        if name[-1] == "_" and name not in self._assignable and name in _declared(type(self)):
            raise AttributeError(
                f"{name} is a result of fit, and predictions would not follow a new value; "
                "work on a copy of it"
            )
        object.__setattr__(self, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(self._read_only(state))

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

    def _set_fitted(self, width: int, labels: list[Any] | None, **attributes: Any) -> None:
        """Replace what an earlier fit left, all at once, so that a refused fit changes nothing."""
        for stale in [name for name in vars(self) if name[-1] == "_" and name not in attributes]:
            delattr(self, stale)
        vars(self).update(self._read_only(attributes), n_features_in_=width)
        vars(self).pop("_unnamed_columns", None)
        if (names := as_names(labels)) is not None:
            self.feature_names_in_ = names
        elif labels is not None and all(isinstance(label, int | float | tuple) for label in labels):
            self._unnamed_columns = labels

    def _read_only(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Lock the fitted NumPy arrays, since predictions would not follow a change to them."""
        for name, value in attributes.items():
            if name[-1] == "_" and name not in self._assignable:
                for array in value if isinstance(value, tuple) else (value,):
                    if isinstance(array, np.ndarray):
                        array.setflags(write=False)
        return attributes

    def _column_labels(self) -> list[Any] | None:
        """What `_set_fitted` takes to leave the columns as they are."""
        names = getattr(self, "feature_names_in_", None)
        return self._unnamed_columns if names is None else list(names)

    def _state(self) -> dict[str, Any]:
        """What must be saved besides the fitted attributes, as plain values and arrays."""
        return {}

    def _resume_state(self) -> dict[str, Any] | None:
        """The same for what only `partial_fit` needs."""
        return None

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        """The attributes that those two stand for."""
        return {}

    def _to_record(self, resumable: bool) -> dict[str, Any]:
        record = {"options": self.get_params()}
        if not self.__sklearn_is_fitted__():
            return record
        state = {
            name[:-1]: getattr(self, name)
            for name, hint in _declared(type(self)).items()
            if hasattr(self, name) and not unpacked(hint)[1].derived
        }
        state |= {"column_labels": self._unnamed_columns} | self._state()
        return record | {"state": state, "resume": self._resume_state() if resumable else None}

    @classmethod
    def _from_record(cls, record: State) -> Self:
        options = record.section("options").values
        record.require(options.keys() <= _defaults(cls).keys(), "options")
        model = cls(**options)  # options that are newer than the file keep their defaults
        if "state" not in record:
            return model
        state = State(record.values["state"])
        width = state.size("inputs", state.value("n_features_in", int))
        state.require(width > 0, "n_features_in")
        attributes = {
            name: state.attribute(name[:-1], hint)
            for name, hint in _declared(cls).items()
            if not (saved := unpacked(hint)[1]).derived
            and (name[:-1] in state.values or not saved.optional)
        }
        resume = (
            State(record.values["resume"], "resume", state.sizes) if "resume" in record else None
        )
        if "column_labels" in state:
            attributes["_unnamed_columns"] = state.items("column_labels", object)
        vars(model).update(model._read_only(attributes | model._restore(state, resume)))
        return model

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise with_sklearn_twin(NotFittedError)(
                f"this {type(self).__name__} is not fitted yet; call fit first"
            )

    def _check_columns(self, width: int, labels: list[Any] | None) -> None:
        if labels is not None and (known := self._column_labels()) is not None:
            given, known = [str(label) for label in labels], [str(label) for label in known]
            named = hasattr(self, "feature_names_in_") and as_names(labels) is not None
            # Numbers may be mere places, so only the same ones in another order are a mistake.
            if given != known and (named or sorted(given) == sorted(known)):
                raise InputError(_name_mismatch(known, given))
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
        labels, X = column_labels(X), matrix(backend, X, min_rows=0, width=self.n_features_in_)
        self._check_columns(X.shape[1], labels)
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
    consts: Sequence[np.ndarray | None],
    *,
    row_bytes: int,
    refuse_nan: bool = True,
) -> Array:
    """Apply a fitted model, `fn(backend, spec, block, *consts)`, to the rows of `X`.

    Host data that gives a NaN or an infinity is refused. Device arrays are not looked at, so that
    the call can be traced and never waits: there a NaN spoils its own row.
    """
    on_device = [None if const is None else backend.asarray(const) for const in consts]
    rows = backend.block_rows(row_bytes, 256)
    result = backend.map_blocks(fn, spec, [X], on_device, rows=rows)
    if refuse_nan and on_host(result) and (row := next(non_finite_rows(result), None)) is not None:
        refuse_non_finite(backend, X=X)
        raise InputError(
            f"row {row} of X lies so far from the training data that its result overflows; check "
            "its units, and that it holds no code for a missing value"
        )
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
