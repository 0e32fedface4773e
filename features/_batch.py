"""What every feature does with its input: check it, flatten the batch, and check the result."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError, warn
from accel.backends import Array, Backend, host_array, namespace_of, on_host
from accel.backends.kernels import Feature
from accel.core.finite import all_finite, non_finite_rows

_MIN_PHOTO_SIDE = 16


class Needs(NamedTuple):
    """What a feature asks of an image, for the messages that refuse one."""

    size: tuple[int, int] = (1, 1)  # at least
    because: Mapping[str, Any] = {}  # the options that need that size
    negative: Callable[[np.ndarray], str | None] | None = None  # why such pixels have no result


class Batch(NamedTuple):
    """Images as (count, height, width), or (count, height, width, channels)."""

    backend: Backend
    images: Array
    leading: tuple[int, ...]  # the caller's batch axes
    dtype: np.dtype

    @classmethod
    def of(cls, backend: Backend, images: Any, channel_axis: int | None = None) -> "Batch":
        xp = backend.xp
        if on_host(images):
            xp = np
            try:
                images = host_array(images)
            except ValueError as error:
                raise InputError(
                    "images of different sizes must come as a list of arrays, each of (height, "
                    "width); for colour, pass channel_axis=-1 to hog"
                ) from error
        dtype = pixel_type(backend, images)
        axes = 2 if channel_axis is None else 3
        if images.ndim < axes or 0 in images.shape[-2:]:
            needed = "(..., height, width)" + (" and a channel axis" if axes == 3 else "")
            raise InputError(f"images has shape {images.shape}; need {needed}, none of them 0")
        if channel_axis is not None:
            channel_axis = bounded_integer(
                "channel_axis", channel_axis, -images.ndim, images.ndim - 1
            )
            images = xp.moveaxis(images, channel_axis, -1)
            if 0 in images.shape[-3:]:
                raise InputError(f"images has an empty axis: {images.shape}, with channels last")
        leading = images.shape[:-axes]
        if len(leading) != 1:
            images = xp.reshape(images, (math.prod(leading), *images.shape[-axes:]))
        return cls(backend, images, leading, dtype)

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[1], self.images.shape[2]

    @property
    def channels(self) -> int:
        return self.images.shape[3] if self.images.ndim == 4 else 1

    @property
    def float_type(self) -> np.dtype:
        return float_type(self.dtype)

    def compute(self, feature: Feature, out: Array | None, needs: Needs) -> Array:
        """The feature of every image, with the caller's batch axes followed by its own."""
        self._check_size(needs)
        each, dtype = feature.spec.out_shape(*self.size), feature.spec.out_type
        shape, target = (*self.leading, *each), None
        if out is not None:
            self._check_out(out, shape, dtype)
            target = out.reshape(self.images.shape[0], math.prod(each))
        if self.images.shape[0] == 0:
            return self.backend.export(np.empty(shape, dtype)) if out is None else out
        self._warn_of_colour()
        result, finite = self.backend.map_images(feature, self.images, target)
        surely_finite = finite or self.dtype.kind in "bu"
        if not surely_finite and on_host(result) and not all_finite(result):
            self._refuse_spoiled(result, needs.negative)
        if out is not None:
            return out
        return result.reshape(shape) if on_host(result) else self.backend.xp.reshape(result, shape)

    def _check_size(self, needs: Needs) -> None:
        (height, width), (rows, columns) = self.size, needs.size
        if height < rows or width < columns:
            grey = self.images.ndim == 3
            hint = " (for colour images, pass channel_axis=-1)" * (width <= 4 and grey)
            options = " and ".join(f"{name}={value}" for name, value in needs.because.items())
            raise InputError(
                f"images are {height} x {width} pixels{hint}; {options} need at least "
                f"{rows} x {columns}"
            )

    def _warn_of_colour(self) -> None:
        height, width = self.size
        rows = self.leading[-1] if self.leading else 0
        if self.images.ndim == 3 and width in (3, 4) and min(rows, height) >= _MIN_PHOTO_SIDE:
            warn(
                UserWarning,
                f"images has shape {(*self.leading, height, width)}, which looks like colour, but "
                f"is taken as grey images of {height} x {width} pixels; convert it to grey first "
                "(hog also takes channel_axis=-1)",
            )

    def _refuse_spoiled(self, result: np.ndarray, negative: Any) -> None:
        """An image that holds NaN or infinity spoils its own result. No other may."""
        for k in non_finite_rows(result):
            image = self.images[k].astype("float64")
            if np.isfinite(image).all():
                reason = negative(image) if negative else None
                reason = reason or (
                    f"its pixels reach {np.abs(image).max():.3g}, whose powers are beyond the "
                    f"range of {result.dtype}; rescale them, or replace any code for 'no data'"
                )
                raise InputError(f"image {k} has no finite result: {reason}")

    def _check_out(self, out: Array, shape: tuple[int, ...], dtype: np.dtype) -> None:
        flags = getattr(out, "flags", None)
        if flags is None or on_host(out) != on_host(self.images):
            raise TypeError(
                f"out is a {type(out).__name__}; need a NumPy array for host images, or a CuPy "
                "array for CuPy images"
            )
        if (out.shape, out.dtype) != (shape, dtype):
            raise InputError(f"out is {out.dtype} {out.shape}; need {dtype} {shape}")
        if not flags.c_contiguous or not getattr(flags, "writeable", True):
            raise InputError("out must be writable and C-contiguous")
        if namespace_of(out).may_share_memory(out, self.images):
            raise InputError("out overlaps images; it needs memory of its own")


def pixel_type(backend: Backend, images: Array) -> np.dtype:
    dtype = backend.dtype_of(images)
    if dtype.kind not in "buif" and dtype.name != "bfloat16":
        raise TypeError(f"images has type {dtype}; need booleans, integers or real numbers")
    return dtype


def float_type(pixel: np.dtype) -> np.dtype:
    """The type of a per-pixel result: float64 for float64 images, else float32."""
    return np.dtype("float64" if pixel == "float64" else "float32")


def bounded_integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or not least <= number <= most:
        bounds = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} is {value!r}; need a whole number, {bounds}")
    return number


def integer_pair(name: str, value: Any) -> tuple[int, int]:
    if not hasattr(value, "__len__") or len(value) != 2:
        raise InputError(f"{name} is {value!r}; need a pair (rows, columns)")
    return bounded_integer(f"{name}[0]", value[0], 1), bounded_integer(f"{name}[1]", value[1], 1)
