"""Telling ink from paper, under uneven light and among specks.

The paper is what a morphological closing leaves: it fills strokes narrower than its window, and
keeps shadows and the edge of a sheet. Of dark and light, ink is the one whose removal takes the
most edges out of the picture.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from accel.data.framing._closing import closing
from accel.data.framing._marks import Ink, character, touches

_WORKING_SIDE = 512
_MIN_CONTRAST = 0.04  # of white; less than this is a stain, or the other side showing through
_MIN_EXTENT = 5  # pixels
FAINT = 0.2  # a contrast that shading can reach too


class Page(NamedTuple):
    """A picture from 0 to 1, smoothed as far as its grain needs."""

    pixels: np.ndarray
    grain: float  # the standard deviation of what noise is left

    def edges(self, pixels: np.ndarray) -> float:
        """The energy of the steps between neighbours that are too steep for noise or shading."""
        least = 3 * self.grain + 1 / 255
        steps = (np.abs(np.diff(pixels, axis=axis)) - least for axis in (0, 1))
        return sum(float(np.square(step[step > 0]).sum()) for step in steps)


def find_ink(grey: np.ndarray) -> Ink | None:
    """The main character on a uint8 page, or None if the page is blank."""
    side, factor = max(grey.shape), _reduction(grey)
    ink = _look(grey, factor, None)
    # A small character on a large page deserves a closer look, at more of its own pixels.
    while ink is not None:
        margin = max(ink.pixels.shape) // 2 + 4
        close = [
            slice(max(b.start - margin, 0) * factor, (b.stop + margin) * factor) for b in ink.box
        ]
        grey = grey[close[0], close[1]]
        if _reduction(grey) == factor:
            extent = factor * max(b.stop - b.start for b in ink.box)
            return None if extent < _MIN_EXTENT or (ink.is_dot and extent < side / 10) else ink
        factor = _reduction(grey)
        ink = _look(grey, factor, ink.dark)
    return None


def _reduction(grey: np.ndarray) -> int:
    return math.ceil(max(grey.shape) / _WORKING_SIDE)


def _look(grey: np.ndarray, factor: int, dark: bool | None) -> Ink | None:
    small = np.asarray(Image.fromarray(grey).reduce(factor))
    if max(small.shape) < _MIN_EXTENT or min(small.shape) < 2 or np.ptp(small) < 4:
        return None
    return _on_page(_smoothed(small), _MIN_CONTRAST / min(factor, 2), dark)


def _smoothed(grey: np.ndarray) -> Page:
    pixels = grey.astype("float32") / 255
    if max(grey.shape) >= 64 and _grain(pixels) > 0.004:
        pixels = ndimage.gaussian_filter(pixels, 0.8, mode="nearest")
    return Page(pixels, _grain(pixels))


def _grain(pixels: np.ndarray) -> float:
    """From second differences, which shading leaves alone, over the calmer half of the page."""
    gap = 2 if max(pixels.shape) >= 64 else 1  # noise in a photo is wider than a pixel
    lines = pixels if pixels.shape[1] >= pixels.shape[0] else pixels.T
    lines = lines[:: 1 + len(lines) // 64]
    bends = np.abs(lines[:, 2 * gap :] - 2 * lines[:, gap:-gap] + lines[:, : -2 * gap])
    return float(np.median(bends)) / (0.6745 * math.sqrt(6))


def _on_page(page: Page, least: float, dark: bool | None) -> Ink | None:
    if dark is not None:
        return _ink(page, dark, least, "edge")
    widest = max(page.pixels.shape) | 1
    left = [page.edges(closing(side, widest, "edge")) for side in (page.pixels, 1 - page.pixels)]
    dark = left[0] <= left[1]
    ink = _ink(page, dark, least, "edge")
    if ink is None:  # uneven light can outweigh a faint pencil
        return None if dark else _ink(page, True, least, "edge")
    if _is_sheet(ink.pixels):
        written = _ink(page, not dark, least, "edge")
        is_whole = ink.contrast > 0.8 * np.ptp(page.pixels)
        is_figure = is_whole and ink.pixels.size <= 0.6 * page.pixels.size  # a drawn square
        return written or (ink if is_figure else None)
    if not dark and np.ptp(page.pixels) > 1.2 * ink.contrast:  # perhaps the lit part of a sheet
        written = _ink(page, True, least, "edge")
        if written and _breadth(written) < min(0.1, _breadth(ink) / 1.5):
            return written
    if not touches(ink.box, page.pixels.shape):
        return ink
    # So far, whatever runs along the border has passed for the table. In a close crop it is ink.
    if max(ink.pixels.shape) >= 0.6 * max(page.pixels.shape):
        dark = _rim_is_light(page.pixels)
    return _ink(page, dark, least, "maximum") or ink


def _ink(page: Page, dark: bool, least: float, beyond: str) -> Ink | None:
    page = page if dark else Page(1 - page.pixels, page.grain)
    paper = _tightest_paper(page, beyond)
    if paper is None:
        return None
    depth, mask = _depth(page, paper, dark, least)
    ink = character(depth, mask, dark) if mask.any() else None
    if ink is None or ink.contrast < max(5.5 * page.grain, least):
        return None
    if not dark and ink.contrast < 0.5 * np.ptp(paper):  # a patch of light between shadows
        return None
    is_faint = ink.contrast < max(FAINT if dark else 2 * FAINT, 0.6 * np.ptp(page.pixels))
    is_shaded = np.ptp(paper) > 0.4 * ink.contrast
    return None if is_faint and is_shaded and _is_band(ink, depth.shape) else ink


def _depth(
    page: Page, paper: np.ndarray, dark: bool, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel lies below the paper, and where that is too far to be anything but ink."""
    depth = paper - page.pixels
    if page.grain > 0.002:  # a closing rides on top of the noise
        depth -= np.median(depth[::3, ::3])
    if depth.max() < max(7 * page.grain, least):
        return depth, np.zeros(depth.shape, bool)
    floor = max(4 * page.grain, least / 2)
    mask = depth > floor
    if np.ptp(paper) > 0.2:  # JPEG leaves ripples beside the edge of a sheet
        mask &= depth > 0.25 * ndimage.morphological_gradient(paper, 17)
    depth[depth < floor / 2] = 0
    if dark:  # a shadow dims ink and paper alike
        depth *= paper.max() / np.maximum(paper, 0.3 * paper.max())
    ruling = _ruling(depth, max(6 * page.grain, least))
    depth[depth < ruling] = 0
    return depth, mask & (depth > 1.25 * ruling)


