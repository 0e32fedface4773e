"""Deskewing as a fused kernel."""

from typing import NamedTuple

import numpy as np
from numpy import float64, floor, int32

from accel.backends.kernels import Buffer as B
from accel.backends.kernels import Kernel, Length, Pass, Target, Tiling
from accel.features.kernels.moments import COLUMN, MASS, ROW, centroid_kernel

# Ink whose rows vary less than this (in square pixels) lies on one row, and has no slant.
FLAT = 1e-9
_COVARIANCE, _ROW_SPREAD = 4, 6  # the moments 11 and 20, among those of order 2
_TALLEST = 64


class DeskewSpec(NamedTuple):
    out_type: np.dtype

    def out_shape(self, height: Length, width: Length) -> tuple[Length, ...]:
        return height, width


def deskew_kernel(target: Target, spec: DeskewSpec) -> Kernel:
    kernel, real = centroid_kernel(target, 2), spec.out_type.type
    lanes = kernel.lanes
    widest = max(4, target.tile_bytes // (4 * lanes))

    def aim(
        lane: int, top: int, rows: int, height: int, width: int,
        centre: B, moments: B, shifts: B, weights: B,
    ) -> None:  # fmt: skip
        # The whole and the fractional part of each row's shift; last, those of the shift down.
        blank, spread = centre[MASS] == float64(0), moments[_ROW_SPREAD]
        slanted = abs(spread) > float64(FLAT) * abs(centre[MASS])
        slant = moments[_COVARIANCE] / spread if slanted else float64(0)
        middle = float64(height - 1) / float64(2)
        across = float64(0) if blank else centre[COLUMN] - float64(width - 1) / float64(2)
        down = float64(0) if blank else centre[ROW] - middle
        beyond = float64(height + width)
        for r in range(lane, rows + 1, lanes):
            shift = across + slant * (float64(int32(top + r)) - middle) if r < rows else down
            whole = floor(shift)
            weights[r] = shift - whole
            shifts[r] = int32(whole if abs(whole) <= beyond else beyond)

    def clear(
        lane: int, top: int, left: int, rows: int, columns: int, width: int, weights: B, out: B
    ) -> None:
        outside = weights[rows] * real(0)  # or NaN, if the image is spoiled
        for run in range(1 if columns == width else rows):
            for i in range(lane, rows * width if columns == width else columns, lanes):
                out[(top + run) * width + left + i] = outside

    def sample(
        lane: int, top: int, left: int, rows: int, columns: int, height: int, width: int,
        image: B, shifts: B, weights: B, out: B,
    ) -> None:  # fmt: skip
        below = weights[rows]
        for r in range(rows):
            source = top + r + shifts[rows]
            upper = real(1) - below if (source >= 0) & (source < height) else real(0)
            lower = below if (source >= -1) & (source < height - 1) else real(0)
            upper_at = min(max(source, 0), height - 1) * width
            lower_at = min(max(source + 1, 0), height - 1) * width
            right, shift = weights[r], shifts[r]
            to = (top + r) * width
            # Both taps lie inside the image from `begin` to `end`, and one does just beyond each.
            begin, end = max(left, -shift), min(left + columns, width - 1 - shift)
            for c in range(begin + lane, end, lanes):
                at = c + shift
                here = upper * real(image[upper_at + at]) + lower * real(image[lower_at + at])
                at += 1
                there = upper * real(image[upper_at + at]) + lower * real(image[lower_at + at])
                out[to + c] = here + right * (there - here)
            if (lane == 0) & (-1 - shift >= left) & (-1 - shift < left + columns):
                there = upper * real(image[upper_at]) + lower * real(image[lower_at])
                out[to - 1 - shift] = right * there
            if (lane == 0) & (width - 1 - shift >= left) & (width - 1 - shift < left + columns):
                at = width - 1
                here = upper * real(image[upper_at + at]) + lower * real(image[lower_at + at])
                out[to + at - shift] = here - right * here

    def tiling(height: Length, width: Length) -> Tiling:
        tiles = Tiling.of(height, width, area=_TALLEST * widest, widest=widest)
        return tiles._replace(rows=np.minimum(height, _TALLEST))

    of_rows = {"shifts": (int32, _TALLEST + 1), "weights": (real, _TALLEST + 1)}
    return kernel._replace(
        passes=[*kernel.passes, Pass([aim, clear, sample], tiling)],
        out=(real, lambda height, width: height * width),
        scratch={**kernel.scratch, **of_rows},
    )
