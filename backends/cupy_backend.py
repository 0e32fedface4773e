"""CuPy: large blocks, one after another on the caller's stream."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import array_api_compat.cupy as cupy_namespace
import cupy
import numpy as np

from accel.backends import kernel
from accel.backends.base import Array, Backend, BackendError, DTypeLike

_LARGEST_BLOCK = 2 << 30


class CupyBackend(Backend):
    name = "cupy"
    is_gpu = True
    steps_per_look = 32

    def __init__(self, index: int, resident: bool) -> None:
        super().__init__(cupy_namespace, cupy.cuda.Device(index), resident)

    def describe(self) -> str:
        card = cupy.cuda.runtime.getDeviceProperties(self.device.id)["name"].decode()
        return f"cuda:{self.device.id} ({card})"

    @contextmanager
    def scope(self) -> Iterator[None]:
        # A fresh Device each time: one keeps a single stack of earlier devices for all threads.
        with cupy.cuda.Device(self.device.id), super().scope():
            yield

    def native(self, dtype: DTypeLike) -> Any:
        return dtype

    def asarray(self, x: Any, dtype: DTypeLike | None = None) -> Array:
        x = cupy.asarray(x)  # narrow data crosses first and is widened there
        return x if dtype is None else self.astype(x, dtype)

    def to_numpy(self, x: Array) -> np.ndarray:
        return cupy.asnumpy(x)

    def wait(self, x: Array) -> Array:
        with self.scope():
            cupy.cuda.get_current_stream().synchronize()
        return x

    def astype(self, x: Array, dtype: DTypeLike) -> Array:
        return x.astype(dtype, copy=False)

    def packed(self, x: Array, dtype: DTypeLike) -> Array:
        return x.astype(dtype, order="C", copy=False)

    def column_sums(self, x: Array) -> Array:
        # CuPy's `sum` gives each group of columns one thread block, leaving most of a GPU idle.
        return cupy.ones(len(x), dtype=x.dtype) @ x

    def block_rows(self, row_bytes: int, min_rows: int = 1) -> int:
        free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
        # A power of two, so that a little more or less free memory changes no sum's order.
        budget = min(_LARGEST_BLOCK, 1 << max(free // 8, 1).bit_length() - 1)
        return max(min_rows, budget // max(row_bytes, 1))

    def _scatter(self, ufunc: str, target: Array, index: Array, values: Array) -> Array:
        getattr(cupy, ufunc).at(target, index, values)
        return target

    def run_kernel(
        self, factory: kernel.KernelFactory, spec: Hashable, images: Array, out: Array | None
    ) -> Array | None:
        if not kernel.enabled():
            return None
        from accel.backends.kernel_cuda import launch

        return launch(self, factory, spec, images, out)


@cache
def cupy_backend(index: int, resident: bool) -> CupyBackend:
    return CupyBackend(index, resident)


@cache
def open_device(device: str | None) -> CupyBackend:
    """The backend for host data on `device`, proven by a tiny computation."""
    if device == "cpu":
        raise BackendError(
            "backend 'cupy' has no CPU device; use device 'cuda', or another backend"
        )
    index = int((device or "").partition(":")[2] or 0)
    try:
        # CuPy imports without a driver or cuBLAS, and fails only when they are needed.
        with cupy.cuda.Device(index):
            probe = cupy.ones((2, 2), dtype="float32")
            cupy.asnumpy((probe + 1) @ probe)
    except Exception as error:
        raise BackendError(
            f"backend 'cupy' cannot run on cuda:{index} ({error}). It needs an NVIDIA GPU, its "
            "driver, and accel's 'cuda12' or 'cuda13' extra; without a GPU use 'numpy' or 'jax'"
        ) from error
    return cupy_backend(index, False)
