"""The geometry and the orientation bins that both forms of HOG share."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from accel.backends.kernels import Length

# scikit-image's constants: the term that keeps a blank block finite, and L2-Hys's ceiling.
EPSILON = 1e-5
CEILING = 0.2
# Rounding could put a gradient on either side of a bin's edge, or make either of two channels the
# stronger, if they differ by less than this share.
NEAR_TIE = 1e-14


class HogSpec(NamedTuple):
    channels: int
    bins: int
    cell: tuple[int, int]  # in pixels
    block: tuple[int, int]  # in cells
    norm: str
    sqrt: bool
    eight_bit: bool  # gradients are whole numbers within +-255
    work_type: np.dtype
    out_type: np.dtype
    flat: bool

    @property
    def settles_ties(self) -> bool:
        """Whether near ties go as scikit-image's float64 arithmetic sends them."""
        return self.work_type == "float64" and not self.eight_bit

    def cells(self, height: Length, width: Length) -> tuple[Length, Length]:
        return height // self.cell[0], width // self.cell[1]

    def blocks(self, height: Length, width: Length) -> tuple[Length, Length]:
        rows, columns = self.cells(height, width)
        return rows - self.block[0] + 1, columns - self.block[1] + 1

    def out_shape(self, height: Length, width: Length) -> tuple[Length, ...]:
        shape = (*self.blocks(height, width), *self.block, self.bins)
        return (math.prod(shape),) if self.flat else shape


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
def cotangents(bins: int, eight_bit: bool) -> np.ndarray:
    """That of each inner edge of the bins. A gradient has passed an edge when `gx / gy` is no
    greater, so no arctangent is needed.

    For 8-bit images the edge is moved to the first possible gradient in its bin, and a little past:
    such ratios lie 1.5e-5 apart or more, so float32 and a GPU's rough division then decide exactly.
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
        x += 4e-6 * np.abs(x)
    return x / y
