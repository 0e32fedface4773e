"""Each property of a region, from sums over its runs. A property's first axis is the regions."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from accel.backends import Array
from accel.features.kernels.moments import hu_invariants
from accel.features.regions.runs import Runs

SHAPE_PROPERTIES = (
    *("label", "area", "bbox", "centroid", "moments_central", "moments_normalized", "moments_hu"),
    *("orientation", "eccentricity", "axis_major_length", "axis_minor_length"),
    *("equivalent_diameter_area", "extent", "perimeter", "euler_number"),
)
INTENSITY_PROPERTIES = (
    *("centroid_weighted", "intensity_mean", "intensity_min", "intensity_max", "intensity_std"),
)
_HU_POWERS = ((2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))


class Shapes:
    """Moments are summed about each region's first pixel, where they are exact whole numbers."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self._raw_moments: dict[tuple[int, int], np.ndarray] = {}

    @cached_property
    def _origin(self) -> tuple[np.ndarray, np.ndarray]:
        return self.runs.row[self.runs.first], self.runs.column[self.runs.first]

    @cached_property
    def _powers(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each run: the powers of its row, and the sums of the powers of its columns."""
        runs, (row, column) = self.runs, self._origin
        length = runs.length.astype("float64")
        down = (runs.row - row[runs.region]).astype("float64")
        middle = (runs.column - column[runs.region]) + (length - 1) / 2
        scatter, first = length * (length * length - 1) / 12, length * middle
        second = first * middle + scatter
        squared = down * down
        return [down, squared, squared * down], [
            length,
            first,
            second,
            middle * (second + 2 * scatter),
        ]

    def _raw(self, p: int, q: int) -> np.ndarray:
        if (p, q) not in self._raw_moments:
            down, across = self._powers
            self._raw_moments[p, q] = self.runs.total(down[p - 1] * across[q] if p else across[q])
        return self._raw_moments[p, q]

    def _central(self, p: int, q: int) -> np.ndarray:
        area, raw = self._raw(0, 0), self._raw
        if p + q == 1:
            return np.zeros_like(area)
        if p + q == 2:  # exact until the division, so that a symmetric region stays symmetric
            firsts = [raw(1, 0)] * p + [raw(0, 1)] * q
            return (area * raw(p, q) - firsts[0] * firsts[1]) / area
        down, across = self._shifts
        total = np.zeros_like(area)
        for i, j in np.ndindex(p + 1, q + 1):
            total += math.comb(p, i) * math.comb(q, j) * down[p - i] * across[q - j] * raw(i, j)
        return total

    @cached_property
    def _shifts(self) -> list[np.ndarray]:
        """The powers of the way from the centroid to the first pixel: down, and across."""
        ways = (-first / self._raw(0, 0) for first in (self._raw(1, 0), self._raw(0, 1)))
        return [np.vander(way, 4, increasing=True).T for way in ways]

    def _normalized(self, p: int, q: int) -> np.ndarray:
        area = self._raw(0, 0)
        return self._central(p, q) / area ** ((p + q) / 2 + 1) if p + q > 1 else area * np.nan

    @cached_property
    def _variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Along the major axis and the minor one."""
        down, both, across = (self._central(*powers) / self.area() for powers in _HU_POWERS[:3])
        major = (down + across) / 2 + np.hypot((down - across) / 2, both)
        minor = np.maximum(down * across - both * both, 0) / np.where(major > 0, major, 1)
        return major, np.minimum(minor, major)

    def label(self) -> np.ndarray:
        labels = self.runs.label
        # A signed type might not hold them, here or where the backend has only 32 bits.
        huge = labels.dtype.kind == "u" and int(labels.max(initial=0)) >= 2**31
        return labels.astype("uint64" if huge else "int64")

    def area(self) -> np.ndarray:
        if (0, 0) not in self._raw_moments:  # which needs none of the powers
            self._raw_moments[0, 0] = self.runs.total(self.runs.length)
        return self._raw_moments[0, 0]

    def bbox(self) -> np.ndarray:
        runs = self.runs
        left, bottom = runs.extreme(np.minimum, runs.column), runs.extreme(np.maximum, runs.row)
        right = runs.extreme(np.maximum, runs.column + runs.length)
        return np.stack([self._origin[0], left, bottom + 1, right], axis=1)

    def centroid(self) -> np.ndarray:
        firsts = np.stack([self._raw(1, 0), self._raw(0, 1)], axis=1)
        return np.stack(self._origin, axis=1) + firsts / self.area()[:, None]

    def moments_central(self) -> np.ndarray:
        return _matrices(self._central)

    def moments_normalized(self) -> np.ndarray:
        return _matrices(self._normalized)

    def moments_hu(self) -> np.ndarray:
        return np.stack(
            hu_invariants(*(self._normalized(*powers) for powers in _HU_POWERS)), axis=1
        )

    def orientation(self) -> np.ndarray:
        down, both, across = (self._central(*powers) for powers in _HU_POWERS[:3])
        diagonal = np.where(both > 0, math.pi / 4, -math.pi / 4)
        return np.where(down == across, diagonal, np.arctan2(2 * both, down - across) / 2)

    def eccentricity(self) -> np.ndarray:
        major, minor = self._variances
        return np.sqrt((major - minor) / np.where(major > 0, major, 1))

    def axis_major_length(self) -> np.ndarray:
        return 4 * np.sqrt(self._variances[0])

    def axis_minor_length(self) -> np.ndarray:
        return 4 * np.sqrt(self._variances[1])

    def equivalent_diameter_area(self) -> np.ndarray:
        return np.sqrt(4 * self.area() / math.pi)

    def extent(self) -> np.ndarray:
        top, left, bottom, right = self.bbox().T
        return self.area() / ((bottom - top) * (right - left))

    def perimeter(self) -> np.ndarray:
        return self.runs.perimeter()

    def euler_number(self) -> np.ndarray:
        return self.runs.euler_number()


def _matrices(entry: Callable[[int, int], np.ndarray]) -> np.ndarray:
    return np.stack([entry(p, q) for p, q in np.ndindex(4, 4)], axis=1).reshape(-1, 4, 4)


class Intensities:
    """For one channel of `pixels`, shaped like the labels and on their device."""

    def __init__(self, shapes: Shapes, pixels: Array) -> None:
        self.shapes, self.runs, self.pixels = shapes, shapes.runs, pixels

    @cached_property
    def _run_sums(self) -> np.ndarray:
        return self.runs.reduce("add", self.pixels)

    def _widened(self) -> Array:
        return self.runs.backend.astype(self.pixels, self.runs.backend.float64)

    def intensity_mean(self) -> np.ndarray:
        return self.runs.total(self._run_sums) / self.shapes.area()

    def intensity_min(self) -> np.ndarray:
        return self.runs.extreme(np.minimum, self.runs.reduce("minimum", self.pixels))

    def intensity_max(self) -> np.ndarray:
        return self.runs.extreme(np.maximum, self.runs.reduce("maximum", self.pixels))

    def intensity_std(self) -> np.ndarray:
        deviations = self._widened() - self.runs.painted(self.intensity_mean())
        deviations *= deviations
        return np.sqrt(self.runs.total(self.runs.reduce("add", deviations)) / self.shapes.area())

    def centroid_weighted(self) -> np.ndarray:
        runs, backend = self.runs, self.runs.backend
        columns = backend.arange(self.pixels.shape[2], backend.float64)
        down, across = runs.row * self._run_sums, runs.reduce("add", self._widened() * columns)
        firsts = np.stack([runs.total(down), runs.total(across)], axis=1)
        return firsts / runs.total(self._run_sums)[:, None]
