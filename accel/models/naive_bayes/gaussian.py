"""The Gaussian columns of naive Bayes: each class's mean and spread, and the log-likelihood."""

from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.core.state import State
from accel.numerics.moments import Moments, diagonal_sums, ratio, weighted_sums
from accel.numerics.rank import resolution

_SAMPLE_ROWS = 15  # for a guess at the means
# Squares are expanded about one centre for all classes, which makes them matrix products. Where a
# class lies more than this many of its variances (squared distance) away, too much would cancel.
_FAR = 1e6


class ClassMoments(NamedTuple):
    class_weight: np.ndarray
    class_weight_squares: np.ndarray
    columns: Moments  # (classes, columns), over the values that are present

    def to_state(self) -> dict[str, Any]:
        weights = {
            "class_weight": self.class_weight,
            "class_weight_squares": self.class_weight_squares,
        }
        return weights | {"weight": self.columns.weight} | self.columns.to_state()

    @classmethod
    def from_state(cls, state: State) -> "ClassMoments":
        return cls(
            state.array("class_weight", "classes"),
            state.array("class_weight_squares", "classes"),
            Moments.from_state(state, state.array("weight", "classes inputs"), "classes inputs"),
        )

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        return ClassMoments(
            self.class_weight + other.class_weight,
            self.class_weight_squares + other.class_weight_squares,
            self.columns.merged(other.columns),
        )


class Gaussians(NamedTuple):
    """Each class's distribution, as (classes, columns). A column not in `used` has no say."""

    mean: np.ndarray
    variance: np.ndarray
    used: np.ndarray

    @classmethod
    def from_state(cls, state: State) -> "Gaussians":
        mean, variance = (state.array(key, "classes inputs") for key in ("mean", "variance"))
        return cls(mean, variance, state.array("used", "inputs", "b"))


