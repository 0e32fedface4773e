"""Centring and scaling the columns of a matrix."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend


class Scaling(NamedTuple):
    """`(x - centre) / scale`. It is made on the host, and goes to block functions as a constant."""

    centre: Array
    scale: Array | None = None  # None for ones, which saves a pass
    remainder: Array | None = None  # what rounding to a narrow type took from the centre

    @property
    def unit(self) -> np.ndarray:
        """The scale, always as an array."""
        return np.ones(len(self.centre)) if self.scale is None else self.scale

    def astype(self, dtype: Any) -> "Scaling":
        """For arithmetic in `dtype`. None of the centre is lost."""
        if self.centre.dtype == dtype:
            return self
        centre = self.centre.astype(dtype)
        remainder = (self.centre - centre).astype(dtype)
        scale = None if self.scale is None else self.scale.astype(dtype)
        return Scaling(centre, scale, remainder if remainder.any() else None)

    def apply(self, backend: Backend, X: Array) -> Array:
        """A new block, in the type of the centre."""
        Z = backend.shifted(X, self.centre)
        if self.remainder is not None:
            Z -= self.remainder
        if self.scale is not None:
            Z *= 1 / self.scale
        return Z


def power_of_two(x: np.ndarray) -> np.ndarray:
    """A power of two near `x`, or 1 for 0. Scaling by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(x)[1])


def middle(sample: np.ndarray) -> np.ndarray:
    """A median of each column that is one of its values, so that a constant column shifts to 0."""
    return np.sort(sample, axis=0)[len(sample) // 2]
