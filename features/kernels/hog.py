"""HOG as a fused kernel: a pass from pixels to cells, and a pass from cells to blocks."""

import math

import numpy as np
from numpy import arctan2, float32, hypot, int32, sqrt

from accel.backends.kernels import Buffer as B
from accel.backends.kernels import Kernel, Length, Pass, Target, Tiling, in_turn
from accel.features._hog_spec import CEILING, EPSILON, NEAR_TIE, HogSpec, angle_steps, cotangents

_SCAN = 128  # pixels that are searched for ties at once
_NEAR_EDGE, _TINY = float32(1e-6), float32(1e-30)  # rounding, relative and at the foot of the range
_TEAM = 8  # lanes that write one block side by side: a GPU is slow at scattered stores


def hog_kernel(target: Target, spec: HogSpec) -> Kernel:
    lanes, real = min(target.lanes, 64), spec.work_type.type
    voting, of_pixels = _voting(target, lanes, spec)
    normalising, of_blocks = _normalising(target, lanes, spec)

    def cell_count(height: Length, width: Length) -> Length:
        return math.prod(spec.cells(height, width))

    return Kernel(
        passes=[voting, normalising],
        lanes=lanes,
        out=(spec.out_type, lambda *size: math.prod(spec.out_shape(*size))),
        scratch=of_pixels | of_blocks,
        buffers={
            "cells": (real, lambda *size: cell_count(*size) * spec.bins),
            "sizes": (real, cell_count),
        },
        constants={
            "edges": (float32, lambda: [*cotangents(spec.bins, spec.eight_bit), 0]),
            "steps": (real, lambda: angle_steps(spec.bins) if spec.settles_ties else [0]),
        },
        channels=spec.channels,
    )


