"""Telling ink from paper, under uneven light and among specks.

The paper is what a morphological closing leaves: it fills strokes narrower than its window, and
keeps shadows and the edge of a sheet. Of dark and light, ink is the one whose removal takes the
most edges out of the picture.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from accel.data.framing._closing import closing
from accel.data.framing._print import erase_print
from accel.data.framing.marks import Box, Mark, find_marks, gathered, grown, joined

_WORKING_SIDE = 512
_WORKING_HEIGHT = 40  # pixels that a character keeps, however large its page
_TINY = 17  # pixels: lower writing is enlarged
_ZOOM = 4
_MAX_ENLARGED = 500_000  # pixels
_TINY_THRESHOLD = 0.4
_MIN_CONTRAST = 0.04  # of white; less than this is a stain, or the other side showing through
_MIN_EXTENT = 5  # pixels
_THRESHOLD = 0.2  # of the ink's contrast
_MAX_CLUTTER = 0.85  # other edges over those of the writing, at which it is as likely none
FAINT = 0.2  # a contrast that shading can reach too


class Page(NamedTuple):
    """A picture from 0 to 1, smoothed as far as its grain needs."""

    pixels: np.ndarray
    grain: float  # the standard deviation of what noise is left
    least: float  # the contrast that ink must have
    span: float  # from the darkest pixel to the lightest

    @property
    def levels(self) -> np.ndarray:
        """The pixels as uint8, which are quicker to search."""
        return (255 * self.pixels + 0.5).astype("uint8")

    def edges(self, levels: np.ndarray) -> float:
        """The sum of the steps between neighbours that are too steep for noise or shading."""
        least, wide = round(3 * 255 * self.grain) + 1, levels.astype("int16")
        steps = (np.abs(np.diff(wide, axis=axis)) - least for axis in (0, 1))
        return sum(int(np.maximum(step, 0).sum(dtype="uint32")) for step in steps) / 255


@dataclass(frozen=True, eq=False)
class Ink:
    """The writing on a page, or on the part of it that was looked at."""

    page: Page  # turned so that the ink is dark
    paper: np.ndarray
    depth: np.ndarray  # how far each pixel differs from the paper
    printed: np.ndarray  # where ruling and boxes were erased
    marks: list[Mark]  # the main one first
    contrast: float
    dark: bool
    window: int
    beyond: str  # how the closing went on past the border
    factor: float = 1  # pixels of the picture for each of these
    origin: tuple[int, int] = (0, 0)  # in the picture

    @cached_property
    def character(self) -> Mark:
        """The main mark with its loose strokes."""
        return joined(gathered(self.marks))

    def pixels(self, mark: Mark) -> np.ndarray:
        """A mark alone, from 0 to 1."""
        rim = 1 + mark.extent // 40  # the soft edge of a stroke lies below the threshold
        around = grown(mark.box, rim)
        depth = self.depth[around]
        own = mark.within(around, depth.shape)
        is_soft = depth <= _THRESHOLD * self.contrast  # and so no other mark
        near = ndimage.maximum_filter(own, 2 * rim + 1) & (own | is_soft)
        return np.minimum(depth * near / mark.contrast(self.depth), 1)

    def plainness(self, marks: list[Mark]) -> float:
        """From 1, if near the main mark there are no edges but the outlines of `marks`, to 0.

        Writing is even ink on even paper. A part of a photograph has edges within and around it.
        """
        main = self.marks[0]
        around, size = grown(main.box, main.extent // 2), 2 * max(2, round(main.extent / 30)) + 1
        inked = np.zeros(self.depth.shape, "uint8")
        for mark in marks:
            inked[mark.box] |= mark.own
        inked = ndimage.grey_closing(inked[around] & (self.depth[around] > self.contrast / 3), size)
        outline = ndimage.morphological_gradient(inked, size) > 0
        edges = ndimage.morphological_gradient(self.page.pixels[around], 3)
        edges = np.maximum(edges - 4 * self.page.grain - self.contrast / 50, 0)
        elsewhere = ~outline & ~ndimage.maximum_filter(self.printed[around], 7)
        clutter = float(edges[elsewhere].sum() / max(edges[outline].sum(), 1e-6))
        return 1 / (1 + (clutter / _MAX_CLUTTER) ** 8)

    def box_in_picture(self, mark: Mark, margin: int = 0) -> Box:
        rows, columns = (
            slice(start + int(span.start * self.factor), start + math.ceil(span.stop * self.factor))
            for span, start in zip(grown(mark.box, margin), self.origin, strict=True)
        )
        return rows, columns


def find_ink(grey: np.ndarray) -> Ink | None:
    """The writing on a uint8 page, or None if the page is blank."""
    factor = math.ceil(max(grey.shape) / _WORKING_SIDE)
    page = _page(grey, factor)
    ink = page and _on_page(page)
    if ink is None:
        return None
    ink = _closer(grey, replace(ink, factor=factor))
    if ink is None:
        return None
    extent, main = ink.character.extent * ink.factor, ink.marks[0]
    is_small = extent < max(grey.shape) / 10
    is_speck = is_small and (main.height * min(ink.factor, 1) < 7 or _breadth(main) > 0.6)
    return None if extent < _MIN_EXTENT or is_speck else ink


def _closer(grey: np.ndarray, ink: Ink) -> Ink | None:
    """Small writing deserves a second look: at more of its own pixels, or enlarged."""
    extent = ink.character.extent
    size = ink.marks[0].height if len(ink.marks) > 1 else extent
    writing = joined([mark for mark in ink.marks if mark.extent > 0.3 * size])
    close = ink.box_in_picture(writing, min(extent, 2 * size) // 2 + 4)
    crop, height = grey[close], ink.factor * ink.marks[0].height
    to_fit = math.ceil(max(crop.shape) / _WORKING_SIDE)
    is_tiny = 6 < height < _TINY and 2 * writing.width > writing.height
    is_tiny = is_tiny and crop.size < _MAX_ENLARGED
    factor = 1 / _ZOOM if is_tiny else max(1, min(to_fit, ink.factor * size // _WORKING_HEIGHT))
    if factor >= ink.factor:
        return ink
    page, window = _page(crop, factor), int(ink.window * ink.factor / factor) | 1
    found = page and _without_shading(_ink(page, ink.dark, ink.beyond, window))
    if found and is_tiny:  # the soft edges of neighbours run together
        found = replace(found, marks=_marks(found.depth, _TINY_THRESHOLD * found.contrast))
    return found and replace(found, factor=factor, origin=(close[0].start, close[1].start))


def _page(grey: np.ndarray, factor: float) -> Page | None:
    image = Image.fromarray(grey)
    size = round(image.width / factor), round(image.height / factor)
    small = np.asarray(image.reduce(int(factor)) if factor >= 1 else image.resize(size))
    if max(small.shape) < _MIN_EXTENT or min(small.shape) < 2 or np.ptp(small) < 4:
        return None
    pixels = small.astype("float32") / 255
    if max(small.shape) >= 64 and _grain(pixels) > 0.004:
        pixels = ndimage.gaussian_filter(pixels, 0.8, mode="nearest")
    grain = _grain(pixels)
    least = _MIN_CONTRAST / 2 if factor >= 2 else _MIN_CONTRAST  # reducing dims a thin stroke
    return Page(pixels, grain, max(5.5 * grain, least), np.ptp(pixels))


def _grain(pixels: np.ndarray) -> float:
    """From second differences, which shading leaves alone, over the calmer half of the page."""
    gap = 2 if max(pixels.shape) >= 64 else 1  # noise in a photo is wider than a pixel
    lines = pixels if pixels.shape[1] >= pixels.shape[0] else pixels.T
    lines = lines[:: 1 + len(lines) // 64]
    bends = np.abs(lines[:, 2 * gap :] - 2 * lines[:, gap:-gap] + lines[:, : -2 * gap])
    return float(np.median(bends)) / (0.6745 * math.sqrt(6))


def _on_page(page: Page) -> Ink | None:
    """Decide whether the ink is dark or light, and whether it may run along the border."""
    pixels, levels, widest = page.pixels, page.levels, max(page.pixels.shape) | 1
    left = [page.edges(closing(side, widest, "edge")) for side in (levels, ~levels)]
    has_no_room = pixels.max() - np.median(pixels) < page.span / 5  # for light ink to show
    dark = bool(left[0] <= left[1] or has_no_room)
    first = _ink(page, dark, "edge")
    if first and _is_sheet(first.character.own):
        is_whole = first.contrast > 0.8 * page.span
        is_figure = is_whole and first.character.own.size <= 0.6 * pixels.size  # a drawn square
        written = _without_shading(_ink(page, not dark, "edge"))
        return written or (first if is_figure else None)
    # So far, whatever runs along the border has passed for the table. In a close crop it is ink.
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    fills_picture = np.ptp(rim) > 0.75 and not (first and first.character.extent < 0.4 * widest)
    if fills_picture or (first and _is_cropped(first)):
        corners = np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]])
        on_light = corners > pixels.min() + page.span / 2 if fills_picture else dark
        if whole := _without_shading(_ink(page, bool(on_light), "maximum")):
            return whole
    # Uneven light can outweigh a faint pencil.
    return _without_shading(first) or (None if dark else _without_shading(_ink(page, True, "edge")))


def _is_cropped(ink: Ink) -> bool:
    top, bottom, *_ = ink.marks[0].sides_reached(ink.depth.shape, 0.25)
    return (top and bottom) or any(ink.character.sides_reached(ink.depth.shape, 0))


def _ink(page: Page, dark: bool, beyond: str, window: int | None = None) -> Ink | None:
    page = page if dark else page._replace(pixels=1 - page.pixels)
    window = window or _tightest_window(page, beyond)
    if window is None:
        return None
    paper = closing(page.pixels, window, beyond)
    depth, level = _depth(page, paper, dark), math.inf
    found = depth > 0
    # Print may be far stronger than the writing, whose own print then shows only at a second look.
    while page.least < depth.max() < 0.7 * level:
        level = depth.max()
        erase_print(depth, 0.12 * level)
    ink = Ink(page, paper, depth, found & (depth == 0), [], 0, dark, window, beyond)
    return _strongest(ink, page.least)


def _strongest(ink: Ink, least: float) -> Ink | None:
    """The same, with the marks of its strongest ink, if that has the `least` contrast."""
    marks = _marks(ink.depth, _THRESHOLD * ink.depth.max())
    contrast = marks[0].contrast(ink.depth) if marks else 0
    if contrast < least:
        return None
    return replace(ink, marks=_marks(ink.depth, _THRESHOLD * contrast), contrast=contrast)


def _without_shading(ink: Ink | None, again: bool = True) -> Ink | None:
    if ink is None:
        return None
    large = [mark for mark in ink.marks[:50] if mark.extent > ink.marks[0].extent / 4]
    shading = [mark for mark in large if not _stands_out(mark, ink)]
    for mark in shading:
        ink.depth[mark.box][mark.own] = 0
    if ink.marks[0] not in shading:
        return replace(ink, marks=[mark for mark in ink.marks if mark not in shading])
    # Shading may have hidden weaker writing.
    least = max(ink.contrast / 2, ink.page.least)
    return _without_shading(_strongest(ink, least), False) if again else None


def _stands_out(mark: Mark, ink: Ink) -> bool:
    """Whether the page is lighter close by on every side, as it is not at a shadow or an edge."""
    contrast, span = mark.contrast(ink.depth), ink.page.span
    is_broad = mark.stroke_width > max(ink.depth.shape) / 25 + 5 or mark.width > 5 * mark.height
    if is_broad and contrast < 0.6 * span:  # a band of shade, or of ruling
        return False
    reach = max(2, round(min(mark.extent / 16, mark.stroke_width / 3)))
    around = grown(mark.box, 2 * reach)
    pixels, paper = ink.page.pixels[around], ink.paper[around]
    own = mark.within(around, pixels.shape)
    below = (paper - pixels) * own
    core = below > 0.5 * ndimage.maximum_filter(below, 4 * reach + 1)
    within, beyond = (ndimage.maximum_filter(core, 2 * r + 1) for r in (reach - 1, reach))
    darkest = ndimage.minimum_filter(np.where(core, pixels, 1), 4 * reach + 1)
    rise = (pixels - darkest)[beyond & ~within]
    return not rise.size or np.percentile(rise, 25) > 0.3 * np.percentile(below[own], 85)


def _marks(depth: np.ndarray, threshold: float) -> list[Mark]:
    """The largest first. One that runs off the page is more likely the page's edge."""

    def size(mark: Mark) -> float:
        return mark.mass * mark.height * (0.02 if any(mark.sides_reached(depth.shape, 0)) else 1)

    return sorted(find_marks(depth, depth > threshold), key=size, reverse=True)


