"""Run a feature's kernels with CuPy: a thread block takes whole images, or tiles of one."""

import math
import warnings
from collections.abc import Hashable
from functools import cache, lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit

from accel.backends import kernels
from accel.backends.blocks import gpu_block_bytes, spans_of
from accel.backends.kernels import Feature, Kernel, Step, Target, assembly
from accel.backends.library import Array

# Small tiles, so that a multiprocessor holds enough blocks to hide the memory's latency.
TARGET = Target(lanes=64, tile_bytes=12 << 10)
_SHARED_BYTES = 48 << 10  # what every CUDA device gives a block
# CuPy indexes an array under 2 GiB with 32 bits, as the stages do. Every array stays below that.
_ARRAY_BYTES = (1 << 31) - 1
_PETTY_BYTES = 16 << 20
_BLOCKS = 4096  # about as many as a large card runs at once
_WORTH_SHARING = 4  # tiles in a pass, below which an image keeps to one block

# Blocks in a row of the grid take turns at the images, and each reuses its own row of the buffers.
# The rows of the grid share out the tiles from `first` to `last`.
_RUN = """
def run(count, first, last, share, layout, images, results, {given}):
{scratch}
    lane = int32(jit.threadIdx.x)
    block = int32(jit.blockIdx.x)
    begin = first + int32(jit.blockIdx.y) * share
    for k in range(block, count, int32(jit.gridDim.x)):
        run_tiles(lane, begin, min(begin + share, last), layout, images[k], results[k], {arrays})
"""
_SCRATCH = "    {name} = jit.shared_memory({name}_type, {length})\n"


def in_turn() -> int:
    return 0


def _compiled(function: Any, device: bool = True) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # "cupyx.jit is experimental"
        return jit.rawkernel(device=device)(function)


def _translated(function: FunctionType) -> Any:
    """The function, with CuPy's form of each helper and primitive to which it refers."""
    primitives = {
        abs: cupy.absolute,
        np.sqrt: cupy.sqrt,
        np.floor: cupy.floor,
        np.hypot: cupy.hypot,
        np.arctan2: cupy.arctan2,
        kernels.atomic_add: jit.atomic_add,
        kernels.compare_and_swap: jit.atomic_cas,
        kernels.in_turn: _compiled(in_turn),
        assembly.barrier: jit.syncthreads,
    }

    def rebuilt(function: FunctionType) -> Any:
        names = assembly.references(function)
        return assembly.rebound(function.__code__, {k: part(v) for k, v in names.items()})

    @cache
    def helper(function: FunctionType) -> Any:
        return primitives[function] if function in primitives else _compiled(rebuilt(function))

    def part(value: Any) -> Any:
        is_helper = isinstance(value, FunctionType) or (callable(value) and value in primitives)
        return helper(value) if is_helper else value

    return helper(function)


@lru_cache(maxsize=256)
def build(factory: Any, options: Hashable, target: Target) -> tuple[Kernel, Any]:
    """The kernel and its entry point, which is None if the scratch exceeds shared memory."""
    kernel = factory(target, options)
    scratch = {name: (np.dtype(dtype), length) for name, (dtype, length) in kernel.scratch.items()}
    if sum(dtype.itemsize * length + 8 for dtype, length in scratch.values()) > _SHARED_BYTES:
        return kernel, None
    read = [*kernel.constants, *kernel.tables]
    source = _RUN.format(
        given=", ".join([*read, *kernel.buffers]),
        scratch="".join(_SCRATCH.format(name=k, length=n) for k, (_, n) in scratch.items()),
        arrays=", ".join([*read, *(f"{name}[block]" for name in kernel.buffers), *scratch]),
    )
    run_tiles = assembly.joined(kernel, ["image", "out", *read, *kernel.buffers, *scratch])
    names = {f"{name}_type": dtype.type for name, (dtype, _) in scratch.items()}
    names |= {"run_tiles": _translated(run_tiles), "jit": jit, "int32": np.int32}
    return kernel, _compiled(assembly.defined(source, names), device=False)


