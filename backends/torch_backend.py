"""PyTorch: blocks one after another, each spread over its own threads, and open to autograd."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import array_api_compat.torch as torch_namespace
import numpy as np
import torch

from accel._errors import BackendError
from accel.backends.base import Backend, BlockFunction
from accel.backends.blocks import gpu_block_bytes
from accel.backends.cores import worker_count
from accel.backends.kernels import Feature, cpu, foreign, host
from accel.backends.library import Array, DTypeLike, Reduction
from accel.backends.settings import HeldSetting

_CPU_BLOCK_BYTES = 16 << 20  # every operation on a block is shared among all the threads
_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_NUMPY_TYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}
# PyTorch can do little with these but convert them.
_WIDENED = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.bfloat16: torch.float32}


def _sqrt(x: Array) -> Array:
    """With a derivative of 0 at 0, so that a flat region has a finite gradient."""
    if not x.requires_grad:
        return torch.sqrt(x)
    return torch.where(x == 0, 0, torch.sqrt(torch.where(x == 0, 1, x)))


def _atan2(y: Array, x: Array) -> Array:
    return torch.atan2(y, torch.where((x == 0) & (y == 0), 1, x) if x.requires_grad else x)


def _with_scalar(function: Callable[..., Array], bound: str, x: Array, other: Any) -> Array:
    return function(x, other) if torch.is_tensor(other) else torch.clamp(x, **{bound: other})


_XP = SimpleNamespace(**vars(torch_namespace))
_XP.sqrt, _XP.atan2 = _sqrt, _atan2
_XP.maximum = partial(_with_scalar, torch_namespace.maximum, "min")
_XP.minimum = partial(_with_scalar, torch_namespace.minimum, "max")
_XP.vecdot = lambda a, b, axis=-1: torch.sum(a * b, dim=axis)


def _true_float32(products: Any) -> HeldSetting:
    """Keeps float32 products from dropping to TF32 or bfloat16, as the caller's may."""
    name = "fp32_precision"
    return HeldSetting(partial(getattr, products, name), partial(setattr, products, name), "ieee")


_TRUE_FLOAT32 = {
    "cpu": _true_float32(torch.backends.mkldnn.matmul),
    "cuda": _true_float32(torch.backends.cuda.matmul),
}


