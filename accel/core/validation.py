"""Checks on what callers hand to a model. scikit-learn's checks seek some of the phrases."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, host_array, on_host, spans_of, to_numpy
from accel.core import frames
from accel.core.sparse import DenseOnDemand, is_sparse

_BLOCK_VALUES = 1 << 20
_MIN_STEPS = 1e6  # of float64 across a column's range, for rounding to be harmless


def numeric(backend: Backend, name: str, x: Any) -> Array:
    """`x` as an array of real numbers, left where it is and copied only if it must be."""
    if on_host(x):
        x = _host_numbers(name, x)
    dtype = backend.dtype_of(x)
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} is {dtype}; need real numbers")
    if dtype.kind not in "buif" and dtype.name != "bfloat16":
        raise TypeError(f"{name} has type {dtype}; need numbers")
    return x


def _host_numbers(name: str, x: Any) -> np.ndarray:
    if is_sparse(x):
        raise TypeError(f"{name} is sparse; need dense data: pass {name}.toarray()")
    if hasattr(x, "fill_value") and np.ma.is_masked(x):  # `numpy.ma` is slow to import
        x = np.ma.filled(x.astype("float64"), np.nan)  # or the hidden values would be used
    if not isinstance(x, np.ndarray | list | tuple):
        frames.refuse_times(name, x)
        for column in frames.category_columns(x) if name == "X" else ():
            raise InputError(
                f"{frames.column_title(x, column)} of X is categorical; need numbers: encode its "
                "categories as 0/1 columns, or convert it to float if they are quantities"
            )
    try:
        cells = host_array(x)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error
    return frames.cells_as_numbers(name, x, cells) if cells.dtype.kind in "OUST" else cells


def refuse_rounded_integers(name: str, x: Array) -> None:
    """Refuse a column of a host matrix whose variation float64 would round away."""
    if not (isinstance(x, np.ndarray) and x.dtype.kind in "iu" and x.dtype.itemsize == 8):
        return
    first = np.abs(x[:1].astype("float64")).max(axis=0, initial=0)
    for column in np.flatnonzero(first >= 2**53):
        low, high = int(x[:, column].min()), int(x[:, column].max())
        if 0 < high - low < _MIN_STEPS * np.spacing(first[column]):
            raise InputError(
                f"column {column} of {name} runs from {low} to {high}, and beyond 2**53 float64 "
                f"cannot tell neighbours apart; subtract {low} first, or pass categories as text"
            )


def matrix(backend: Backend, X: Any, min_rows: int = 1, width: int | None = None) -> Array:
    if is_sparse(X):
        check_matrix_shape(X.shape, min_rows, width)
        dense = DenseOnDemand(X)
        numeric(backend, "X", dense[:0])
        return dense
    X = numeric(backend, "X", X)
    check_matrix_shape(X.shape, min_rows, width)
    return X


def as_column(X: Any) -> Any:
    """A vector or a series as a table of one column. Anything else stays as it is."""
    if isinstance(X, Sequence):
        X = np.asarray(X)
    if len(getattr(X, "shape", ())) != 1 or is_sparse(X):
        return X
    if getattr(X.dtype, "tz", None) or getattr(X.dtype, "time_zone", None):
        return np.array(X.to_list(), object)[:, None]  # NumPy's own times would drop the zone
    return np.asanyarray(X)[:, None] if on_host(X) else X[:, None]


def check_matrix_shape(shape: tuple[int, ...], min_rows: int = 1, width: int | None = None) -> None:
    """`width` is the number of features that a fitted model takes."""
    if len(shape) != 2:
        cure = "X.reshape(-1, 1) for one feature, X.reshape(len(X), -1) for images"
        if len(shape) == 1 and (width or 1) > 1:
            cure = f"X.reshape(1, -1), or [X], for one sample of {width} features"
        raise InputError(
            f"X has shape {shape}; need (samples, features). Reshape your data: {cure}"
        )
    for count, least, what in ((shape[0], min_rows, "sample"), (shape[1], 1, "feature")):
        if count < least:
            raise InputError(
                f"X has {count} {what}(s) (shape={shape}) while a minimum of {least} is required."
            )


def check_target_shape(shape: tuple[int, ...], count: int) -> None:
    if len(shape) not in (1, 2) or shape[0] != count or 0 in shape[1:]:
        raise InputError(
            f"y has shape {shape} but X has {count} rows; need ({count},) or ({count}, targets)"
        )


def require_target(y: Any) -> None:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")


def thinned(backend: Backend, x: Array, step: int, among: np.ndarray | None = None) -> np.ndarray:
    """Every `step`-th row of `x`, or of the rows `among`, on the host."""
    if on_host(x):
        return x[::step] if among is None else x[among[::step]]
    index = slice(None, None, step) if among is None else backend.asarray(among[::step].copy())
    return backend.to_numpy(backend.take_rows(x, index))


def sample_weights(weights: Any, count: int, may_be_zero: bool = False) -> np.ndarray | None:
    """Weights as a host vector of float64, or None for all ones. `may_be_zero`: even all."""
    if weights is None:
        return None
    weights = _host_numbers("sample_weight", weights).astype("float64", copy=False)
    if weights.ndim == 0:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise InputError(
            f"sample_weight has shape {weights.shape}; need ({count},), one for each row"
        )
    if not (weights.min(initial=0) >= 0 and weights.max(initial=0) < math.inf):
        row = np.argmin((weights >= 0) & (weights < math.inf))
        raise InputError(f"sample_weight[{row}] is {weights[row]}; need a finite number, 0 or more")
    if not may_be_zero and not weights.any():
        raise InputError("sample_weight is zero for every row; need at least one above zero")
    return weights


def refuse_non_finite(name: str, x: Array, first_row: int = 0) -> None:
    """Name the first NaN or infinity in a matrix, which is read on the host."""
    for span in spans_of(x.shape[0], max(1, _BLOCK_VALUES // x.shape[1])):
        block = to_numpy(x[span, ...])
        if not (finite := np.isfinite(block)).all():
            row, column = np.unravel_index(finite.argmin(), block.shape)
            what = "NaN" if np.isnan(block[row, column]) else "infinity"
            raise InputError(
                f"{name} contains {what} at row {first_row + span.start + row}, column {column}; "
                "need finite numbers: drop or fill that row"
            )
