"""Label images as horizontal runs of one label, and sums over each region's runs.

Work on every pixel is done on the backend. What is left has one row for each run.
"""

import math
from functools import cached_property

import numpy as np

from accel.backends import Array, Backend
from accel.backends.segments import SegmentReduction, Segments
from accel.core.labels import distinct, places

_SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))
_CORNERS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
# A border pixel's share of the perimeter, by how many border pixels of its region lie at its
# sides and at its corners (Benkrid and Crookes). Any other counts give nothing.
_PERIMETER = np.zeros((5, 5))
_PERIMETER[2:4, :3] = 1
_PERIMETER[0, 2] = _PERIMETER[1, 3] = math.sqrt(2)
_PERIMETER[1, 1:3] = (1 + math.sqrt(2)) / 2


class Runs:
    """The regions of `labels`, `(count, height, width)` on the device, by image and then label."""

    def __init__(self, backend: Backend, labels: Array) -> None:
        self.backend, self.labels = backend, labels
        count, height, width = labels.shape
        self.segments = Segments(backend, backend.xp.reshape(labels, (count * height, width)))
        values = self.segments.values
        self._kept = np.flatnonzero(values > 0)
        values, starts = values[self._kept], self.segments.starts[self._kept]
        self.length = self.segments.lengths[self._kept]

        line = starts // width
        image = line // height
        self.row, self.column = line - image * height, starts - line * width
        self.label, self.region = _numbered(values)
        self.image = np.zeros(len(self.label), "int64")
        if count > 1 and len(values):
            pairs, self.region = _numbered(image * len(self.label) + self.region)
            self.image, self.label = pairs // len(self.label), self.label[pairs % len(self.label)]

    def total(self, of_runs: np.ndarray) -> np.ndarray:
        """Each region's sum of a value for each run."""
        return np.bincount(self.region, of_runs, len(self.label)).astype("float64", copy=False)

    def extreme(self, ufunc: np.ufunc, of_runs: np.ndarray) -> np.ndarray:
        """Each region's `numpy.minimum` or `numpy.maximum` of a value for each run."""
        found = of_runs[self.first]
        ufunc.at(found, self.region, of_runs)
        return found

    @cached_property
    def first(self) -> np.ndarray:
        """Each region's first run."""
        found = np.full(len(self.label), len(self.region))
        np.minimum.at(found, self.region, np.arange(len(self.region)))
        return found

    def reduce(self, how: SegmentReduction, pixels: Array) -> np.ndarray:
        """Each run's sum or extreme of a value for each pixel."""
        flat = self.backend.xp.reshape(pixels, (-1,))
        return self.segments.reduce(how, flat)[self._kept]

    def painted(self, of_regions: np.ndarray) -> Array:
        """Images in which each region has its value, on a background of zero."""
        values = np.zeros(len(self.segments.starts))
        values[self._kept] = of_regions[self.region]
        return self.backend.xp.reshape(self.segments.repeat(values), self.labels.shape)

    def perimeter(self) -> np.ndarray:
        shares = self.backend.jit(_perimeter_shares, None)(self.labels)
        return self.total(self.reduce("add", shares))

    def euler_number(self) -> np.ndarray:
        shares = self.backend.jit(_euler_shares, None)(self.labels)
        return self.total(self.reduce("add", shares)).astype("int64")


def _numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each value's place among them."""
    known = distinct(values)
    return known, places("label_image", values, known, "its labels").astype("intp")


def _neighbours(backend: Backend, images: Array, steps: tuple[tuple[int, int], ...]) -> list[Array]:
    """The images as seen from each step (down, across), with zeros beyond the edge."""
    (_, height, width), framed = images.shape, backend.pad(images, ((0, 0), (1, 1), (1, 1)))
    return [framed[:, 1 + r : 1 + r + height, 1 + c : 1 + c + width] for r, c in steps]


def _perimeter_shares(backend: Backend, _: None, labels: Array) -> Array:
    xp = backend.xp
    up, down, left, right = (other == labels for other in _neighbours(backend, labels, _SIDES))
    on_border = ~(up & down & left & right)
    border = xp.where(on_border, labels, xp.zeros_like(labels))

    def count(steps: tuple[tuple[int, int], ...]) -> Array:
        first, *others = (
            backend.astype(other == labels, "uint8")
            for other in _neighbours(backend, border, steps)
        )
        return sum(others, first)

    code = (5 * count(_SIDES) + count(_CORNERS)) * backend.astype(on_border, "uint8")
    index = backend.astype(xp.reshape(code, (-1,)), "int32")
    return backend.take_rows(backend.asarray(_PERIMETER.ravel()), index)


def _euler_shares(backend: Backend, _: None, labels: Array) -> Array:
    """In reading order a pixel adds a component, less one for each earlier group that it touches.
    To touch a group twice closes a hole, which takes one away as well."""
    earlier = _neighbours(backend, labels, ((-1, 0), (0, -1), (-1, -1), (-1, 1)))
    up, left, up_left, up_right = (other == labels for other in earlier)
    groups = backend.astype(left | up_left, "int8") + backend.astype(up_right, "int8")
    return (1 - groups) * backend.astype(~up, "int8")  # the pixel above joins all the others
