"""The geometry and the orientation bins that both forms of HOG share."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

# scikit-image's constants: the term that keeps a blank block finite, and L2-Hys's ceiling.
EPSILON = 1e-5
CEILING = 0.2


class HogSpec(NamedTuple):
    size: tuple[int, int]
    channels: int
    bins: int
    cell: tuple[int, int]  # in pixels
    block: tuple[int, int]  # in cells
    norm: str
    sqrt: bool
    eight_bit: bool  # gradients are whole numbers within +-255
    work_type: np.dtype
    out_type: np.dtype

    @property
    def cells(self) -> tuple[int, int]:
        return self.size[0] // self.cell[0], self.size[1] // self.cell[1]

    @property
    def out_shape(self) -> tuple[int, ...]:
        rows, columns = self.cells
        return (rows - self.block[0] + 1, columns - self.block[1] + 1, *self.block, self.bins)


@lru_cache(maxsize=64)
def bin_edges(bins: int, eight_bit: bool) -> np.ndarray:
    """A direction (x, y) for each inner edge of the bins.

    A gradient turned into the upper half-plane has passed an edge when `gy * x >= gx * y`, so no
    arctangent is needed. For 8-bit images the direction is that of the first possible gradient
    in the bin: the products are then whole numbers, and the comparison is exact.
    """
    # scikit-image rounds its edges to float32, and that decides the side of a gradient on one.
    degrees = (np.float32(180 / bins) * np.arange(1, bins, dtype="float32")).astype("float64")
    x, y = np.cos(np.deg2rad(degrees)), np.sin(np.deg2rad(degrees))
    for angle, direction in ((45, (1, 1)), (90, (0, 1)), (135, (-1, 1))):
        x[degrees == angle], y[degrees == angle] = direction
    if eight_bit:
        gy = np.tile(np.arange(1.0, 256.0), 2)
        gx = np.clip(np.floor((x / y)[:, None] * gy) + np.repeat([0, 1], 255), -255, 255)
        angles = np.rad2deg(np.arctan2(gy, gx))
        first = np.argmin(np.where(angles >= degrees[:, None], angles, np.inf), axis=1)
        x, y = gx[np.arange(bins - 1), first], gy[first]
    return np.stack([x, y], axis=1)
