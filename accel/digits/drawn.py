"""Digits in styles that MNIST lacks, drawn from a seed: European hands, and print."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import digits as DIGITS
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import interpolate, ndimage

from accel.core import options
from accel.data.framing.placing import in_frames
from accel.data.images import MNIST_SHAPE

# Each stroke is a smooth curve through points. A point is two figures, its column and its row, on a
# grid with 0 at the top and 9 on the baseline. Strokes that share a point meet in a corner.
_HANDS = {
    0: ["40 12 06 39 67 73 50 31", "50 22 17 49 76 71 40 13", "51 30 04 18 49 76 62 30 20"],
    1: [
        *("04 32 50|50 59", "06 33 50|50 59", "08 34 50|50 69", "22 50|50 59", "13 50|50 49"),
        *("05 25 43 50|50 59", "07 36 53 60|60 69", "22 50|50 59|19 89", "04 40|40 49|19 79"),
        *("08 45 71|71 79", "04 33 61|61 89", "22 42 50|50 59", "21 41 50|50 59", "31 50|50 59"),
    ],
    2: [
        *("12 30 61 54 19|19 79", "11 40 62 46 19 07 26 59 88", "23 11 40 62 45 09|09 38 69 88"),
        *("10 60|60 19|19 79", "21 40 52 36 19|19 49 88"),
    ],
    3: ["11 40 62 34|34 65 68 39 08", "10 60|60 34|34 65 68 39 08", "20 51 43 24|24 55 57 29 09"],
    4: [
        *("30 05|05 75|53 59", "20 13 15 45 75|52 49", "10 14|14 64|60 69", "40 06|06 86|54 49"),
        *("10 13 35 54 60|60 59", "50 06|06 86|50 59", "30 04 26 75|54 59", "20 05|05 55|52 59"),
        *("40 14 06 36 65|44 39", "50 23 06 37 76|55 49", "20 14 16 46 64|63 56 59"),
    ],
    5: [
        *("20 14|14 43 66 49 08", "20 14|14 43 66 49 08|20 70", "21 14|14 44 56 39 09|30 80"),
        *("70 20|20 14|14 54 67 39 18", "20 24|24 55 57 29|20 70", "70 31 13 45 67 49 18"),
    ],
    6: ["50 22 06 29 58 55 25 07", "60 30 04 18 49 66 44 16", "40 14 18 49 66 45 28"],
    7: [
        *("00 60|60 29|15 75", "11 30 60|60 44 39|15 75", "02 00|00 70|70 39|25 75"),
        *("00 31 60|60 49|26 84", "10 60|60 59|25 85", "01 60|60 19|05 65", "00 60|60 29"),
    ],
    8: ["61 40 11 34 67 49 17 44 61", "44 12 40 62 44 17 49 77 44", "51 30 12 45 58 29 07 34 70"],
    9: [
        *("61 40 11 13 44 61|61 66 49 18", "60 30 02 24 53 60|60 65 58 39 08"),
        *("51 30 11 23 52|52 66 49 29 07", "61 30 02 25 54 61|61 77 59 09"),
        *("44 13 20 51 64 58 29 08", "60 20 12 33 60|60 56 39 19", "61 40 11 24 62|61 59"),
        *(
            "50 21 13 34 51|51 55 67 49 08",
            "50 20 02 23 51|51 44 67 59 09",
            "60 31 23 43 61|61 66 39 08",
        ),
    ],
}
_LETTERS = "AEFHKMNRVWXadefhkmnruvwx#%&*+=?@"  # none is like a digit
_FONTS = (
    "DejaVuSans*",
    "DejaVuSerif*",
    "STIXGeneral*",
    "cmb10*",
    "cmr10*",
    "cmss10*",
    "cmt[it]10*",
)
_CANVAS = 84  # pixels
_PRINT_SHARE = 1 / 3


def drawn_digits(count: int = 12_000, random_state: Any = 0) -> tuple[np.ndarray, np.ndarray]:
    """Digits in MNIST's form, in styles that it lacks.

    Two thirds are pen strokes: flagged ones, barred sevens, curled nines, open fours and other
    hands. The rest are print, from Matplotlib's fonts.

    Parameters
    ----------
    count : int, default=12000
        How many to draw.
    random_state : int, Generator or None, default=0
        The same seed gives the same digits.

    Returns
    -------
    images : uint8 array of shape (count, 28, 28)
    labels : uint8 array of shape (count,)

    Examples
    --------
    >>> from accel.digits import drawn_digits
    >>> images, labels = drawn_digits(30)
    >>> images.shape, labels[:4].tolist()
    ((30, 28, 28), [0, 1, 2, 3])
    """
    count, random = options.integer("count", count), options.generator(random_state)
    labels = (np.arange(count) % 10).astype("uint8")
    printed = round(_PRINT_SHARE * count)
    canvases = (
        _printed(DIGITS[label], random)
        if k < printed
        else _written(_curves(random.choice(_HANDS[label])), random)
        for k, label in enumerate(labels)
    )
    return _framed(canvases, count), labels


def drawn_non_digits(count: int, random: np.random.Generator) -> np.ndarray:
    """Printed letters and signs, and scribbles."""

    def canvas(k: int) -> np.ndarray:
        if k % 2:
            return _printed(random.choice(list(_LETTERS)), random)
        points = random.integers(0, 10, (random.integers(1, 4), random.integers(5, 8), 2))
        hand = "|".join(" ".join(f"{x}{y}" for x, y in stroke) for stroke in points)
        return _written(_curves.__wrapped__(hand), random)

    return _framed(map(canvas, range(count)), count)


def _framed(canvases: Iterator[np.ndarray], count: int) -> np.ndarray:
    images = np.empty((count, *MNIST_SHAPE), "uint8")
    for start in range(0, count, 256):
        ink = np.stack([next(canvases) for _ in images[start : start + 256]])
        images[start : start + 256] = np.rint(255 * in_frames(ink, MNIST_SHAPE))
    return images


@cache
def _curves(hand: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct points, and for each stroke the matrix that makes its curve from them."""
    strokes = [stroke.split() for stroke in hand.split("|")]
    names = sorted({name for stroke in strokes for name in stroke})
    points = np.array([[int(name[0]), int(name[1])] for name in names], float)
    curves = []
    for stroke in strokes:
        picks = np.eye(len(names))[[names.index(name) for name in stroke]]
        chords = np.hypot(*np.diff(picks @ points, axis=0).T) + 0.1
        knots = np.cumsum([0, *np.sqrt(chords)])
        spline = interpolate.CubicSpline(knots, picks, bc_type="natural")
        curves.append(spline(np.linspace(0, knots[-1], 5 * len(stroke))))
    return points, curves


