"""Compile a kernel's stages with CuPy: one thread block for each image."""

import math
import warnings
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from accel.backends.base import Backend
from accel.backends.blocks import spans_of
from accel.backends.kernels import (
    Kernel,
    KernelFactory,
    KernelResult,
    KernelSteps,
    Ops,
    fuse,
    takes,
)
from accel.backends.library import Array

_SHARED_BYTES = 48 << 10  # what every CUDA device gives a block
_BYTES_PER_LANE = 128
# CuPy indexes an array under 2 GiB with 32 bits, as the stages do. Launches stay below that.
_LAUNCH_BYTES = (1 << 31) - 1


def _compiled(fn: Any, device: bool = True) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # "cupyx.jit is experimental"
        return jit.rawkernel(device=device)(fn)


def _scratch_bytes(kernel: Kernel) -> int:
    return kernel.work_size * kernel.work_type.itemsize + kernel.index_size * 4 + 8


@lru_cache(maxsize=256)
def build(factory: KernelFactory, spec: Hashable) -> tuple[Kernel, Any]:
    """The kernel and its entry point, which is None if the scratch exceeds shared memory."""
    kernel = factory(
        Ops(
            sqrt=cupy.sqrt,
            abs=cupy.absolute,
            floor=cupy.floor,
            hypot=cupy.hypot,
            atan2=cupy.arctan2,
            function=_compiled,
        ),
        spec,
    )
    if _scratch_bytes(kernel) > _SHARED_BYTES:
        return kernel, None
    # The more scratch, the fewer images a multiprocessor holds, and the more lanes each needs to
    # keep it busy.
    lanes = min(
        1 << max(_scratch_bytes(kernel) // _BYTES_PER_LANE, 32).bit_length() - 1, kernel.lanes
    )
    kernel, stages = kernel._replace(lanes=lanes), fuse(kernel.stages, _compiled, jit.syncthreads)
    work_type, work_size, index_size = kernel.work_type.type, kernel.work_size, kernel.index_size

    def entry(images: Any, out: Any, table: Any) -> None:
        work = jit.shared_memory(work_type, work_size)
        index = jit.shared_memory(np.int32, index_size)
        k = np.int32(jit.blockIdx.x)
        stages(np.int32(jit.threadIdx.x), lanes, images[k], out[k], work, index, table)

    return kernel, _compiled(entry, device=False)


@lru_cache(maxsize=256)
def _table(factory: KernelFactory, spec: Hashable, device: int) -> Array:
    kernel, _ = build(factory, spec)
    table = cupy.asarray(np.ravel(kernel.table), dtype=kernel.work_type)
    cupy.cuda.get_current_stream().synchronize()  # once: later calls may be on other streams
    return table


def launch(
    backend: Backend, steps: KernelSteps, images: Array, out: Array | None
) -> KernelResult | None:
    built = [build(factory, spec) for factory, spec in steps]
    sizes = [math.prod(kernel.out_shape) for kernel, _ in built]
    count, pixels = images.shape[0], math.prod(images.shape[1:])
    row_bytes = pixels * images.dtype.itemsize
    row_bytes += sum(
        size * kernel.out_type.itemsize for size, (kernel, _) in zip(sizes, built, strict=True)
    )
    too_large = row_bytes > _LAUNCH_BYTES or any(entry is None for _, entry in built)
    if too_large or count == 0 or not takes(images.dtype):
        return None
    tables = [_table(factory, spec, backend.device.id) for factory, spec in steps]
    on_device = isinstance(images, cupy.ndarray)
    empty = cupy.empty if on_device else np.empty
    result = empty((count, sizes[-1]), built[-1][0].out_type) if out is None else out
    max_rows = _LAUNCH_BYTES // row_bytes
    if not (on_device and images.flags.c_contiguous and len(steps) == 1):
        max_rows = min(max_rows, backend._block_rows(row_bytes))  # a block needs memory of its own
    for span in spans_of(count, max_rows):
        block = cupy.ascontiguousarray(backend.asarray(images[span])).reshape(-1, pixels)
        for k, (kernel, entry) in enumerate(built):
            rows, in_place = block.shape[0], on_device and k == len(steps) - 1
            target = result[span] if in_place else cupy.empty((rows, sizes[k]), kernel.out_type)
            entry((rows,), (kernel.lanes,), (block, target, tables[k]))
            block = target
        if not on_device:
            backend._store(block, result, span)
    return KernelResult(result)
