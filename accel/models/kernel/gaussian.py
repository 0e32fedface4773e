"""The Gaussian kernel between rows and centres, and a weighted sum of such kernels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, backend_of
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.numerics.scaling import middle

# A smaller kernel value adds nothing to any sum, and would breed slow denormal numbers.
_MIN_EXPONENT = -40.0


class Kernel(NamedTuple):
    """`exp(-sum(gamma * (x - centre) ** 2))` for each centre, as one matrix product.

    With `z` and `c` shifted and scaled, the exponent is `[z, -|z|², 1] @ [2c, 1, -|c|²]`.
    """

    origin: Array  # float64, so that a large offset costs no digits
    scale: Array  # the root of gamma
    centres: Array  # (inputs + 2, centres), in the type of the products

    @classmethod
    def on(cls, centres: np.ndarray, gamma: np.ndarray, dtype: Any = "float64") -> "Kernel":
        origin, scale = middle(centres[:: 1 + len(centres) // 64]).astype("float64"), np.sqrt(gamma)
        z = ((centres - origin) * scale).astype(dtype)
        squares = np.vecdot(z, z)[:, None]
        return cls(origin, scale, np.hstack([2 * z, np.ones_like(squares), -squares]).T)

    def apply(self, backend: Backend, X: Array) -> Array:
        """`(rows, centres)`."""
        xp, dtype = backend.xp, backend.dtype_of(self.centres)
        z = backend.astype(backend.shifted(X, self.origin) * self.scale, dtype)
        squares = xp.vecdot(z, z)[:, None]
        exponent = xp.concat([z, -squares, xp.ones_like(squares)], axis=1) @ self.centres
        # Rounding can leave a row that lies far out at a negative distance from itself.
        return xp.exp(backend.clip(exponent, _MIN_EXPONENT, 0.0))


def kernel_matrix(points: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """The float64 kernel between all pairs of some host rows."""
    host, kernel = backend_of(points), Kernel.on(points, gamma)
    return host.map_blocks(
        kernel_block, None, [points], kernel, row_bytes=16 * len(points), min_rows=256
    )


def kernel_block(backend: Backend, _: None, X: Array, kernel: Kernel) -> Array:
    return kernel.apply(backend, X)


@dataclass(frozen=True, eq=False)
class Expansion:
    """`offset + kernel(x, centres) @ weights`, on the host."""

    centres: np.ndarray  # (centres, inputs), in the caller's units
    gamma: np.ndarray  # (inputs,)
    weights: np.ndarray  # (centres, targets); float32 if kernel values need no more
    offset: np.ndarray  # (targets,)

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel.on(self.centres, self.gamma, self.weights.dtype)

    def predict(self, backend: Backend, X: Array, out_type: np.dtype) -> Array:
        """`(rows, targets)`."""
        row_bytes = 2 * self.weights.itemsize * len(self.centres) + 24 * X.shape[1]
        consts = (self.kernel, self.weights, self.offset)
        return map_rows(backend, _expansion_block, out_type, X, consts, row_bytes=row_bytes)

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("centres", "gamma", "weights", "offset")}

    @classmethod
    def from_state(cls, state: State) -> "Expansion":
        centres, gamma = state.array("centres", "centres inputs"), state.array("gamma", "inputs")
        state.require(len(centres) and (gamma >= 0).all(), "gamma")
        weights = state.array("weights", "centres targets")
        return cls(centres, gamma, weights, state.array("offset", "targets"))


def _expansion_block(backend: Backend, out_type: np.dtype, X: Array, consts: Any) -> Array:
    kernel, weights, offset = consts
    fitted = backend.matmul(kernel.apply(backend, X), weights)
    return backend.astype(backend.astype(fitted, backend.float64) + offset, out_type)
