"""Fused kernels: one Python source for each, compiled by Numba for the CPU and by CuPy for CUDA.

A `Kernel` computes one image's result in passes. A pass cuts its work into tiles, and takes each
tile through its stages:

    def stage(lane, rows, columns, image, pixels):
        for i in range(lane, rows * columns, lanes): ...

Tiles run in any order or at once, and all end before the next pass starts. The CPU gives a tile one
lane. CUDA gives it a thread for each lane, and all finish a stage before any starts the next. So
only through `atomic_add` and `compare_and_swap` may two lanes, or two tiles, write to one place.

A stage names the arguments that it needs, from these:

- `lane`, and `tile`, its number within the pass; `tiles`, how many the first pass has;
- `top`, `left`, `rows` and `columns`, the tile's place and size, in the units of its tiling;
- `height` and `width` of the image, in pixels;
- `image` and `out`, flattened, and each array that the kernel declares.

Both compilers must accept a stage. So a variable keeps one type, a literal is cast (`real(0)`), and
comparisons are not chained. A constant may choose between statements (`if`), but not between values
(`a if c else b`). A stage may call plain helpers, `min`, `max`, NumPy's scalar types and the
`PRIMITIVES`.
"""

import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Buffer: TypeAlias = Any
Length: TypeAlias = Any  # a whole number, or an array with one for each of several images
Stage: TypeAlias = Callable[..., None]


def atomic_add(array: Buffer, place: int, value: Any) -> None:
    array[place] += value


def compare_and_swap(array: Buffer, place: int, expected: Any, value: Any) -> Any:
    """Store `value` if the place holds `expected`. Returns what it held."""
    held = array[place]
    if held == expected:
        array[place] = value
    return held


def in_turn() -> None:
    """Mark a loop whose turns each fill vectors of their own. Run side by side, they would have to
    gather their operands."""


# Each compiler has its own function of the same name.
PRIMITIVES = (abs, np.sqrt, np.floor, np.hypot, np.arctan2, atomic_add, compare_and_swap, in_turn)


class Target(NamedTuple):
    """What a device offers one tile."""

    lanes: int  # at most; a power of two
    tile_bytes: int  # the scratch to aim for


class Tiling(NamedTuple):
    """`height` x `width` items, in tiles of `rows` x `columns`."""

    height: Length
    width: Length
    rows: Length
    columns: Length

    @classmethod
    def of(cls, height: Length, width: Length, area: int, widest: int, margin: int = 0) -> "Tiling":
        """Tiles of even size and of at most `area` items, with `margin` more to each row."""
        columns = _even_share(width, widest)
        return cls(height, width, _even_share(height, area // (columns + margin)), columns)

    @property
    def across(self) -> Length:
        return -(-self.width // self.columns)

    @property
    def tiles(self) -> Length:
        return -(-self.height // self.rows) * self.across


def _even_share(total: Length, most: Length) -> Length:
    return -(-total // -(-total // most))


def one_tile(height: Length, width: Length) -> Tiling:
    return Tiling(height, width, height, width)


class Pass(NamedTuple):
    stages: Sequence[Stage]
    tiling: Callable[[Length, Length], Tiling] = one_tile  # from the image's height and width


class Kernel(NamedTuple):
    """Each array is declared by its name, with its type and what is given below."""

    passes: Sequence[Pass]
    lanes: int
    out: tuple[Any, Callable[[Length, Length], Length]]  # its length, from height and width
    # For the stages of one tile, uninitialised: a length. On CUDA this is shared memory.
    scratch: Mapping[str, tuple[Any, int]] = {}
    # For the passes over one image, uninitialised: a length, from height and width.
    buffers: Mapping[str, tuple[Any, Callable[[Length, Length], Length]]] = {}
    # Read-only: the values, from the step's arguments.
    constants: Mapping[str, tuple[Any, Callable[..., Any]]] = {}
    # Read-only: the values, from height, width and the step's arguments.
    tables: Mapping[str, tuple[Any, Callable[..., Any]]] = {}
    channels: int = 1


class Step(NamedTuple):
    """A kernel is compiled for its `options` and its pixels' type, and given `arguments`."""

    factory: Callable[[Target, Any], Kernel]
    options: Hashable
    arguments: tuple[Hashable, ...] = ()


class Feature(NamedTuple):
    """A function of images in its two forms, each of which gives a flat row for an image."""

    array_form: Callable[..., Any]  # of the backend, `spec` and a block of images
    spec: Any  # with the result's `out_type`, and its `out_shape(height, width)`
    bytes_per_pixel: int  # the array form's working memory
    steps: tuple[Step, ...]  # each takes the result of the one before
    cost: int = 1  # a pixel of the array form, in pixels of HOG's

    def flat_shape(self, images: Any) -> tuple[int, int]:
        return len(images), math.prod(self.spec.out_shape(*images.shape[1:3]))


class Computed(NamedTuple):
    values: Any
    finite: bool = False  # known to hold no NaN or infinity; the CPU sees that as it writes


def enabled() -> bool:
    return os.environ.get("ACCEL_KERNELS") != "0"


def takes(pixel: np.dtype) -> bool:
    """Whether kernels may serve. The compilers lack float16, bfloat16 and narrower floats."""
    return enabled() and (pixel.kind in "bui" or pixel in ("float32", "float64"))