def _voting(target: Target, lanes: int, spec: HogSpec) -> tuple[Pass, dict[str, tuple[B, int]]]:
    """Tiles of cells. Leaves each cell's histogram in `cells`, and its norm's share in `sizes`."""
    real, channels, bins = spec.work_type.type, spec.channels, spec.bins
    slope: B = np.int16 if spec.eight_bit else real
    (cell_height, cell_width), cell_area = spec.cell, math.prod(spec.cell)
    take_root, squared = spec.sqrt, spec.norm.startswith("L2")
    settles, near = spec.settles_ties, real(NEAR_TIE)
    # The edges past 90° mirror the others, but for ties. No gradient lies on a whole degree, other
    # than a multiple of 45, which an odd number of bins avoids.
    mirrored = settles or (bins % 2 == 1 and 180 % bins == 0)
    pixel_bytes = 2 * channels * np.dtype(slope).itemsize + spec.work_type.itemsize + 4
    most = max(2, target.tile_bytes // (cell_area * pixel_bytes + bins * spec.work_type.itemsize))

    def level(pixel: B) -> B:
        value = slope(pixel)
        if take_root:
            value = sqrt(value)
        return value

    def pitch_of(columns: int, width: int) -> int:
        # A tile as wide as the image takes the pixels past the last cell too, and so is one run.
        return width if columns == width // cell_width else columns * cell_width

    def differences(
        lane: int, top: int, left: int, rows: int, columns: int, height: int, width: int,
        image: B, across: B, down: B,
    ) -> None:  # fmt: skip
        # Straight through the ends of rows, for the sake of long loops. `borders` mends those.
        pitch, line = pitch_of(columns, width), width * channels
        runs = 1 if pitch == width else rows * cell_height
        length = (rows * cell_height * pitch if pitch == width else pitch) * channels
        for run in range(runs):
            at = (top * cell_height + run) * line + left * cell_width * channels
            ahead = height * line - at
            for i in range(max(channels - at, 0) + lane, min(length, ahead - channels), lanes):
                after, before = image[at + i + channels], image[at + i - channels]
                across[run * length + i] = level(after) - level(before)
            for i in range(max(line - at, 0) + lane, min(length, ahead - line), lanes):
                down[run * length + i] = level(image[at + i + line]) - level(image[at + i - line])

    def borders(
        lane: int, top: int, left: int, rows: int, columns: int, height: int, width: int,
        across: B, down: B,
    ) -> None:  # fmt: skip
        pitch = pitch_of(columns, width)
        line, lines = pitch * channels, rows * cell_height
        for r in range(lane, lines, lanes):
            for c in range(channels):
                if left == 0:
                    across[r * line + c] = slope(0)
                if left * cell_width + pitch == width:
                    across[r * line + line - channels + c] = slope(0)
        if top == 0:
            for i in range(lane, line, lanes):
                down[i] = slope(0)
        if top * cell_height + lines == height:
            for i in range(lane, line, lanes):
                down[(lines - 1) * line + i] = slope(0)

    def orient(
        lane: int, rows: int, columns: int, width: int,
        across: B, down: B, edges: B, chosen: B, lengths: B,
    ) -> None:  # fmt: skip
        for i in range(lane, rows * cell_height * pitch_of(columns, width), lanes):
            gx = real(across[i * channels])
            gy = real(down[i * channels])
            energy = gx * gx + gy * gy
            tied = False
            for c in range(1, channels):
                x = real(across[i * channels + c])
                y = real(down[i * channels + c])
                other = x * x + y * y
                if settles:
                    apart = (x - gx) * (x - gx) + (y - gy) * (y - gy) > near * energy
                    matters = apart | ((y == real(0)) != (gy == real(0)))
                    tied = tied | (matters & (abs(other - energy) < near * energy))
                stronger = other > energy
                gx = x if stronger else gx
                gy = y if stronger else gy
                energy = other if (stronger | (other != other)) else energy
            length = sqrt(energy)
            passed = int32(0)
            if mirrored:
                # float32 is twice as quick, and whatever it could get wrong is left to `settle`.
                flat, steep = float32(abs(gx)), float32(abs(gy))
                nearest = steep  # the distance to the nearest edge, the level one included
                for k in range(bins // 2):
                    passed = int32(k + 1) if steep * edges[k] >= flat else passed
                    if settles:
                        nearest = min(nearest, abs(steep * edges[k] - flat))
                passed = int32(bins - 1 - passed) if (gx < real(0)) != (gy < real(0)) else passed
                if settles:
                    tied |= (nearest <= _NEAR_EDGE * float32(length) + _TINY) & (gy != real(0))
            else:
                cotangent = float32(gx / gy)
                for k in range(bins - 1):
                    passed = int32(k + 1) if cotangent <= edges[k] else passed
            passed = passed if gy != real(0) else int32(0)
            if settles:
                passed = int32(-1) if tied else passed
            chosen[i] = passed
            lengths[i] = length

    def settle_pixel(i: int, across: B, down: B, steps: B, chosen: B, lengths: B) -> None:
        gx = across[i * channels]
        gy = down[i * channels]
        for c in range(1, channels):
            x = across[i * channels + c]
            y = down[i * channels + c]
            if (hypot(x, y) > hypot(gx, gy)) | (x + y != x + y):
                gx = x
                gy = y
        angle = arctan2(gy, gx)
        passed = int32(0)
        for k in range(2 * bins + 2):
            passed = int32(passed + int32(angle >= steps[k]))
        passed = int32(passed % (bins + 1))
        chosen[i] = passed if passed < bins else int32(0)
        lengths[i] = sqrt(gx * gx + gy * gy) if passed < bins else real(0)

    def settle(
        lane: int, rows: int, columns: int, width: int,
        across: B, down: B, steps: B, chosen: B, lengths: B,
    ) -> None:  # fmt: skip
        # A stage of its own, since these calls would keep `orient` from being vectorised.
        pixels = rows * cell_height * pitch_of(columns, width)
        for start in range(lane * _SCAN, pixels, lanes * _SCAN):
            marks = int32(0)
            for i in range(start, min(start + _SCAN, pixels)):
                marks = int32(marks | chosen[i])
            if marks < 0:
                for i in range(start, min(start + _SCAN, pixels)):
                    if chosen[i] < 0:
                        settle_pixel(i, across, down, steps, chosen, lengths)

    def prepare(lane: int, rows: int, columns: int, width: int, votes: B, corners: B) -> None:
        for i in range(lane, rows * columns * bins, lanes):
            votes[i] = real(0)
        pitch = pitch_of(columns, width)
        for r in range(rows):
            for c in range(lane, columns, lanes):
                corners[r * columns + c] = r * cell_height * pitch + c * cell_width

    def vote(
        lane: int, rows: int, columns: int, width: int,
        chosen: B, lengths: B, votes: B, corners: B,
    ) -> None:  # fmt: skip
        # A lane owns whole cells. They take turns, so that an addition seldom waits for the last.
        pitch = pitch_of(columns, width)
        for r in range(cell_height):
            for cell in range(lane, rows * columns, lanes):
                at = corners[cell] + r * pitch
                for c in range(cell_width):
                    votes[cell * bins + chosen[at + c]] += lengths[at + c]

    def keep(
        lane: int, top: int, left: int, rows: int, columns: int, width: int,
        votes: B, cells: B, sizes: B,
    ) -> None:  # fmt: skip
        for r in range(rows):
            first = (top + r) * (width // cell_width) + left
            for i in range(lane, columns * bins, lanes):
                cells[first * bins + i] = votes[r * columns * bins + i]
            for c in range(lane, columns, lanes):
                in_turn()
                size = real(0)
                for k in range(bins):
                    value = votes[(r * columns + c) * bins + k]
                    if squared:
                        value *= value
                    size += value
                sizes[first + c] = size

    def tiling(height: Length, width: Length) -> Tiling:
        return Tiling.of(*spec.cells(height, width), area=most, widest=most - 1, margin=1)

    stages: list[B] = [differences, borders, orient, *[settle] * settles, prepare, vote, keep]
    return Pass(stages, tiling), {
        "across": (slope, most * cell_area * channels),
        "down": (slope, most * cell_area * channels),
        "chosen": (int32, most * cell_area),
        "lengths": (real, most * cell_area),
        "votes": (real, most * bins),
        "corners": (int32, most),
    }


def _normalising(
    target: Target, lanes: int, spec: HogSpec
) -> tuple[Pass, dict[str, tuple[B, int]]]:
    """Tiles of blocks, each of which is scaled once, and for L2-Hys clipped and scaled again."""
    real, bins, (block_height, block_width) = spec.work_type.type, spec.bins, spec.block
    cell_width, run = spec.cell[1], block_width * bins
    squared, clipped, rooted = spec.norm[1] == "2", spec.norm == "L2-Hys", spec.norm == "L1-sqrt"
    # Votes are summed and not averaged, so the first normalisation scales its epsilon instead.
    least = EPSILON * math.prod(spec.cell)
    first_least, second_least = real(least**2 if squared else least), real(EPSILON**2)
    ceiling, team = real(CEILING), min(lanes, _TEAM)
    most = max(2, target.tile_bytes // 128)

    def locate(
        lane: int, top: int, left: int, rows: int, columns: int, width: int,
        sizes: B, first_cells: B, places: B, scales: B,
    ) -> None:  # fmt: skip
        pitch = width // cell_width
        for r in range(rows):
            for c in range(lane, columns, lanes):
                cell = (top + r) * pitch + left + c
                size = first_least
                for i in range(block_height):
                    for j in range(block_width):
                        size += sizes[cell + i * pitch + j]
                first_cells[r * columns + c] = cell
                places[r * columns + c] = cell - (top + r) * (block_width - 1)
                scales[r * columns + c] = size

    def scale(lane: int, rows: int, columns: int, scales: B) -> None:
        for block in range(lane, rows * columns, lanes):
            size = scales[block]
            if squared:
                size = sqrt(size)
            scales[block] = real(1) / size

    def clip(
        lane: int, rows: int, columns: int, width: int,
        cells: B, first_cells: B, scales: B, rescales: B,
    ) -> None:  # fmt: skip
        line = width // cell_width * bins
        for block in range(lane, rows * columns, lanes):
            at, first = first_cells[block] * bins, scales[block]
            in_turn()
            size = second_least
            for r in range(block_height):
                for k in range(run):
                    value = cells[at + r * line + k] * first
                    value = ceiling if value > ceiling else value
                    size += value * value
            rescales[block] = size

    def rescale(lane: int, rows: int, columns: int, rescales: B) -> None:
        for block in range(lane, rows * columns, lanes):
            rescales[block] = real(1) / sqrt(rescales[block])

    def write(
        lane: int, rows: int, columns: int, width: int,
        cells: B, first_cells: B, places: B, scales: B, rescales: B, out: B,
    ) -> None:  # fmt: skip
        line = width // cell_width * bins
        for block in range(lane // team, rows * columns, lanes // team):
            at, first = first_cells[block] * bins, scales[block]
            to = places[block] * block_height * run
            for r in range(block_height):
                for k in range(lane % team, run, team):
                    value = cells[at + r * line + k] * first
                    if clipped:
                        value = (ceiling if value > ceiling else value) * rescales[block]
                    if rooted:
                        value = sqrt(value)
                    out[to + r * run + k] = value

    def tiling(height: Length, width: Length) -> Tiling:
        return Tiling.of(*spec.blocks(height, width), area=most, widest=most)

    stages: list[B] = [locate, scale, clip, rescale, write] if clipped else [locate, scale, write]
    return Pass(stages, tiling), {
        "first_cells": (int32, most),
        "places": (int32, most),
        "scales": (real, most),
        "rescales": (real, most),
    }
