"""The columns of a data frame or of an array of objects, each as numbers or as labels."""

import datetime
import numbers
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import on_host
from accel.core.frames import column_title, column_types, is_missing
from accel.core.validation import refuse_rounded_integers

# A `date` has no time zone. An `instant` has one, and counts in UTC.
Kind = Literal["number", "date", "instant", "duration", "flag", "text", "category"]
TIMES = ("date", "instant", "duration")
# How pandas, polars and Arrow name the types that are numbers already.
_NUMBER = re.compile(r"(sparse\[)?(u?int\d|float|double|halffloat)", re.I)
_EPOCH = datetime.datetime(1970, 1, 1)
_TIME_OBJECTS = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Column(NamedTuple):
    kind: Kind
    values: Any  # an array of numbers, in days for a time; or a list of labels, as they were given
    declared: Sequence[Any] = ()  # the categories of its type, in their order


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and on_host(X)


def holds_more_than_numbers(X: Any) -> bool:
    """Whether this is a frame with columns of other types, or an array of times."""
    if is_frame(X):
        return not all(_NUMBER.match(str(dtype)) for dtype in set(column_types(X)))
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.ndim == 2 and X.dtype.kind in "Mm"
    listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 2)
    first = X[0] if listed and len(X) else ()
    is_row = isinstance(first, list | tuple | np.ndarray) and getattr(first, "ndim", 1) == 1
    return is_row and any(isinstance(cell, _TIME_OBJECTS) for cell in first)


def columns_of(X: Any) -> list[Column]:
    """Of a frame, or of a matrix on the host."""
    if is_frame(X):
        import narwhals

        try:
            every = list(narwhals.from_native(X, eager_only=True).iter_columns())
        except (TypeError, ValueError) as error:
            raise InputError(f"X cannot be read as a data frame: {error}") from error
        read: Any = _from_series
    else:
        every, read = list(X.T), _from_array
    columns = []
    for k, values in enumerate(every):
        try:
            columns.append(read(values))
        except (TypeError, ValueError) as error:
            raise InputError(f"{column_title(X, k)} of X cannot be an input: {error}") from error
    return columns


def days(times: np.ndarray) -> np.ndarray:
    """Durations, or the time since the start of 1970, whatever their unit. NaT is NaN."""
    if times.dtype.kind == "M":
        times = times.astype(np.result_type(times.dtype, "M8[D]")) - np.datetime64("1970-01-01")
    return times / np.timedelta64(1, "D")


def _from_series(series: Any) -> Column:
    import narwhals

    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        return _from_array(series.to_numpy())
    if dtype == narwhals.Datetime and dtype.time_zone:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Column("instant", days(np.asarray(in_utc.to_numpy(), f"M8[{dtype.time_unit}]")))
    if dtype in (narwhals.Categorical, narwhals.Enum):
        declared: Sequence[Any] = ()  # plain categories in polars and Arrow have no order
        if dtype == narwhals.Enum:
            declared = dtype.categories
        elif hasattr(native := series.to_native(), "iloc"):
            declared = list(getattr(native.dtype, "categories", ()))
        return Column("category", series.to_list(), declared)
    if dtype in (narwhals.Date, narwhals.Datetime, narwhals.Duration):
        return _from_array(series.to_numpy())
    return _from_objects(series.to_list())


def _from_array(values: np.ndarray) -> Column:
    if values.dtype.kind in "Mm":
        return Column("date" if values.dtype.kind == "M" else "duration", days(values))
    if values.dtype.kind in "iuf":
        refuse_rounded_integers("X", values[:, None])
        return Column("number", values)
    return _from_objects(values.tolist())


def _from_objects(cells: list[Any]) -> Column:
    types = set(map(type, cells))
    if len(types) > 1 or not types <= {str, bool}:  # there may be gaps
        types = {type(cell) for cell in cells if not is_missing(cell)}

    def all_are(*kinds: Any) -> bool:
        return all(issubclass(each, kinds) for each in types)

    if types and all_are(bool, np.bool_):
        return Column("flag", cells)
    if types and all_are(str, bytes):
        return Column("text", cells)
    given = [None if is_missing(cell) else cell for cell in cells]
    if all_are(numbers.Real, Decimal) and np.timedelta64 not in types:
        return Column("number", np.array(given, "float64"))
    if all_are(datetime.time):
        given = [cell and datetime.datetime.combine(_EPOCH, cell) - _EPOCH for cell in given]
        return Column("duration", days(np.array(given, "m8[us]")))
    if all_are(datetime.timedelta, np.timedelta64):
        return Column("duration", days(np.array(given, "m8[us]")))
    if all_are(datetime.date, np.datetime64):
        if not any(getattr(cell, "tzinfo", None) for cell in given):
            return Column("date", days(np.array(given, "M8[us]")))
        since = [cell and cell - _EPOCH.replace(tzinfo=datetime.UTC) for cell in given]
        return Column("instant", days(np.array(since, "m8[us]")))
    held = " and ".join(sorted(each.__name__ for each in types))
    raise TypeError(f"it holds {held}; need numbers, text, booleans or times, of one kind")
