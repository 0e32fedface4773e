"""What `score` reports: R² for a regressor, accuracy for a classifier."""

from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, computing, namespace_of, on_host, to_numpy
from accel.backends.numpy_backend import NUMPY
from accel.core import validation
from accel.core.labels import checked_labels, label_array, require_one_kind
from accel.core.rows import Rows
from accel.numerics.polynomials import middle


def r_squared(missed: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """`1 - missed / spread`. A constant target scores 1 if it is met and 0 if not."""
    if spread.all():
        return 1 - missed / spread
    return np.where(spread > 0, 1 - missed / np.where(spread > 0, spread, 1), missed == 0)


def mean_r_squared(predicted: Array, y: Any, weights: Any) -> float:
    """R², averaged over the targets, computed where the predictions are."""
    if on_host(predicted):
        predicted, y = to_numpy(predicted), y if on_host(y) else to_numpy(y)
    with computing(fitting=True, X=predicted, y=y) as backend:
        backend = NUMPY if on_host(predicted) else backend
        y = validation.numeric(backend, "y", y)
        weights = _weights_for(predicted, y, weights)
        predicted, y = (namespace_of(x).reshape(x, (x.shape[0], -1)) for x in (predicted, y))
        if y.shape != predicted.shape:
            raise InputError(f"y has {y.shape[1]} targets; the model has {predicted.shape[1]}")
        rows = Rows(backend, predicted, y, weights)
        centre = middle(rows.sample()[1])
        for _ in range(2):  # again about the mean, if the guess at it would cancel digits
            weight, missed, sums, squares = rows.total(
                _block_sums, None, [centre], row_bytes=32 * rows.targets
            )
            shift = sums / weight
            spread, centre = np.maximum(squares - sums * shift, 0), centre + shift
            if not (squares > 100 * spread).any():
                break
        if not np.isfinite(spread).all():
            rows.explain_non_finite()
        return float(np.mean(r_squared(missed, spread)))


def _block_sums(
    backend: Backend, _: None, predicted: Array, Y: Array, weights: Array | None, centre: Array
) -> tuple[Array, ...]:
    error = backend.astype(Y, "float64") - backend.astype(predicted, "float64")
    Y = backend.shifted(Y, centre)
    parts = (error * error, Y, Y * Y)
    if weights is None:
        return backend.full((), Y.shape[0], "float64"), *map(backend.column_sums, parts)
    return backend.xp.sum(weights), *(backend.product(weights, part) for part in parts)


def share_correct(predicted: Array, y: Any, weights: Any) -> float:
    """Labels may be text, so they are compared on the host."""
    predicted, y = to_numpy(predicted), label_array(y)
    weights = _weights_for(predicted, y, weights)
    if y.size != predicted.size:
        raise InputError(f"y has shape {y.shape}; need one label for each row")
    y = checked_labels(y.ravel(), len(predicted))
    require_one_kind(y=y, classes_=predicted)
    return float(np.average(predicted == y, weights=weights))


def _weights_for(predicted: Array, y: Array, weights: Any) -> np.ndarray | None:
    count = predicted.shape[0]
    if y.shape[:1] != (count,) or not count:
        raise InputError(f"y has shape {y.shape}; need one entry for each of X's {count} rows")
    return validation.sample_weights(weights, count)
