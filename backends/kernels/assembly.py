"""What every device does with a kernel: join its stages, and lay out its tiles for a size."""

from collections.abc import Callable, Iterable
from ctypes import addressof, c_char
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from accel.backends.kernels import Kernel, Length

_OF_IMAGE = ("height", "width", "tiles", "image_size", "out_size")
IMAGE_SIZE, OUT_SIZE = map(_OF_IMAGE.index, ("image_size", "out_size"))
_OF_PASS = ("start", "stop", "across", "height", "width", "rows", "columns")

# Tiles are numbered through all the passes. This runs those from `first` to `last`.
_TILES = """
def run_tiles(lane, first, last, layout, {arrays}):
    height = layout[0]
    width = layout[1]
    tiles = layout[2]
"""
_PASS = """
    begin = layout[{start}]
    for tile in range(max(first - begin, 0), min(last, layout[{stop}]) - begin):
        band = tile // layout[{across}]
        top = band * layout[{rows}]
        left = (tile - band * layout[{across}]) * layout[{columns}]
        rows = min(layout[{rows}], layout[{height}] - top)
        columns = min(layout[{columns}], layout[{width}] - left)
"""
_STAGE = """\
        {name}({arguments})
        barrier()
"""


class Program(NamedTuple):
    """For the CPU: a function of int64s, addresses among them, which returns an int64."""

    function: FunctionType
    reorder: bool  # sums may be reordered, so that they vectorise


def barrier() -> None:
    """Wait for the tile's other lanes."""


def pointer(address: int, dtype: type) -> Any:
    """An array with no bounds. Only compiled code can call this."""


def advanced(array: Any, count: int) -> Any:
    """The pointer `count` items further on. Only compiled code can call this."""


def address_of(x: Any) -> int:
    """Of a contiguous array that is not empty."""
    # `ctypes.data` takes as long as a small kernel, but only it serves a read-only array.
    return addressof(c_char.from_buffer(x)) if x.flags.writeable else x.ctypes.data


def array_types(kernel: Kernel, pixel: np.dtype) -> dict[str, np.dtype]:
    """Every array that a stage may name, in the order in which `run_tiles` takes them."""
    declared = {**kernel.constants, **kernel.tables, **kernel.buffers, **kernel.scratch}
    types = {"image": pixel, "out": kernel.out[0]} | {k: v[0] for k, v in declared.items()}
    return {name: np.dtype(dtype) for name, dtype in types.items()}


def _parameters(stage: Any) -> tuple[str, ...]:
    return stage.__code__.co_varnames[: stage.__code__.co_argcount]


def joined(kernel: Kernel, arrays: Iterable[str]) -> FunctionType:
    """`run_tiles(lane, first, last, layout, *arrays)`."""
    source = _TILES.format(arrays=", ".join(arrays))
    names: dict[str, Any] = {}
    for number, each in enumerate(kernel.passes):
        first = len(_OF_IMAGE) + number * len(_OF_PASS)
        source += _PASS.format_map({name: first + k for k, name in enumerate(_OF_PASS)})
        for stage in each.stages:
            name = f"stage_{len(names)}"
            names[name] = stage
            source += _STAGE.format(name=name, arguments=", ".join(_parameters(stage)))
    return defined(source, names)


def defined(source: str, names: dict[str, Any]) -> FunctionType:
    """The one function in `source`, with `names` and the primitives above as its globals."""
    import linecache
    from hashlib import sha256

    file = f"<accel kernel {sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)  # CuPy reads it
    made: dict[str, FunctionType] = {}
    primitives = {each.__name__: each for each in (barrier, pointer, advanced)}
    exec(compile(source, file, "exec"), names | primitives, made)
    return made.popitem()[1]


def layout_size(kernel: Kernel) -> int:
    return len(_OF_IMAGE) + len(kernel.passes) * len(_OF_PASS)


def layout_of(kernel: Kernel, height: Length, width: Length) -> np.ndarray:
    """What `run_tiles` needs to know of a size; for arrays of sizes, a row for each."""
    tilings = [each.tiling(height, width) for each in kernel.passes]
    sizes = height * width * kernel.channels, kernel.out[1](height, width)
    fields, start = [height, width, tilings[0].tiles, *sizes], 0
    for tiling in tilings:
        stop = start + tiling.tiles
        fields += [start, stop, tiling.across, *tiling]
        start = stop
    if isinstance(height, np.ndarray):
        return np.stack(np.broadcast_arrays(*fields), axis=1, dtype="int64")
    return np.array(fields, "int64")


def pass_ranges(layout: np.ndarray) -> list[range]:
    """The tiles of each pass."""
    passes = layout[len(_OF_IMAGE) :].reshape(-1, len(_OF_PASS)).tolist()
    return [range(start, stop) for start, stop, *_ in passes]


def buffer_lengths(kernel: Kernel, height: Length, width: Length) -> list[int]:
    """For arrays of sizes, the greatest of each."""
    lengths = (length(height, width) for _, length in kernel.buffers.values())
    return [int(n.max() if isinstance(n, np.ndarray) else n) for n in lengths]


def values_of(declared: Any, *arguments: Any) -> list[np.ndarray]:
    """A kernel's `constants` or its `tables`, flattened."""
    return [np.asarray(values(*arguments), dtype).ravel() for dtype, values in declared.values()]


def references(function: Any) -> dict[str, Any]:
    """What a function takes from its closure, its module and the built-ins."""
    code, known = function.__code__, function.__builtins__ | function.__globals__
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    found = {name: known[name] for name in code.co_names if name in known}
    return found | dict(zip(code.co_freevars, cells, strict=True))


def rebound(code: Any, names: dict[str, Any]) -> Callable[..., Any]:
    """A function with this code, whose references are `names`."""
    cells = tuple(CellType(names[name]) for name in code.co_freevars)
    outside = {name: value for name, value in names.items() if name not in code.co_freevars}
    return FunctionType(code, outside | {"__name__": __name__}, closure=cells)