def _is_band(ink: Ink, shape: tuple[int, ...]) -> bool:
    """Where a shadow meets uneven light it leaves a broad band, or one out to the border."""
    return touches(ink.box, shape) or _breadth(ink) > (0.27 if ink.contrast > FAINT else 0.15)


def _breadth(ink: Ink) -> float:
    """The widest place in the ink, as a share of its extent."""
    radius = ndimage.distance_transform_edt(np.pad(ink.pixels > 0.4, 1)).max()
    return float(2 * radius - 1) / max(ink.pixels.shape)


def stroke_width(ink: np.ndarray) -> float:
    """Twice the area over the length of the outline."""
    return float(2 * ink.sum() / np.hypot(*np.gradient(np.pad(ink, 2))).sum())


def _tightest_paper(page: Page, beyond: str) -> np.ndarray | None:
    """The paper under a window just wide enough for the strokes, so that shadows stay paper."""
    window, everything = max(page.pixels.shape) | 1, page.edges(page.pixels)
    paper = closing(page.pixels, window, beyond)
    most = everything - page.edges(paper)
    if most <= 0.002 * everything or most < 1e-4:
        return None
    narrower = paper
    while window >= 15:
        window = window // 2 | 1
        trial = closing(page.pixels, window, beyond)
        if everything - page.edges(trial) < 0.9 * most:
            break
        paper, narrower = narrower, trial  # one step to spare, for where strokes meet
    return paper


def _ruling(depth: np.ndarray, least: float) -> float:
    """The strength of ruled lines, known by crossing opposite borders four times or more."""
    for one, other in ((depth[:, 1], depth[:, -2]), (depth[1], depth[-2])):
        crossings = [np.count_nonzero(np.diff(1 * (line > least)) == 1) for line in (one, other)]
        if min(crossings) >= 4:
            rim = np.concatenate([depth[:, 1], depth[:, -2], depth[1], depth[-2]])
            return float(np.percentile(rim[rim > least], 90))
    return 0.0


def _rim_is_light(pixels: np.ndarray) -> bool:
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return bool(np.median(rim) > (pixels.min() + pixels.max()) / 2)


def _is_sheet(ink: np.ndarray) -> bool:
    """Whether the supposed ink is a solid quadrilateral: a sheet of paper on a table."""
    solid = ink > 0.3
    rows, columns = np.nonzero(solid)
    down, up = rows + columns, rows - columns
    corners = [down.argmin(), up.argmin(), down.argmax(), up.argmax()]
    outline = Image.new("1", ink.shape[::-1])
    ImageDraw.Draw(outline).polygon([(int(columns[k]), int(rows[k])) for k in corners], 1)
    inside = np.asarray(outline)
    shared = np.count_nonzero(solid & inside)
    return bool(shared > max(0.3 * max(ink.shape) ** 2, 0.95 * len(rows), 0.85 * inside.sum()))
