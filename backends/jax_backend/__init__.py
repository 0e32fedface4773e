"""JAX: blocks compiled by XLA, with precision set for the length of each call."""

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from accel._errors import BackendError, InputError
from accel.backends import kernels
from accel.backends.base import Backend, BlockFunction
from accel.backends.blocks import gpu_block_bytes
from accel.backends.forks import refuse_after_fork
from accel.backends.jax_backend import callback, programs
from accel.backends.jax_backend.functions import atan2, hypot, sqrt
from accel.backends.jax_backend.sharding import with_automatic_axes
from accel.backends.kernels import Feature, foreign, host
from accel.backends.library import Array, DTypeLike, Library, Reduction
from accel.backends.numpy_backend import share_out_in_scope
from accel.backends.threads import on_this_thread

# Host blocks are padded to a power of this, so that a new batch size seldom compiles anew.
_SIZE_STEP = 4
_SMALL_BATCH = 256  # rows: fewer never repay a compile
_SMALL_ARGUMENT = 4 << 10  # bytes: a larger constant is better put on the device once
_factorising = threading.Lock()
_XP = SimpleNamespace(**vars(jnp) | {"hypot": hypot, "sqrt": sqrt, "atan2": atan2})


class JaxBackend(Backend):
    """`x64`: compute with 64-bit types. `narrow`: the caller has them off, and gets 32 bits back.

    `target` is None for traced and sharded arrays, which JAX places itself.
    """

    name = "jax"
    steps_per_look = 32

    def __init__(self, target: Any, resident: bool, x64: bool, narrow: bool) -> None:
        super().__init__(_XP, None, resident)
        self.target, self.x64, self.narrow = target, x64, narrow
        self.float64 = np.dtype("float64" if x64 else "float32")
        self.is_gpu = (jax.default_backend() if target is None else target.platform) != "cpu"
        # Host data crosses to a GPU in smaller blocks, on several threads.
        self.block_bytes = 64 << 20 if self.is_gpu else 8 << 20
        if self.is_gpu and resident:
            memory = (target or jax.local_devices()[0]).memory_stats() or {}
            self.block_bytes = gpu_block_bytes(memory.get("bytes_limit", 8 * self.block_bytes))

    def describe(self) -> str:
        if self.target is None:
            return "(traced or sharded)"
        return f"cuda:{self.target.id} ({self.target.device_kind})" if self.is_gpu else "cpu"

    def _shares_device(self, other: Library) -> bool:
        return isinstance(other, JaxBackend) and len({self.target, other.target} - {None}) < 2

    def _can_widen(self, x: Array, always: bool) -> bool:
        long = x.dtype.kind in "iu" and x.dtype.itemsize >= 4
        return (long or always) and not self.x64 and not isinstance(x, jax.core.Tracer)

    @contextmanager
    def scope(self) -> Iterator[None]:
        refuse_after_fork("JAX")
        with ExitStack() as stack:
            if self.x64 and not jax.config.jax_enable_x64:
                stack.enter_context(jax.enable_x64(True))
            stack.enter_context(jax.default_matmul_precision("highest"))  # never TF32
            # A caller's stricter or looser rules are for the caller's own code.
            stack.enter_context(jax.numpy_rank_promotion("allow"))
            stack.enter_context(jax.numpy_dtype_promotion("standard"))
            if self.target is not None:
                stack.enter_context(jax.default_device(self.target))
            # Host data, and work that turns x64 on, is computed now even inside a caller's trace.
            if not self.resident or (self.x64 and self.narrow):
                stack.enter_context(jax.core.eval_context())
            stack.enter_context(super().scope())
            yield

    def _native(self, dtype: DTypeLike) -> Any:
        return jax.dtypes.canonicalize_dtype(dtype)

    def asarray(self, x: Any, dtype: DTypeLike | None = None) -> Array:
        if isinstance(x, jax.Array):
            return x if dtype is None else self.astype(x, dtype)
        x = np.asarray(x)
        return jax.device_put(x.astype(self._native(dtype or x.dtype), copy=False))

    def _adopt(self, x: Array, dtype: DTypeLike | None) -> Array:
        return jax.device_put(jnp.asarray(x, self._native(dtype or x.dtype)), self.target)

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def _fetch(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        return super()._fetch(jax.device_get(list(arrays)))  # all the copies set out together

    def export(self, x: Array) -> Array:
        if not self.resident:
            return np.array(x)  # a copy: the host view of a JAX array is read-only
        if self.narrow and x.dtype.itemsize == 8:
            x = x.astype(f"{x.dtype.kind}4")
        # On the CPU, JAX may share a host array's memory, so it gets a copy of its own.
        return jax.device_put(x.copy() if isinstance(x, np.ndarray) else x, self.target)

    def wait(self, x: Array) -> Array:
        return jax.block_until_ready(x)

    def astype(self, x: Array, dtype: DTypeLike, *, contiguous: bool = False) -> Array:
        return x.astype(self._native(dtype))

    def shifted(self, x: Array, shift: Array) -> Array:
        if shift.dtype == "float32" and x.dtype in ("int32", "uint32"):
            low = x & 0xFFF  # float32 holds each part exactly, and would round the whole
            return super().shifted(x - low, shift) + self.astype(low, "float32")
        return super().shifted(x, shift)

    def apply_where(
        self, x: Array, where: Array, fn: Callable[..., Array], *arrays: Array
    ) -> Array:
        return jax.lax.cond(where.any(), lambda: jnp.where(where, fn(*arrays), x), lambda: x)

    def pad(self, x: Array, widths: Sequence[tuple[int, int]]) -> Array:
        return jnp.pad(x, widths)

    def _triangles(self, stack: Array) -> Array:
        return jnp.linalg.qr(stack, mode="r")

    def jit(self, fn: BlockFunction, spec: Hashable) -> Callable[..., Any]:
        run = _bound(fn, self, spec)
        return run if self.target is not None else partial(with_automatic_axes, run)

    def while_loop(self, step: Callable[[Array], tuple[Array, Array]], state: Array) -> Array:
        return jax.lax.while_loop(lambda now: ~now[1], lambda now: step(now[0]), (state, False))[0]

    def scatter(self, how: Reduction, target: Array, index: Array, values: Array) -> Array:
        return target.at[index].add(values) if how == "add" else target.at[index].min(values)

    def take_rows(self, x: Array, index: Array | slice) -> Array:
        if isinstance(index, slice):  # outside `jit`, a slice with a step takes milliseconds
            return self.jit(programs.slice_rows, (index.start, index.stop, index.step))(x)
        return self.jit(programs.take_rows, None)(x, index)

    def _kernel_launcher(self, feature: Feature, images: Array) -> BlockFunction | None:
        traced = isinstance(images, jax.core.Tracer)
        if not (self.is_gpu or traced):
            compiled = self.target and host.ready(feature, images)
            return partial(_on_cpu, compiled) if compiled else None
        # With several devices a tracer may be sharded, and a callback would gather it.
        alone = self.target is not None or jax.device_count() == 1
        if callback.buffer_callback is None or not alone or not kernels.takes(images.dtype):
            return None
        if self.is_gpu:
            device = self.target or jax.local_devices()[0]
            shape, number = images.shape[1:], device.local_hardware_id
            if device.platform != "gpu" or not foreign.serves(feature, shape, images.dtype, number):
                return None
        return _by_callback

    def _loop(
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Array, consts: Any
    ) -> tuple[Any, Array]:
        return self.jit(programs.scan, (step, spec))(state, feed, consts)

    def _block_rows(self, row_bytes: int, min_rows: int = 1, count: float = math.inf) -> int:
        # XLA's loops are markedly faster over a power of two.
        return 1 << super()._block_rows(row_bytes, min_rows).bit_length() - 1

    def _batch_size(self, needed: int, current: int) -> int:
        return _padded_size(max(needed, _SMALL_BATCH), current)

    def _last_arguments(self, consts: Any) -> tuple[Any, ...]:
        if consts is None or self.is_gpu:
            return super()._last_arguments(consts)
        return (jax.tree.map(self._argument, consts),)

    def _argument(self, x: Any) -> Array:
        """On the CPU a compiled call takes in a small array far sooner than `device_put` does."""
        small = isinstance(x, np.ndarray) and x.nbytes <= _SMALL_ARGUMENT
        return x if small else self.asarray(x)

    def _map(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array],
        last: tuple[Any, ...],
        rows: int,
        out: Array | None,
    ) -> Array:
        if not self.resident:
            return super()._map(fn, spec, batch, last, rows, out)
        if out is not None:
            raise InputError("out= cannot be used with JAX arrays, which are immutable")
        batch = [self.asarray(x) for x in batch]
        run = _bound(programs.map_blocks, self, (fn, spec, rows))
        if self.target is not None:
            return run(batch, last)
        return with_automatic_axes(run, batch, last, rows_like=batch[0])

    def _sum(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array | None],
        weights: Array | None,
        last: tuple[Any, ...],
        count: int,
        rows: int,
    ) -> tuple[np.ndarray, ...]:
        if not self.resident:
            return super()._sum(fn, spec, batch, weights, last, count, rows)
        arrays = [None if x is None else self.asarray(x) for x in (*batch, weights)]
        return tuple(self._fetch(self.jit(programs.sum_blocks, (fn, spec, rows))(arrays, last)))

    def _map_matrices(self, *arguments: Any, **options: Any) -> Array:
        if self.is_gpu:
            return self.map_blocks(*arguments, **options)
        # On the CPU a stacked LAPACK call blocks one of XLA's threads while it waits for the
        # others. Enough such calls at once leave no thread to wait for, and all of them hang.
        with _factorising, on_this_thread():
            return self.wait(self.map_blocks(*arguments, **options))

    def _blocks(self, batch: Sequence[Array | None], span: slice, rows: int) -> list[Array | None]:
        return [None if x is None else self.asarray(_padded(x[span], rows)) for x in batch]

    def _weights(self, weights: Array | None, span: slice, rows: int) -> Array | None:
        count = span.stop - span.start
        if count == rows:
            return super()._weights(weights, span, rows)
        padded = np.zeros(_padded_size(count, rows))
        padded[:count] = 1 if weights is None else weights[span]
        return self.asarray(padded)

    def _deliver(self, result: Array, count: int) -> Array:
        return np.array(self.to_numpy(result)[:count])

    def _accumulate(self, totals: list[Array], parts: Sequence[Array]) -> list[Array]:
        if self.is_gpu:
            return super()._accumulate(totals, parts)
        # NumPy adds in place, and waiting here keeps a queue of blocks from filling memory.
        if not totals:
            return [np.array(part, "float64") for part in parts]
        for total, part in zip(totals, parts, strict=True):
            total += np.asarray(part)
        return totals

    def _share_out(self, work: Callable[[Iterable[slice]], Any], spans: list[slice]) -> list[Any]:
        return share_out_in_scope(self, work, spans)