class _Plan(NamedTuple):
    """A step made ready for one size, on one device."""

    kernel: Kernel
    entry: Any
    passes: list[range]
    inputs: list[Array]  # the layout, the constants and the tables
    buffers: list[tuple[np.dtype, int]]
    out_size: int

    @property
    def bytes_per_image(self) -> int:
        """Of the largest array that has a row for each image."""
        arrays = [*self.buffers, (np.dtype(self.kernel.out[0]), self.out_size)]
        return max(dtype.itemsize * length for dtype, length in arrays)


@lru_cache(maxsize=256)
def _planned(step: Step, height: int, width: int, target: Target, device: int) -> _Plan | None:
    kernel, entry = build(step.factory, step.options, target)
    layout = assembly.layout_of(kernel, height, width)
    types = [np.dtype(dtype) for dtype, _ in kernel.buffers.values()]
    buffers = list(zip(types, assembly.buffer_lengths(kernel, height, width), strict=True))
    passes, out_size = assembly.pass_ranges(layout), int(layout[assembly.OUT_SIZE])
    plan = _Plan(kernel, entry, passes, [], buffers, out_size)
    if entry is None or plan.bytes_per_image > _ARRAY_BYTES:
        return None
    constants = assembly.values_of(kernel.constants, *step.arguments)
    tables = assembly.values_of(kernel.tables, height, width, *step.arguments)
    plan.inputs.extend(map(cupy.asarray, [layout.astype("int32"), *constants, *tables]))
    cupy.cuda.get_current_stream().synchronize()  # once: later calls may be on other streams
    return plan


def plans_for(feature: Feature, shape: tuple[int, ...], pixel: np.dtype) -> list[Any] | None:
    """For images of this shape on the current device; None where the array form must serve."""
    if not kernels.takes(pixel) or math.prod(shape) * pixel.itemsize > _ARRAY_BYTES:
        return None
    device = cupy.cuda.get_device_id()
    plans = [_planned(step, *shape[:2], TARGET, device) for step in feature.steps]
    return plans if all(plans) else None


def block_bytes() -> int:
    """The working memory of one block of rows, on the current device."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    if limit := pool.get_limit():  # as CUPY_GPU_MEMORY_LIMIT sets it
        free = min(free, limit - pool.used_bytes())
    return gpu_block_bytes(free)


def _affordable(rows: int, row_bytes: int) -> int:
    """So many rows, or as many as a block has room for. Asking the device takes a while."""
    if rows * row_bytes <= _PETTY_BYTES:
        return rows
    return max(1, min(rows, block_bytes() // row_bytes))


def launch(plans: list[_Plan], images: Array, out: Array) -> None:
    """Fill `out`, which has a flat row for each image, on the current stream."""
    count, pixels = len(images), math.prod(images.shape[1:])
    sizes = [pixels * images.dtype.itemsize, *(plan.bytes_per_image for plan in plans)]
    rows = _ARRAY_BYTES // max(sizes)
    if len(plans) > 1 or not images.flags.c_contiguous:  # a block needs memory of its own
        rows = _affordable(min(rows, count), sum(sizes))
    for span in spans_of(count, rows):
        block = cupy.ascontiguousarray(images[span]).reshape(-1, pixels)
        for plan in plans:
            last = plan is plans[-1]
            result = out[span] if last else cupy.empty((len(block), plan.out_size), out.dtype)
            _run(plan, block, result)
            block = result


def _run(plan: _Plan, images: Array, out: Array) -> None:
    room = sum(dtype.itemsize * length for dtype, length in plan.buffers)
    count, (layout, *read) = len(images), plan.inputs
    blocks = _affordable(min(count, _BLOCKS), room)
    buffers = [cupy.empty((blocks, length), dtype) for dtype, length in plan.buffers]

    def run(span: slice, tiles: range, share: int) -> None:
        some = images[span]
        grid = min(len(some), blocks), -(-len(tiles) // share)
        numbers = map(np.int32, (len(some), tiles.start, tiles.stop, share))
        plan.entry(grid, (plan.kernel.lanes,), (*numbers, layout, some, out[span], *read, *buffers))

    if blocks == _BLOCKS or max(map(len, plan.passes)) < _WORTH_SHARING:
        tiles = range(plan.passes[-1].stop)
        return run(slice(None), tiles, len(tiles))
    # Only the end of a launch tells every block that a pass is over.
    for span in spans_of(count, blocks):
        for tiles in plan.passes:
            run(span, tiles, max(1, len(tiles) * blocks // (4 * _BLOCKS)))
