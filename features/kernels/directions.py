"""Direction histograms as a fused kernel, and the geometry that both forms share."""

import math
from typing import NamedTuple

import numpy as np

from accel.backends import Buffer as B
from accel.backends import Kernel, Ops

# The Gaussians' width over the grid's spacing: 2.2 pixels for a 6 x 6 grid on 28 x 28.
_SIGMA_PER_SPACING = 2.2 * 6 / 28
_VECTOR = 16
_BAND = 4  # rows that are pooled together


class DirectionSpec(NamedTuple):
    size: tuple[int, int]
    directions: int
    grid: tuple[int, int]
    sigma: float | None
    deskew: bool
    dtype: np.dtype

    def pooling(self, axis: int) -> np.ndarray:
        """The weight of each pixel along one axis, for each point of the grid."""
        points, length = self.grid[axis], self.size[axis]
        spacing = length / points
        centres = (np.arange(points) + 0.5) * spacing - 0.5
        away = (np.arange(length) - centres[:, None]) / (self.sigma or spacing * _SIGMA_PER_SPACING)
        # The far tails are cut: they would be denormal numbers, which are slow.
        return np.exp(-(away**2) / 2) * (np.abs(away) < 9)


def directions_kernel(ops: Ops, spec: DirectionSpec) -> Kernel:
    integer: B = np.int32
    sqrt, size, floor, real = ops.sqrt, ops.abs, ops.floor, spec.dtype.type
    (height, width), directions, (grid_rows, grid_columns) = spec.size, spec.directions, spec.grid
    pitch, values = width + 2, grid_rows * grid_columns * directions
    framed, tall = (height + 2) * pitch, -(-height // _BAND) * _BAND
    line = -(-width // _VECTOR) * _VECTOR
    plane = directions * line
    # A team of lanes divides a line, so one loop over many lines keeps a lane to its columns.
    largest_team = math.gcd(line, 32)
    # `work`: the framed image; each pixel's two votes; a band's votes by direction; pooled sums.
    lower_at, upper_at, band_at = framed, 2 * framed, 3 * framed
    rows_at = band_at + _BAND * plane
    pooled_at = rows_at + grid_rows * plane
    totals_at = pooled_at + values
    # `table`: the weights of rows and of columns, then the arctangent's series.
    terms = 8 if spec.dtype == "float32" else 20
    across_at = grid_rows * tall
    series_at = across_at + grid_columns * line
    eighth, quarter, half = real(math.pi / 4), real(math.pi / 2), real(math.pi)
    fold, per_radian = real(math.tan(math.pi / 8)), real(directions / (2 * math.pi))

    def clear(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for i in range(lane, framed, lanes):
            work[i] = real(0)
        for i in range(lane, pooled_at - band_at, lanes):
            work[band_at + i] = real(0)

    def load(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        team = min(lanes, largest_team)
        for r in range(lane // team, height, lanes // team):
            for c in range(lane % team, width, team):
                work[(r + 1) * pitch + 1 + c] = real(image[r * width + c])

    def orient(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for i in range(lane, height * pitch - 2, lanes):  # `i` is the top left of a 3 x 3 window
            below = i + 2 * pitch
            middle = work[i + pitch + 2] - work[i + pitch]
            gx = (work[i + 2] - work[i]) + (work[below + 2] - work[below]) + middle + middle
            middle = work[below + 1] - work[i + 1]
            gy = (work[below] - work[i]) + (work[below + 2] - work[i + 2]) + middle + middle
            # The library's arctangent does not vectorise. Within 22.5 degrees, a series is exact.
            small = min(size(gx), size(gy))
            large = max(size(gx), size(gy))
            folded = small > fold * large
            divisor = small + large if folded else large
            t = (small - large if folded else small) / (divisor if large > real(0) else real(1))
            angle = real(0)
            for k in range(terms):
                angle = angle * (t * t) + table[series_at + k]
            angle = angle * t + (eighth if folded else real(0))
            angle = quarter - angle if size(gy) > size(gx) else angle
            angle = half - angle if gx < real(0) else angle
            turn = (-angle if gy < real(0) else angle) * per_radian
            lower = floor(turn)
            length = sqrt(gx * gx + gy * gy)
            work[lower_at + i] = length * (real(1) - (turn - lower))
            work[upper_at + i] = length * (turn - lower)
            lower = lower + real(directions) if lower < real(0) else lower
            index[i] = integer(
                lower if (lower >= real(0)) & (lower < real(directions)) else real(0)
            )

    def pool_rows(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # A lane owns the same places in every plane, and casts only the votes that land on them.
        team = min(lanes, largest_team)
        for top in range(0, height, _BAND):
            for r in range(min(_BAND, height - top)):
                for c in range(lane % team, width, team):
                    i = (top + r) * pitch + c
                    first = index[i] * line
                    second = first + line if first + line < plane else first - first
                    if ((first + c) & (lanes - 1)) == lane:
                        work[band_at + r * plane + first + c] = work[lower_at + i]
                    if ((second + c) & (lanes - 1)) == lane:
                        work[band_at + r * plane + second + c] = work[upper_at + i]
            for j in range(lane, plane, lanes):
                for point in range(grid_rows):
                    total = work[rows_at + point * plane + j]
                    for r in range(_BAND):
                        total += table[point * tall + top + r] * work[band_at + r * plane + j]
                    work[rows_at + point * plane + j] = total
                for r in range(_BAND):
                    work[band_at + r * plane + j] = real(0)

    def pool_columns(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        length = integer(table[series_at + terms])  # `line`, hidden from LLVM as in the HOG kernel
        for j in range(lane, grid_rows * directions, lanes):
            at = pooled_at + (j // directions) * grid_columns * directions + j % directions
            all_points = real(0)
            for point in range(grid_columns):
                total = real(0)
                for k in range(length):
                    c = k ^ (lane % largest_team)  # so that a GPU's lanes read different banks
                    total += table[across_at + point * line + c] * work[rows_at + j * line + c]
                work[at + point * directions] = total
                all_points += total
            work[totals_at + j] = all_points

    def write(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        total = real(0)
        for j in range(grid_rows * directions):
            total += work[totals_at + j]
        scale = real(1) / total if total != real(0) else real(0)
        for k in range(lane, values, lanes):
            out[k] = sqrt(work[pooled_at + k] * scale)

    down = np.pad(spec.pooling(0), ((0, 0), (0, tall - height)))
    across = np.pad(spec.pooling(1), ((0, 0), (0, line - width)))
    series = [(-1) ** k / (2 * k + 1) for k in reversed(range(terms))]
    return Kernel(
        stages=(clear, load, orient, pool_rows, pool_columns, write),
        out_shape=(values,),
        out_type=spec.dtype,
        work_type=spec.dtype,
        work_size=totals_at + grid_rows * directions,
        index_size=height * pitch,
        table=np.concatenate([down.ravel(), across.ravel(), series, [line]]),
    )
