"""What a fit leaves on an estimator: setting it, placing it, saving it and reading it back."""

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Any, Self

import numpy as np

from accel._errors import InputError, NotFittedError, with_sklearn_twin
from accel.backends import Array
from accel.core.encoding import Encoding
from accel.core.frames import as_names
from accel.core.rows import Rows
from accel.core.state import Saved, State, unpacked
from accel.estimator.parameters import Parameterised, defaults


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _read_declared(cls: type) -> dict[str, tuple[Any, Saved]]:
    """The fitted attributes that a class declares, each with its type and its note on saving."""
    declared = {}
    for base in reversed(cls.__mro__):
        for name, hint in inspect.get_annotations(base).items():
            # A postponed annotation may name what only a type checker has imported.
            if _is_fitted_name(name) and not isinstance(hint, str):
                declared[name] = unpacked(hint)
    return declared


def _read_locked(cls: type) -> set[str]:
    """The attributes of accel's own classes. What a subclass adds is its own affair."""
    ours = (base for base in cls.__mro__ if base.__module__.startswith("accel."))
    return {name for base in ours for name in _declared(base)}


_declared: Callable[[type], dict[str, tuple[Any, Saved]]] = cache(_read_declared)
_locked: Callable[[type], set[str]] = cache(_read_locked)
_ARRAYS = tuple[Array, ...]


