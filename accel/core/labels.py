"""Class labels: checking them, and turning them into places among the sorted classes."""

import numbers
from typing import Any

import numpy as np

from accel._errors import DataConversionWarning, InputError, warn
from accel.backends import Array, Backend, host_array, namespace_of, on_host, spans_of
from accel.core.frames import is_missing
from accel.core.validation import require_target, thinned

_PIECE = 1 << 16  # labels at a time, and the widest range of whole numbers that is counted
_SAMPLE_SIZE = 4096
_KINDS = {"O": "text", "U": "text", "S": "bytes", "M": "dates", "m": "durations"}


def label_array(y: Any) -> np.ndarray:
    """Labels on the host, each as it was given."""
    labels = host_array(y)
    if labels.dtype.kind == "T":  # NumPy's StringDType, which can be neither searched nor saved
        return labels.astype(object)
    # From a list, NumPy makes text of numbers beside text, and floats of the largest integers.
    if isinstance(y, list | tuple) and labels.dtype.kind in "Uf":
        kinds = set(map(type, y))
        if labels.dtype.kind == "U" and not all(issubclass(kind, str) for kind in kinds):
            return np.array(y, object)
        if labels.dtype.kind == "f" and int in kinds:
            return np.array(y, object)
    return labels


def _unchanged_numbers(y: np.ndarray) -> np.ndarray:
    given = y.tolist()
    labels = np.array(given)
    if labels.dtype == object or (labels.dtype.kind == "f" and np.abs(labels).max() >= 2**53):
        raise InputError("y has integers that no one type of number holds; pass the labels as text")
    return labels


def checked_labels(y: Any, count: int) -> np.ndarray:
    """Class labels as a host vector."""
    require_target(y)
    y = label_array(y)
    if y.shape == (count, 1):
        warn(DataConversionWarning, "A column-vector y was passed when a 1d array was expected")
        y = y[:, 0]
    if y.shape != (count,):
        raise InputError(f"y has shape {y.shape} but X has {count} rows; need ({count},) labels")
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
        if not all(isinstance(label, numbers.Real | np.bool_) for label in y):
            raise InputError("y has missing labels, or mixes text and numbers; need one kind")
        y = _unchanged_numbers(y)
    if y.dtype.kind == "f":
        if not np.isfinite(y).all():
            raise InputError(f"y contains NaN or infinity at row {np.argmin(np.isfinite(y))}")
        if (y != np.rint(y)).any():
            raise InputError(
                "Unknown label type: y is continuous, but a classifier needs classes (whole "
                "numbers or text); for a quantity use a regression model"
            )
    return y


def encode(backend: Backend, y: Any, count: int, classes: Any = None) -> tuple[np.ndarray, Array]:
    """The sorted classes, and each label's place among them, in an integer type.

    Labels that run 0, 1, 2, ... are their own places, and are neither copied nor moved.
    """
    if on_host(y) or y.shape != (count,):
        y = checked_labels(y, count)
    if classes is None and (own := _own_places(backend, y)) is not None:
        if own.dtype != bool:
            return own, y
        if not on_host(y):
            return own, backend.astype(y, "uint8")
        stored = y.view("uint8")
        return own, stored if stored.max() == 1 else y.astype("uint8")  # Pillow's True is 255
    y = y if on_host(y) else checked_labels(y, count)
    if classes is not None:
        classes = np.ravel(label_array(classes))
    known = distinct(y if classes is None else checked_labels(classes, len(classes)))
    cure = (
        f"the classes {known[:50].tolist()}; name every class in `classes` at the first partial_fit"
    )
    return known, places("y", y, known, cure)


