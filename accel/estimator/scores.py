"""What `score` reports: R² for a regressor, accuracy for a classifier."""

from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, backend_of, computing, namespace_of, on_host, to_numpy
from accel.core import validation
from accel.core.labels import checked_labels, label_array, require_one_kind
from accel.core.rows import ArrayRows
from accel.numerics.moments import Moments, diagonal_sums, ratio, weighted_sums
from accel.numerics.scaling import middle


def r_squared(rss: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """`1 - rss / squares`. A constant target scores 1 if it is met and 0 if not."""
    if squares.all():
        return 1 - rss / squares
    return np.where(squares > 0, 1 - ratio(rss, squares), rss == 0)


def mean_r_squared(predicted: Array, y: Any, weights: Any) -> float:
    """R², averaged over the targets, computed where the predictions are."""
    if on_host(predicted):
        predicted, y = to_numpy(predicted), y if on_host(y) else to_numpy(y)
    with computing(fitting=True, X=predicted, y=y):
        backend = backend_of(predicted)
        y = validation.numeric(backend, "y", y)
        weights = _weights_for(predicted, y, weights)
        predicted, y = (namespace_of(x).reshape(x, (x.shape[0], -1)) for x in (predicted, y))
        if y.shape != predicted.shape:
            raise InputError(f"y has {y.shape[1]} targets; the model has {predicted.shape[1]}")
        rows = ArrayRows(backend, predicted, y, weights)
        rss, targets = _pass(rows, middle(rows.sample()[1]))
        if targets.lost_digits():
            rss, targets = _pass(rows, targets.mean)
        if not np.isfinite(targets.scatter).all():
            rows.explain_non_finite()
        scores = r_squared(rss, targets.scatter)
        return float(scores.sum() / len(scores))


def _pass(rows: ArrayRows, centre: np.ndarray) -> tuple[np.ndarray, Moments]:
    rss, *sums = rows.total(_block_sums, None, centre, row_bytes=32 * rows.targets)
    return rss, Moments.of_sums(centre, *sums)


def _block_sums(
    backend: Backend, _: None, predicted: Array, Y: Array, weights: Array | None, centre: Array
) -> tuple[Array, ...]:
    error = backend.astype(Y, "float64") - backend.astype(predicted, "float64")
    error *= error
    rss = weighted_sums(backend, error, weights)
    return rss, *diagonal_sums(backend, backend.shifted(Y, centre), weights)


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
