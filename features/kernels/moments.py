"""Moments about the centroid as a fused kernel. Deskewing starts with the same passes."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float64, int32, sqrt

from accel.backends.kernels import Buffer as B
from accel.backends.kernels import Kernel, Length, Pass, Target, Tiling

MASS, ROW, COLUMN = range(3)  # the places in `centre`
# Where Hu's invariants find the moments 20, 11, 02, 30, 21, 12 and 03, among those of order 3.
HU_PLACES = _20, _11, _02, _30, _21, _12, _03 = 8, 5, 2, 12, 9, 6, 3


class MomentSpec(NamedTuple):
    order: int
    kind: str
    out_type: np.dtype

    def out_shape(self, height: Length, width: Length) -> tuple[int, ...]:
        return (7,) if self.kind == "hu" else (self.order + 1, self.order + 1)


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


def centroid_kernel(target: Target, order: int, raw: bool = False) -> Kernel:
    """The start of a kernel, which leaves the buffers `centre` and `moments`.

    The moment (p, q) is at `p * (order + 1) + q`; where `p + q > order` it is zero. With `raw`,
    all are kept, and are about the origin.
    """
    lanes, side = min(target.lanes, 32), order + 1
    powers = max(side, 2)
    widest = max(4, target.tile_bytes // (8 * max(powers, 8)) // (1 if lanes == 1 else 4))
    highest = 2 * order if raw else order

    def tiling(height: Length, width: Length) -> Tiling:
        return Tiling.of(height, width, area=64 * widest, widest=widest)

    # `sums` has a row of column sums for each power. A lane owns whole columns, so the inner loops
    # run along the image's rows. Four rows at a time share each update; any left over come singly.
    def sum_columns(
        lane: int, top: int, left: int, rows: int, columns: int, width: int, image: B, sums: B
    ) -> None:
        for c in range(lane, columns, lanes):
            sums[c] = float64(0)
            sums[widest + c] = float64(0)
        for r in range(top, top + rows - 3, 4):
            at = r * width + left
            for c in range(lane, columns, lanes):
                last = float64(image[at + 3 * width + c])
                two = last + float64(image[at + 2 * width + c])
                three = two + float64(image[at + width + c])
                four = three + float64(image[at + c])
                sums[c] += four
                sums[widest + c] += four * float64(r) + (last + two + three)
        for r in range(top + rows // 4 * 4, top + rows):
            for c in range(lane, columns, lanes):
                value = float64(image[r * width + left + c])
                sums[c] += value
                sums[widest + c] += value * float64(r)

    def sum_tile(lane: int, tile: int, left: int, columns: int, sums: B, tile_centres: B) -> None:
        if lane == 0:
            mass = float64(0)
            row = float64(0)
            column = float64(0)
            for c in range(columns):
                mass += sums[c]
                row += sums[widest + c]
                column += sums[c] * float64(int32(left + c))
            tile_centres[3 * tile + MASS] = mass
            tile_centres[3 * tile + ROW] = row
            tile_centres[3 * tile + COLUMN] = column

    def locate(lane: int, tiles: int, tile_centres: B, centre: B) -> None:
        if lane == 0:
            mass = float64(0)
            row = float64(0)
            column = float64(0)
            for tile in range(tiles):
                mass += tile_centres[3 * tile + MASS]
                row += tile_centres[3 * tile + ROW]
                column += tile_centres[3 * tile + COLUMN]
            centre[MASS] = mass
            centre[ROW] = row / mass if mass != float64(0) else float64(0)
            centre[COLUMN] = column / mass if mass != float64(0) else float64(0)

    def sum_powers(
        lane: int, top: int, left: int, rows: int, columns: int, width: int,
        image: B, centre: B, sums: B,
    ) -> None:  # fmt: skip
        origin = float64(0)
        if not raw:
            origin = centre[ROW]
        for c in range(lane, columns, lanes):
            for p in range(side):
                sums[p * widest + c] = float64(0)
        for r in range(top, top + rows - 3, 4):
            at, offset = r * width + left, float64(r) - origin
            for c in range(lane, columns, lanes):
                one = float64(image[at + c])
                two = float64(image[at + width + c])
                three = float64(image[at + 2 * width + c])
                four = float64(image[at + 3 * width + c])
                for p in range(side):
                    sums[p * widest + c] += (one + two) + (three + four)
                    one *= offset
                    two *= offset + float64(1)
                    three *= offset + float64(2)
                    four *= offset + float64(3)
        for r in range(top + rows // 4 * 4, top + rows):
            for c in range(lane, columns, lanes):
                one = float64(image[r * width + left + c])
                for p in range(side):
                    sums[p * widest + c] += one
                    one *= float64(r) - origin

    def combine(
        lane: int, tile: int, left: int, columns: int, centre: B, sums: B, tile_moments: B
    ) -> None:
        # Each lane takes one power of the row, and raises its sums a power of the column at a time.
        origin = float64(0)
        if not raw:
            origin = centre[COLUMN]
        for p in range(lane, side, lanes):
            for q in range(side):
                total = float64(0)
                if p + q <= highest:
                    for c in range(columns):
                        value = sums[p * widest + c]
                        total += value
                        sums[p * widest + c] = value * (float64(int32(left + c)) - origin)
                tile_moments[(tile * side + p) * side + q] = total

    def gather(lane: int, tiles: int, tile_moments: B, centre: B, moments: B) -> None:
        for k in range(lane, side * side, lanes):
            moments[k] = float64(0)
        weighs = True
        if not raw:
            weighs = centre[MASS] != float64(0)
        if weighs:
            for tile in range(tiles):
                for k in range(lane, side * side, lanes):
                    moments[k] += tile_moments[tile * side * side + k]

    centring = [Pass([sum_columns, sum_tile], tiling), Pass([locate])]
    return Kernel(
        passes=[*centring * (not raw), Pass([sum_powers, combine], tiling), Pass([gather])],
        lanes=lanes,
        out=(float64, lambda *size: side * side),
        scratch={"sums": (float64, powers * widest)},
        buffers={
            "tile_centres": (float64, lambda *size: 3 * tiling(*size).tiles),
            "tile_moments": (float64, lambda *size: side * side * tiling(*size).tiles),
            "centre": (float64, lambda *size: 3),
            "moments": (float64, lambda *size: side * side),
        },
    )


def moments_kernel(target: Target, spec: MomentSpec) -> Kernel:
    order, side, normalised = spec.order, spec.order + 1, spec.kind == "normalized"
    kernel = centroid_kernel(target, order, spec.kind == "raw")
    lanes = kernel.lanes

    def write(lane: int, moments: B, centre: B, out: B) -> None:
        for k in range(lane, side * side, lanes):
            value = moments[k]
            if normalised:
                degree = k // side + k % side
                if (degree < 2) | (degree > order) | (centre[MASS] == float64(0)):
                    value = float64(0)
                else:
                    for _ in range(degree // 2 + 1):
                        value /= centre[MASS]
                    if degree % 2 == 1:
                        value /= sqrt(centre[MASS])
            out[k] = value

    def write_hu(lane: int, moments: B, centre: B, out: B) -> None:
        if lane == 0:
            mass = centre[MASS] if centre[MASS] != float64(0) else float64(1)
            second = float64(1) / (mass * mass)
            third = second / sqrt(mass)
            out[0], out[1], out[2], out[3], out[4], out[5], out[6] = hu_invariants(
                moments[_20] * second,
                moments[_11] * second,
                moments[_02] * second,
                moments[_30] * third,
                moments[_21] * third,
                moments[_12] * third,
                moments[_03] * third,
            )

    *earlier, last = kernel.passes
    return kernel._replace(
        passes=[*earlier, Pass([*last.stages, write_hu if spec.kind == "hu" else write])],
        out=(spec.out_type, lambda *size: 7 if spec.kind == "hu" else side * side),
    )