def places(name: str, y: np.ndarray, classes: np.ndarray, among: str) -> np.ndarray:
    """Each label's place in the sorted `classes`, in the narrowest type. `among` ends the message
    for a label that has none."""

    def search(values: np.ndarray) -> np.ndarray:
        if is_text(values) != is_text(classes):
            return np.full(len(values), len(classes))
        found = np.minimum(np.searchsorted(classes, values), len(classes) - 1)
        return np.where(classes[found] == values, found, len(classes))

    codes, ends = np.empty(len(y), np.min_scalar_type(len(classes))), _narrow_range(y)
    if ends is None:
        for span in spans_of(len(y), _PIECE):
            codes[span] = search(y[span])
    else:  # looking up is several times quicker than searching
        table = search(np.arange(ends[0], ends[1] + 1))
        for span in spans_of(len(y), _PIECE):
            codes[span] = table.take(y[span].astype("intp") - ends[0])
    if len(y) and codes.max() == len(classes):
        strange = y[codes.argmax(), None].tolist()[0]
        raise InputError(f"{name} has the label {strange!r}, which is not among {among}")
    return codes


def is_text(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "OUS"


def require_one_kind(**vectors: np.ndarray) -> None:
    """Labels of different kinds are never equal, which would pass for a score of zero."""
    kinds = {name: _KINDS.get(labels.dtype.kind, "numbers") for name, labels in vectors.items()}
    if len(set(kinds.values())) > 1:
        held = " and ".join(f"{name} holds {kind}" for name, kind in kinds.items())
        raise InputError(f"{held}; need one kind of label")


def distinct(values: np.ndarray) -> np.ndarray:
    """`numpy.unique` of a vector. Near whole numbers are counted, which is many times quicker."""
    ends = _narrow_range(values)
    if ends is None:
        return np.unique(values)
    pieces = (values[span].astype("intp") - ends[0] for span in spans_of(len(values), _PIECE))
    counts = sum(np.bincount(piece, minlength=ends[1] - ends[0] + 1) for piece in pieces)
    return (np.flatnonzero(counts) + ends[0]).astype(values.dtype)


def _narrow_range(values: np.ndarray) -> tuple[int, int] | None:
    if values.dtype.kind not in "bui" or len(values) < _SAMPLE_SIZE:
        return None
    low, high = int(values.min()), int(values.max())
    return (low, high) if high - low < _PIECE and high < 2**31 else None


def _own_places(backend: Backend, y: Array) -> np.ndarray | None:
    """The classes, if a glance at the labels shows 0, 1, 2, ... and there are no others."""
    dtype, xp = backend.dtype_of(y), namespace_of(y)
    if dtype.kind not in "bui":
        return None
    seen = np.unique(thinned(backend, y, y.shape[0] // _SAMPLE_SIZE + 1))
    if not len(seen) or (seen[0], seen[-1]) != (0, len(seen) - 1):
        return None
    if dtype.kind == "b":
        return seen if len(seen) == 2 else None
    return seen if int(xp.max(y)) < len(seen) and int(xp.min(y)) == 0 else None


def one_hot(backend: Backend, codes: Array, classes: int) -> Array:
    """`(rows, classes)` booleans, made a class at a time, which is quicker."""
    return (backend.arange(classes, "int32")[:, None] == backend.astype(codes, "int32")).T


def factorised(name: str, values: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values of a vector of any one kind, and each value's place among them."""
    values = label_array(values)
    if values.shape != (count,):
        raise InputError(f"{name} has shape {values.shape} but X has {count} rows; need ({count},)")
    if values.dtype.kind in "iu" and (span := int(values.max()) - int(values.min())) <= count:
        low = values.min()
        offsets = np.subtract(values, low, dtype="intp", casting="unsafe") if low else values
        present = np.zeros(span + 1, bool)
        present[offsets] = True
        codes = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
        return np.flatnonzero(present).astype(values.dtype) + low, codes
    if values.dtype.kind in "OU":  # hashing text is several times quicker than sorting it
        listed = values.tolist()
        kinds = dict.fromkeys(listed)
        if any(map(is_missing, kinds)):
            raise InputError(
                f"{name} is missing at row {list(map(is_missing, listed)).index(True)}"
            )
        try:
            place = {value: k for k, value in enumerate(sorted(kinds))}
        except TypeError as error:
            raise InputError(f"{name} mixes values that cannot be sorted; need one kind") from error
        codes = np.fromiter(map(place.__getitem__, listed), "intp", count)
        return np.fromiter(place, object, len(place)).astype(values.dtype), codes
    if (missing := values != values).any():
        raise InputError(f"{name} is missing at row {missing.argmax()}")
    return np.unique(values, return_inverse=True)
