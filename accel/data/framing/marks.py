"""Marks: the connected patches of ink on a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

Box = tuple[slice, slice]
MAX_MARKS = 10_000  # the heaviest are kept
_NEIGHBOURS = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class Mark:
    box: Box
    own: np.ndarray  # which pixels of the box belong to it
    mass: float

    @property
    def height(self) -> int:
        return self.own.shape[0]

    @property
    def width(self) -> int:
        return self.own.shape[1]

    @property
    def extent(self) -> int:
        return max(self.own.shape)

    @property
    def middle(self) -> float:
        """Its column."""
        return (self.box[1].start + self.box[1].stop) / 2

    @property
    def level(self) -> float:
        """Its row."""
        return (self.box[0].start + self.box[0].stop) / 2

    @cached_property
    def stroke_width(self) -> float:
        return stroke_width(self.own.astype("float32"))

    def contrast(self, depth: np.ndarray) -> float:
        """The depth of its full ink."""
        values = depth[self.box][self.own]
        rank = int(0.85 * (len(values) - 1) + 0.5)
        return float(np.partition(values, rank)[rank])

    def part(self, own: np.ndarray, box: Box) -> "Mark":
        """Some of its pixels, which lie in this part of its box."""
        rows, columns = (
            slice(outer.start + span.start, outer.start + span.stop)
            for outer, span in zip(self.box, box, strict=True)
        )
        return Mark((rows, columns), own[box], self.mass * own.sum() / self.own.sum())

    def gaps(self, other: "Mark") -> tuple[int, int]:
        """Between the boxes, down and across; negative where they overlap."""
        (top, left), (other_top, other_left) = self.box, other.box
        return _gap(top, other_top), _gap(left, other_left)

    def sides_reached(self, shape: tuple[int, ...], slack: float = 0.04) -> list[bool]:
        """Of the page: top, bottom, left and right."""
        margin = slack * min(shape)
        spans = zip(self.box, shape, strict=True)
        return [gap <= margin for span, side in spans for gap in (span.start, side - span.stop)]

    def within(self, outer: Box, shape: tuple[int, ...]) -> np.ndarray:
        """Its pixels in a larger box."""
        own = np.zeros(shape, bool)
        own[self.box_within(outer)] = self.own
        return own

    def box_within(self, outer: Box) -> Box:
        rows, columns = (
            slice(span.start - around.start, span.stop - around.start)
            for span, around in zip(self.box, outer, strict=True)
        )
        return rows, columns


def find_marks(depth: np.ndarray, mask: np.ndarray) -> list[Mark]:
    """The connected parts of `mask`, heaviest first."""
    labels, _ = ndimage.label(mask, _NEIGHBOURS)
    masses, boxes = np.bincount(labels[mask], depth[mask])[1:], ndimage.find_objects(labels)
    heaviest = np.argsort(-masses, kind="stable")[:MAX_MARKS]
    return [Mark(boxes[k], labels[boxes[k]] == k + 1, masses[k]) for k in heaviest]


def joined(marks: Sequence[Mark]) -> Mark:
    if len(marks) == 1:
        return marks[0]
    rows, columns = (
        slice(min(m.box[axis].start for m in marks), max(m.box[axis].stop for m in marks))
        for axis in (0, 1)
    )
    own = np.zeros((rows.stop - rows.start, columns.stop - columns.start), bool)
    for mark in marks:
        own[mark.box_within((rows, columns))] |= mark.own
    return Mark((rows, columns), own, sum(mark.mass for mark in marks))


def usual_height(marks: list[Mark]) -> float:
    """A median, in which large and heavy marks count for more."""
    heights, masses = [m.height for m in marks], [m.mass * m.height for m in marks]
    return float(np.quantile(heights, 0.5, weights=masses, method="inverted_cdf"))


def gathered(marks: list[Mark]) -> list[Mark]:
    """The first mark, and the loose strokes that belong to it: the larger, the further off."""
    chosen, whole, others = marks[:1], marks[0], marks[1:100]
    while near := [mark for mark in others if _belongs(mark, whole)]:
        chosen, others = chosen + near, [mark for mark in others if mark not in near]
        whole = joined([whole, *near])
    return chosen


def _belongs(mark: Mark, whole: Mark) -> bool:
    share = mark.mass / whole.mass
    reach = min(0.6 * whole.extent, 3 * share * whole.extent, 1.5 * mark.extent)
    return share >= 0.015 and max(mark.gaps(whole)) <= reach


def stroke_width(ink: np.ndarray) -> float:
    """Twice the area over the length of the outline."""
    return float(2 * ink.sum() / np.hypot(*np.gradient(np.pad(ink, 2))).sum())


def grown(box: Box, margin: int) -> Box:
    rows, columns = (slice(max(span.start - margin, 0), span.stop + margin) for span in box)
    return rows, columns


def bounds(mask: np.ndarray) -> Box:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _gap(a: slice, b: slice) -> int:
    return max(a.start, b.start) - min(a.stop, b.stop)
