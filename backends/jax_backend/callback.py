"""Fused kernels on JAX arrays: directly on the CPU, or through a callback under a trace."""

import ctypes
import math
import mmap
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from accel.backends.kernels import Feature, cpu, foreign, host
from accel.backends.library import Array
from accel.backends.numpy_backend import NUMPY

try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError:  # it is experimental; without it, traced calls take the array form
    buffer_callback = None

_ALIGNMENT = 64  # bytes: JAX adopts such an array without a copy
_HUGE_BYTES = 4 << 20
_DLPACK_CPU = 1


def on_cpu_array(feature: Feature, compiled: list[Any], images: Array, device: Any) -> Array:
    shape, dtype = (
        _result(feature, images).shape,
        feature.spec.out_type,
    )  # JAX would copy to reshape
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + _ALIGNMENT, "uint8")
    out = room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)
    cpu.launch(feature, compiled, np.asarray(images), out.reshape(len(out), -1))
    return jax.device_put(out, device)


def on_tracer(backend: Any, feature: Feature, images: Array) -> Array:
    result = _result(feature, images)
    callback = _callback(feature, images.shape[1:])
    run = jax.custom_jvp(buffer_callback(callback, result, vmap_method="expand_dims"))
    run.defjvp(partial(jax.jvp, lambda x: backend._array_form(feature, x).reshape(result.shape)))
    return run(images)


def _result(feature: Feature, images: Array) -> Any:
    shape = feature.spec.out_shape(*images.shape[1:3])
    return jax.ShapeDtypeStruct((len(images), *shape), feature.spec.out_type)


@lru_cache(maxsize=256)
def _callback(feature: Feature, shape: tuple[int, ...]) -> Callable[..., None]:
    """One function for each feature and shape, since JAX compiles anew for a new one."""
    return partial(_launch, feature, shape)


def _launch(feature: Feature, shape: tuple[int, ...], context: Any, out: Any, images: Any) -> None:
    kind, device = images.__dlpack_device__()
    if kind != _DLPACK_CPU:
        return foreign.launch(feature, shape, images, out, device, context.stream)
    pixels = np.asarray(images).reshape(-1, *shape)  # under `vmap` there are more leading axes
    result = np.asarray(out).reshape(len(pixels), -1)
    _ask_for_huge_pages(result)
    # JAX cannot run within its own callback, so NumPy's array form serves until the kernel comes.
    with NUMPY.scope():
        host.map_images(feature, pixels, result, NUMPY._array_form)


def _ask_for_huge_pages(x: np.ndarray) -> None:
    """As NumPy does for its own arrays. Touching small pages takes twice as long as a kernel."""
    if x.nbytes >= _HUGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -x.ctypes.data % mmap.PAGESIZE
        start, length = (
            ctypes.c_void_p(x.ctypes.data + skipped),
            ctypes.c_size_t(x.nbytes - skipped),
        )
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
