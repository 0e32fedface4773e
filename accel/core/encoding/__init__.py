"""How columns of text, truth values and times become a model's inputs, for frames and for files."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import to_numpy
from accel.core.encoding.categories import in_order, recognised, spelled
from accel.core.encoding.columns import (
    TIMES,
    Column,
    Kind,
    columns_of,
    holds_more_than_numbers,
    is_frame,
)
from accel.core.frames import is_missing
from accel.core.state import State

MAX_CATEGORIES = 1000
RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_MANY = 10  # values: from so many on, a pattern among them is no chance
SINCE_EPOCH = " - 1970-01-01"  # after a name, it says that a date stands for a number of days
FLAGS = ["False", "True"]
_WORDS = {
    "number": "numbers",
    "date": "dates with no time zone",
    "instant": "dates with a time zone",
}


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """An input in `categories` becomes a 0/1 indicator for each category but the first, which is
    the baseline. One in `times` counts in days. Any other is a number."""

    inputs: list[str]
    categories: dict[str, list[str]]
    times: dict[str, str] = field(default_factory=dict)  # each one's `Kind`
    no_baseline: str | None = None  # the input whose indicators stand in for an intercept

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @staticmethod
    def fields_from(state: State) -> dict[str, Any]:
        inputs, categories = state.items("inputs", str), state.section("categories")
        times = state.section("times").values if "times" in state else {}
        state.require(categories.values.keys() <= set(inputs), "categories")
        state.require(
            times.keys() <= set(inputs) and all(x in TIMES for x in times.values()), "times"
        )
        state.require(state.values.get("no_baseline") in (None, *categories.values), "no_baseline")
        return {
            "inputs": inputs,
            "categories": {name: categories.items(name, str) for name in categories.values},
            "times": times,
            "no_baseline": state.values.get("no_baseline"),
        }

    def levels(self, name: str) -> Sequence[int | None]:
        """The categories of an input that have indicators; for a number, one None."""
        if name not in self.categories:
            return [None]
        return range(name != self.no_baseline, len(self.categories[name]))

    @cached_property
    def terms(self) -> list[tuple[tuple[int, int | None], ...]]:
        """The factors of each of the model's inputs: a column, and any category of it."""
        return [((k, level),) for k, name in enumerate(self.inputs) for level in self.levels(name)]

    def names(self, columns: Sequence[str] | None = None) -> list[str]:
        """What each of the model's inputs is called, given other names for the `columns`."""
        called = self.inputs if columns is None else columns

        def factor(column: int, level: int | None, power: int) -> str:
            if level is not None:
                return f"{called[column]}={self.categories[self.inputs[column]][level]}"
            return f"{called[column]}{str(power).translate(RAISED) if power > 1 else ''}"

        return ["·".join(factor(*x, n) for x, n in Counter(term).items()) for term in self.terms]

    def indicator_spans(self) -> tuple[tuple[int, int], ...]:
        """Where each column's indicators start and stop among the model's inputs."""
        stops = np.cumsum([len(self.levels(name)) for name in self.inputs]).tolist()
        spans = zip(self.inputs, [0, *stops], stops, strict=False)
        return tuple((start, stop) for name, start, stop in spans if name in self.categories)

    def expanded(self, values: Sequence[np.ndarray], X: np.ndarray | None = None) -> np.ndarray:
        """The model's inputs, from each column's numbers or its places among its categories."""
        X = np.empty((len(values[0]), len(self.terms)), order="F") if X is None else X
        for out, term in zip(X.T, self.terms, strict=True):
            factors = (values[k] if level is None else values[k] == level for k, level in term)
            out[:] = next(factors)
            for factor in factors:
                out *= factor
        return X

    def encode(self, X: Any) -> Any:
        """A frame, or rows of values in the order of `inputs`, as the model's inputs."""
        if not is_frame(X):
            only_flags = not self.times and all(x == FLAGS for x in self.categories.values())
            if only_flags and self.no_baseline is None:
                return X  # booleans are their own indicators, on any device
            X = as_table(X)
        if X.shape[1:] != (len(self.inputs),):
            raise InputError(f"X has shape {X.shape}; need rows of {', '.join(self.inputs)}")
        return self.expanded(list(map(self._numbers, self.inputs, columns_of(X))))

    def _numbers(self, name: str, column: Column) -> np.ndarray:
        if name in self.categories:
            return _places(name, column, self.categories[name])
        kind, values = self.times.get(name, "number"), None
        if column.kind == kind or not len(column.values):
            values = np.asarray(column.values, "float64")
        elif kind == "number" and column.kind in ("flag", "text"):
            with suppress(TypeError, ValueError):
                values = np.array(column.values, "float64")
        if values is None:
            raise InputError(
                f"column {name!r} of X holds {described(column.kind)}, but fit saw "
                f"{described(kind)}"
            )
        if not np.isfinite(values.sum()) and not (finite := np.isfinite(values)).all():
            raise _missing(name, int(finite.argmin()))
        return values


