"""Picking the marks that make up one character from among specks and the edges of a page."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

_NEIGHBOURS = np.ones((3, 3), bool)


class Ink(NamedTuple):
    pixels: np.ndarray  # 0 to 1, cropped to the character
    contrast: float
    box: tuple[slice, slice]  # where the crop lies on the page
    dark: bool
    is_dot: bool  # tiny or round: a speck, unless it is large for its page


class Mark(NamedTuple):
    label: int
    box: tuple[slice, slice]
    mass: float

    @property
    def extent(self) -> int:
        return max(b.stop - b.start for b in self.box)


def _marks(depth: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, list[Mark]]:
    labels, _ = ndimage.label(mask, _NEIGHBOURS)
    masses, boxes = np.bincount(labels[mask], depth[mask]), ndimage.find_objects(labels)
    heaviest = np.argsort(-masses[1:], kind="stable")[:100]
    marks = [Mark(k + 1, boxes[k], masses[k + 1]) for k in heaviest]
    printed = (_is_cell, _is_rule, _is_ring)
    return labels, [m for m in marks if not any(test(m, marks, labels) for test in printed)]


def _is_rule(mark: Mark, marks: list[Mark], labels: np.ndarray) -> bool:
    """Whether this is a form's answer line: level, and longer than the character is tall."""
    height, width = (b.stop - b.start for b in mark.box)
    tallest = max(m.box[0].stop - m.box[0].start for m in marks)
    return width > 10 * height and 2 * height < tallest and 1.1 * tallest < width < 30 * tallest


def _is_ring(mark: Mark, marks: list[Mark], labels: np.ndarray) -> bool:
    """Whether this is drawn round another mark that is too large for the dot in a zero."""
    inner = [
        m.label
        for m in marks
        if m.extent > 0.3 * mark.extent
        and m.mass > 0.1 * mark.mass
        and all(a.start < b.start and b.stop < a.stop for a, b in zip(mark.box, m.box, strict=True))
    ]
    here = labels[mark.box]
    return bool(inner) and bool(
        np.isin(here[ndimage.binary_fill_holes(here == mark.label)], inner).any()
    )


def _is_cell(mark: Mark, marks: list[Mark], labels: np.ndarray) -> bool:
    """Whether this is the printed box of a form: a thin rectangle about the page, or about ink."""
    sides = np.array([b.stop - b.start for b in mark.box])
    share, rim = min(sides / labels.shape), 1 + sides.min() // 14
    if share < 0.4 or sides.min() < 20:
        return False
    own = labels[mark.box] == mark.label
    if own[rim:-rim, rim:-rim].any():
        return False
    return share > 0.88 or any(m is not mark and m.extent > 0.2 * sides.min() for m in marks)


def _main(marks: list[Mark], shape: tuple[int, ...]) -> Mark:
    """The largest mark. One that runs off the page is more likely the page's edge."""
    return max(marks, key=lambda m: m.mass * m.extent * (0.02 if touches(m.box, shape) else 1))


def character(depth: np.ndarray, mask: np.ndarray, dark: bool) -> Ink | None:
    """`depth` is how far each pixel differs from the paper, and `mask` where that is no noise."""
    labels, marks = _marks(depth, mask & (depth > 0.2 * depth.max()))
    if not marks:
        return None
    main = _main(marks, depth.shape)
    contrast = float(np.percentile(depth[main.box][labels[main.box] == main.label], 85))
    labels, marks = _marks(depth, mask & (depth > 0.25 * contrast))
    if not marks:
        return None
    main = _main(marks, depth.shape)
    chosen, box = _gathered(main, marks, depth.shape)
    extent, area = max(b.stop - b.start for b in box), np.isin(labels[box], chosen).sum()
    is_dot = bool(main.extent < 9 or area > 0.45 * extent**2)
    rim = 1 + extent // 40  # the soft edge of a stroke lies below the threshold
    rows, columns = (slice(max(b.start - rim, 0), b.stop + rim) for b in box)
    near = ndimage.maximum_filter(np.isin(labels[rows, columns], chosen), 2 * rim + 1)
    pixels = depth[rows, columns] * near
    return Ink(np.clip(pixels / min(contrast, pixels.max()), 0, 1), contrast, box, dark, is_dot)


def _gathered(
    main: Mark, marks: list[Mark], shape: tuple[int, ...]
) -> tuple[list[int], tuple[slice, slice]]:
    """The main mark and the loose strokes that belong to it: the larger, the further off."""
    chosen, box, mass, growing = [main.label], main.box, main.mass, True
    while growing:
        growing = False
        for mark in marks:
            pairs = list(zip(box, mark.box, strict=True))
            gap = max(max(a.start - b.stop, b.start - a.stop) for a, b in pairs)
            extent, share = max(b.stop - b.start for b in box), mark.mass / mass
            reach = min(0.6 * extent, 3 * share * extent, 1.5 * mark.extent)
            is_edge = mark.extent > 2 * extent and touches(mark.box, shape) and gap < 0
            if mark.label in chosen or share < 0.015 or gap > reach or is_edge:
                continue
            rows, columns = (slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs)
            box, mass, growing = (rows, columns), mass + mark.mass, True
            chosen.append(mark.label)
    return chosen, box


def touches(box: tuple[slice, slice], shape: tuple[int, ...]) -> bool:
    return any(b.start == 0 or b.stop >= side for b, side in zip(box, shape, strict=True))
