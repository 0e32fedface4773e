"""The classes that may appear in a saved model. Loading builds these and no others."""

from typing import TypeVar

T = TypeVar("T", bound=type)

STORED: dict[str, type] = {}


def stored(cls: T) -> T:
    """Allow a dataclass, named tuple or estimator in saved models.

    Its name and those of its fields become part of the file format.
    """
    if STORED.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"two stored classes are named {cls.__name__}")
    STORED[cls.__name__] = cls
    return cls