def gather_moments(rows: Rows, floor: float) -> ClassMoments:
    """One pass about a guess at the means, and a second about each class's if that lost digits."""
    sample = rows.sample(_SAMPLE_ROWS)[0]
    finite = np.isfinite(sample)
    ordered = np.sort(np.where(finite, sample, np.inf), axis=0)
    median = ordered[finite.sum(axis=0) // 2, np.arange(rows.width)]
    centre, masked = np.where(np.isfinite(median), median, 0), not finite.all()
    moments = _pass(rows, centre, masked)
    if not masked and not np.isfinite(moments.columns.squares.sum()):
        moments, masked = _pass(rows, centre, True), True
    columns = moments.columns
    within = ratio(columns.squares.sum(axis=0), columns.weight.sum(axis=0))
    if not (finite := np.isfinite(columns.squares.sum(axis=0))).all():
        raise InputError(
            f"column {finite.argmin()} of X contains infinity, or a value whose square overflows; "
            "need finite numbers, with NaN for a missing one"
        )
    if columns.lost_digits(_FAR, min_variance=min(floor, 1e-4) * within):
        return _pass(rows, columns.mean, masked)
    return moments


def _pass(rows: Rows, centre: np.ndarray, masked: bool) -> ClassMoments:
    class_weight, weight_squares, *sums = rows.total(
        _block_sums, masked, centre, row_bytes=16 * (rows.width + rows.targets), min_rows=64
    )
    return ClassMoments(class_weight[:, 0], weight_squares, Moments.of_sums(centre, *sums))


def _block_sums(
    backend: Backend, masked: bool, X: Array, hot: Array, weights: Array | None, centre: Array
) -> tuple[Array, ...]:
    xp, hot = backend.xp, backend.astype(hot, "float64")
    Z = backend.shifted(X, centre if centre.ndim == 1 else hot @ centre)
    if weights is not None:
        hot = hot * weights[:, None]
    if masked:
        present = ~xp.isnan(Z)
        Z = xp.where(present, Z, 0.0)
    class_weight, sums, squares = diagonal_sums(backend, Z, hot)
    if masked:
        weight = weighted_sums(backend, backend.astype(present, "float64"), hot)
    else:
        weight = 1 * class_weight  # an array of its own, since totals are added in place
    return class_weight, xp.sum(hot * hot, axis=0), weight, sums, squares


def gaussians_of(classes: ClassMoments, gaussian: np.ndarray, floor: float) -> Gaussians:
    """Variances over N - 1, made sound where a class has no spread, one value, or none."""
    moments = classes.columns
    weight, mean = moments.weight, moments.mean
    present, total = weight > 0, weight.sum(axis=0)
    origin = mean[weight.argmax(axis=0), np.arange(len(total))]
    apart = (moments.centre - origin) + moments.offset
    middle = ratio((weight * apart).sum(axis=0), total)
    # Values that differ only in their last bit are equal.
    squares = np.where(moments.squares > weight * resolution(mean) ** 2, moments.squares, 0)
    overall = ratio((squares + weight * (apart - middle) ** 2).sum(axis=0), total)
    used = gaussian & (overall > resolution(origin) ** 2) & (overall > np.finfo("float64").tiny)
    # Weights count rows. Where they are below one on average, a row counts as that average.
    one = np.minimum(ratio(classes.class_weight_squares, classes.class_weight), 1)[:, None]
    dof = np.where(weight - one > 1e-9 * weight, weight - one, 0)
    squares = np.where(dof > 0, squares, 0)
    pooled, within = ratio(squares.sum(axis=0), dof.sum(axis=0)), ratio(squares.sum(0), total)
    variance = np.where(dof > 0, ratio(squares, dof), np.where(present, pooled, overall))
    least = np.maximum(floor * np.where(within > 0, within, overall), np.finfo("float64").tiny)
    variance = np.where(used, np.maximum(variance, least), 0)
    return Gaussians(np.where(present, mean, origin + middle), variance, used)


class Likelihood(NamedTuple):
    """The constants of `log_likelihood`. Matrices are (classes, columns)."""

    direct: Array  # the columns that are taken one by one
    # The others are a polynomial about one centre, which makes them matrix products.
    centre: Array
    square: Array
    linear: Array
    level: Array
    # A direct column is measured from each class's mean, which is `high + low`.
    high: Array
    low: Array
    inverse_std: Array

    @classmethod
    def of(cls, gaussians: Gaussians, dtype: np.dtype) -> "Likelihood":
        mean, used = gaussians.mean, gaussians.used
        variance = np.where(used, gaussians.variance, 1)
        # Only differences between classes matter, so each column's least variance is the unit.
        sharpness = variance.min(axis=0) / variance
        centre = mean[0] + (sharpness * (mean - mean[0])).sum(axis=0) / sharpness.sum(axis=0)
        gap = mean - centre
        # In float32 the polynomial would cancel too much anywhere.
        direct = used & ((gap * gap > _FAR * variance).any(axis=0) | (dtype != "float64"))
        precision = (used & ~direct) / variance
        level = np.log(sharpness) / 2 - precision * gap * gap / 2
        columns = np.flatnonzero(direct).astype("int32")
        high = mean[:, columns].astype(dtype)
        polynomial = (centre, -precision / 2, precision * gap, level)
        one_by_one = (high, mean[:, columns] - high, variance[:, columns] ** -0.5)
        return cls(columns, *(x.astype(dtype) for x in polynomial + one_by_one))


def log_likelihood(backend: Backend, masked: bool, X: Array, model: Likelihood) -> Array:
    """(rows, classes), but for a term that all classes share. If `masked`, NaN adds nothing."""
    xp, Z = backend.xp, backend.shifted(X, model.centre)
    if masked:
        present = ~xp.isnan(Z)
        Z = xp.where(present, Z, 0.0)
        scores = backend.matmul(backend.astype(present, backend.float64), model.level.T)
    else:
        scores = xp.sum(model.level, axis=1)
    scores = scores + backend.matmul(Z, model.linear.T)
    if backend.float64 == "float64":
        Z *= Z
        scores += backend.matmul(Z, model.square.T)
    if model.direct.shape[0]:
        picked = backend.astype(xp.take(X, model.direct, axis=1), backend.float64)
        distance = ((picked[:, None, :] - model.high) - model.low) * model.inverse_std
        if masked:
            distance = xp.where(xp.isnan(distance), 0.0, distance)
        scores -= xp.sum(distance * distance, axis=2) / 2
    return scores
