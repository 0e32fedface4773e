"""Arranging marks into lines of writing, and cutting those that may be several characters."""

from bisect import bisect
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from accel.data.framing.marks import Mark, bounds, joined, usual_height

# As shares of the height of the writing.
TALL = 0.55  # a mark that can stand as a character
_DOT = 0.3  # one that cannot even be a stroke of its own
_NEAR = 0.35  # a loose stroke, from its character
_NARROWEST = 0.1  # strip of a mark that is cut
_SIDESTEP = 0.15  # what a cut pays for each pixel that it moves across, where one of ink costs 1
_CUTS_PER_HEIGHT = 3


class Line(NamedTuple):
    pieces: list[Mark]  # from left to right; each is a character, or part of one, or several
    signs: list[tuple[str, Mark]]  # decimal points, commas, colons and dashes
    height: float
    is_print: bool


def find_lines(marks: list[Mark]) -> list[Line]:
    """From top to bottom. Specks are left out."""
    lines: list[Line] = []
    height = usual_height(marks)
    while True:
        rows = _chained([mark for mark in marks if mark.height >= TALL * height])
        if lines:  # smaller writing, unlike a blot, comes in rows
            rows = [row for row in rows if len(row) > 1]
        marks = [mark for mark in marks if mark.height < TALL * height]
        for row in rows:
            line, marks = _with_small_marks(row, marks)
            lines.append(line)
        marks = [mark for mark in marks if mark.height >= max(0.2 * height, 8)]
        if len(marks) < 2:
            return sorted(lines, key=lambda line: np.mean([m.level for m in line.pieces]))
        height = usual_height(marks)


def _chained(marks: list[Mark]) -> list[list[Mark]]:
    """Each mark joins the row whose last marks it is most level with, so that rows may slope."""
    rows: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.middle):
        overlaps = [
            max(-mark.gaps(other)[0] / min(mark.height, other.height) for other in row[-2:])
            for row in rows
        ]
        if max(overlaps, default=0) > 0.3:
            rows[int(np.argmax(overlaps))].append(mark)
        else:
            rows.append([mark])
    return rows


def _with_small_marks(row: list[Mark], small: list[Mark]) -> tuple[Line, list[Mark]]:
    """A row with the small marks that lie in it; and the others."""
    height = float(np.median([mark.height for mark in row]))
    pen = float(np.median([mark.stroke_width for mark in row]))
    signs, small = _signs(row, small, height, pen)
    pieces, others = list(row), []
    for mark in small:
        place, beside = _beside(mark, pieces)
        gaps = {piece: mark.gaps(piece) for piece in beside}
        near = [p for p in beside if gaps[p][0] <= _NEAR * height and gaps[p][1] <= 2 * height]
        if not near:
            others.append(mark)
        elif mark.own.sum() >= 0.3 * pen**2:
            nearest = min(near, key=partial(distance, mark))
            down, across = gaps[nearest]
            if mark.height >= _DOT * height and down < 0 and across > -mark.width / 3:
                pieces.insert(place, mark)
            elif distance(mark, nearest) <= min(_NEAR * height, 1.5 * mark.extent):
                pieces[pieces.index(nearest)] = joined([nearest, mark])
    return Line(pieces, signs, height, _is_print(row, height, pen)), others


def _beside(mark: Mark, row: list[Mark]) -> tuple[int, list[Mark]]:
    """A mark's place in a row, and its one or two neighbours there."""
    place = bisect(row, mark.middle, key=lambda other: other.middle)
    return place, row[max(place - 1, 0) : place + 1]


def _is_print(row: list[Mark], height: float, pen: float) -> bool:
    """Whether most marks have one weight, and stand between the same two lines."""
    sizes = np.array([(mark.box[0].start, mark.box[0].stop, mark.stroke_width) for mark in row])
    alike = np.abs(sizes - np.median(sizes, axis=0)) <= [0.04 * height, 0.04 * height, 0.15 * pen]
    return bool(alike.all(axis=1).sum() >= max(3, 0.6 * len(row)))


def _signs(
    row: list[Mark], small: list[Mark], height: float, pen: float
) -> tuple[list[tuple[str, Mark]], list[Mark]]:
    """The punctuation among the small marks, and the rest of them."""
    signs, used = [], set()
    for mark in small:
        if sign := _sign(mark, _beside(mark, row)[1], height, pen):
            twins = [other for other in small if sign == "." and _is_above(other, mark, height)]
            signs.append((":" if twins else sign, mark))
            used |= {mark, *twins}
    signs.sort(key=lambda sign: sign[1].middle)
    return signs, [mark for mark in small if mark not in used]