class TorchBackend(Backend):
    """`fitting`: the call is never differentiated, so autograd need not record it."""

    name = "torch"

    def __init__(self, device: Any, resident: bool, fitting: bool) -> None:
        if device.type not in _TRUE_FLOAT32:
            raise BackendError(
                f"accel computes on cpu and cuda tensors, and this one is on {device.type}; move "
                "it with .cpu()"
            )
        super().__init__(_XP, device, resident)
        self.fitting, self.is_gpu = fitting, device.type == "cuda"
        self.block_bytes = _CPU_BLOCK_BYTES
        if self.is_gpu:
            self.block_bytes = gpu_block_bytes(torch.cuda.mem_get_info(device)[0])
            self.steps_per_look = 32

    def describe(self) -> str:
        return (
            f"{self.device} ({torch.cuda.get_device_name(self.device)})" if self.is_gpu else "cpu"
        )

    @contextmanager
    def scope(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(super().scope())
            stack.enter_context(_TRUE_FLOAT32[self.device.type])
            if torch.is_autocast_enabled(self.device.type):
                stack.enter_context(torch.autocast(self.device.type, enabled=False))
            if self.fitting:
                stack.enter_context(torch.no_grad())
            if (threads := torch.get_num_threads()) > worker_count():
                stack.callback(torch.set_num_threads, threads)
                torch.set_num_threads(worker_count())
            yield

    def dtype_of(self, x: Array) -> np.dtype:
        if isinstance(x.dtype, np.dtype):
            return x.dtype
        # NumPy has no bfloat16 or float8, and float32 holds them exactly.
        return _NUMPY_TYPES.get(x.dtype, np.dtype("complex128" if x.is_complex() else "float32"))

    def asarray(self, x: Any, dtype: DTypeLike | None = None) -> Array:
        if not torch.is_tensor(x):
            x = np.asarray(x)
            x = torch.from_dlpack(x if _can_share(x) else x.copy())
        wanted = _WIDENED.get(x.dtype, x.dtype) if dtype is None else self._native(dtype)
        return x.to(self.device).to(wanted)

    def to_numpy(self, x: Array) -> np.ndarray:
        if not torch.is_tensor(x):
            return np.asarray(x)
        return (x if x.dtype in _NUMPY_TYPES or x.is_complex() else x.float()).numpy(force=True)

    def export(self, x: Array) -> Array:
        # A tensor cannot be read-only, so it never shares a model's own memory.
        return self.asarray(x).clone() if self.resident else self.to_numpy(x)

    def wait(self, x: Array) -> Array:
        if self.is_gpu:
            torch.cuda.current_stream(self.device).synchronize()
        return x

    def astype(self, x: Array, dtype: DTypeLike, *, contiguous: bool = False) -> Array:
        if contiguous:
            return x.to(self._native(dtype), memory_format=torch.contiguous_format).contiguous()
        return x.to(self._native(dtype))

    def matmul(self, a: Array, b: Array) -> Array:
        return self.xp.matmul(a, b)  # unlike `@`, this takes two types

    def apply_where(
        self, x: Array, where: Array, fn: Callable[..., Array], *arrays: Array
    ) -> Array:
        if self.is_gpu or _is_wrapped(where):  # picking the places would wait, or fail in `vmap`
            return super().apply_where(x, where, fn, *arrays)
        # On strided columns PyTorch calls the C library, and so rounds as NumPy does.
        x[where] = fn(*torch.stack([array[where] for array in arrays], dim=1).detach().unbind(1))
        return x

    def take_rows(self, x: Array, index: Array | slice) -> Array:
        x = self.asarray(x)
        return x[index] if isinstance(index, slice) else x.index_select(0, index.long())

    def scatter(self, how: Reduction, target: Array, index: Array, values: Array) -> Array:
        return target.scatter_reduce_(0, index.long(), values, "sum" if how == "add" else "amin")

    def pad(self, x: Array, widths: Sequence[tuple[int, int]]) -> Array:
        return torch.nn.functional.pad(x, [width for pair in reversed(widths) for width in pair])

    def _kernel_launcher(self, feature: Feature, images: Array) -> BlockFunction | None:
        if self.resident and _is_transformed(images):
            return None
        if not self.is_gpu:
            pixels = self.to_numpy(images)
            compiled = host.ready(feature, pixels)
            return partial(_on_cpu, compiled, pixels) if compiled else None
        # PyTorch's graphs could not hold on to CuPy's memory.
        usable = not torch.cuda.is_current_stream_capturing() and foreign.serves(
            feature, tuple(images.shape[1:]), self.dtype_of(images), self.device.index
        )
        return _on_cuda if usable else None

    def _native(self, dtype: DTypeLike) -> Any:
        return getattr(torch, np.dtype(dtype).name)

    def _offered(self, dtype: DTypeLike) -> np.dtype:
        return np.dtype(dtype)

    def _adopt(self, x: Array, dtype: DTypeLike | None) -> Array:
        return self.asarray(x if torch.is_tensor(x) else x.copy(), dtype or self.dtype_of(x))

    def _triangles(self, stack: Array) -> Array:
        return torch.linalg.qr(stack, mode="r")[1]

    def _deliver(self, result: Array, count: int) -> Array:
        return result.contiguous() if self.resident else self.to_numpy(result.contiguous())

    def _allocate_like(self, result: Array, count: int) -> Array:
        if self.resident:  # this also carries the batch of a `vmap`
            return result.new_empty((count, *result.shape[1:]))
        return super()._allocate_like(result, count)


def _on_cpu(compiled: Any, pixels: np.ndarray, backend: Any, feature: Feature, *_: Any) -> Array:
    out = np.empty(feature.flat_shape(pixels), feature.spec.out_type)
    cpu.launch(feature, compiled, pixels, out)
    return torch.from_numpy(out)


def _on_cuda(backend: TorchBackend, feature: Feature, images: Array, _: None) -> Array:
    images = backend.astype(images.detach(), backend.dtype_of(images), contiguous=True)
    out = images.new_empty(feature.flat_shape(images), dtype=backend._native(feature.spec.out_type))
    stream = torch.cuda.current_stream(backend.device).cuda_stream
    foreign.launch(feature, tuple(images.shape[1:]), images, out, backend.device.index, stream)
    return out


def _can_share(x: np.ndarray) -> bool:
    return x.flags.aligned and all(step >= 0 and step % x.itemsize == 0 for step in x.strides)


def _is_wrapped(x: Array) -> bool:
    """Whether this is inside a transform of `torch.func`."""
    return torch.func.debug_unwrap(x) is not x


def _is_transformed(x: Array) -> bool:
    """Whether autograd, `torch.func` or a tracer follows what is done to this tensor."""
    return (
        (x.requires_grad and torch.is_grad_enabled())
        or torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or _is_wrapped(x)
        or torch.autograd.forward_ad.unpack_dual(x).tangent is not None
    )


torch_backend = cache(TorchBackend)


@cache
def open_device(device: str | None) -> TorchBackend:
    """The backend for host data on `device`, proven by a tiny computation."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        target = (torch.ones(1, device=device) + 1).device
    except Exception as error:  # an AssertionError, in a build without CUDA
        raise BackendError(
            f"backend 'torch' cannot run on {device} ({error}). CUDA needs an NVIDIA GPU, its "
            "driver, and a build of PyTorch for it; without a GPU use device 'cpu'"
        ) from error
    return torch_backend(target, False, True)
