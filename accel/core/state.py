"""A model's saved state: named plain values and arrays, each checked as it is read."""

from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

import numpy as np

from accel.backends import Array

T = TypeVar("T")
LABELS = "biufUSOMm"  # NumPy's kinds of type that a class label may have


class StateError(ValueError):
    """A saved state is not what its model needs."""


class Saved(NamedTuple):
    """How a fitted attribute is saved, as in `coef_: Annotated[Array, Saved("targets? terms")]`.

    An attribute with no such note is saved too, and checked for its type alone.
    """

    shape: str | None = None  # see `State.array`
    kinds: str = "f"
    optional: bool = False  # some fits do not set it
    derived: bool = False  # not saved: the model makes it again from the rest of its state


class State:
    """One section of a saved state. Sizes have names, and must agree wherever they appear."""

    def __init__(self, values: Any, name: str = "state", sizes: dict[str, int] | None = None):
        if not isinstance(values, dict):
            raise StateError(f"{name} is no section")
        self.values, self.name, self.sizes = values, name, {} if sizes is None else sizes

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def require(self, condition: Any, key: str) -> None:
        if not condition:
            raise StateError(f"{self.name}.{key} is missing, or does not fit the rest")

    def section(self, key: str) -> "State":
        return State(self.values.get(key), f"{self.name}.{key}", self.sizes)

    def sections(self, key: str) -> list["State"]:
        return [State(item, f"{self.name}.{key}", self.sizes) for item in self.items(key, dict)]

    def value(self, key: str, kind: type[T]) -> T:
        value: Any = self.values.get(key)
        self.require(_is_a(value, kind), key)
        return value

    def items(self, key: str, kind: type[T]) -> list[T]:
        items: Any = self.values.get(key)
        self.require(isinstance(items, list | tuple) and all(_is_a(x, kind) for x in items), key)
        return list(items)

    def size(self, name: str, size: int) -> int:
        """Give a size its name, or check it against the one that has that name already."""
        self.require(self.sizes.setdefault(name, size) == size, f"size of {name}")
        return size

    def array(self, key: str, shape: str | None, kinds: str = "f") -> np.ndarray:
        """`shape` names each axis: "terms targets". A number is itself, and `_` is any size. A
        first axis `targets?` is absent if the state's `one_target` is true."""
        array = self.values.get(key)
        array = np.asarray(array) if isinstance(array, float) else array
        self.require(isinstance(array, np.ndarray) and array.dtype.kind in kinds, key)
        assert isinstance(array, np.ndarray)
        if shape is not None:
            axes = shape.split()
            if axes[:1] == ["targets?"]:
                axes[:1] = [] if self.values.get("one_target") else ["targets"]
            self.require(array.ndim == len(axes), key)
            for axis, size in zip(axes, array.shape, strict=True):
                known = int(axis) if axis.isdecimal() else size if axis == "_" else None
                self.require(
                    size == (self.sizes.setdefault(axis, size) if known is None else known), key
                )
        return array

    def optional_array(self, key: str, shape: str, kinds: str = "f") -> np.ndarray | None:
        return self.array(key, shape, kinds) if key in self else None

    def attribute(self, key: str, kind: Any, saved: Saved) -> Any:
        """A fitted attribute, checked against its annotation."""
        if get_origin(kind) in (Union, UnionType):
            self.require(key in self.values, key)
            if key not in self:
                return None
            (kind,) = set(get_args(kind)) - {NoneType}
        if kind in (Array, np.ndarray):
            array = self.array(key, saved.shape, LABELS if saved.shape is None else saved.kinds)
            return array[()] if array.ndim == 0 else array
        if container := get_origin(kind):
            return container(self.items(key, get_args(kind)[0]))
        return self.value(key, kind)


def unpacked(hint: Any) -> tuple[Any, Saved]:
    """An annotation's type, and its note on saving."""
    if get_origin(hint) is Annotated:
        return hint.__origin__, hint.__metadata__[0]
    return hint, Saved()


def _is_a(value: Any, kind: type) -> bool:
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, int | float if kind is float else kind)
