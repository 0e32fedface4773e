"""Which columns of a naive Bayes table are of which kind, and text turned into numbers."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import to_numpy
from accel.core.categories import recognised
from accel.core.frames import (
    category_columns,
    column_labels,
    column_title,
    is_missing,
    refuse_times,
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


def text_table(X: Any, always: bool) -> list[np.ndarray] | None:
    """The columns of an in-memory table that holds more than numbers, or `always`; else None."""
    if isinstance(X, list | tuple):
        try:
            array = np.asarray(X)
        except ValueError:  # ragged, which the usual checks report
            return None
        # Beside text, NumPy would make text of the numbers too.
        X = array if array.dtype.kind in "buif" else np.array(X, dtype=object)
    if len(getattr(X, "shape", ())) != 2 or 0 in X.shape:
        return None
    if isinstance(X, np.ndarray):
        return list(X.T) if X.dtype.kind in "OUST" or always else None
    if hasattr(X, "columns"):
        refuse_times("X", X)
        always = always or bool(category_columns(X))
    if hasattr(X, "iloc"):
        columns = [_from_pandas(X.iloc[:, k]) for k in range(X.shape[1])]
    elif (names := column_labels(X)) is not None:
        columns = [np.asarray(X[name]) for name in names]
    elif always:
        raise InputError("this model has categories of text; need X as a NumPy array or a frame")
    else:
        return None
    return columns if always or any(c.dtype.kind not in "buif" for c in columns) else None


def _from_pandas(column: Any) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "buif":
        return np.asarray(column)
    return column.to_numpy(dtype=object, na_value=None)


def learn_words(columns: Sequence[np.ndarray], discrete: Sequence[int], known: Words) -> Words:
    """`known`, with the new categories of each discrete column that holds text."""
    words = {}
    for k in discrete:
        if columns[k].dtype.kind in "buif" and k not in known:
            continue
        values = [value for value in set(columns[k].tolist()) if not is_missing(value)]
        if k in known or not all(isinstance(value, numbers.Real | np.bool_) for value in values):
            earlier = known.get(k, [])
            spelled = set(map(_word, values))
            words[k] = earlier + sorted(spelled - recognised(spelled, earlier).keys())
    return words


def as_numbers(
    X: Any, columns: Sequence[np.ndarray], words: Words, discrete: Sequence[int]
) -> np.ndarray:
    """The `columns` of `X` as float64: text as its code, and NaN for what is missing or unknown."""
    for k in set(category_columns(X)) - set(discrete):
        raise InputError(f"{column_title(X, k)} of X is categorical; list it in discrete")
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
    spelled = {value: _word(value) for value in set(values) if not is_missing(value)}
    found = recognised(spelled.values(), categories)
    if categories and len(spelled) > 1 and not found:
        raise InputError(
            f"column {k} of X holds none of the categories that fit saw, such as "
            f"{categories[:3]}; it has {sorted(spelled.values())[:3]}"
        )
    code = {category: n for n, category in enumerate(categories)}
    codes = {value: code[found[word]] for value, word in spelled.items() if word in found}
    return [codes.get(value, np.nan) for value in values]


def _word(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # a missing value turns 1 into 1.0
        value = int(value)
    return value.decode() if isinstance(value, bytes) else str(value)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
