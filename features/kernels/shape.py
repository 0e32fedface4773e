"""The shape features as a fused kernel: union-find over runs of pixels."""

import math
from typing import NamedTuple

import numpy as np

from accel.backends import Buffer as B
from accel.backends import Kernel, Ops

INK_SHARE = 0.08  # of the brightest pixel


class ShapeSpec(NamedTuple):
    size: tuple[int, int]
    threshold: float | None
    min_size: int
    work_type: np.dtype

    @property
    def cost(self) -> int:
        """A pixel of the array form, in pixels of HOG's."""
        return 10


def shape_kernel(ops: Ops, spec: ShapeSpec) -> Kernel:
    """The image becomes one line, framed by background, and that line a list of runs. Odd runs are
    ink, even runs are background, and run 0 is outside. Labelling is serial: lane 0 does it."""
    integer: B = np.int32
    real, wide = spec.work_type.type, np.float64
    (height, width), min_size, root_two = spec.size, spec.min_size, wide(math.sqrt(2))
    relative, level = (
        spec.threshold is None,
        real(INK_SHARE if spec.threshold is None else spec.threshold),
    )
    pitch = width + 1
    line = (height + 2) * pitch
    # `index` holds the ink (later each run's parent), where each run starts, and sums per region.
    starts_at, sums_at, runs_at = line, 2 * line + 2, 3 * line + 4

    def _find(index: B, run: B) -> B:
        at = integer(run)
        while index[at] != at:
            index[at] = index[index[at]]
            at = index[at]
        return at

    def _unite(index: B, one: B, other: B) -> None:
        a = find(index, one)
        b = find(index, other)
        index[max(a, b)] = min(a, b)

    def _link(index: B, runs: B, first: B, measuring: B) -> None:
        # Unite each ink run (first = 1) or background run (0) with those that it touches above.
        # When `measuring`, also count the straight and the slanted steps of contour between them.
        above = integer(first)
        for run in range(first, runs, 2):
            left = index[starts_at + run] - pitch
            right = index[starts_at + run + 1] - pitch
            while index[starts_at + above + 1] + first <= left:
                above = integer(above + 2)
            other = above
            while (other < run) & (index[starts_at + min(other, run)] < right + first):
                unite(index, run, other)
                if measuring:
                    start = index[starts_at + other]
                    stop = index[starts_at + other + 1]
                    overlap = min(right, stop) - max(left, start)
                    slanted = 2 if overlap == 0 else integer(start != left) + integer(stop != right)
                    index[sums_at + run + 1] += slanted
                    if overlap > 0:
                        index[sums_at + run] += 4 - 2 * overlap - 2 * slanted
                other = integer(other + 2)

    find, unite, link = map(ops.function, (_find, _unite, _link))

    def column_peaks(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        if relative:
            for c in range(lane, width, lanes):
                work[1 + c] = real(image[c])
            for r in range(1, height):
                for c in range(lane, width, lanes):
                    value = real(image[r * width + c])
                    work[1 + c] = value if (value > work[1 + c]) | (value != value) else work[1 + c]
        for i in range(lane, line, lanes):
            index[i] = 0

    def choose_level(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        if lane == 0:
            peak = real(1)
            if relative:
                peak = work[1]
                for c in range(width):
                    value = work[1 + c]
                    peak = value if (value > peak) | (value != value) else peak
            work[0] = peak * level

    def mark_ink(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        cut = work[0]
        for r in range(height):
            for c in range(lane, width, lanes):
                index[(r + 1) * pitch + 1 + c] = integer(real(image[r * width + c]) > cut)

    def count_regions(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        if lane == 0:
            index[starts_at] = 0
            runs = 1
            for i in range(pitch, line - width):  # no branch: a start is kept by moving past it
                index[starts_at + runs] = i
                runs += index[i] ^ index[i - 1]
            index[starts_at + runs] = line
            index[runs_at] = runs
            for run in range(runs):
                index[run] = run
                index[sums_at + run] = 0
            link(index, runs, 0, False)
            link(index, runs, 1, False)
            area = 0
            for run in range(runs):
                index[run] = index[index[run]]  # a parent comes before its child, so this is a root
                size = index[starts_at + run + 1] - index[starts_at + run]
                index[sums_at + index[run]] += size
                area += size * integer((run % 2 == 0) & (index[run] != 0))
            contours = 0
            for run in range(1, runs):
                contours += integer(index[sums_at + run] >= min_size)
            out[1] = wide(area)
            out[2] = wide(contours)

    def trace_outline(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        if lane == 0:
            runs = 1
            for run in range(2, index[runs_at], 2):  # fill the holes: keep only the gaps outside
                if index[run - 2] == 0:
                    index[starts_at + runs] = index[starts_at + run - 1]
                if index[run] == 0:
                    index[starts_at + runs + 1] = index[starts_at + run]
                    runs += 2
            for run in range(1, runs, 2):
                index[run] = run
                index[sums_at + run] = 2 * (index[starts_at + run + 1] - index[starts_at + run] - 1)
                index[sums_at + run + 1] = 0
            link(index, runs, 1, True)
            longest = wide(0)
            for back in range(2, runs, 2):  # children before parents, so each sum is complete
                run = runs - back
                parent = index[run]
                if parent == run:
                    length = wide(index[sums_at + run]) + root_two * wide(index[sums_at + run + 1])
                    longest = max(longest, length)
                else:
                    index[sums_at + parent] += index[sums_at + run]
                    index[sums_at + parent + 1] += index[sums_at + run + 1]
            out[0] = longest

    return Kernel(
        stages=(column_peaks, choose_level, mark_ink, count_regions, trace_outline),
        out_shape=(3,),
        out_type=np.dtype("float64"),
        work_type=spec.work_type,
        work_size=width + 1,
        index_size=runs_at + 1,
        lanes=32,
    )