def _is_above(upper: Mark, lower: Mark, height: float) -> bool:
    rise, is_alike = (lower.level - upper.level) / height, 0.5 < upper.mass / lower.mass < 2
    return is_alike and 0.3 < rise < 0.8 and upper.gaps(lower)[1] < 0


def _sign(mark: Mark, neighbours: list[Mark], height: float, pen: float) -> str | None:
    """A point or a comma sits low before a character, and a dash halfway up."""
    baseline = sum(other.box[0].stop for other in neighbours) / len(neighbours)
    above = (baseline - mark.level) / height
    if not -0.25 < above < 0.65 or mark.middle > neighbours[-1].middle:
        return None
    gap, area = min(mark.gaps(other)[1] for other in neighbours), mark.own.sum()
    if mark.width > max(1.7 * mark.height, 0.2 * height) and mark.height < 0.25 * height:
        is_drawn = mark.mass / area > 0.45 * neighbours[0].mass / neighbours[0].own.sum()
        is_clear = gap > -mark.width / 3
        return "-" if above > 0.2 and gap < height and is_clear and is_drawn else None
    is_placed = above < 0.2 and (len(neighbours) == 2 or 0 < gap < 0.3 * height)
    if not is_placed or area < 0.7 * pen**2 or mark.width > 0.35 * height:
        return None
    if gap <= 0 and min(distance(mark, other) for other in neighbours) < pen:
        return None  # the end of a stroke, which has come loose
    has_tail = mark.height > 1.2 * mark.width and mark.box[0].stop > baseline + 0.1 * height
    return "," if has_tail else "."


def distance(a: Mark, b: Mark) -> float:
    both = joined([a, b])
    apart = np.ones_like(both.own)
    apart[b.box_within(both.box)] = ~b.own
    return float(ndimage.distance_transform_edt(apart)[a.box_within(both.box)][a.own].min())


def cut(mark: Mark, height: float) -> list[tuple[float, Mark]]:
    """A mark in strips, parted along the paths from top to bottom that cross least ink.

    With each strip comes the ink that the cut on its left crosses, in widths of a stroke.
    """
    ink, half = mark.own.astype("float32"), mark.height // 2
    (above, up), (below, down) = _cheapest_paths(ink[: half + 1]), _cheapest_paths(ink[half:][::-1])
    costs, paths = above + below, np.vstack([up, down[-2::-1]])
    # A path round the side of the mark costs nothing, and parts nothing.
    margin, columns = max(1, round(_NARROWEST * height)), np.arange(mark.width)
    left = np.take_along_axis(np.cumsum(ink, axis=1) - ink, paths, axis=1).sum(axis=0)
    least = 0.4 * mark.stroke_width * height
    costs[(left < least) | (ink.sum() - left < least)] = np.inf
    cuts: list[int] = []
    crossed = costs / mark.stroke_width
    while len(cuts) < _CUTS_PER_HEIGHT * mark.width / height and costs.min() < np.inf:
        cuts.append(int(costs.argmin()))
        costs[np.abs(paths - paths[:, cuts[-1:]]).mean(axis=0) < margin] = np.inf
    strips = (columns[:, None] >= paths[:, None, cuts]).sum(axis=2)
    owns = (mark.own & (strips == k) for k in range(len(cuts) + 1))
    found = zip([0, *crossed[sorted(cuts)]], owns, strict=True)
    return [(float(ink), mark.part(own, bounds(own))) for ink, own in found if own.any()]


def _cheapest_paths(ink: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the first row to each pixel of the last: the cost, and the path's column in each row."""
    columns = np.arange(ink.shape[1])
    neighbours = np.clip(columns + np.array([[0], [-1], [1]]), 0, columns[-1])
    fees, costs, sources = np.array([[0], [_SIDESTEP], [_SIDESTEP]]), ink[0], []
    for row in ink[1:]:
        offers = costs[neighbours] + fees
        sources.append(neighbours[offers.argmin(axis=0), columns])
        costs = offers.min(axis=0) + row
    path = [columns]
    for source in reversed(sources):
        path.append(source[path[-1]])
    return costs, np.array(path[::-1])
