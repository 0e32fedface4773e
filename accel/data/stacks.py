"""Images from any kind of input, a piece at a time, so that a file may be larger than memory."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel._errors import InputError
from accel.backends.threads import on_this_thread, share_out
from accel.data.idx import open_idx, upright
from accel.data.images import image_files, read_image, to_grey

_NPY_START = b"\x93NUMPY"
_IDX_STARTS = (b"\x1f\x8b", *(bytes([0, 0, code]) for code in (8, 9, 11, 12, 13, 14)))
_WORTH_THREADS = 20_000  # pixels
MAX_PIXELS = 200_000_000  # in one image, about what Pillow accepts


@dataclass(frozen=True)
class Stack:
    """`count` grey images of one `size`. `pieces(n)` gives them in order, n at a time."""

    path: Path
    kind: str  # "files", "npy" or "idx"
    count: int
    size: tuple[int, int]
    pieces: Callable[[int], Iterator[np.ndarray]]
    files: Sequence[Path] = ()  # one for each image, if the kind is "files"


def open_stack(path: Path, shape: tuple[int, int] | None) -> Stack:
    """An image, a folder of images, or a .npy or IDX file, known by its content.

    Image files are framed to `shape`; with None they keep their pixels, and must be of one size.
    Arrays are never framed here.
    """
    if path.is_dir():
        return _from_files(path, image_files(path), shape)
    with open(path, "rb") as file:
        start = file.read(len(_NPY_START))
    if start == _NPY_START:
        return _from_npy(path)
    return _from_idx(path) if start.startswith(_IDX_STARTS) else _from_files(path, [path], shape)


def open_stacks(paths: Sequence[Path], shape: tuple[int, int]) -> list[Stack]:
    """`open_stack` of each, with neighbouring image files joined so that they share pieces."""
    stacks: list[Stack] = []
    opened = (open_stack(path, shape) for path in paths)
    for kind, run in itertools.groupby(opened, lambda stack: stack.kind):
        if kind == "files":
            files = [file for stack in run for file in stack.files]
            stacks.append(_from_files(files[0], files, shape))
        else:
            stacks += run
    return stacks


def _from_files(path: Path, files: list[Path], shape: tuple[int, int] | None) -> Stack:
    size = shape or read_image(files[0]).shape[:2]

    def unframed(file: Path) -> np.ndarray:
        image = to_grey(read_image(file))
        if image.shape != size:
            raise InputError(
                f"{file} is {image.shape[0]} x {image.shape[1]} pixels but {files[0]} is "
                f"{size[0]} x {size[1]}; images that are not framed must all have one size"
            )
        return image

    def read(some: list[Path]) -> np.ndarray:
        if shape is None:
            # Small files spend their time in Python, where threads only get in each other's way.
            with on_this_thread() if math.prod(size) < _WORTH_THREADS else nullcontext():
                return np.concatenate(share_out(lambda own: [unframed(f) for f in own], some))
        from accel.data.framing import read_framed  # needs SciPy, which is slow to import

        return read_framed(some, shape)

    def pieces(step: int) -> Iterator[np.ndarray]:
        step = min(step, 256)  # files are slow to read, and progress should show
        return (read(files[start : start + step]) for start in range(0, len(files), step))

    return Stack(path, "files", len(files), (size[0], size[1]), pieces, files)


def _from_npy(path: Path) -> Stack:
    def mapped() -> np.ndarray:
        try:
            return np.load(path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise InputError(
                f"{path} is cut off, damaged or not an array of numbers ({error}); save it again"
            ) from error

    whole = mapped()
    layout = _layout(path, whole.shape, whole.dtype)

    def pieces(step: int) -> Iterator[np.ndarray]:
        for start in range(0, layout[0], step):
            # A mapping of its own for each piece, so that pages already read leave this process.
            yield _grey(path, np.asarray(mapped()).reshape(layout)[start : start + step], start)

    return Stack(path, "npy", layout[0], (layout[1], layout[2]), pieces)


def _from_idx(path: Path) -> Stack:
    with open_idx(path) as (_, shape, dtype):
        layout = _layout(path, shape, dtype)
    count, image_bytes = layout[0], math.prod(layout[1:]) * dtype.itemsize

    def mismatch(held: str) -> InputError:
        return InputError(
            f"{path}: the header describes {count:,} images, but the file holds {held}; "
            "fetch it again"
        )

    def pieces(step: int) -> Iterator[np.ndarray]:
        with open_idx(path) as (file, _, _):
            for start in range(0, count, step):
                needed = min(step, count - start) * image_bytes
                data = file.read(needed)
                if len(data) < needed:
                    raise mismatch(f"only {start + len(data) // image_bytes:,}: it is cut off")
                images = np.frombuffer(data, dtype).reshape(-1, *layout[1:])
                yield _grey(path, upright(path, images), start)
            if file.read(1):  # reaching the end also checks a gzipped file's checksum
                raise mismatch("more than that")

    return Stack(path, "idx", count, (layout[1], layout[2]), pieces)


def _layout(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    """`shape` as (count, height, width), with one more axis for RGB or RGBA."""
    layout = shape
    if len(shape) == 4 and 1 in (shape[3], shape[1]):  # one channel, last or first
        layout = shape[:3] if shape[3] == 1 else (shape[0], *shape[2:])
    elif len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4) and shape[1] > 2 * shape[2]):
        layout = (1, *shape)
    if len(layout) < 3 or layout[3:] not in ((), (3,), (4,)) or 0 in layout:
        raise InputError(
            f"{path} has shape {shape}; need (count, height, width) or (height, width), none of "
            "them 0, with one more axis of 3 or 4 for colour"
        )
    if dtype.kind not in "buif":
        raise InputError(f"{path} has type {dtype}; need booleans, integers or real numbers")
    if layout[1] * layout[2] > MAX_PIXELS:
        raise InputError(f"{path} has shape {shape}; the limit is {MAX_PIXELS:,} pixels an image")
    return layout


def _grey(path: Path, images: np.ndarray, start: int) -> np.ndarray:
    if images.dtype.kind == "f" and not np.isfinite(images).all():
        index = start + np.argmin(np.isfinite(images).reshape(len(images), -1).all(axis=1))
        raise InputError(f"{path}: image {index} holds NaN or infinity; need finite pixels")
    return images if images.ndim == 3 else np.stack([to_grey(image) for image in images])
