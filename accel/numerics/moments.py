"""Weighted means and scatter, from sums over blocks, in a form that can be merged."""

from typing import Any

import numpy as np

from accel.backends import Array, Backend, linalg
from accel.core.state import State

# Sums are taken about a guess at the mean. If its squared error exceeds this many variances, too
# many digits cancel.
_MAX_CANCELLATION = 100


class Moments:
    """The first two moments of some columns; for groups of rows, with a first axis of groups.

    The mean is `centre + offset`, kept apart so that a large centre costs no digits. `scatter` sums
    the products of deviations from the mean: a matrix if `full`, or else each column's squares.
    `weight` is a number, or for groups an array shaped like the mean.
    """

    def __init__(self, weight: Any, centre: np.ndarray, offset: np.ndarray, scatter: np.ndarray):
        self.weight = weight
        self.centre, self.offset, self.mean = centre, offset, centre + offset
        self.scatter = scatter
        self.full = scatter.ndim > offset.ndim
        self.squares = scatter.diagonal() if self.full else scatter

    @classmethod
    def of_sums(
        cls, centre: np.ndarray, weight: np.ndarray, sums: np.ndarray, products: np.ndarray
    ) -> "Moments":
        """From sums of the weights, of the deviations from `centre`, and of their products."""
        if weight.ndim:
            offset = ratio(sums, weight)
            zeros = np.zeros(sums.shape)
            return cls(
                weight + zeros, centre + zeros, offset, np.maximum(products - sums * offset, 0)
            )
        offset = sums / weight
        if products.ndim == 1:
            return cls(float(weight), centre, offset, np.maximum(products - sums * offset, 0))
        products -= sums[:, None] * offset
        return cls(float(weight), centre, offset, products)

    @property
    def variance(self) -> np.ndarray:
        return ratio(np.maximum(self.squares, 0) if self.full else self.squares, self.weight)

    def mean_less(self, x: np.ndarray) -> np.ndarray:
        """`mean - x`, rounded once."""
        return self.centre + (self.offset - x)

    def about(self, centred: bool) -> np.ndarray:
        """The scatter about the mean if `centred`, or else about zero."""
        return self.scatter if centred else self.scatter + self.weight * self._outer(self.mean)

    def lost_digits(self, limit: float = _MAX_CANCELLATION, min_variance: Any = None) -> bool:
        """Whether the centre was so poor a guess that the sums should be taken about the mean."""
        squares = self.squares
        if min_variance is not None:
            squares = np.maximum(squares, self.weight * min_variance)
        return bool(np.count_nonzero(self.offset * self.offset * (self.weight / limit) > squares))

    def gap_to(self, other: "Moments") -> np.ndarray:
        return (other.centre - self.centre) + (other.offset - self.offset)

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, by Chan's update."""
        weight = self.weight + other.weight
        share, gap = ratio(other.weight, weight), self.gap_to(other)
        scatter = self.scatter + other.scatter + (self.weight * share) * self._outer(gap)
        centre, offset = self.centre, self.offset + share * gap
        if isinstance(weight, np.ndarray):  # a group that had no rows takes the other's centre
            centre = np.where(self.weight > 0, centre, other.centre)
            offset = np.where(self.weight > 0, offset, other.offset)
        return Moments(weight, centre, offset, scatter)

    def _outer(self, x: np.ndarray) -> np.ndarray:
        return x[:, None] * x if self.full else x * x

    def to_state(self) -> dict[str, Any]:
        return {"centre": self.centre, "offset": self.offset, "scatter": self.scatter}

    @classmethod
    def from_state(cls, state: State, weight: Any, shape: str, full: bool = False) -> "Moments":
        scatter = state.array("scatter", f"{shape} {shape}" if full else shape)
        return cls(weight, state.array("centre", shape), state.array("offset", shape), scatter)


def ratio(a: Any, b: Any) -> Any:
    """`a / b`, or 0 where `b` is not positive."""
    if isinstance(b, float):
        return a / b if b > 0 else 0 * a
    return np.where(b > 0, a / np.where(b > 0, b, 1), 0)


def weighted_sums(backend: Backend, Z: Array, weights: Array | None) -> Array:
    """Sums down a block's columns. `weights` is None, `(rows,)`, or `(rows, groups)`."""
    if weights is None:
        return linalg.column_sums(backend, Z)
    weights = backend.astype(weights, backend.dtype_of(Z))
    return backend.matmul(weights if weights.ndim == 1 else weights.T, Z)


def diagonal_sums(backend: Backend, Z: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """What `Moments.of_sums` takes, for a block of deviations `Z`, which this overwrites."""
    if weights is None:
        weight = backend.full((), Z.shape[0], "float64")
    else:
        weight = backend.xp.sum(weights, axis=0)
        weight = weight if weights.ndim == 1 else weight[:, None]
    sums = weighted_sums(backend, Z, weights)
    Z *= Z
    return weight, sums, weighted_sums(backend, Z, weights)
