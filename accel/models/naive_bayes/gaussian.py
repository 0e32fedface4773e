"""The Gaussian columns of naive Bayes: each class's mean and spread, and the log-likelihood."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.core.state import State
from accel.numerics.regression import EPS

# Squares are expanded about one centre for all classes, which makes them matrix products. Where a
# class lies more than this many of its variances (squared distance) away, too much would cancel.
_FAR = 1e6


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """Weighted sums over the values that are present. Matrices are (classes, columns)."""

    class_weight: np.ndarray
    class_weight_squares: np.ndarray
    weight: np.ndarray
    centre: np.ndarray  # the mean is `centre + offset`, kept apart so that no digits are lost
    offset: np.ndarray
    squares: np.ndarray  # about the mean

    def to_state(self) -> dict[str, Any]:
        return {"scatter" if name == "squares" else name: x for name, x in vars(self).items()}

    @classmethod
    def from_state(cls, state: State) -> "ClassMoments":
        return cls(
            *(state.array(key, "classes") for key in ("class_weight", "class_weight_squares")),
            *(
                state.array(key, "classes inputs")
                for key in ("weight", "centre", "offset", "scatter")
            ),
        )

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        weight, known = self.weight + other.weight, self.weight > 0
        share = _ratio(other.weight, weight)
        gap = (other.centre - self.centre) + (other.offset - self.offset)
        return ClassMoments(
            self.class_weight + other.class_weight,
            self.class_weight_squares + other.class_weight_squares,
            weight,
            np.where(known, self.centre, other.centre),
            np.where(known, self.offset + share * gap, other.offset),
            self.squares + other.squares + self.weight * share * gap * gap,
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


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(b > 0, a / np.where(b > 0, b, 1), 0)


def gather_moments(rows: Rows, floor: float) -> ClassMoments:
    """One pass about a guess at the means, and a second about each class's if that lost digits."""
    sample = rows.sample()[0]
    finite = np.isfinite(sample)
    ordered = np.sort(np.where(finite, sample, np.inf), axis=0)
    median = ordered[finite.sum(axis=0) // 2, np.arange(rows.width)]
    centre, masked = np.where(np.isfinite(median), median, 0), not finite.all()
    moments = _pass(rows, centre, masked)
    if not masked and not np.isfinite(moments.squares.sum()):
        moments, masked = _pass(rows, centre, True), True
    for column in np.flatnonzero(~np.isfinite(moments.squares.sum(axis=0)))[:1]:
        raise InputError(
            f"column {column} of X contains infinity, or a value whose square overflows; need "
            "finite numbers, with NaN for a missing one"
        )
    least = min(floor, 1e-4) * _ratio(moments.squares.sum(axis=0), moments.weight.sum(axis=0))
    if (
        moments.offset**2 > _FAR * np.maximum(_ratio(moments.squares, moments.weight), least)
    ).any():
        return _pass(rows, moments.centre + moments.offset, masked)
    return moments


def _pass(rows: Rows, centre: np.ndarray, masked: bool) -> ClassMoments:
    class_weight, weight_squares, sums, squares, *present = rows.total(
        _block_sums, masked, [centre], row_bytes=16 * (rows.width + rows.targets), min_rows=64
    )
    weight = present[0] if masked else np.repeat(class_weight[:, None], rows.width, axis=1)
    offset = _ratio(sums, weight)
    centre = np.broadcast_to(centre, weight.shape).copy()
    squares = np.maximum(squares - sums * offset, 0)
    return ClassMoments(class_weight, weight_squares, weight, centre, offset, squares)


def _block_sums(
    backend: Backend, masked: bool, X: Array, hot: Array, weights: Array | None, centre: Array
) -> tuple[Array, ...]:
    xp, hot = backend.xp, backend.astype(hot, "float64")
    Z = backend.shifted(X, centre if centre.ndim == 1 else hot @ centre)
    if weights is not None:
        hot = hot * weights[:, None]
    counted = []
    if masked:
        present = ~xp.isnan(Z)
        Z = xp.where(present, Z, 0.0)
        counted = [backend.thin_backward(hot, backend.astype(present, "float64"))]
    sums = backend.thin_backward(hot, Z)
    Z *= Z
    squares = backend.thin_backward(hot, Z)
    return xp.sum(hot, axis=0), xp.sum(hot * hot, axis=0), sums, squares, *counted


def gaussians_of(moments: ClassMoments, gaussian: np.ndarray, floor: float) -> Gaussians:
    """Variances over N - 1, made sound where a class has no spread, one value, or none."""
    weight, seen = moments.weight, moments.weight > 0
    mean, total = moments.centre + moments.offset, weight.sum(axis=0)
    origin = mean[weight.argmax(axis=0), np.arange(len(total))]
    apart = (moments.centre - origin) + moments.offset
    middle = _ratio((weight * apart).sum(axis=0), total)
    # Values that differ only in their last bit are equal.
    squares = np.where(moments.squares > weight * (2 * EPS * mean) ** 2, moments.squares, 0)
    overall = _ratio((squares + weight * (apart - middle) ** 2).sum(axis=0), total)
    used = gaussian & (overall > (2 * EPS * origin) ** 2) & (overall > np.finfo("float64").tiny)
    # Weights count rows. Where they are below one on average, a row counts as that average.
    one = np.minimum(_ratio(moments.class_weight_squares, moments.class_weight), 1)[:, None]
    freedom = np.where(weight - one > 1e-9 * weight, weight - one, 0)
    squares = np.where(freedom > 0, squares, 0)
    pooled, within = _ratio(squares.sum(axis=0), freedom.sum(axis=0)), _ratio(squares.sum(0), total)
    variance = np.where(freedom > 0, _ratio(squares, freedom), np.where(seen, pooled, overall))
    least = np.maximum(floor * np.where(within > 0, within, overall), np.finfo("float64").tiny)
    variance = np.where(used, np.maximum(variance, least), 0)
    return Gaussians(np.where(seen, mean, origin + middle), variance, used)


def likelihood_plan(gaussians: Gaussians, dtype: np.dtype) -> tuple[Any, list[np.ndarray]]:
    """The spec and the constants of `log_likelihood`, for arithmetic in `dtype`."""
    mean, used = gaussians.mean, gaussians.used
    variance = np.where(used, gaussians.variance, 1)
    # Only differences between classes matter, so each column's least variance is the unit.
    sharpness = variance.min(axis=0) / variance
    level = np.log(sharpness) / 2
    centre = mean[0] + (sharpness * (mean - mean[0])).sum(axis=0) / sharpness.sum(axis=0)
    gap = mean - centre
    # In float32 the expanded form would cancel too much anywhere.
    direct = used & ((gap * gap > _FAR * variance).any(axis=0) | (dtype != "float64"))
    precision = (used & ~direct) / variance
    expanded = [centre, -precision / 2, precision * gap, level - precision * gap * gap / 2]
    columns = np.flatnonzero(direct).astype("int32")
    high = mean[:, columns].astype(dtype)
    one_by_one = [high, mean[:, columns] - high, variance[:, columns] ** -0.5]
    return len(columns), [columns, *(x.astype(dtype) for x in expanded + one_by_one)]


def log_likelihood(backend: Backend, spec: Any, X: Array, *consts: Array) -> Array:
    """(rows, classes), but for a term that all classes share. If `masked`, NaN adds nothing."""
    xp, (direct, masked) = backend.xp, spec
    columns, centre, square, linear, level, high, low, scale = consts
    Z = backend.shifted(X, centre)
    if masked:
        present = ~xp.isnan(Z)
        Z = xp.where(present, Z, 0.0)
        scores = backend.thin_forward(backend.astype(present, backend.float64), level)
    else:
        scores = xp.sum(level, axis=1)
    scores = scores + backend.thin_forward(Z, linear)
    if backend.float64 == "float64":
        Z *= Z
        scores += backend.thin_forward(Z, square)
    if direct:
        picked = backend.astype(xp.take(X, columns, axis=1), backend.float64)
        distance = ((picked[:, None, :] - high) - low) * scale
        if masked:
            distance = xp.where(xp.isnan(distance), 0.0, distance)
        scores -= xp.sum(distance * distance, axis=2) / 2
    return scores
