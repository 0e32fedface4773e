"""Direction histograms as a fused kernel, and the geometry that both forms share."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import floor, int32, sqrt

from accel.backends.kernels import Buffer as B
from accel.backends.kernels import Kernel, Length, Pass, Target, Tiling

# The Gaussians' width over the grid's spacing: 2.2 pixels for a 6 x 6 grid on 28 x 28.
_SIGMA_PER_SPACING = 2.2 * 6 / 28
_VECTOR = 8  # the grid's columns are padded to a multiple of this


class DirectionSpec(NamedTuple):
    directions: int
    grid: tuple[int, int]
    out_type: np.dtype
    sigma: float | None = None
    deskew: bool = False

    def out_shape(self, height: Length, width: Length) -> tuple[int, ...]:
        return (math.prod(self.grid) * self.directions,)


@lru_cache(maxsize=512)
def pooling(points: int, length: int, sigma: float | None) -> np.ndarray:
    """The weight of each pixel along one axis, for each point of the grid."""
    spacing = length / points
    centres = (np.arange(points) + 0.5) * spacing - 0.5
    away = (np.arange(length) - centres[:, None]) / (sigma or spacing * _SIGMA_PER_SPACING)
    # The far tails are cut: they would be denormal numbers, which are slow.
    return np.exp(-(away**2) / 2) * (np.abs(away) < 9)


def directions_kernel(target: Target, spec: DirectionSpec) -> Kernel:
    """Each tile pools its votes along its rows. Then each row of the grid pools those."""
    lanes, real, itemsize = min(target.lanes, 64), spec.out_type.type, spec.out_type.itemsize
    directions, (grid_rows, grid_columns) = spec.directions, spec.grid
    points = -(-grid_columns // _VECTOR) * _VECTOR
    team = min(lanes, _VECTOR)
    line, values = directions * points, grid_rows * grid_columns * directions
    # A tile's pixels are framed by their neighbours, and each has two votes and a direction.
    area = max(36, target.tile_bytes // (3 * itemsize + 2))
    tallest = max(1, target.tile_bytes // (line * itemsize))
    widest = area // 6 - 2
    terms = 8 if spec.out_type == "float32" else 20
    eighth, quarter, half = real(math.pi / 4), real(math.pi / 2), real(math.pi)
    fold, per_radian = real(math.tan(math.pi / 8)), real(directions / (2 * math.pi))

    def tiling(height: Length, width: Length) -> Tiling:
        tiles = Tiling.of(height, width, area, widest, margin=2)
        return tiles._replace(rows=np.minimum(tiles.rows, tallest))

    def clear(lane: int, rows: int, columns: int, framed: B, votes: B) -> None:
        for i in range(lane, (rows + 2) * (columns + 2), lanes):
            framed[i] = real(0)
        for i in range(lane, rows * line, lanes):
            votes[i] = real(0)

    def load(
        lane: int, top: int, left: int, rows: int, columns: int, height: int, width: int,
        image: B, framed: B,
    ) -> None:  # fmt: skip
        for r in range(max(top - 1, 0), min(top + rows + 1, height)):
            at = (r - top + 1) * (columns + 2) + 1 - left
            for c in range(max(left - 1, 0) + lane, min(left + columns + 1, width), lanes):
                framed[at + c] = real(image[r * width + c])

    def orient(
        lane: int, rows: int, columns: int,
        framed: B, series: B, lowers: B, to_lower: B, to_upper: B,
    ) -> None:  # fmt: skip
        pitch = columns + 2
        for i in range(lane, rows * pitch - 2, lanes):  # `i` is the top left of a 3 x 3 window
            below = i + 2 * pitch
            middle = framed[i + pitch + 2] - framed[i + pitch]
            gx = (framed[i + 2] - framed[i]) + (framed[below + 2] - framed[below]) + middle + middle
            middle = framed[below + 1] - framed[i + 1]
            gy = (framed[below] - framed[i]) + (framed[below + 2] - framed[i + 2]) + middle + middle
            # The library's arctangent does not vectorise. Within 22.5 degrees, a series is exact.
            small = min(abs(gx), abs(gy))
            large = max(abs(gx), abs(gy))
            folded = small > fold * large
            divisor = small + large if folded else large
            t = (small - large if folded else small) / (divisor if large > real(0) else real(1))
            angle = real(0)
            for k in range(terms):
                angle = angle * (t * t) + series[k]
            angle = angle * t + (eighth if folded else real(0))
            angle = quarter - angle if abs(gy) > abs(gx) else angle
            angle = half - angle if gx < real(0) else angle
            turn = (-angle if gy < real(0) else angle) * per_radian
            lower = floor(turn)
            length = sqrt(gx * gx + gy * gy)
            to_lower[i] = length * (real(1) - (turn - lower))
            to_upper[i] = length * (turn - lower)
            lower = lower + real(directions) if lower < real(0) else lower
            lowers[i] = int32(lower if (lower >= real(0)) & (lower < real(directions)) else real(0))

    def vote(
        lane: int, left: int, rows: int, columns: int,
        lowers: B, to_lower: B, to_upper: B, across: B, votes: B,
    ) -> None:  # fmt: skip
        # A team of lanes owns whole rows. They take turns, so that no addition waits for the last.
        for c in range(columns):
            for r in range(lane // team, rows, lanes // team):
                i = r * (columns + 2) + c
                if to_lower[i] + to_upper[i] != real(0):
                    lower = lowers[i] * points
                    upper = lower + points if lower + points < line else 0
                    first, second = to_lower[i], to_upper[i]
                    for p in range(lane % team, points, team):
                        votes[r * line + lower + p] += first * across[(left + c) * points + p]
                    for p in range(lane % team, points, team):
                        votes[r * line + upper + p] += second * across[(left + c) * points + p]

    def keep(
        lane: int, top: int, left: int, rows: int, height: int, width: int, votes: B, by_row: B
    ) -> None:
        strips = (width + widest - 1) // widest
        strip = left // ((width + strips - 1) // strips)
        for i in range(lane, rows * line, lanes):
            by_row[(strip * height + top) * line + i] = votes[i]

    def pool(lane: int, top: int, height: int, width: int, by_row: B, down: B, sums: B) -> None:
        for i in range(lane, line, lanes):
            sums[i] = real(0)
        for strip in range((width + widest - 1) // widest):
            for r in range(height):
                weight = down[top * height + r]
                for i in range(lane, line, lanes):
                    sums[i] += weight * by_row[(strip * height + r) * line + i]

    def arrange(lane: int, top: int, sums: B, pooled: B, totals: B) -> None:
        for d in range(lane, directions, lanes):
            for p in range(grid_columns):
                pooled[(top * grid_columns + p) * directions + d] = sums[d * points + p]
        if lane == 0:
            total = real(0)
            for i in range(line):
                total += sums[i]
            totals[top] = total

    def write(lane: int, pooled: B, totals: B, out: B) -> None:
        total = real(0)
        for row in range(grid_rows):
            total += totals[row]
        scale = real(1) / total if total != real(0) else real(0)
        for k in range(lane, values, lanes):
            out[k] = sqrt(pooled[k] * scale)

    @lru_cache(maxsize=512)
    def across(width: int, sigma: float | None) -> np.ndarray:
        weights = np.zeros((width, points), real)
        weights[:, :grid_columns] = pooling(grid_columns, width, sigma).T
        return weights

    series = [(-1) ** k / (2 * k + 1) for k in reversed(range(terms))]
    return Kernel(
        passes=[
            Pass([clear, load, orient, vote, keep], tiling),
            Pass([pool, arrange], lambda *size: Tiling(grid_rows, 1, 1, 1)),
            Pass([write]),
        ],
        lanes=lanes,
        out=(real, lambda *size: values),
        scratch={
            "framed": (real, area + 2 * (widest + 2)),
            "lowers": (np.int16, area),
            "to_lower": (real, area),
            "to_upper": (real, area),
            "votes": (real, tallest * line),
            "sums": (real, line),
        },
        buffers={
            "by_row": (real, lambda height, width: -(-width // widest) * height * line),
            "pooled": (real, lambda *size: values),
            "totals": (real, lambda *size: grid_rows),
        },
        constants={"series": (real, lambda sigma: series)},
        tables={
            "down": (real, lambda height, width, sigma: pooling(grid_rows, height, sigma)),
            "across": (real, lambda height, width, sigma: across(width, sigma)),
        },
    )
