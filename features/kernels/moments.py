"""Moments about the centroid as a fused kernel. Deskewing starts with the same stages."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Buffer as B
from accel.backends import Kernel, Ops
from accel.backends.kernels import Stage


class MomentSpec(NamedTuple):
    size: tuple[int, int]
    order: int
    kind: str


def hu_invariants(n20: Any, n11: Any, n02: Any, n30: Any, n21: Any, n12: Any, n03: Any) -> Any:
    """Hu's seven from normalised moments, which may be arrays or a kernel's scalars."""
    a = n30 + n12
    b = n21 + n03
    c = n30 - 3 * n12
    d = 3 * n21 - n03
    e = n20 - n02
    u = a * (a * a - 3 * b * b)
    v = b * (3 * a * a - b * b)
    sixth = e * (a * a - b * b) + 4 * n11 * a * b
    return (
        n20 + n02,
        e * e + 4 * n11 * n11,
        c * c + d * d,
        a * a + b * b,
        c * u + d * v,
        sixth,
        d * u - c * v,
    )


def centroid_stages(
    size: tuple[int, int], order: int, raw: bool = False
) -> tuple[list[Stage], int]:
    """Stages that leave central moments in `work`, and the room that they take.

    `work[0:3]` is the mass and the centroid's row and column. The moment (p, q) follows at
    `3 + p * (order + 1) + q`; where `p + q > order` it is zero. With `raw`, all are kept, and are
    about the origin.
    """
    (height, width), side, real = size, order + 1, np.float64
    sums_at = 3 + side * side  # one row of column sums for each power of the row
    room = sums_at + max(side, 2) * width

    # Four rows at a time share each update of the sums; any left over come singly.
    banded = height // 4 * 4
    lowest, highest = (0, 2 * order) if raw else (1, order)

    # A lane owns whole columns, so the inner loops run along the rows of the image.
    def sum_columns(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for c in range(lane, width, lanes):
            work[sums_at + c] = real(0)
            work[sums_at + width + c] = real(0)
        for r in range(0, banded, 4):
            for c in range(lane, width, lanes):
                last = real(image[(r + 3) * width + c])
                two = last + real(image[(r + 2) * width + c])
                three = two + real(image[(r + 1) * width + c])
                four = three + real(image[r * width + c])
                work[sums_at + c] += four
                work[sums_at + width + c] += four * real(r) + (last + two + three)
        for r in range(banded, height):
            for c in range(lane, width, lanes):
                value = real(image[r * width + c])
                work[sums_at + c] += value
                work[sums_at + width + c] += value * real(r)

    def at_origin(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for k in range(lane, 3, lanes):
            work[k] = real(k == 0)

    def locate(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        if lane == 0:
            mass = real(0)
            row = real(0)
            column = real(0)
            for c in range(width):
                mass += work[sums_at + c]
                row += work[sums_at + width + c]
                column += work[sums_at + c] * real(c)
            work[0] = mass
            work[1] = row / mass if mass != real(0) else real(0)
            work[2] = column / mass if mass != real(0) else real(0)

    def sum_powers(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        centre = work[1]
        for p in range(lowest, side):
            for c in range(lane, width, lanes):
                work[sums_at + p * width + c] = real(0)
        for r in range(0, banded, 4):
            offset = real(r) - centre
            for c in range(lane, width, lanes):
                one = real(image[r * width + c])
                two = real(image[(r + 1) * width + c])
                three = real(image[(r + 2) * width + c])
                four = real(image[(r + 3) * width + c])
                for p in range(side):
                    if p >= lowest:
                        work[sums_at + p * width + c] += (one + two) + (three + four)
                    one *= offset
                    two *= offset + real(1)
                    three *= offset + real(2)
                    four *= offset + real(3)
        for r in range(banded, height):
            for c in range(lane, width, lanes):
                one = real(image[r * width + c])
                for p in range(side):
                    if p >= lowest:
                        work[sums_at + p * width + c] += one
                    one *= real(r) - centre

    def combine(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # Each lane takes one power of the row, and raises its sums a power of the column at a time.
        for p in range(lane, side, lanes):
            for q in range(side):
                total = real(0)
                if (p + q <= highest) & (work[0] != real(0)):
                    centre = work[2]
                    for c in range(width):
                        value = work[sums_at + p * width + c]
                        total += value
                        work[sums_at + p * width + c] = value * (real(c) - centre)
                work[3 + p * side + q] = total

    return [*([at_origin] if raw else [sum_columns, locate]), sum_powers, combine], room


def moments_kernel(ops: Ops, spec: MomentSpec) -> Kernel:
    sqrt, real, side, invariants = ops.sqrt, np.float64, spec.order + 1, ops.function(hu_invariants)
    order, normalised = spec.order, spec.kind == "normalized"
    stages, room = centroid_stages(spec.size, spec.order, spec.kind == "raw")

    def write(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for k in range(lane, side * side, lanes):
            value = work[3 + k]
            if normalised:
                degree = k // side + k % side
                if (degree < 2) | (degree > order) | (work[0] == real(0)):
                    value = real(0)
                else:
                    for _ in range(degree // 2 + 1):
                        value /= work[0]
                    if degree % 2 == 1:
                        value /= sqrt(work[0])
            out[k] = value

    def write_hu(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        if lane == 0:
            mass = work[0] if work[0] != real(0) else real(1)
            second = real(1) / (mass * mass)
            third = second / sqrt(mass)
            h1, h2, h3, h4, h5, h6, h7 = invariants(
                work[11] * second,
                work[8] * second,
                work[5] * second,
                work[15] * third,
                work[12] * third,
                work[9] * third,
                work[6] * third,
            )
            out[0] = h1
            out[1] = h2
            out[2] = h3
            out[3] = h4
            out[4] = h5
            out[5] = h6
            out[6] = h7

    return Kernel(
        stages=[*stages, write_hu if spec.kind == "hu" else write],
        out_shape=(7 if spec.kind == "hu" else side * side,),
        out_type=np.dtype(real),
        work_type=np.dtype(real),
        work_size=room,
        lanes=32,
    )
