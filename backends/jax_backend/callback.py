"""The CPU's fused kernels on JAX arrays: directly, or through a callback under a trace."""

import ctypes
import math
import mmap
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from accel.backends import kernels
from accel.backends.kernels import Fused, KernelSteps
from accel.backends.library import Array

try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError:  # it is experimental; without it, traced calls take the array form
    buffer_callback = None

_ALIGNMENT = 64  # bytes: JAX adopts such an array without a copy
_HUGE_BYTES = 4 << 20


def on_array(fused: Fused, images: Array, device: Any) -> Array | None:
    if not kernels.repaid(fused.steps, images):
        return None
    shape = (len(images), *fused.shape)  # JAX would copy to reshape
    size = math.prod(shape) * fused.dtype.itemsize
    room = np.empty(size + _ALIGNMENT, "uint8")
    out = room[-room.ctypes.data % _ALIGNMENT :][:size].view(fused.dtype).reshape(shape)
    _launch(fused.steps, images.shape[1:], None, out, images)
    return jax.device_put(out, device)


def on_tracer(fused: Fused, images: Array) -> Array | None:
    """A traced function is meant to run many times, so its kernel is always worth compiling."""
    # With several devices a tracer may be sharded, and a callback would gather it.
    if buffer_callback is None or jax.device_count() > 1:
        return None
    result = jax.ShapeDtypeStruct((len(images), *fused.shape), fused.dtype)
    callback = _callback(fused.steps, images.shape[1:])
    run = jax.custom_jvp(buffer_callback(callback, result, vmap_method="expand_dims"))
    run.defjvp(partial(jax.jvp, lambda x: fused.array_form(x).reshape(result.shape)))
    return run(images)


@lru_cache(maxsize=256)
def _callback(steps: KernelSteps, shape: tuple[int, ...]) -> Callable[..., None]:
    """One function for each kernel, since JAX compiles anew for a new one."""
    return partial(_launch, steps, shape)


def _launch(steps: KernelSteps, shape: tuple[int, ...], _: Any, out: Any, images: Any) -> None:
    from accel.backends.kernels.cpu import launch

    pixels = np.asarray(images).reshape(-1, *shape)  # under `vmap` there are more leading axes
    result = np.asarray(out)
    _ask_for_huge_pages(result)
    launch(steps, pixels, result.reshape(len(pixels), -1))


def _ask_for_huge_pages(x: np.ndarray) -> None:
    """As NumPy does for its own arrays. Touching small pages takes twice as long as a kernel."""
    if x.nbytes >= _HUGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -x.ctypes.data % mmap.PAGESIZE
        start, length = (
            ctypes.c_void_p(x.ctypes.data + skipped),
            ctypes.c_size_t(x.nbytes - skipped),
        )
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
