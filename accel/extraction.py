"""A table of named features, computed piece by piece."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from accel import features
from accel._errors import InputError

FEATURES = ("shape", "moments", "hu", "hog", "directions")
MAX_COLUMNS = 1_000_000
_PIECE_BYTES = 24 << 20
MOMENTS = ((2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))


@dataclass(frozen=True)
class Recipe:
    """Which features make a row, in order, and their settings."""

    names: tuple[str, ...]
    deskew: bool = False
    orientations: int = 9
    cell: int = 4
    block: int = 2
    block_norm: str = "L2-Hys"

    def __post_init__(self) -> None:
        if not self.names or len(set(self.names) & set(FEATURES)) < len(self.names):
            raise InputError(
                f"features are {','.join(self.names)!r}; need some of {', '.join(FEATURES)}, "
                "each once, with commas between"
            )

    @property
    def dtype(self) -> np.dtype:
        """Moments need float64 for their range and their digits; the others do not."""
        return np.dtype("float64" if {"moments", "hu"} & set(self.names) else "float32")

    def columns(self, size: tuple[int, int]) -> list[str]:
        return [column for name in self.names for column in self._columns(name, size)]

    def _columns(self, name: str, size: tuple[int, int]) -> list[str]:
        if name == "shape":
            return list(features.Shape._fields)
        if name == "moments":
            return [f"moment_{p}{q}" for p, q in MOMENTS]
        if name == "hu":
            return [f"hu_{k}" for k in range(1, 8)]
        if name == "directions":
            width = features.direction_histograms(np.empty((0, *size), "uint8")).shape[1]
            return [f"direction_{k}" for k in range(width)]
        blocks = [side // self.cell - self.block + 1 for side in size]
        axes = (*blocks, self.block, self.block, self.orientations)
        settings = f"cells of {self.cell} pixels in blocks of {self.block}"
        if min(blocks) < 1:
            raise InputError(
                f"images are {size[0]} x {size[1]} pixels, but HOG with {settings} needs "
                f"{self.cell * self.block} each way; use smaller cells or blocks"
            )
        if math.prod(axes) > MAX_COLUMNS:
            raise InputError(
                f"HOG of {size[0]} x {size[1]} pixels with {settings} has {math.prod(axes):,} "
                f"columns, and the limit is {MAX_COLUMNS:,}; use larger cells. (A file of many "
                "images needs the shape (count, height, width).)"
            )
        return ["hog_" + "_".join(map(str, at)) for at in itertools.product(*map(range, axes))]

    def rows(self, images: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """One row for each of the images `(count, height, width)`."""
        images = features.deskew(images) if self.deskew else images
        if self.names == ("hog",) and out is not None and images.dtype.itemsize < 8:
            return self._hog(images, out)  # float32 already, so written in place
        parts = [self._part(name, images) for name in self.names]
        if out is None:
            out = np.empty((len(images), sum(part.shape[1] for part in parts)), self.dtype)
        return np.concatenate(parts, axis=1, out=out)

    def _part(self, name: str, images: np.ndarray) -> np.ndarray:
        if name == "shape":
            return np.stack(features.shape_features(images), axis=1)
        if name == "moments":
            return features.normalized_moments(images)[(slice(None), *np.transpose(MOMENTS))]
        if name == "hu":
            return features.hu_moments(images)
        if name == "directions":
            return features.direction_histograms(images, deskew=not self.deskew)  # once
        return self._hog(images)

    def _hog(self, images: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        cell, block = (self.cell, self.cell), (self.block, self.block)
        return features.hog(images, self.orientations, cell, block, self.block_norm, out=out)

    def piece_rows(self, size: tuple[int, int], width: int) -> int:
        """How many images to take at a time, for rows of `width` values."""
        return max(1, _PIECE_BYTES // (4 * math.prod(size) + width * self.dtype.itemsize))


def rows_by_piece(recipe: Recipe, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The rows of each piece. Two buffers take turns, so that one can be written out while the
    other is filled: a result lasts until the next but one is asked for."""
    buffers: deque[np.ndarray] = deque(maxlen=2)
    for images in pieces:
        free = len(buffers) == 2 and len(buffers[0]) == len(images)
        buffers.append(recipe.rows(images, buffers[0] if free else None))
        yield buffers[-1]
