"""Erasing what was on the page before the writing: ruling, boxes, answer lines and rings."""

import numpy as np
from scipy import ndimage

from accel.data.framing.marks import Mark, bounds, find_marks, usual_height

_RIM = 0.12  # of the picture's shorter side
_MAX_SLOPE = 0.1  # of a printed line
_LONG = 1.5  # times the writing's height: longer than any stroke
_TALL = 1.15  # the same, for an upright line or a box
# A line's length over its thickness, at least: beside other writing; alone; in a close crop.
_SLENDER = 10, 20, 60


def erase_print(depth: np.ndarray, threshold: float) -> None:
    """Set `depth` to zero on printed matter, among the marks that pass the threshold."""
    marks, is_close = find_marks(depth, depth > threshold), _is_close_crop(depth > threshold)
    # In a close crop, loose strokes hug the border too; but they do not run its whole length.
    for mark in [m for m in marks if _hugs_border(m, depth.shape)]:
        if not is_close or mark.extent >= 0.9 * max(depth.shape):
            depth[mark.box][mark.own] = 0
            marks.remove(mark)
    rings = [mark for mark in marks[:50] if _encloses(mark, marks)]
    spanning = [m for m in marks if max(np.divide(m.own.shape, depth.shape)) > 0.9]
    height = _writing_height([m for m in marks if m not in rings and m not in spanning])
    slender = _SLENDER[0 if height else 2 if is_close else 1]

    # Level lines first: until they are gone, characters that touch them do not show their height.
    ruled = np.zeros(depth.shape, int)  # the height of the mark that held them
    for mark in marks:
        if mark in rings or mark.width > min(0.9 * depth.shape[1], 2 * mark.height):
            length = (_TALL if mark in rings else _LONG) * height or 2 * mark.height
            length = length if height else 0.9 * min(length, mark.width)
            if _erase_lines(depth[mark.box], mark.own, length, slender):
                ruled[mark.box][mark.own] = mark.height
            elif mark in rings:
                depth[mark.box][mark.own] = 0
    if ruled.any():
        marks = find_marks(depth, depth > threshold)
        height = height or _writing_height([m for m in marks if m.height < 0.9 * len(depth)])
    for mark in marks:
        grid = ruled[mark.box][mark.own].max()
        towers = not is_close or 0 < 1.4 * height < mark.height
        if grid or (mark.height > 0.9 * len(depth) and towers):
            length = max(_TALL * height, 0.6 * grid if height else 0.9 * max(grid, len(depth)))
            _erase_lines(depth[mark.box].T, mark.own.T, length, _SLENDER[0 if height else 1])


def _writing_height(marks: list[Mark]) -> float:
    """That of the marks which are shaped like neither lines nor specks, or 0."""
    likely = [m for m in marks if 8 < m.extent < 5 * min(m.height, m.width)]
    return usual_height(likely) if likely else 0.0


def _is_close_crop(mask: np.ndarray) -> bool:
    """Whether the ink comes right up to three sides, from the middle of the picture."""
    rim = max(1, int(_RIM * min(mask.shape)))
    inner = mask[rim:-rim, rim:-rim]
    if not inner.any():
        return True
    spans = zip(bounds(inner), inner.shape, strict=True)
    gaps = [gap for span, side in spans for gap in (span.start, side - span.stop)]
    is_row = mask.shape[1] > 1.5 * mask.shape[0] and not any(gaps[:2])
    return is_row or gaps.count(0) >= 3


def _hugs_border(mark: Mark, shape: tuple[int, ...]) -> bool:
    """Whether this is a sliver, or a corner, of the box that the picture was cut from."""
    rim = int(_RIM * min(shape))
    inside = (
        slice(max(rim - span.start, 0), max(side - rim - span.start, 0))
        for span, side in zip(mark.box, shape, strict=True)
    )
    # Writing in the margin of a large page is short, and stays clear of the edge.
    could_be = mark.extent > 2 * rim or any(mark.sides_reached(shape, 0.01))
    return could_be and not mark.own[*inside].any() and mark.stroke_width < rim


def _encloses(mark: Mark, marks: list[Mark]) -> bool:
    """Whether this is drawn round another mark that is too large for the dot in a zero."""
    side = min(mark.height, mark.width)
    inner = [
        other
        for other in marks
        if other.extent > 0.3 * side
        and other.mass > 0.05 * mark.mass * side / mark.extent
        and all(
            a.start < b.start < b.stop < a.stop for a, b in zip(mark.box, other.box, strict=True)
        )
    ]
    if not inner:
        return False
    filled = ndimage.binary_fill_holes(mark.own)
    return any(filled[other.box_within(mark.box)][other.own].all() for other in inner)


def _erase_lines(depth: np.ndarray, own: np.ndarray, length: float, slender: float) -> bool:
    """Erase a mark's level lines of this length or more, but not the strokes that cross them."""
    strength, thickness = _lines(depth, own, length, slender)
    if not thickness:
        return False
    # A line's edge is ragged. Writing shows by being darker, or by going on beyond that edge.
    strength = ndimage.maximum_filter1d(strength, 3, axis=0)
    strokes = own & (depth > 1.4 * strength)
    near = ndimage.maximum_filter(strokes, (2 * thickness + 5, 3))
    crossings = ndimage.minimum_filter(near, (2 * thickness + 5, 1))
    depth[own & ~strokes & ~crossings] = 0
    return True


def _lines(
    depth: np.ndarray, own: np.ndarray, length: float, slender: float
) -> tuple[np.ndarray, int]:
    """The depth of the line that each pixel lies on, or 0, by a Hough transform; and the greatest
    thickness of a line."""
    strength, thickness = np.zeros(own.shape, "float32"), 0
    rows, columns = np.nonzero(own)
    if own.shape[1] < length:
        return strength, thickness
    # Within one wide mark, several strokes can lie in a row without being a line.
    length = max(length, 0.6 * own.shape[1])
    values, most = depth[rows, columns], np.zeros(len(rows), "float32")
    steps = int(min(_MAX_SLOPE * length, own.shape[0]))
    for slope in np.arange(-steps, steps + 1) / length:
        offsets = np.rint(rows - slope * columns).astype(int)
        offsets -= offsets.min()
        counts = np.bincount(offsets)
        if counts.max() < length:
            continue
        for (band,) in ndimage.find_objects(ndimage.label(counts >= length)[0]):
            on, best = (offsets >= band.start) & (offsets < band.stop), counts[band].max()
            gaps = np.flatnonzero(np.pad(np.bincount(columns[on]), 1) == 0)
            is_unbroken = np.diff(gaps).max() > length / 2
            if is_unbroken and (band.stop - band.start) * slender <= best:
                np.maximum(most, np.percentile(values[on], 80), out=most, where=on)
                thickness = max(thickness, band.stop - band.start)
    strength[rows, columns] = most
    return strength, thickness
