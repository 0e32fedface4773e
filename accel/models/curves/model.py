"""The caller's model on a block of curves: residuals, and their Jacobian by finite differences."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, on_host

Function = tuple[Callable[..., Any], bool]  # `f`, and whether its `x` is a tuple


@dataclass(frozen=True, eq=False)
class Curves:
    """On the device. An array is `(points,)` if all curves share it, else `(curves, points)`."""

    backend: Backend
    function: Function
    inputs: tuple[Array, ...]
    y: Array
    scale: Array | None  # one over sigma, and zero at a missing point
    points: np.ndarray  # how many each curve has
    size: np.ndarray  # the sum of the squares of each curve's y over sigma

    @classmethod
    def of(
        cls, backend: Backend, function: Function, inputs: Any, y: Array, sigma: Any, count: int
    ) -> "Curves":
        xp, scale = backend.xp, None
        y, points = xp.broadcast_to(y, (count, y.shape[-1])), np.full(count, y.shape[-1])
        if sigma is not None:
            scale = xp.where(sigma > 0, 1 / sigma, np.nan)
        if bool(xp.any(missing := xp.isnan(y))):
            scale = xp.where(missing, 0.0, xp.ones_like(y) if scale is None else scale)
            y = xp.where(missing, 0.0, y)
        scaled = y
        if scale is not None:
            scaled = y * scale
            used = backend.astype(xp.broadcast_to(scale, y.shape) != 0, "int32")
            points = backend.to_numpy(xp.sum(used, axis=1))
        size = backend.to_numpy(xp.vecdot(scaled, scaled))
        return cls(backend, function, inputs, y, scale, points, size)

    def picked(self, index: np.ndarray) -> "Curves":
        backend, placed = self.backend, self.backend.asarray(index)

        def pick(x: Array) -> Array:
            return x if x is None or x.ndim == 1 else backend.take_rows(x, placed)

        arrays = {
            "inputs": tuple(map(pick, self.inputs)),
            "y": pick(self.y),
            "scale": pick(self.scale),
        }
        return replace(self, **arrays, points=self.points[index], size=self.size[index])

    def products(self, params: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The upper triangle of `[J r].T @ [J r]`, row after row, with the curves last.

        `J` is the model's Jacobian, by forward `steps`, and `r` is `y` less the model.
        """
        backend, arrays = self.backend, (*self.inputs, self.y, self.scale)
        own = tuple(x is not None and x.ndim == 2 for x in arrays)
        batch = [params.T, steps.T, *(x for x, mine in zip(arrays, own, strict=True) if mine)]
        shared = tuple(None if mine else x for x, mine in zip(arrays, own, strict=True))
        row_bytes = 8 * (len(params) + 2) * self.y.shape[1]
        found = backend.map_blocks(
            _products, (self.function, own), batch, shared, row_bytes=row_bytes
        )
        return backend.to_numpy(found).T


def _values(function: Function, inputs: Any, params: list[Array]) -> Array:
    f, several = function
    return f(tuple(inputs) if several else inputs[0], *params)


def _products(backend: Backend, spec: Any, params: Array, steps: Array, *rest: Any) -> Array:
    xp, (function, own), (*blocks, shared) = backend.xp, spec, rest
    *inputs, y, scale = (blocks.pop(0) if mine else x for x, mine in zip(shared, own, strict=True))
    columns = [params[:, k : k + 1] for k in range(params.shape[1])]
    values, changes = _values(function, inputs, columns), []
    for k, column in enumerate(columns):
        moved = [*columns[:k], column + steps[:, k : k + 1], *columns[k + 1 :]]
        changes.append(xp.broadcast_to(_values(function, inputs, moved) - values, y.shape))
    changes.append(y - values)
    if scale is not None:  # the model may be NaN where a point is missing
        changes = [xp.where(scale == 0, 0.0, change * scale) for change in changes]
    units = xp.concat([1 / steps, xp.ones_like(steps[:, :1])], axis=1)
    pairs = [(i, j) for i in range(len(changes)) for j in range(i, len(changes))]
    sums = [xp.vecdot(changes[i], changes[j]) * units[:, i] * units[:, j] for i, j in pairs]
    return xp.stack(sums, axis=1)


def check_model(curves: Curves, params: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    """Refuse a model that cannot take several curves at once, or that mixes them."""
    backend, count, points = curves.backend, params.shape[1], curves.y.shape[1]
    # As many curves as points would hide a model that pairs them up by mistake.
    index = np.arange(2 if points != 2 else 3) % count
    varied = params[:, index] * (1 + 0.01 * np.arange(len(index)))
    params = np.clip(varied, lower[:, index], upper[:, index])

    def values(some: slice, flat: bool = False) -> np.ndarray:
        columns = [backend.asarray(np.ascontiguousarray(row[some, None])) for row in params]
        wanted = len(index[some]), points
        inputs = [x[0, :] if flat and x.ndim == 2 else x for x in curves.picked(index[some]).inputs]
        try:
            found = _values(curves.function, inputs, columns)
        except (TypeError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(
                f"f(x, *params) failed: {error}. {_advice(curves, len(params))}"
            ) from error
        shape = tuple(getattr(found, "shape", ()))
        if shape not in (wanted, (wanted[0], 1)) or backend.dtype_of(found).kind != "f":
            raise InputError(
                f"f(x, *params) gave {getattr(found, 'dtype', type(found).__name__)} of shape "
                f"{shape} for {wanted[0]} curves of {points} points; need real numbers of shape "
                f"{wanted}. {_advice(curves, len(params))}"
            )
        if on_host(found) != on_host(curves.y):
            raise InputError(
                f"f(x, *params) gave another library's array. {_advice(curves, len(params))}"
            )
        return backend.to_numpy(found)

    together, last = values(slice(None)), slice(len(index) - 1, None)
    pairs = [(together[:1], values(slice(1))), (together[last], values(last))]
    with suppress(InputError):  # a model may be written for a row of x for each curve
        pairs.append((together[last], values(last, flat=True)))
    if not all(np.allclose(*pair, 1e-5, 0, equal_nan=True) for pair in pairs):
        raise InputError(
            "f(x, *params) mixes the curves of a batch; give each sum, mean or maximum "
            "axis=-1 and keepdims=True, and write x[..., :1] for x[0]"
        )


def _advice(curves: Curves, parameters: int) -> str:
    library = "NumPy's" if on_host(curves.y) else "your array library's (jnp.exp, torch.exp)"
    return (
        f"It gets the {parameters} parameter(s) of p0, each as a column (curves, 1); write it with "
        f"{library} functions, with `where` for `if`, and not with `math` or a loop"
    )
