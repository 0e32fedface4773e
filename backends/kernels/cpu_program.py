"""A kernel as a program for the CPU, and the arguments with which to call that."""

import itertools
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from accel.backends.kernels import Kernel, Length, Step, Target, assembly

TARGET = Target(lanes=1, tile_bytes=32 << 10)
ALL_TILES = 1 << 62
_ALIGNMENT = 64

# `count` images of each size lie one after another, as do their results and the sizes' tables.
# `plan_at` leads to the rest: see `Plan.select`.
_RUN = """
def run(count, first, last, image_at, out_at, buffers_at, scratch_at, plan_at):
    plan = pointer(plan_at, int64)
    layout = pointer(plan[1], int64)
    table_sizes = pointer(plan[2], int64)
    image = pointer(image_at, image_type)
    out = pointer(out_at, out_type)
{declared}
    finite = True
    for size in range(plan[0]):
        for _ in range(count):
            run_tiles(0, first, last, layout, {arrays})
            if signed and last == all_tiles:
                for i in range(layout[{out_size}]):
                    finite &= abs(out[i]) < infinity
            image = advanced(image, layout[{image_size}])
            out = advanced(out, layout[{out_size}])
        layout = advanced(layout, {layout_size})
{next_tables}
    return finite
"""
_DECLARED = "    {name} = pointer({base} + plan[{k}], {name}_type)\n"
_NEXT_TABLE = "        {name} = advanced({name}, table_sizes[size * {tables} + {k}])\n"


@lru_cache(maxsize=256)
def kernel_of(factory: Any, options: Hashable) -> Kernel:
    return factory(TARGET, options)


def program(factory: Any, options: Hashable, pixel: np.dtype) -> assembly.Program:
    kernel = kernel_of(factory, options)
    types = assembly.array_types(kernel, pixel)
    bases = dict.fromkeys([*kernel.constants, *kernel.tables], "0")
    bases |= dict.fromkeys(kernel.buffers, "buffers_at") | dict.fromkeys(
        kernel.scratch, "scratch_at"
    )
    declared = (_DECLARED.format(name=x, base=bases[x], k=k) for k, x in enumerate(bases, 3))
    tables = len(kernel.tables)
    next_tables = (
        _NEXT_TABLE.format(name=x, tables=tables, k=k) for k, x in enumerate(kernel.tables)
    )
    source = _RUN.format(
        declared="".join(declared),
        arrays=", ".join(types),
        image_size=assembly.IMAGE_SIZE,
        out_size=assembly.OUT_SIZE,
        layout_size=assembly.layout_size(kernel),
        next_tables="".join(next_tables),
    )
    names = {f"{name}_type": dtype.type for name, dtype in types.items()} | {
        "run_tiles": assembly.joined(kernel, types),
        "signed": pixel.kind in "if",  # from unsigned pixels every result is finite
        "all_tiles": ALL_TILES,
        "infinity": types["out"].type(np.inf),
        "int64": np.int64,
    }
    return assembly.Program(assembly.defined(source, names), reorder=True)


class Plan:
    """A step made ready for images of one size, or of each of several."""

    def __init__(self, step: Step, height: Length, width: Length) -> None:
        kernel = self._kernel = kernel_of(step.factory, step.options)
        self._arguments = step.arguments
        self._constants = assembly.values_of(kernel.constants, *step.arguments)
        self.layouts = np.atleast_2d(assembly.layout_of(kernel, height, width))
        lengths = assembly.buffer_lengths(kernel, height, width)
        types = [dtype for dtype, _ in kernel.buffers.values()]
        *buffers, self.buffer_bytes = _offsets(zip(types, lengths, strict=True))
        *scratch, self.scratch_bytes = _offsets(kernel.scratch.values())
        self._offsets = buffers + scratch

    def select(self, sizes: slice) -> tuple[int, Any]:
        """The argument `plan_at` for some of the sizes, and what must be kept while it is used."""
        layouts = self.layouts[sizes]
        tables, lengths = [], layouts
        if declared := self._kernel.tables:
            pairs = layouts[:, :2].tolist()
            each = [assembly.values_of(declared, *size, *self._arguments) for size in pairs]
            lengths = np.array([[len(table) for table in parts] for parts in each], "int64")
            tables = [np.concatenate(parts) for parts in zip(*each, strict=True)]
        arrays = [layouts, lengths, *self._constants, *tables]
        plan = np.array([len(layouts), *(x.ctypes.data for x in arrays), *self._offsets], "int64")
        return plan.ctypes.data, (plan, arrays)


def _offsets(arrays: Iterable[tuple[Any, int]]) -> list[int]:
    """Where arrays of these types and lengths start in one allocation, and where it ends."""
    sizes = (_aligned(np.dtype(dtype).itemsize * length) for dtype, length in arrays)
    return list(itertools.accumulate(sizes, initial=0))


def _aligned(address: int) -> int:
    return -(-address // _ALIGNMENT) * _ALIGNMENT


def allocate(size: int) -> tuple[int, np.ndarray]:
    """The address of so many bytes, and what must be kept while they are used."""
    memory = np.empty(size + _ALIGNMENT, "uint8")
    return _aligned(assembly.address_of(memory)), memory