class Fitted(Parameterised):
    """Fitted attributes end in `_`. All are saved, and loading checks those that are annotated.

    One annotated as `Array` is placed where the training data was. Others stay on the host.
    """

    n_features_in_: int
    feature_names_in_: Annotated[np.ndarray, Saved("columns", "OU", optional=True)]

    # The fitted attributes that predictions read, so that a new value takes effect.
    _assignable: tuple[str, ...] = ("classes_", "feature_names_in_")
    _unnamed_columns: list[Any] | None = None  # a training frame's labels, if none was text
    _encoding: Encoding | None = None  # if the training table held more than numbers
    _flat = False  # y came as a vector, so results drop the axis of targets

    def __setattr__(self, name: str, value: Any) -> None:
        if name[-1] == "_" and name not in self._assignable and name in _locked(type(self)):
            raise AttributeError(
                f"{name} is a result of fit, and predictions would not follow a new value; "
                "work on a copy of it"
            )
        object.__setattr__(self, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(self._read_only(state))

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise with_sklearn_twin(NotFittedError)(
                f"this {type(self).__name__} is not fitted yet; call fit first"
            )

    def _keep(self, rows: Rows, attributes: dict[str, Any]) -> None:
        """Set what a fit to `rows` has found on the host."""
        export, declared = rows.backend.export, _declared(type(self))
        for name in attributes.keys() & declared.keys():
            (kind, saved), value = declared[name], attributes[name]
            if kind is Array:
                if rows.flat and saved.shape and saved.shape.startswith("targets?"):
                    value = value[0]
                # The caller may write to an assignable array, so it must be one of its own.
                value = export(np.array(value, order="C", copy=name in self._assignable or None))
                attributes[name] = (
                    value[()] if type(value) is np.ndarray and not value.ndim else value
                )
            elif kind == _ARRAYS:
                attributes[name] = tuple(map(export, value))
        if rows.classes is not None:
            attributes["classes_"] = rows.classes
        self._set_fitted(rows.columns, rows.names, rows.flat, _encoding=rows.encoding, **attributes)

    def _set_fitted(
        self, width: int, labels: list[Any] | None, flat: bool = False, **attributes: Any
    ) -> None:
        """Replace what an earlier fit left, all at once, so that a refused fit changes nothing."""
        for stale in [name for name in vars(self) if name[-1] == "_" and name not in attributes]:
            delattr(self, stale)
        attributes = {"_encoding": None} | self._read_only(attributes)
        vars(self).update(attributes, n_features_in_=width, _flat=flat)
        vars(self).pop("_unnamed_columns", None)
        if (names := as_names(labels)) is not None:
            self.feature_names_in_ = names
        elif labels is not None and all(isinstance(label, int | float | tuple) for label in labels):
            self._unnamed_columns = labels

    def _read_only(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Lock the fitted NumPy arrays, since predictions would not follow a change to them."""
        locked = _locked(type(self))
        for name, value in attributes.items():
            if name in locked and name not in self._assignable:
                for array in value if isinstance(value, tuple) else (value,):
                    if isinstance(array, np.ndarray):
                        array.setflags(write=False)
        return attributes

    # The columns.

    def _column_labels(self) -> list[Any] | None:
        """What `_set_fitted` takes to leave the columns as they are."""
        names = getattr(self, "feature_names_in_", None)
        return self._unnamed_columns if names is None else list(names)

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
        """The names given, else the training table's, else x_1, x_2, ...; after any encoding."""
        self._require_fit()
        known: Any = getattr(self, "feature_names_in_", None) if names is None else names
        if known is not None and len(known) != self.n_features_in_:
            raise InputError(f"names has {len(known)} entries; need {self.n_features_in_}")
        if self._encoding is not None:
            return self._encoding.names(known)
        if known is None:
            return [f"x_{k + 1}" for k in range(self.n_features_in_)]
        return [str(name) for name in known]

    def _on_numbers(self) -> Self:
        """A copy that takes the matrix which the encoding makes."""
        if self._encoding is None:
            return self
        other, names = copy.copy(self), np.array(self._encoding.names(), object)
        vars(other).update(_encoding=None, n_features_in_=len(names), feature_names_in_=names)
        vars(other).pop("_unnamed_columns", None)
        return other

    # Saving.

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
        declared = _declared(type(self))
        state = {
            name[:-1]: getattr(self, name)
            for name, (_, saved) in declared.items()
            if hasattr(self, name) and not saved.derived
        }
        if others := [
            name for name in vars(self) if _is_fitted_name(name) and name not in declared
        ]:
            state["undeclared"] = {name: getattr(self, name) for name in others}
        state |= {"column_labels": self._unnamed_columns, "one_target": self._flat} | self._state()
        state["encoding"] = self._encoding and self._encoding.to_state()
        return record | {"state": state, "resume": self._resume_state() if resumable else None}

    @classmethod
    def _from_record(cls, record: State) -> Self:
        options = record.section("options").values
        record.require(options.keys() <= defaults(cls).keys(), "options")
        model = cls(**options)  # options that are newer than the file keep their defaults
        if "state" not in record:
            return model
        state = State(record.values["state"])
        width, encoding = state.size("columns", state.value("n_features_in", int)), None
        if "encoding" in state:
            encoding = Encoding(**Encoding.fields_from(state.section("encoding")))
            state.size("columns", len(encoding.inputs))
            width = len(encoding.terms)
        state.require(state.size("inputs", width) > 0, "n_features_in")
        attributes = {
            name: state.attribute(name[:-1], kind, saved)
            for name, (kind, saved) in _declared(cls).items()
            if not saved.derived
            and (name[:-1] in state.values or (name in _locked(cls) and not saved.optional))
        }
        attributes["_encoding"] = encoding
        attributes["_flat"] = (
            state.value("one_target", bool) if "one_target" in state else cls._flat
        )
        for name, value in (
            state.section("undeclared").values.items() if "undeclared" in state else ()
        ):
            state.require(_is_fitted_name(name) and name not in _declared(cls), "undeclared")
            attributes[name] = value
        if "column_labels" in state:
            attributes["_unnamed_columns"] = state.items("column_labels", object)
        resume = (
            State(record.values["resume"], "resume", state.sizes) if "resume" in record else None
        )
        vars(model).update(model._read_only(attributes | model._restore(state, resume)))
        return model


def _name_mismatch(known: list[str], given: list[str]) -> str:
    # In scikit-learn's words, which its estimator checks look for.
    text = "The feature names should match those that were passed during fit.\n"
    unseen, missing = sorted(set(given) - set(known)), sorted(set(known) - set(given))
    for title, names in (
        ("unseen at fit time", unseen),
        ("seen at fit time, yet now missing", missing),
    ):
        if names:
            shown = names if len(names) <= 5 else [*names[:5], "..."]
            text += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
    if not unseen and not missing:
        text += "Feature names must be in the same order as they were in fit.\n"
    return text