def _depth(page: Page, paper: np.ndarray, dark: bool) -> np.ndarray:
    """How far each pixel lies below the paper; 0 where that could be noise."""
    depth = paper - page.pixels
    if page.grain > 0.002:  # a closing rides on top of the noise
        depth -= np.median(depth[::3, ::3])
    if depth.max() < max(7 * page.grain, page.least):
        return np.zeros_like(depth)
    depth[depth < max(4 * page.grain, page.least / 2)] = 0
    if np.ptp(paper) > 0.2:  # JPEG leaves ripples beside the edge of a sheet
        depth[depth < 0.25 * ndimage.morphological_gradient(paper, 17)] = 0
    if dark:  # a shadow dims ink and paper alike
        depth *= paper.max() / np.maximum(paper, 0.3 * paper.max())
    return depth


def _breadth(mark: Mark) -> float:
    """The widest place in a mark, as a share of its extent."""
    return float(2 * ndimage.distance_transform_edt(np.pad(mark.own, 1)).max() - 1) / mark.extent


def _tightest_window(page: Page, beyond: str) -> int | None:
    """A window just wide enough for the strokes, so that shadows stay paper."""
    levels = page.levels
    window, everything = max(levels.shape) | 1, page.edges(levels)
    most = everything - page.edges(closing(levels, window, beyond))
    if most <= 0.002 * everything or most < 1e-4:
        return None
    chosen = window
    while window >= 15:
        if everything - page.edges(closing(levels, window // 2 | 1, beyond)) < 0.95 * most:
            break
        chosen, window = window, window // 2 | 1  # one step to spare, for where strokes meet
    return chosen


def _is_sheet(solid: np.ndarray) -> bool:
    """Whether the supposed ink is a solid quadrilateral: a sheet of paper on a table."""
    rows, columns = np.nonzero(solid)
    down, up = rows + columns, rows - columns
    corners = [down.argmin(), up.argmin(), down.argmax(), up.argmax()]
    outline = Image.new("1", solid.shape[::-1])
    ImageDraw.Draw(outline).polygon([(int(columns[k]), int(rows[k])) for k in corners], 1)
    inside = np.asarray(outline)
    shared = np.count_nonzero(solid & inside)
    return bool(shared > max(0.3 * max(solid.shape) ** 2, 0.95 * len(rows), 0.85 * inside.sum()))
