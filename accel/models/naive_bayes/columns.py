"""Which columns of a naive Bayes table are of which kind, and text turned into numbers."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import to_numpy
from accel.core.encoding import described
from accel.core.encoding.categories import recognised, spelled
from accel.core.encoding.columns import TIMES, Column, columns_of, holds_more_than_numbers, is_frame
from accel.core.frames import (
    column_title,
    is_missing,
)

MAX_BINS = 100_000
Words = dict[int, list[str]]  # for each column of text, its categories; the code is the place


def place_of(option: str, column: Any, width: int, names: list[Any] | None) -> int:
    """The index of a column that an option gives by index or by name."""
    if isinstance(column, str) and names is not None and column in names:
        return names.index(column)
    if isinstance(column, numbers.Integral) and -width <= int(column) < width:
        return int(column) % width
    by_name = "" if names is None else " or a column's name"
    raise InputError(f"{option} has {column!r}; need an index from 0 to {width - 1}{by_name}")


def discrete_columns(discrete: Any, width: int, names: list[Any] | None) -> list[int]:
    if discrete is None:
        return []
    listed: list[Any] = [discrete] if np.isscalar(discrete) else list(discrete)
    if listed and all(isinstance(entry, bool | np.bool_) for entry in listed):
        if len(listed) != width:
            raise InputError(f"discrete is a mask of {len(listed)}; X has {width} columns")
        listed = np.flatnonzero(listed).tolist()
    return sorted({place_of("discrete", column, width, names) for column in listed})


def binned_columns(
    bins: Any, discrete: Sequence[int], width: int, names: list[Any] | None
) -> dict[int, int | np.ndarray]:
    """Each binned column's number of bins, or their edges."""
    if bins is None:
        return {}
    if not isinstance(bins, Mapping):
        return dict.fromkeys(sorted(set(range(width)) - set(discrete)), _count_or_edges(bins))
    binned = {place_of("bins", key, width, names): _count_or_edges(bins[key]) for key in bins}
    for column in binned.keys() & discrete:
        raise InputError(f"column {column} is discrete and is also in bins; it can be only one")
    return binned


def _count_or_edges(bins: Any) -> int | np.ndarray:
    if isinstance(bins, numbers.Integral) and 2 <= int(bins) <= MAX_BINS:
        return int(bins)
    edges = to_numpy(bins)
    listed = edges.ndim == 1 and edges.dtype.kind in "iuf" and len(edges) > 2
    if listed and (edges[1:] > edges[:-1]).all():
        return edges.astype("float64")
    raise InputError(
        f"bins has {bins!r}; need a number of bins from 2 to {MAX_BINS:,}, or three or more "
        "rising edges, the outer two included"
    )


class Table(NamedTuple):
    columns: list[np.ndarray]  # times are in days
    labelled: list[int]  # those whose type says that they are categories
    times: dict[int, str]  # the kind of each column of times


def text_table(X: Any, always: bool) -> Table | None:
    """An in-memory table that holds more than numbers, or `always`; else None."""
    if isinstance(X, list | tuple):
        try:
            array = np.asarray(X)
        except ValueError:  # ragged, which the usual checks report
            return None
        # Beside text, NumPy would make text of the numbers too.
        X = array if array.dtype.kind in "buifMm" else np.array(X, dtype=object)
    if len(getattr(X, "shape", ())) != 2 or not X.shape[1] or not (X.shape[0] or always):
        return None
    if holds_more_than_numbers(X) or (always and is_frame(X)):
        typed = columns_of(X)
        return Table(
            [_cells(column) for column in typed],
            [k for k, column in enumerate(typed) if isinstance(column.values, list)],
            {k: column.kind for k, column in enumerate(typed) if column.kind in TIMES},
        )
    if isinstance(X, np.ndarray):
        return Table(list(X.T), [], {}) if X.dtype.kind in "OUST" or always else None
    if always:
        raise InputError("this model has text or times; need X as a NumPy array or a frame")
    return None


def _cells(column: Column) -> np.ndarray:
    listed = isinstance(column.values, list)
    return np.fromiter(column.values, object, len(column.values)) if listed else column.values


def require_same_times(X: Any, table: Table, known: dict[int, str]) -> None:
    for k in table.times.keys() | known.keys():
        if table.times.get(k) != known.get(k) and len(table.columns[k]):
            found = described(table.times.get(k, "text" if k in table.labelled else "number"))
            wanted = described(known.get(k, "number"))
            raise InputError(f"{column_title(X, k)} of X holds {found}, but fit saw {wanted}")


def learn_words(columns: Sequence[np.ndarray], discrete: Sequence[int], known: Words) -> Words:
    """`known`, with the new categories of each discrete column that holds text."""
    words = {}
    for k in discrete:
        if columns[k].dtype.kind in "buif" and k not in known:
            continue
        values = [value for value in set(columns[k].tolist()) if not is_missing(value)]
        if k in known or not all(isinstance(value, numbers.Real | np.bool_) for value in values):
            earlier = known.get(k, [])
            seen = set(map(spelled, values))
            words[k] = earlier + sorted(seen - recognised(seen, earlier).keys())
    return words


def as_numbers(
    X: Any, columns: Sequence[np.ndarray], words: Words, discrete: Sequence[int]
) -> np.ndarray:
    """The `columns` of `X` as float64: text as its code, and NaN for what is missing or unknown."""
    table = np.empty((len(columns[0]), len(columns)))
    for k, column in enumerate(columns):
        if k in words:
            table[:, k] = _codes(k, column, words[k])
            continue
        if k in discrete and column.dtype.kind not in "buif":  # text is no category of this one
            column = np.array([_number(value) for value in column.tolist()])
        try:
            table[:, k] = _with_nan(column)
        except (TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else InputError)(
                f"{column_title(X, k)} of X holds text ({error}); if it is a category, list it "
                "in discrete"
            ) from error
    return table


def _with_nan(column: np.ndarray) -> np.ndarray:
    try:
        return column.astype("float64")
    except TypeError:  # pandas' NA
        return np.array([np.nan if is_missing(value) else value for value in column], "float64")


def _codes(k: int, column: np.ndarray, categories: list[str]) -> list[float]:
    values = list(column) if column.dtype == "float32" else column.tolist()  # keeps 0.1 short
    spellings = {value: spelled(value) for value in set(values) if not is_missing(value)}
    found = recognised(spellings.values(), categories)
    if categories and len(spellings) > 1 and not found:
        raise InputError(
            f"column {k} of X holds none of the categories that fit saw, such as "
            f"{categories[:3]}; it has {sorted(spellings.values())[:3]}"
        )
    code = {category: n for n, category in enumerate(categories)}
    codes = {value: code[found[word]] for value, word in spellings.items() if word in found}
    return [codes.get(value, np.nan) for value in values]


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