def described(kind: str) -> str:
    return _WORDS.get(kind, f"{kind} values")


def _missing(name: str, row: int) -> InputError:
    return InputError(
        f"X contains NaN, infinity or a missing value at row {row}, column {name!r}; drop or fill "
        "that row"
    )


def _places(name: str, column: Column, categories: list[str]) -> np.ndarray:
    values = column.values if isinstance(column.values, list) else list(column.values)
    words = {value: spelled(value) for value in set(values) if not is_missing(value)}
    known, place = recognised(words.values(), categories), {x: k for k, x in enumerate(categories)}
    codes = {value: place[known[word]] for value, word in words.items() if word in known}
    try:
        return np.fromiter(map(codes.__getitem__, values), "int32", len(values))
    except KeyError:
        row = next(k for k, value in enumerate(values) if value not in codes)
    if is_missing(values[row]):
        raise _missing(name, row)
    raise InputError(
        f"row {row}, column {name!r} of X is {values[row]!r}, which fit never saw; its categories "
        f"are {', '.join(map(repr, categories[:20]))}"
    )


class Seen(NamedTuple):
    """What some rows show of a column."""

    kind: Kind
    labels: frozenset[str]
    declared: list[str]
    rows: int

    @classmethod
    def of(cls, column: Column) -> "Seen":
        distinct = set(column.values) if isinstance(column.values, list) else ()
        labels = frozenset(spelled(value) for value in distinct if not is_missing(value))
        return cls(column.kind, labels, list(map(spelled, column.declared)), len(column.values))

    def merged(self, other: "Seen") -> "Seen":
        declared = list(dict.fromkeys(self.declared + other.declared))
        kind = self.kind if self.rows else other.kind
        return Seen(kind, self.labels | other.labels, declared, self.rows + other.rows)


@dataclass(frozen=True)
class Encoder:
    """How a fit comes by its encoding."""

    intercept: bool = True
    more_to_come: bool = False  # so a category that is declared is kept, though no row has it yet
    known: Encoding | None = None

    def learns_from(self, X: Any) -> bool:
        return self.known is None and holds_more_than_numbers(X)

    def encoding(self, labels: list[Any] | None, survey: Sequence[Seen]) -> Encoding:
        names = (
            [f"x_{k + 1}" for k in range(len(survey))] if labels is None else list(map(str, labels))
        )
        found = {
            name: self._categories(name, seen) for name, seen in zip(names, survey, strict=True)
        }
        categories = {name: labels for name, labels in found.items() if labels is not None}
        worded = [name for name, labels in categories.items() if labels != FLAGS]
        if self.intercept and names and all(len(categories.get(x, FLAGS)) < 2 for x in names):
            raise InputError(f"column {names[0]!r} of X has one category, which explains nothing")
        return Encoding(
            inputs=names,
            categories=categories,
            times={name: x.kind for name, x in zip(names, survey, strict=True) if x.kind in TIMES},
            no_baseline=worded[0] if worded and not self.intercept else None,
        )

    def _categories(self, name: str, seen: Seen) -> list[str] | None:
        if seen.kind not in ("text", "category"):
            return FLAGS if seen.kind == "flag" else None
        if seen.kind == "text" and _holds_quantities(name, seen):
            return None
        if len(seen.labels) > MAX_CATEGORIES or len(seen.labels) == seen.rows >= _MANY:
            raise InputError(
                f"column {name!r} of X has {len(seen.labels):,} different values in {seen.rows:,} "
                f"rows, too many for categories (the limit is {MAX_CATEGORIES:,}). Leave it out, "
                "or if it holds dates or numbers, convert it to those"
            )
        declared = [x for x in seen.declared if x in seen.labels or self.more_to_come]
        return declared + in_order(seen.labels - set(declared))


def _holds_quantities(name: str, seen: Seen) -> bool:
    """Text of whole numbers may be codes. With fractions it is numbers, which no word may spoil."""
    values, words = [], []
    for label in seen.labels:
        try:
            values.append(float(label))
        except ValueError:
            words.append(label)
    if words and len(values) >= max(_MANY, 4 * len(words)):
        raise InputError(
            f"column {name!r} of X is text, but nearly all numbers, apart from {min(words)!r}. "
            "Convert it to numbers, or if they are categories, to a categorical type"
        )
    return not words and any(math.isfinite(x) and not x.is_integer() for x in values)


def survey_of(X: Any) -> list[Seen]:
    return list(map(Seen.of, columns_of(as_table(X))))


def as_table(X: Any) -> Any:
    if is_frame(X):
        return X
    return np.array(X, object) if isinstance(X, list | tuple) else to_numpy(X)
