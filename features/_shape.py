"""Contour length, enclosed area and contour count: the public functions and their array form."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, on_host
from accel.backends.kernels import Feature, Step
from accel.features._batch import Needs, bounded_integer
from accel.features._containers import batch_of, lazy_on_dask
from accel.features.kernels.shape import INK_SHARE, ShapeOptions, ShapeSpec, shape_kernel


class Shape(NamedTuple):
    """The result of `shape_features`, a named tuple.

    Attributes
    ----------
    arc_length : float64 array of shape (...)
    enclosed_area, contour_count : integer array of shape (...)
    """

    arc_length: Array
    enclosed_area: Array
    contour_count: Array


@lazy_on_dask
def shape_features(images: Any, *, threshold: float | None = None, min_size: int = 2) -> Shape:
    """Compute `arc_length`, `enclosed_area` and `contour_count` in one pass.

    Parameters
    ----------
    images : array of shape (..., height, width)
        Bright ink on a background of zero.
    threshold : float, default=None
        Ink is `pixel > threshold`. None means 8% of each image's brightest pixel.
    min_size : int, default=2
        The fewest pixels in a stroke or a hole that is counted.

    Returns
    -------
    `Shape`

    Examples
    --------
    >>> from accel.features import shape_features
    >>> ring = np.pad(np.zeros((2, 2)), 1, constant_values=1)
    >>> shape_features([ring])
    Shape(arc_length=array([12.]), enclosed_area=array([4]), contour_count=array([2]))
    """
    if threshold is not None and not (
        isinstance(threshold, numbers.Real) and math.isfinite(threshold)
    ):
        raise InputError(f"threshold is {threshold!r}; need a finite number, or None")
    min_size = bounded_integer("min_size", min_size, 1, 2**31 - 1)
    with batch_of(images) as batch:
        backend = batch.backend
        narrow = batch.dtype.kind == "f" and batch.dtype.itemsize < 8
        work_type = np.dtype("float32") if narrow else backend.float64
        level = None if threshold is None else float(threshold)
        spec = ShapeSpec(level, min_size, work_type, backend.float64)
        options = ShapeOptions(level is None, batch.dtype, work_type, spec.out_type)
        step = Step(shape_kernel, options, (INK_SHARE if level is None else level, min_size))
        table = batch.compute(Feature(_shape_block, spec, 40, (step,), cost=10), None, Needs())
        counts = (
            table[..., 1:].astype("int64")
            if on_host(table)
            else backend.astype(table[..., 1:], "int64")
        )
        return Shape(table[..., 0], counts[..., 0], counts[..., 1])


def arc_length(images: Any, *, threshold: float | None = None) -> Array:
    """Measure each image's longest outer contour, through the centres of its pixels.

    Parameters
    ----------
    images, threshold
        As for `shape_features`.

    Returns
    -------
    float64 array of shape (...)

    Examples
    --------
    >>> from accel.features import arc_length
    >>> arc_length(np.ones((1, 3, 3)))
    array([8.])
    """
    return shape_features(images, threshold=threshold).arc_length


def enclosed_area(images: Any, *, threshold: float | None = None) -> Array:
    """Count the background pixels that ink encloses.

    Parameters
    ----------
    images, threshold
        As for `shape_features`.

    Returns
    -------
    integer array of shape (...)

    Examples
    --------
    >>> from accel.features import enclosed_area
    >>> ring = np.pad(np.zeros((2, 2)), 1, constant_values=1)
    >>> enclosed_area([ring])
    array([4])
    """
    return shape_features(images, threshold=threshold).enclosed_area


def contour_count(images: Any, *, threshold: float | None = None, min_size: int = 2) -> Array:
    """Count the strokes (8-connected) plus the holes (4-connected).

    Parameters
    ----------
    images, threshold, min_size
        As for `shape_features`.

    Returns
    -------
    integer array of shape (...)

    Examples
    --------
    >>> from accel.features import contour_count
    >>> ring = np.pad(np.zeros((2, 2)), 1, constant_values=1)
    >>> contour_count([ring])
    array([2])
    """
    return shape_features(images, threshold=threshold, min_size=min_size).contour_count


def _shape_block(backend: Backend, spec: ShapeSpec, images: Array) -> Array:
    """The block becomes one long line, in which background frames every image. A run of equal
    pixels is named by its first, and a region by its first run: so the outside is region 0."""
    xp, count, pitch = backend.xp, images.shape[0], images.shape[2] + 1
    pixels = backend.astype(images, spec.work_type)
    level = spec.threshold
    if level is None:
        level = xp.max(pixels, axis=(1, 2), keepdims=True) * INK_SHARE
    ink = xp.reshape(backend.pad(pixels > level, ((0, 0), (1, 1), (1, 0))), (-1,))
    size = ink.shape[0]
    place = backend.arange(size, "int32")

    def back(line: Array, steps: int) -> Array:
        return backend.pad(line[: size - steps], ((steps, 0),))

    def per_region(regions: Array, values: Array) -> Array:
        # Zeros go each to its own place: a GPU takes additions to one place one at a time.
        zeros = backend.full((size,), 0, backend.dtype_of(values))
        totals = backend.scatter("add", zeros, xp.where(values != 0, regions, place), values)
        return xp.reshape(totals, (count, -1))

    left, up, corner = back(ink, 1), back(ink, pitch), back(ink, pitch + 1)
    number = xp.cumulative_sum(backend.astype(ink != left, "int32"), dtype=xp.int32)
    run = backend.take_rows(
        backend.scatter("minimum", backend.full((size,), size, "int32"), number, place), number
    )

    # Each 2 x 2 window joins at most one pair of runs: straight up, or ink across a diagonal.
    rising = ~ink & up & left
    here = xp.where(rising, back(run, 1), run)
    there = xp.where(
        (ink == up) | rising, back(run, pitch), xp.where(ink & corner, back(run, pitch + 1), run)
    )
    parents = _join(backend, place, here, there)
    region = backend.take_rows(parents, run)
    inside = region != 0
    contours = xp.sum(
        backend.astype(
            per_region(region, backend.astype(inside, "int32")) >= spec.min_size, "int32"
        ),
        axis=1,
    )
    area = xp.sum(xp.reshape(backend.astype(inside & ~ink, "int32"), (count, -1)), axis=1)

    # With its holes filled, a stroke's contour length is a sum over 2 x 2 windows.
    parents = _join(
        backend, parents, region, xp.where(inside & back(inside, 1), back(region, 1), region)
    )
    stroke = backend.take_rows(parents, region)
    a, b, c, d = (backend.astype(back(inside, k), "int8") for k in (0, 1, pitch, pitch + 1))
    filled = a + b + c + d
    crossed = (filled == 2) & (a == d)
    straight = backend.astype((filled == 2) & ~crossed, backend.float64)
    slanted = backend.astype(
        backend.astype(filled == 3, "int8") + 2 * backend.astype(crossed, "int8"), backend.float64
    )
    owner = xp.maximum(stroke, back(stroke, 1))
    owner = xp.maximum(owner, back(owner, pitch))
    length = xp.max(per_region(owner, straight + math.sqrt(2) * slanted), axis=1)
    return xp.stack([backend.astype(x, backend.float64) for x in (length, area, contours)], axis=1)


def _join(backend: Backend, parents: Array, here: Array, there: Array) -> Array:
    """Union-find over all pairs at once, in a number of rounds that grows with the logarithm of a
    region's size, however it winds."""
    xp, take = backend.xp, backend.take_rows
    place = backend.arange(parents.shape[0], "int32")

    def hook(parents: Array) -> tuple[Array, Array]:
        a, b = take(parents, here), take(parents, there)
        joined = a == b  # such a pair changes nothing, and does so at its own place
        later, earlier = (xp.where(joined, place, pick(a, b)) for pick in (xp.maximum, xp.minimum))
        parents = backend.scatter("minimum", xp.asarray(parents, copy=True), later, earlier)
        jumped = take(parents, parents)
        return take(jumped, jumped), xp.all(joined) & xp.all(jumped == parents)

    return backend.while_loop(hook, parents)
