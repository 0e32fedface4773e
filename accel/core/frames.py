"""Data frames and other tables of mixed types, on their way to being arrays of numbers."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from accel._errors import InputError

# How pandas, polars, Arrow and NumPy name the types that would pass for numbers once converted.
_TIME = re.compile(r"date|time|duration|period|interval", re.I)
_CATEGORY = re.compile(r"categor|enum|dictionary", re.I)


def column_labels(X: Any) -> list[Any] | None:
    """What a data frame calls its columns: text, or in pandas anything."""
    labels = getattr(X, "column_names", None) if hasattr(X, "schema") else None
    labels = getattr(X, "columns", None) if labels is None else labels
    return None if labels is None else list(labels)


def column_names(X: Any) -> np.ndarray | None:
    """A data frame's column labels as text, if any of them is text."""
    return as_names(column_labels(X))


def as_names(labels: list[Any] | None) -> np.ndarray | None:
    if labels is None or not any(isinstance(label, str) for label in labels):
        return None
    return np.array([str(label) for label in labels], dtype=object)


def column_title(X: Any, column: int) -> str:
    names = column_names(X)
    return f"column {column}" if names is None else f"column {column} ({names[column]!r})"


def column_types(X: Any) -> list[Any]:
    if hasattr(X, "columns"):
        return list(X.dtypes if hasattr(X, "dtypes") else X.schema.types)
    return [getattr(X, "dtype", None) or getattr(X, "type", None)]


def _columns_of_type(X: Any, kinds: re.Pattern[str]) -> Iterator[tuple[int, Any]]:
    types = column_types(X)
    matching = {dtype for dtype in set(types) if kinds.match(str(dtype))}
    return ((k, dtype) for k, dtype in enumerate(types) if matching and dtype in matching)


def refuse_times(name: str, X: Any) -> None:
    """As a number, a time would count in whichever unit its column happens to have."""
    for column, dtype in _columns_of_type(X, _TIME):
        raise InputError(
            f"{column_title(X, column)} of {name} has type {dtype}; need numbers: convert it to "
            "days or seconds, in the same way for fit and predict"
        )


def category_columns(X: Any) -> list[int]:
    return [column for column, _ in _columns_of_type(X, _CATEGORY)]


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, which is neither equal nor unequal to itself."""
    same = value == value
    return value is None or not isinstance(same, bool | np.bool_) or not same


def cells_as_numbers(name: str, X: Any, cells: np.ndarray) -> np.ndarray:
    """`cells`, the text or objects that `X` holds, as float64 with NaN for a missing value."""
    for cell in cells[:1].ravel() if cells.dtype == object and cells.ndim else ():
        if isinstance(cell, np.datetime64 | np.timedelta64):
            refuse_times(name, cell)
    try:
        return cells.astype("float64")
    except (TypeError, ValueError):
        numbers = np.empty(cells.shape)
    for place, cell in np.ndenumerate(cells.astype(object)):
        try:
            numbers[place] = np.nan if np.ndim(cell) == 0 and is_missing(cell) else float(cell)
        except (TypeError, ValueError) as error:
            where = f"row {place[0]}" if place else "its only cell"
            where += f", {column_title(X, place[1])}" if cells.ndim == 2 else ""
            kind = TypeError if isinstance(error, TypeError) else InputError
            raise kind(
                f"{name} must be all numbers, but is not at {where}: {error}. Leave that column "
                "out, or encode its categories as 0/1 columns"
            ) from error
    return numbers
