"""A stack of least-squares problems: checking it, and working through it in blocks."""

import math
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, BlockFunction, linalg, on_host, to_numpy
from accel.core import validation


@dataclass(frozen=True)
class Problems:
    """Checked data, where the caller keeps it, with one axis for all the problems."""

    backend: Backend
    data: tuple[Array, ...]  # X (count, m, n), y (count, m), and the weights if there are any
    intercept: bool
    alpha: float
    shape: tuple[int, ...]  # the caller's leading axes
    places: np.ndarray  # of these problems among the caller's

    @classmethod
    def of(
        cls, backend: Backend, X: Any, y: Any, weights: Any, intercept: bool, alpha: float
    ) -> "Problems":
        validation.require_target(y)
        X, y = validation.numeric(backend, "X", X), validation.numeric(backend, "y", y)
        if X.ndim < 2 or 0 in X.shape[-2:]:
            raise InputError(
                f"X has shape {X.shape}; need (..., samples, features), with one of each or more"
            )
        m, n = X.shape[-2:]
        if y.ndim == X.ndim and y.shape[-2:] == (m, 1):
            y = y[..., 0]
        columns = {"y": y} if weights is None else {"y": y, "sample_weight": _checked(weights)}
        shape = X.shape[:-2]
        for name, column in columns.items():
            shape = _joint_shape(shape, m, name, column.shape)
        data = [_stacked(backend, column, shape, (m,)) for column in columns.values()]
        stack = (_stacked(backend, X, shape, (m, n)), *data)
        return cls(backend, stack, intercept, alpha, shape, np.arange(math.prod(shape)))

    @property
    def count(self) -> int:
        return len(self.places)

    @property
    def size(self) -> tuple[int, int]:
        """Each problem's samples and features."""
        return self.data[0].shape[1:]

    def picked(self, index: np.ndarray | slice) -> "Problems":
        def pick(x: Array) -> Array:
            if on_host(x) or isinstance(index, slice):
                return x[index, ...]
            return self.backend.take_rows(x, self.backend.asarray(index))

        return replace(self, data=tuple(map(pick, self.data)), places=self.places[index])

    def map(self, fn: BlockFunction) -> np.ndarray:
        """`fn(backend, intercept, X, y, [weights,] alpha)` for every problem, on the host."""
        backend, (m, n) = self.backend, self.size
        column_bytes = 8 * (n + 2)
        result = linalg.map_matrices(
            backend,
            fn,
            self.intercept,
            self.data,
            np.array(self.alpha, "float64"),
            largest_bytes=column_bytes * ((len(self.data) - 1) * m + n),
            total_bytes=column_bytes * (4 * m + n),
        )
        return backend.to_numpy(result)

    def explain_non_finite(self, k: int) -> NoReturn:
        """Raise the reason why the sums of problem `k` were not finite."""
        where = np.unravel_index(self.places[k], self.shape)
        for name, x in zip("Xy", self.data, strict=False):
            values = to_numpy(x[k, ...])
            if not np.isfinite(values).all():
                place = np.argwhere(~np.isfinite(values))[0]
                what = "NaN" if np.isnan(values[tuple(place)]) else "infinity"
                raise InputError(
                    f"{name} contains {what} at {_subscript(*where, *place)}; need finite numbers: "
                    "fill that row and give it a sample_weight of 0"
                )
        raise InputError("X or y is so large that its sums overflow; divide it by a constant")


def _subscript(*index: Any) -> str:
    return str([int(k) for k in index])


def _checked(weights: Any) -> np.ndarray:
    weights = np.asarray(to_numpy(weights), "float64")
    if weights.size == 0 or weights.ndim == 0:
        return weights  # the check of shapes deals with these
    if not (weights.min() >= 0 and weights.max() < math.inf):
        place = np.argwhere(~((weights >= 0) & (weights < math.inf)))[0]
        raise InputError(
            f"sample_weight{_subscript(*place)} is {weights[tuple(place)]}; "
            "need a finite number, 0 or more"
        )
    if not (used := weights.any(axis=-1)).all():
        place = np.argwhere(~used)[0]
        which = _subscript(*place) if place.size else ""
        raise InputError(f"sample_weight{which} is zero for every row; need one above zero")
    return weights


def _joint_shape(
    leading: tuple[int, ...], m: int, name: str, shape: tuple[int, ...]
) -> tuple[int, ...]:
    if shape == (*leading, m):
        return leading
    pairs = zip(leading[::-1], shape[-2::-1], strict=False)
    if shape[-1:] != (m,) or not all(a == b or 1 in (a, b) for a, b in pairs):
        raise InputError(
            f"{name} has shape {shape}; need {(*leading, m)}, a value for each row of each "
            "problem, or leading axes that broadcast with those"
        )
    return np.broadcast_shapes(leading, shape[:-1])


def _stacked(backend: Backend, x: Array, leading: tuple[int, ...], own: tuple[int, ...]) -> Array:
    xp, shape = np if on_host(x) else backend.xp, (*leading, *own)
    x = x if x.shape == shape else xp.broadcast_to(x, shape)
    return xp.reshape(x, (math.prod(leading), *own))


def centred(
    backend: Backend, intercept: bool, X: Array, y: Array, weights: Array | None
) -> tuple[Array, Array]:
    """A block as `(problems, n + 2, m)`, and the weighted means that were taken from it.

    The rows are the inputs, y, and ones. Samples run along the last axis, because NumPy is slow
    along a short one. With no intercept, the means are zeros.
    """
    xp, (count, m, n) = backend.xp, X.shape
    y = backend.astype(y, "float64")
    rest = y[:, None, :], backend.full((count, 1, m), 1, "float64")
    Z = backend.astype(
        xp.concat([backend.astype(X, "float64").mT, *rest], axis=1), "float64", contiguous=True
    )
    if not intercept:
        return Z, backend.full((count, n + 1), 0, "float64")
    sums = Z @ (backend.full((m, 1), 1, "float64") if weights is None else weights[:, :, None])
    means = xp.where(backend.arange(n + 2, "int32")[:, None] <= n, sums / sums[:, -1:, :], 0.0)
    Z -= means
    return Z, means[:, :-1, 0]
