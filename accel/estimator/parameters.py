"""An estimator's options: reading, changing, showing and checking them."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from types import FunctionType, MappingProxyType
from typing import Any, ClassVar, Self

from accel._errors import InputError
from accel.core.options import Check


def _read_defaults(cls: type) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(cls).parameters.items()}


defaults: Callable[[type], dict[str, Any]] = cache(_read_defaults)


class Parameterised:
    """A constructor only stores its options, each under its own name."""

    _checks: ClassVar[Mapping[str, Check]] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        has_options = cls.__init__ is not object.__init__
        if has_options and cls.__module__.startswith("accel.") and cls.__name__[0] != "_":
            _adopt_methods(cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor's arguments.

        Parameters
        ----------
        deep : bool, default=True
            Accepted for scikit-learn. It has no effect.

        Returns
        -------
        dict
        """
        return {name: getattr(self, name) for name in defaults(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments. They take effect at the next `fit`.

        Parameters
        ----------
        **params
            New values, by name.

        Returns
        -------
        self
        """
        known = defaults(type(self))
        for name in params.keys() - known:
            raise InputError(
                f"Invalid parameter {name!r} for {type(self).__name__}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        usual = defaults(type(self))
        changed = (f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(usual[k]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def _checked(self) -> Self:
        """A working copy whose options have passed `_checks`, and have plain types."""
        copy, usual = object.__new__(type(self)), defaults(type(self))
        values = vars(copy)
        values.update(vars(self))
        for name, check in self._checks.items():
            if (value := getattr(self, name)) is not usual.get(name, ...):
                values[name] = check(name, value)
        return copy


def _adopt_methods(cls: type) -> None:
    """Python names a method's own class when it is called wrongly, and that should be `cls`."""
    for name in dir(cls):
        method = getattr(cls, name) if name == "__init__" or name[0] != "_" else None
        if isinstance(method, FunctionType) and name not in vars(cls):
            own = FunctionType(
                method.__code__, method.__globals__, name, method.__defaults__, method.__closure__
            )
            own.__kwdefaults__ = method.__kwdefaults__
            own.__annotations__ = method.__annotations__
            own.__qualname__ = f"{cls.__name__}.{name}"
            setattr(cls, name, own)
