"""The shape features as a fused kernel: union-find over runs of pixels, with a lane to each row."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float64, floor, int32, uint32

from accel.backends.kernels import Buffer as B
from accel.backends.kernels import (
    Kernel,
    Length,
    Pass,
    Target,
    Tiling,
    atomic_add,
    compare_and_swap,
)

INK_SHARE = 0.08  # of the brightest pixel
_ROOT_TWO = float64(math.sqrt(2))
_SLOTS = 32  # running maxima, side by side so that they vectorise
_WORD = 32  # pixels whose ink is packed into the bits of one number
# Times a power of two, this has a pattern of its own in its top five bits.
_DE_BRUIJN = uint32(0x077CB531)
_BIT_PLACES = np.argsort(_DE_BRUIJN << np.arange(_WORD, dtype=uint32) >> uint32(27))
# What is kept of each run. The last three count for a whole region, at its root.
_START, _PARENT, _SIZE, _STRAIGHT, _SLANTED = range(_FIELDS := 5)


class ShapeSpec(NamedTuple):
    threshold: float | None
    min_size: int
    work_type: np.dtype
    out_type: np.dtype

    def out_shape(self, height: Length, width: Length) -> tuple[int, ...]:
        return (3,)


class ShapeOptions(NamedTuple):
    relative: bool  # the level is a share of each image's brightest pixel
    pixel: np.dtype
    work_type: np.dtype
    out_type: np.dtype


# The image is framed by background, so that every row's even runs are background and its odd runs
# ink. Run k of the framed row r is at `(k * (height + 2) + r) * _FIELDS` in `runs`: the memory that
# is touched then grows with the number of runs, and not of pixels. Run 0 is the outside.
def _stride(height: Length) -> Length:
    return ((height + 2) | 1) * _FIELDS  # odd, or a row's runs would share sets of the cache


def _begin_run(runs: B, run: int, start: int, parent: int) -> None:
    runs[run + _START] = start
    runs[run + _PARENT] = parent
    runs[run + _SIZE] = 0
    runs[run + _STRAIGHT] = 0
    runs[run + _SLANTED] = 0


def _find(runs: B, run: int) -> B:
    at = int32(run)
    parent = runs[at + _PARENT]
    while parent != at:
        grandparent = runs[parent + _PARENT]
        if grandparent != parent:
            runs[at + _PARENT] = grandparent
        at, parent = parent, grandparent
    return at


def _unite(runs: B, one: int, other: int, alone: bool) -> None:
    # Only a root takes a new parent, and a lower one. If another lane was first, go on from there.
    a, b = _find(runs, one), _find(runs, other)
    while a != b:
        higher, b = max(a, b), min(a, b)
        if alone:
            runs[higher + _PARENT] = b
            break
        a = compare_and_swap(runs, higher + _PARENT, higher, b)
        a = b if a == higher else a


def _add(runs: B, place: int, value: B, alone: bool) -> None:
    if alone:
        runs[place] += value
    elif value != 0:
        atomic_add(runs, place, value)


def _trace(runs: B, ink: int, gap: int, stride: int, alone: bool) -> None:
    # The contour between a stroke and a run of the outside above or below it. Where the stroke
    # reaches an end of the gap, the contour turns round that corner at a slant.
    left, right = runs[ink + _START], runs[ink + stride + _START]
    start, stop = runs[gap + _START], runs[gap + stride + _START]
    root = _find(runs, ink)
    _add(runs, root + _STRAIGHT, min(right, stop) - max(left, start) - 1, alone)
    _add(runs, root + _SLANTED, int32(left <= start) + int32(right >= stop), alone)


def shape_kernel(target: Target, options: ShapeOptions) -> Kernel:
    """Its arguments are the level of ink, and the least size of a region that counts."""
    relative, real = options.relative, options.work_type.type
    lanes = min(target.lanes, 32)
    # float32 holds short integers, and so compares them rightly with a level that is rounded down.
    short = options.pixel.kind != "f" and options.pixel.itemsize <= 2
    compared: B = np.float32 if short else real

    def strips(height: Length, width: Length) -> Tiling:
        return Tiling(height, 1, np.maximum(lanes, target.tile_bytes // width), 1)

    def brighter(peak: B, value: B) -> B:
        return value if (value > peak) | (value != value) else peak

    def scan_peaks(lane: int, top: int, rows: int, width: int, image: B, slots: B) -> None:
        for k in range(lane, _SLOTS, lanes):
            slots[k] = image[top * width]
        stop = (top + rows) * width
        for start in range(top * width, stop, _SLOTS):
            for k in range(lane, min(_SLOTS, stop - start), lanes):
                slots[k] = brighter(slots[k], image[start + k])

    def keep_peak(lane: int, tile: int, slots: B, peaks: B) -> None:
        if lane == 0:
            peak = slots[0]
            for k in range(1, _SLOTS):
                peak = brighter(peak, slots[k])
            peaks[tile] = real(peak)

    def prepare(
        lane: int, tiles: int, height: int, width: int,
        peaks: B, level: B, cut: B, runs: B, counts: B,
    ) -> None:  # fmt: skip
        if lane == 0:
            peak = real(1)
            if relative:
                peak = peaks[0]
                for tile in range(1, tiles):
                    peak = brighter(peak, peaks[tile])
            peak *= level[0]
            if short:
                peak = floor(peak)
            cut[0] = compared(peak)
            for side in range(2):  # the frame's two rows
                r = side * (height + 1)
                counts[r] = 1
                _begin_run(runs, r * _FIELDS, -1, 0)
                runs[r * _FIELDS + _stride(height) + _START] = width + 1

    def find_runs(
        lane: int, top: int, rows: int, height: int, width: int,
        image: B, cut: B, bit_places: B, runs: B, counts: B,
    ) -> None:  # fmt: skip
        stride, level = _stride(height), cut[0]
        for r in range(top + lane, top + rows, lanes):
            run, count, before = (r + 1) * _FIELDS, 1, uint32(0)
            _begin_run(runs, run, -1, 0)
            for left in range(0, width + 1, _WORD):
                at, ink = r * width + left, uint32(0)
                for c in range(min(_WORD, height * width - at)):  # past the row, for a whole vector
                    ink = uint32(ink | uint32(compared(image[at + c]) > level) << uint32(c))
                if width - left < _WORD:
                    ink = uint32(ink & uint32((uint32(1) << uint32(width - left)) - uint32(1)))
                changes = uint32(ink ^ (uint32(ink << uint32(1)) | before))
                before = uint32(ink >> uint32(_WORD - 1))
                while changes != uint32(0):
                    rest = uint32(changes & uint32(changes - uint32(1)))
                    place = bit_places[uint32((changes ^ rest) * _DE_BRUIJN) >> uint32(27)]
                    run, count, changes = run + stride, count + 1, rest
                    _begin_run(runs, run, left + place, run)
            runs[run + _PARENT] = 0
            runs[run + stride + _START] = width + 1
            counts[r + 1] = count

    def link(lane: int, top: int, rows: int, height: int, width: int, runs: B) -> None:
        # Walk along a row and the one above. Ink joins across a corner too; background does not.
        stride, alone = _stride(height), (rows == height) & (lanes == 1)
        for r in range(top + lane, top + rows + int32(top + rows == height), lanes):
            above = r * _FIELDS
            here = above + _FIELDS
            above_ink = False
            here_ink = False
            while True:
                above_stop, here_stop = runs[above + stride + _START], runs[here + stride + _START]
                if above_ink == here_ink:
                    _unite(runs, above, here, alone)
                if min(above_stop, here_stop) > width:
                    break
                if (above_stop == here_stop) & (above_ink != here_ink):
                    corner = above if above_ink else here
                    _unite(runs, corner, above + here - corner + stride, alone)
                if above_stop <= here_stop:
                    above, above_ink = above + stride, not above_ink
                if here_stop <= above_stop:
                    here, here_ink = here + stride, not here_ink

    def trace(lane: int, top: int, rows: int, height: int, width: int, runs: B) -> None:
        # The same walk, now that the outside is known. Each step of a contour goes to its stroke.
        stride, alone = _stride(height), (rows == height) & (lanes == 1)
        for r in range(top + lane, top + rows + int32(top + rows == height), lanes):
            above = r * _FIELDS
            here = above + _FIELDS
            above_ink = False
            here_ink = False
            while True:
                above_stop, here_stop = runs[above + stride + _START], runs[here + stride + _START]
                if above_ink != here_ink:
                    ink = above if above_ink else here
                    gap = above + here - ink
                    if _find(runs, gap) == 0:
                        _trace(runs, ink, gap, stride, alone)
                if min(above_stop, here_stop) > width:
                    break
                if (above_stop == here_stop) & (above_ink == here_ink):  # an upright edge
                    ink = here if here_ink else here + stride
                    if _find(runs, 2 * here + stride - ink) == 0:
                        _add(runs, _find(runs, ink) + _STRAIGHT, 1, alone)
                if above_stop <= here_stop:
                    above, above_ink = above + stride, not above_ink
                if here_stop <= above_stop:
                    here, here_ink = here + stride, not here_ink

    def weigh(
        lane: int, top: int, rows: int, height: int, min_size: B, runs: B, counts: B, areas: B
    ) -> None:
        stride, alone = _stride(height), (rows == height) & (lanes == 1)
        for r in range(top + lane, top + rows, lanes):
            area = 0
            for k in range(1, counts[r + 1] - 1):
                run = (r + 1) * _FIELDS + k * stride
                root = _find(runs, run)
                size = runs[run + stride + _START] - runs[run + _START]
                area += size * int32((k % 2 == 0) & (root != 0))
                # A size matters only up to the least, and so lanes seldom contend for one.
                if (root != 0) & (runs[root + _SIZE] < min_size[0]):
                    _add(runs, root + _SIZE, size, alone)
            areas[r] = area

    def count(
        lane: int, top: int, rows: int, height: int,
        min_size: B, runs: B, counts: B, regions: B, lengths: B,
    ) -> None:  # fmt: skip
        stride = _stride(height)
        for r in range(top + lane, top + rows, lanes):
            found = 0
            longest = float64(0)
            for k in range(1, counts[r + 1] - 1):  # only a root has a size or a length
                run = (r + 1) * _FIELDS + k * stride
                if runs[run + _SIZE] >= min_size[0]:
                    found += 1
                length = float64(runs[run + _STRAIGHT]) + _ROOT_TWO * float64(runs[run + _SLANTED])
                longest = max(longest, length)
            regions[r] = found
            lengths[r] = longest

    def write(lane: int, height: int, lengths: B, areas: B, regions: B, out: B) -> None:
        if lane == 0:
            longest = float64(0)
            area = float64(0)
            found = float64(0)
            for r in range(height):
                longest = max(longest, lengths[r])
                area += float64(areas[r])
                found += float64(regions[r])
            out[0] = longest
            out[1] = area
            out[2] = found

    def of_rows(dtype: B) -> B:
        return dtype, lambda height, width: height + 2

    return Kernel(
        passes=[
            *[Pass([scan_peaks, keep_peak], strips)] * relative,
            Pass([prepare]),
            Pass([find_runs], strips),
            Pass([link], strips),
            Pass([trace, weigh], strips),
            Pass([count], strips),
            Pass([write]),
        ],
        lanes=lanes,
        out=(options.out_type, lambda *size: 3),
        scratch={"slots": (options.pixel, _SLOTS)},
        buffers={
            "peaks": (real, lambda *size: strips(*size).tiles),
            "cut": (compared, lambda *size: 1),
            "runs": (int32, lambda height, width: (width + 3) * _stride(height)),
            "counts": of_rows(int32),
            "areas": of_rows(int32),
            "regions": of_rows(int32),
            "lengths": of_rows(float64),
        },
        constants={
            "bit_places": (int32, lambda *arguments: _BIT_PLACES),
            "level": (real, lambda *arguments: arguments[0]),
            "min_size": (int32, lambda *arguments: arguments[1]),
        },
    )