def _written(hand: tuple[np.ndarray, list[np.ndarray]], random: np.random.Generator) -> np.ndarray:
    points, curves = hand
    x, y = (points + random.normal(0, random.uniform(0.1, 0.5), points.shape) - 4.5).T
    y = y + random.normal(0, 0.025) * (y * y - 20) + random.normal(0, 0.1) * x  # waist and tilt
    x = x * random.lognormal(-0.05, 0.25) * (1 + random.normal(0, 0.025) * y)
    x = x - random.normal(0.1, 0.18) * y + random.normal(0, 0.012) * y * y  # slant and bow
    lines = [curve @ np.column_stack([x, y]) for curve in curves]
    low, high = np.vstack(lines).min(axis=0), np.vstack(lines).max(axis=0)
    pen = int(np.clip(random.lognormal(2.2, 0.3), 6, 18))
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    draw = ImageDraw.Draw(canvas)
    for line in lines:
        line = (line - low) * (_CANVAS - 18) / max(*(high - low), 1) + 9
        draw.line(line.ravel().tolist(), 255, pen)
        for point in line.tolist():
            draw.circle(point, pen / 2 - 0.5, 255)
    return np.asarray(canvas, "float32") / 255


@cache
def _fonts() -> list[ImageFont.FreeTypeFont]:
    from importlib.util import find_spec  # importing Matplotlib takes longer than the drawing

    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    paths = sorted(path for name in _FONTS for path in folder.glob(name))
    fonts = [ImageFont.truetype(path, 48) for path in paths if "Display" not in path.name]
    return [*fonts, ImageFont.load_default(48)]  # type: ignore[list-item]


@cache
def _glyph(character: str, font: int) -> Image.Image:
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    ImageDraw.Draw(canvas).text((_CANVAS / 2, _CANVAS / 2), character, 255, _fonts()[font], "mm")
    return canvas


def _printed(character: str, random: np.random.Generator) -> np.ndarray:
    """Stretched and turned a little, and blurred and thresholded as by a scanner."""
    matrix = np.diag([random.lognormal(-0.05, 0.2), 1]) + random.normal(0, 0.05, (2, 2)) * [
        [0, 1],
        [1, 0],
    ]
    affine = np.column_stack([matrix, (1 - matrix.sum(axis=1)) * _CANVAS / 2]).ravel().tolist()
    glyph = _glyph(character, int(random.integers(len(_fonts()))))
    glyph = glyph.transform(glyph.size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
    ink = ndimage.gaussian_filter(np.asarray(glyph, "float32"), random.uniform(0.7, 2.2))
    return np.clip((ink / ink.max() - random.uniform(0.15, 0.45)) * 6 + 0.5, 0, 1) * (ink > 2)