def _on_cpu(compiled: list[Any], backend: Any, feature: Feature, images: Array, _: None) -> Array:
    return callback.on_cpu_array(feature, compiled, images, backend.target)


def _by_callback(backend: Backend, feature: Feature, images: Array, _: None) -> Array:
    return backend.jit(callback.on_tracer, feature)(images)


@cache
def _compiled(fn: BlockFunction) -> Any:
    return jax.jit(fn, static_argnums=(0, 1))


@lru_cache(maxsize=1024)
def _bound(fn: BlockFunction, backend: Backend, spec: Hashable) -> Callable[..., Any]:
    return partial(_compiled(fn), backend, spec)


def _padded_size(count: int, rows: int) -> int:
    size = 1
    while size < count:
        size *= _SIZE_STEP
    return min(size, rows)


def _padded(block: np.ndarray, rows: int) -> np.ndarray:
    """Repeat the last row, which is as harmless to compute on as the real ones."""
    count, size = len(block), _padded_size(len(block), rows)
    if count in (0, size):
        return block
    padded = np.empty((size, *block.shape[1:]), block.dtype)
    padded[:count], padded[count:] = block, block[-1]
    return padded


jax_backend = cache(JaxBackend)


def device_of(x: Array) -> Any:
    """The one device that holds `x`, or None if it is traced or sharded."""
    if isinstance(x, jax.core.Tracer) or len(x.devices()) > 1:
        return None
    return next(iter(x.devices()))


def backend_on(device: Any, fitting: bool) -> JaxBackend:
    """The backend for a caller's own arrays. Only a call that is not traced turns x64 on."""
    x64 = bool(jax.config.jax_enable_x64)
    return jax_backend(device, True, x64 or fitting, not x64)


@cache
def open_device(device: str | None) -> JaxBackend:
    """The backend for host data on `device`."""
    platform, _, index = (device or "").partition(":")
    try:
        target = jax.devices(platform or None)[int(index or 0)]
    except Exception as error:  # a bare AssertionError, if JAX_PLATFORMS names only absent devices
        reason = str(error) or f"JAX_PLATFORMS is {jax.config.jax_platforms!r}, which found none"
        raise BackendError(
            f"backend 'jax' cannot run on {device or 'any device'} ({reason}). CUDA needs an "
            "NVIDIA GPU, its driver, and accel's 'jax-cuda' extra; without a GPU use device 'cpu'"
        ) from error
    return jax_backend(target, False, True, False)
