"""HOG as a fused kernel."""

import math

import numpy as np

from accel.backends import Buffer as B
from accel.backends import Kernel, Ops
from accel.features._hog_spec import CEILING, EPSILON, NEAR_TIE, HogSpec, angle_steps, bin_edges

_GROUP = 64
_SCAN = 128  # pixels that are searched for ties at once
_NEAR_EDGE, _TINY = 1e-6, 1e-30  # float32's rounding, relative and at the foot of its range
_TEAM = 8  # lanes that write one block side by side: a GPU is slow at scattered stores


def hog_kernel(ops: Ops, spec: HogSpec) -> Kernel:
    sqrt, real, integer = ops.sqrt, spec.work_type.type, np.int32
    size_of, hypot, atan2, narrow = ops.abs, ops.hypot, ops.atan2, np.float32
    settles, near = spec.settles_ties, real(NEAR_TIE)
    (height, width), channels, bins = spec.size, spec.channels, spec.bins
    (cell_rows, cell_columns), (cell_height, cell_width) = spec.cells, spec.cell
    block_rows, block_columns, block_height, block_width, _ = spec.out_shape
    pixels, line = height * width, width * channels
    values, cells = pixels * channels, cell_rows * cell_columns
    run, block_size = block_width * bins, block_height * block_width * bins
    take_root, squared = spec.sqrt, spec.norm.startswith("L2")
    clipped, rooted = spec.norm == "L2-Hys", spec.norm == "L1-sqrt"
    # Votes are summed and not averaged, so the first normalisation scales its epsilon instead.
    floor = EPSILON * cell_height * cell_width
    floor, last_floor, ceiling = (
        real(floor**2 if squared else floor),
        real(EPSILON**2),
        real(CEILING),
    )
    # `work` holds gx (later the magnitudes), gy, the histograms, their sizes (later the blocks'
    # second scales), and the blocks' first scales.
    gy_at, cells_at = values, 2 * values
    sizes_at = cells_at + cells * bins
    scales_at = sizes_at + cells
    magnitudes_at = 0 if channels == 1 else scales_at + cells
    # `table` holds the bins' edges, the length of a run, and the angles' steps.
    steps_at = 2 * bins - 1
    # With ties left to `settle`, the edges past 90° are the mirror image of the others.
    edges = bins // 2 if settles else bins - 1

    def _level(pixel: B) -> B:
        value = real(pixel)
        if take_root:
            value = sqrt(value)
        return value

    level = ops.function(_level)

    def differences(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # Straight through the ends of rows, for the sake of one long loop.
        for i in range(lane, values - 2 * channels, lanes):
            work[i + channels] = level(image[i + 2 * channels]) - level(image[i])
        for i in range(lane, values - 2 * line, lanes):
            work[gy_at + line + i] = level(image[i + 2 * line]) - level(image[i])
        for i in range(lane, cells * bins, lanes):
            work[cells_at + i] = real(0)
        for r in range(cell_rows):  # where each cell starts
            for c in range(lane, cell_columns, lanes):
                index[pixels + r * cell_columns + c] = r * cell_height * width + c * cell_width

    def borders(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for r in range(lane, height, lanes):
            for c in range(channels):
                work[r * line + c] = real(0)
                work[r * line + line - channels + c] = real(0)
        for i in range(lane, line, lanes):
            work[gy_at + i] = real(0)
            work[gy_at + values - line + i] = real(0)

    def orient(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for i in range(lane, pixels, lanes):
            gx = work[i * channels]
            gy = work[gy_at + i * channels]
            energy = gx * gx + gy * gy
            tied = False
            for c in range(1, channels):
                x = work[i * channels + c]
                y = work[gy_at + i * channels + c]
                other = x * x + y * y
                if settles:
                    apart = (x - gx) * (x - gx) + (y - gy) * (y - gy) > near * energy
                    matters = apart | ((y == real(0)) != (gy == real(0)))
                    tied = tied | (matters & (size_of(other - energy) < near * energy))
                stronger = other > energy
                gx = x if stronger else gx
                gy = y if stronger else gy
                energy = other if (stronger | (other != other)) else energy
            # float32 is twice as quick, and whatever it could get wrong is left to `settle`.
            upper_x = narrow(-gx if gy < real(0) else gx)
            upper_y = narrow(size_of(gy))
            leftwards = upper_x < narrow(0)
            if settles:
                upper_x = size_of(upper_x)
            passed = integer(0)
            nearest = upper_y  # the distance to the nearest edge, the level one included
            for k in range(edges):
                ahead = upper_y * narrow(table[2 * k])
                behind = upper_x * narrow(table[2 * k + 1])
                passed = integer(passed + integer(ahead >= behind))
                if settles:
                    nearest = min(nearest, size_of(ahead - behind))
            if settles:
                passed = integer(bins - 1 - passed) if leftwards else passed
            passed = passed if gy != real(0) else integer(0)
            magnitude = sqrt(energy)
            if settles:
                unclear = nearest <= narrow(_NEAR_EDGE) * narrow(magnitude) + narrow(_TINY)
                tied = tied | (unclear & (gy != real(0)))
                passed = integer(-1) if tied else passed
                if channels == 1:  # its magnitude would overwrite what `settle` needs
                    magnitude = gx if tied else magnitude
            index[i] = passed
            work[magnitudes_at + i] = magnitude

    def _settle_pixel(i: B, work: B, index: B, table: B) -> None:
        gx = work[i * channels]
        gy = work[gy_at + i * channels]
        for c in range(1, channels):
            x = work[i * channels + c]
            y = work[gy_at + i * channels + c]
            if (hypot(x, y) > hypot(gx, gy)) | (x + y != x + y):
                gx = x
                gy = y
        angle = atan2(gy, gx)
        passed = integer(0)
        for k in range(2 * bins + 2):
            passed = integer(passed + integer(angle >= table[steps_at + k]))
        passed = integer(passed % (bins + 1))
        index[i] = passed if passed < bins else integer(0)
        work[magnitudes_at + i] = sqrt(gx * gx + gy * gy) if passed < bins else real(0)

    settle_pixel = ops.function(_settle_pixel)

    def settle(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # A stage of its own, since these calls would keep `orient` from being vectorised.
        for start in range(lane * _SCAN, pixels, lanes * _SCAN):
            marks = integer(0)
            for i in range(start, min(start + _SCAN, pixels)):
                marks = integer(marks | index[i])
            if marks < 0:
                for i in range(start, min(start + _SCAN, pixels)):
                    if index[i] < 0:
                        settle_pixel(i, work, index, table)

    def vote(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # A lane owns whole cells. The cells of a group take turns, so that no addition has to wait
        # for the one before it, and a group's pixels stay in the cache.
        for group in range(0, cells, _GROUP):
            for r in range(cell_height):
                for c in range(cell_width):
                    for cell in range(group + lane, min(group + _GROUP, cells), lanes):
                        i = index[pixels + cell] + r * width + c
                        work[cells_at + cell * bins + index[i]] += work[magnitudes_at + i]

    def measure(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for cell in range(lane, cells, lanes):
            size = real(0)
            for k in range(bins):
                value = work[cells_at + cell * bins + k]
                if squared:
                    value *= value
                size += value
            work[sizes_at + cell] = size

    def scale(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        for cell in range(lane, (block_rows - 1) * cell_columns + block_columns, lanes):
            size = floor
            for r in range(block_height):
                for c in range(block_width):
                    size += work[sizes_at + cell + r * cell_columns + c]
            if squared:
                size = sqrt(size)
            work[scales_at + cell] = real(1) / size

    def rescale(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # Read at run time: told the length, LLVM unrolls the runs and then cannot vectorise them.
        length = integer(table[2 * bins - 2])
        for block in range(lane, block_rows * block_columns, lanes):
            cell = (block // block_columns) * cell_columns + block % block_columns
            first = work[scales_at + cell]
            size = last_floor
            for r in range(block_height):
                for k in range(length):
                    value = work[cells_at + (cell + r * cell_columns) * bins + k] * first
                    value = ceiling if value > ceiling else value
                    size += value * value
            work[sizes_at + cell] = real(1) / sqrt(size)

    def write(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        length = integer(table[2 * bins - 2])
        team = min(lanes, _TEAM)
        for block in range(lane // team, block_rows * block_columns, lanes // team):
            cell = (block // block_columns) * cell_columns + block % block_columns
            first = work[scales_at + cell]
            second = work[sizes_at + cell]
            for r in range(block_height):
                for k in range(lane % team, length, team):
                    value = work[cells_at + (cell + r * cell_columns) * bins + k] * first
                    if clipped:
                        value = (ceiling if value > ceiling else value) * second
                    if rooted:
                        value = sqrt(value)
                    out[block * block_size + r * run + k] = value

    stages = [differences, borders, orient, vote, measure, scale, write]
    table = np.append(bin_edges(bins, spec.eight_bit), run)
    if clipped:
        stages.insert(stages.index(write), rescale)
    if settles:
        stages.insert(stages.index(vote), settle)
        table = np.append(table, angle_steps(bins))
    return Kernel(
        stages=stages,
        out_shape=(math.prod(spec.out_shape),),
        out_type=spec.out_type,
        work_type=spec.work_type,
        work_size=scales_at + cells + (0 if channels == 1 else pixels),
        index_size=pixels + cells,
        table=table,
    )
