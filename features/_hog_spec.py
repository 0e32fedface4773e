"""The geometry and the orientation bins that both forms of HOG share."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

# scikit-image's constants: the term that keeps a blank block finite, and L2-Hys's ceiling.
EPSILON = 1e-5
CEILING = 0.2
# Rounding could put a gradient on either side of a bin's edge, or make either of two channels the
# stronger, if they differ by less than this share.
NEAR_TIE = 1e-14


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
    def settles_ties(self) -> bool:
        """Whether near ties go as scikit-image's float64 arithmetic sends them."""
        return self.work_type == "float64" and not self.eight_bit

    @property
    def cells(self) -> tuple[int, int]:
        return self.size[0] // self.cell[0], self.size[1] // self.cell[1]

    @property
    def out_shape(self) -> tuple[int, ...]:
        rows, columns = self.cells
        return (rows - self.block[0] + 1, columns - self.block[1] + 1, *self.block, self.bins)


def _edge_degrees(bins: int) -> np.ndarray:
    """The bins' inner edges. scikit-image rounds them to float32, which decides ties."""
    return (np.float32(180 / bins) * np.arange(1, bins, dtype="float32")).astype("float64")


@lru_cache(maxsize=64)
def angle_steps(bins: int) -> np.ndarray:
    """The `2 * (bins + 1)` rising angles, from -π to π, at which scikit-image's bin changes.

    It bins `degrees(angle) % 180`. So an angle that has passed k of these is in bin
    `k % (bins + 1)`, where "bin" `bins` lies past the last edge and casts no vote: a tiny negative
    angle rounds to 180. Comparing angles needs no arithmetic that a compiler could reorder.
    """
    edges = np.append(_edge_degrees(bins), 180)
    steps = []
    for turn, ends, start in ((180, edges, -np.pi), (0, np.append(edges, 180), 0.0)):
        below, above = np.full(len(ends), start), np.full(len(ends), start + np.pi)
        for _ in range(120):  # bisection, down to neighbouring floats
            middle = (below + above) / 2
            passed = np.rad2deg(middle) + turn >= ends
            below, above = np.where(passed, below, middle), np.where(passed, middle, above)
        steps.append(above)
    return np.concatenate([steps[0], [0.0], steps[1]])


@lru_cache(maxsize=64)
def bin_edges(bins: int, eight_bit: bool) -> np.ndarray:
    """A direction (x, y) for each inner edge of the bins.

    A gradient turned into the upper half-plane has passed an edge when `gy * x >= gx * y`, so no
    arctangent is needed. For 8-bit images the direction is that of the first possible gradient
    in the bin: the products are then whole numbers, and the comparison is exact.
    """
    degrees = _edge_degrees(bins)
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
