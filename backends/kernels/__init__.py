"""Fused kernels: one Python source for each, compiled by Numba for the CPU and by CuPy for CUDA.

A factory `factory(ops, spec)` returns a `Kernel`, which handles one image in stages. A stage is

    def stage(lane, lanes, image, out, work, index, table):
        for i in range(lane, n, lanes): ...

`image` and `out` are the image and its result, flattened. `work` (floats) and `index` (int32) are
scratch memory, uninitialised; `table` holds constants. The CPU runs one lane. CUDA runs one thread
for each lane, and all finish a stage before any starts the next, so within a stage no lane may
read or write what another writes.

Both compilers must accept a stage. So: a variable keeps one type, literals are cast (`real(0)`),
comparisons are not chained, indices are never negative, and constants come from the closure.
A constant may choose between statements (`if`), but not between values (`a if c else b`).
"""

import os
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Buffer: TypeAlias = Any
Stage: TypeAlias = Callable[[Any, Any, Buffer, Buffer, Buffer, Buffer, Buffer], None]


class Ops(NamedTuple):
    """What a stage may call besides `min`, `max` and NumPy's scalar types."""

    sqrt: Callable[[Any], Any]
    abs: Callable[[Any], Any]
    floor: Callable[[Any], Any]  # float to float
    hypot: Callable[[Any, Any], Any]
    atan2: Callable[[Any, Any], Any]
    function: Callable[[Any], Any]  # makes a helper callable from a stage; no decorator for CuPy


class Kernel(NamedTuple):
    stages: Sequence[Stage]
    out_shape: tuple[int, ...]
    out_type: np.dtype
    work_type: np.dtype  # of `work` and `table`
    work_size: int
    index_size: int = 1
    table: Any = (0,)
    lanes: int = 256  # the most CUDA threads of use to one image; any power of two must work


class KernelResult(NamedTuple):
    values: Any
    finite: bool = False  # known to hold no NaN or infinity; the CPU sees that as it writes


KernelFactory: TypeAlias = Callable[[Ops, Any], Kernel]
KernelSteps: TypeAlias = tuple[tuple[KernelFactory, Hashable], ...]  # factories, with their specs


class Fused(NamedTuple):
    """A feature as kernels, each of which takes the result of the one before."""

    steps: KernelSteps
    shape: tuple[int, ...]  # of one image's result, which may also come as a flat row
    dtype: np.dtype
    array_form: Callable[[Any], Any]  # the same function of a batch, which can be differentiated


# The array form serves a geometry until it has spent about the time that loading a kernel takes.
# Work is counted in pixels of HOG. Most of that time goes to importing Numba.
_WORK_TO_REPAY, _WORK_TO_IMPORT = 5_000_000, 15_000_000
_CALL_PIXELS = 40_000  # what an array form could compute in the time that starting it takes
_MAX_GEOMETRIES = 4096
_work_seen: dict[Hashable, int] = {}


def enabled() -> bool:
    return os.environ.get("ACCEL_KERNELS") != "0"


def takes(pixel: np.dtype) -> bool:
    """Whether both compilers have this type. They lack float16, bfloat16 and narrower floats."""
    return pixel.kind in "bui" or pixel in ("float32", "float64")


def repaid(steps: KernelSteps, images: Any) -> bool:
    """`repays_compiling`, for a feature of these images on the CPU."""
    work = sum(images.size * getattr(spec, "cost", 1) + _CALL_PIXELS for _, spec in steps)
    return repays_compiling((steps, images.dtype), work)


def repays_compiling(key: Hashable, work: int) -> bool:
    """Count this much more work for a kernel, and say whether it is time to compile it."""
    if os.environ.get("ACCEL_KERNELS") == "always":
        return True
    if len(_work_seen) > _MAX_GEOMETRIES:
        _work_seen.clear()
    seen = _work_seen[key] = _work_seen.get(key, 0) + work
    return seen >= _WORK_TO_REPAY + _WORK_TO_IMPORT * ("numba" not in sys.modules)


def fuse(stages: Sequence[Stage], function: Callable[[Any], Any], sync: Callable[[], Any]) -> Stage:
    """One compiled stage that runs `stages` in turn, with `sync` between them."""
    if len(stages) == 1:
        return function(stages[0])
    first = fuse(stages[: len(stages) // 2], function, sync)
    second = fuse(stages[len(stages) // 2 :], function, sync)

    def both(
        lane: int,
        lanes: int,
        image: Buffer,
        out: Buffer,
        work: Buffer,
        index: Buffer,
        table: Buffer,
    ) -> None:
        first(lane, lanes, image, out, work, index, table)
        sync()
        second(lane, lanes, image, out, work, index, table)

    return function(both)
