"""Checks on options. Each takes a name and a value, and returns the value in a plain type."""

import math
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from accel._errors import InputError

Check: TypeAlias = Callable[[str, Any], Any]


def number(
    name: str, value: Any, minimum: float = 0, *, above: bool = False, below: float = math.inf
) -> float:
    """A real number in `[minimum, below)`; with `above`, `minimum` itself is excluded."""
    in_range = isinstance(value, numbers.Real) and minimum <= float(value) < below
    if not in_range or (above and value == minimum):
        bounds = f"above {minimum}" if above else f"{minimum} or more"
        limit = "" if below == math.inf else f" and below {below}"
        raise InputError(f"{name} is {value!r}; need a finite number, {bounds}{limit}")
    return float(value)


def integer(name: str, value: Any, minimum: int = 1, limit: float = math.inf) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} is {value!r}; need a whole number, {minimum} or more")
    if int(value) > limit:
        raise InputError(f"{name} is {value:,}; the limit is {limit:,}")
    return int(value)


def choice(name: str, value: Any, *allowed: Any) -> Any:
    if not isinstance(value, (str, int, float, np.generic)) or value not in allowed:
        raise InputError(f"{name} is {value!r}; need one of {', '.join(map(repr, allowed))}")
    return value


def boolean(name: str, value: Any) -> bool:
    return bool(choice(name, value, False, True))


positive: Check = partial(number, above=True)
fraction: Check = partial(number, below=1)


def one_of(*allowed: str) -> Check:
    return lambda name, value: choice(name, value, *allowed)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def or_auto(check: Check) -> Check:
    def checked(name: str, value: Any) -> Any:
        if not isinstance(value, str):
            return check(name, value)
        if value != "auto":
            raise InputError(f"{name} is {value!r}; need a number, or 'auto'")
        return value

    return checked


def generator(random_state: Any) -> "np.random.Generator":
    """Random numbers come from the host, so that every backend sees the same stream."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state is {random_state!r}; need None, a whole number, or a NumPy generator"
        ) from error
