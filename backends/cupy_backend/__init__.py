"""CuPy: large blocks, one after another on the caller's stream."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import array_api_compat.cupy as cupy_namespace
import cupy
import numpy as np
from cupy._core._routines_linalg import COMPUTE_TYPE_DEFAULT

from accel._errors import BackendError
from accel.backends.base import Backend, BlockFunction
from accel.backends.cupy_backend import replay
from accel.backends.cupy_backend.transfer import download, upload
from accel.backends.kernels import Feature, cuda
from accel.backends.library import Array, DTypeLike, Reduction
from accel.backends.numpy_backend import NUMPY
from accel.backends.settings import HeldSetting

_LONG_AXIS = 4096
_WORTH_RECORDING = 8  # steps
_SMALL_QR = 20_000  # numbers in a matrix


def _in_two_stages(
    reduce: Callable[..., Array], x: Array, axis: Any = None, **options: Any
) -> Array:
    """CuPy gives each few results one thread block, so a long axis leaves most of a GPU idle: 50 ms
    for the column sums of 2,000,000 x 100. A first stage with many results fills it."""
    if x.ndim < 2 or not isinstance(axis, int) or x.shape[axis] < _LONG_AXIS:
        return reduce(x, axis=axis, **options)
    axis %= x.ndim
    side = math.isqrt(x.shape[axis])
    square, rest = cupy.split(x, [side * side], axis)
    square = square.reshape(*x.shape[:axis], side, side, *x.shape[axis + 1 :])
    return reduce(cupy.concatenate([reduce(square, axis), rest], axis), axis=axis, **options)


_XP = SimpleNamespace(**vars(cupy_namespace))
_XP.sum, _XP.min, _XP.max = (partial(_in_two_stages, f) for f in (cupy.sum, cupy.min, cupy.max))
# array-api-compat's is a stack of tiny matrix products.
_XP.vecdot = lambda a, b, axis=-1: _XP.sum(a * b, axis=axis)


# Keeps float32 products from dropping to TF32, as CUPY_TF32=1 would let them.
_true_float32 = HeldSetting(
    partial(cupy._core.get_compute_type, "float32"),
    partial(cupy._core.set_compute_type, "float32"),
    COMPUTE_TYPE_DEFAULT,
)


class CupyBackend(Backend):
    name = "cupy"
    is_gpu = True
    steps_per_look = 32

    def __init__(self, index: int, resident: bool) -> None:
        super().__init__(_XP, cupy.cuda.Device(index), resident)

    def describe(self) -> str:
        card = cupy.cuda.runtime.getDeviceProperties(self.device.id)["name"].decode()
        return f"cuda:{self.device.id} ({card})"

    @contextmanager
    def scope(self) -> Iterator[None]:
        # A fresh Device each time: one keeps a single stack of earlier devices for all threads.
        with cupy.cuda.Device(self.device.id), _true_float32, super().scope():
            yield

    def _native(self, dtype: DTypeLike) -> Any:
        return dtype

    def asarray(self, x: Any, dtype: DTypeLike | None = None) -> Array:
        if not isinstance(x, cupy.ndarray):  # narrow data crosses first and is widened there
            x = replay.unrecorded(upload, np.asarray(x))
        return x if dtype is None else self.astype(x, dtype)

    def to_numpy(self, x: Array) -> np.ndarray:
        return download(x) if isinstance(x, cupy.ndarray) else np.asarray(x)

    def wait(self, x: Array) -> Array:
        with self.scope():
            cupy.cuda.get_current_stream().synchronize()
        return x

    def astype(self, x: Array, dtype: DTypeLike, *, contiguous: bool = False) -> Array:
        return x.astype(dtype, order="C" if contiguous else "K", copy=False)

    def _column_sums(self, x: Array) -> Array:
        return cupy.ones(len(x), dtype=x.dtype) @ x

    def matmul(self, a: Array, b: Array) -> Array:
        return replay.product(a, b)

    def _sums_and_products(self, x: Array, y: Array) -> tuple[Array, Array]:
        if x.shape[1] < 16 * y.shape[1] or not y.size:
            return super()._sums_and_products(x, y)
        both = x.T @ cupy.concatenate([cupy.ones((len(y), 1), y.dtype), y], 1)  # one read of `x`
        return both[:, 0], both[:, 1:]

    def _triangles(self, stack: Array) -> Array:
        if stack[0].size > _SMALL_QR:
            return cupy.linalg.qr(stack, mode="r")
        # CuPy takes a stack one matrix at a time, and far more slowly than the host does.
        each = stack[0].nbytes
        return upload(NUMPY.map_blocks(_host_triangles, None, [download(stack)], row_bytes=each))

    def _loop(
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Array, consts: Any
    ) -> tuple[Any, Array]:
        if len(feed) < _WORTH_RECORDING:
            return super()._loop(step, spec, state, feed, consts)

        def advance(now: Any, fed: Array) -> tuple[Any, Array]:
            after, record = step(self, spec, now, fed, consts)
            return after, self._stack(record)

        return replay.replayed(advance, state, feed)

    def _block_rows(self, row_bytes: int, min_rows: int = 1, count: float = math.inf) -> int:
        return max(min_rows, cuda.block_bytes() // max(row_bytes, 1))

    def scatter(self, how: Reduction, target: Array, index: Array, values: Array) -> Array:
        getattr(cupy, how).at(target, index, values)
        return target

    def _store(self, result: Array, out: Array, span: slice) -> None:
        if self.resident:
            out[span] = result
        else:
            download(result, out[span])

    def _kernel_launcher(self, feature: Feature, images: Array) -> BlockFunction | None:
        return _launch if cuda.plans_for(feature, images.shape[1:], images.dtype) else None


def _launch(backend: Backend, feature: Feature, images: Array, out: Array | None) -> Array:
    plans: Any = cuda.plans_for(feature, images.shape[1:], images.dtype)
    if out is None:
        out = cupy.empty(feature.flat_shape(images), feature.spec.out_type)
    cuda.launch(plans, images, out)
    return out


def _host_triangles(backend: Backend, _: None, stack: np.ndarray) -> np.ndarray:
    return backend._triangles(stack)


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
