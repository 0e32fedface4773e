"""Deskewing as a fused kernel."""

from typing import NamedTuple

import numpy as np

from accel.backends import Buffer as B
from accel.backends import Kernel, Ops
from accel.features.kernels.moments import centroid_stages

# Ink whose rows vary less than this (in square pixels) lies on one row, and has no slant.
FLAT = 1e-9


class DeskewSpec(NamedTuple):
    size: tuple[int, int]
    out_type: np.dtype


def deskew_kernel(ops: Ops, spec: DeskewSpec) -> Kernel:
    floor, size = ops.floor, ops.abs
    real, narrow, integer = np.float64, spec.out_type.type, np.int32
    (height, width), flat = spec.size, real(FLAT)
    middle_row, middle_column = real((height - 1) / 2), real((width - 1) / 2)
    stages, weights_at = centroid_stages(spec.size, 2)

    def aim(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # The whole and the fractional part of each row's shift; last, those of the shift down.
        blank = work[0] == real(0)
        slant = work[7] / work[9] if size(work[9]) > flat * size(work[0]) else real(0)
        across = real(0) if blank else work[2] - middle_column
        down = real(0) if blank else work[1] - middle_row
        for r in range(lane, height + 1, lanes):
            shift = across + slant * (real(r) - middle_row) if r < height else down
            start = floor(shift)
            work[weights_at + r] = shift - start
            index[r] = integer(
                start if size(start) <= real(height + width) else real(height + width)
            )

    def sample(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        below = narrow(work[weights_at + height])
        for r in range(height):
            top = r + index[height]
            upper = narrow(1) - below if (top >= 0) & (top < height) else narrow(0)
            lower = below if (top >= -1) & (top < height - 1) else narrow(0)
            upper_at = min(max(top, 0), height - 1) * width
            lower_at = min(max(top + 1, 0), height - 1) * width
            right = narrow(work[weights_at + r])
            start = index[r]
            for c in range(lane, width, lanes):
                at = c + start
                here = narrow(0)
                there = narrow(0)
                if (at >= 0) & (at < width):
                    here = upper * narrow(image[upper_at + at]) + lower * narrow(
                        image[lower_at + at]
                    )
                if (at >= -1) & (at < width - 1):
                    there = upper * narrow(image[upper_at + at + 1]) + lower * narrow(
                        image[lower_at + at + 1]
                    )
                out[r * width + c] = here + right * (there - here)

    return Kernel(
        stages=[*stages, aim, sample],
        out_shape=(height * width,),
        out_type=spec.out_type,
        work_type=np.dtype(real),
        work_size=weights_at + height + 1,
        index_size=height + 1,
        lanes=32,
    )
