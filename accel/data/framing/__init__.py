"""Bringing a photo or scan of one character to the form of an MNIST digit."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from accel._errors import InputError
from accel.backends.threads import share_out
from accel.data.framing._ink import FAINT, find_ink, stroke_width
from accel.data.images import MNIST_SHAPE, FilePath, read_image, to_grey

# As shares of the frame, measured on MNIST's training digits. Their 20-pixel box takes in the
# faintest ink; measured from `_EDGE` of full ink it is a little smaller.
_EDGE = 0.3
_BOX = 19.6 / 28
_THINNEST = 1.9 / 28
_USUAL = 2.5 / 28

_FINE = 80  # pixels across a character, at least, while its strokes are measured and widened


def frame(image: np.ndarray, shape: tuple[int, int] = MNIST_SHAPE) -> np.ndarray:
    """Find the character in a picture, and draw it as MNIST would: uint8, bright on black, within
    5/7 of the frame, with its centre of mass in the middle. A blank page gives all zeros.

    `image` is `(height, width)`, or has a last axis of RGB or RGBA. Ink may be dark or light.
    Thin strokes are widened. An image of this `shape` that is framed already stays as it is.
    """
    image = np.asarray(image)
    if image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)) or 0 in image.shape:
        raise InputError(
            f"image has shape {image.shape}; need (height, width), or a third axis of 3 or 4"
        )
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError("image holds NaN or infinity; need finite pixels")
    grey = _eight_bit(to_grey(image))
    if grey.shape == tuple(shape):
        for bright in (grey, 255 - grey):
            if _is_framed(bright):
                return bright.copy()
    ink = _strongest_ink(image, grey)
    return np.zeros(shape, "uint8") if ink is None else _place(_widened(ink, shape), shape)


def read_framed(paths: Sequence[FilePath], shape: tuple[int, int] = MNIST_SHAPE) -> np.ndarray:
    """Read and `frame` image files, on all cores: `(count, height, width)`."""
    images = np.empty((len(paths), *shape), "uint8")

    def read(indices: Iterable[int]) -> None:
        for k in indices:
            images[k] = frame(read_image(paths[k]), shape)

    for start in range(0, len(paths), 256):  # in turns, so that a damaged file ends it soon
        share_out(read, range(start, min(start + 256, len(paths))))
    return images


def _eight_bit(grey: np.ndarray) -> np.ndarray:
    """Deep files seldom fill their type: white is the least usual maximum that holds them."""
    if grey.dtype == "uint8":
        return grey
    values = grey.astype("float32")
    values -= min(values.min(), 0)
    top = values.max()
    white = next((white for white in (1, 255, 1023, 4095, 16383, 65535) if top <= white), top)
    return np.rint(values * (255 / white)).astype("uint8")


def _is_framed(grey: np.ndarray) -> bool:
    """Whether this is a large, centred, bright figure on black."""
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    if grey.max() < 128 or np.mean(rim == 0) < 0.6 or np.median(grey) > 0.9 * grey.max():
        return False
    size, (rows, columns) = np.array(grey.shape), _bounds(grey > 0.1 * grey.max())
    extent = np.array([rows.stop - rows.start, columns.stop - columns.start])
    middle = np.array([rows.start, columns.start]) + extent / 2
    centred = any((abs(at / size - 0.5) <= 0.05).all() for at in (middle, _centre_of_mass(grey)))
    return centred and (extent / size).max() >= 0.5


def _strongest_ink(image: np.ndarray, grey: np.ndarray) -> np.ndarray | None:
    """Yellow on white, or red on green, shows better in one channel than in brightness."""
    found = [find_ink(grey)]
    opaque = image.ndim == 3 and (image.shape[2] == 3 or image[..., 3].min() > 0)
    if opaque and (found[0] is None or found[0].contrast < FAINT):
        colours = _eight_bit(image[..., :3])
        others = (find_ink(colours[..., c]) for c in range(3))
        found += [ink for ink in others if ink and ink.contrast >= FAINT]
    best = max(filter(None, found), key=lambda ink: ink.contrast, default=None)
    return None if best is None else best.pixels


def _widened(ink: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    ink = np.pad(ink, 2)
    zoom = math.ceil(_FINE / max(ink.shape))
    if zoom > 1:
        size = (ink.shape[1] * zoom, ink.shape[0] * zoom)
        ink = np.asarray(Image.fromarray(ink).resize(size, Image.Resampling.BICUBIC)).clip(0, 1)
    side = min(shape) / _scale(ink, shape)  # of the frame, in these pixels
    width = stroke_width(ink)
    if width >= _THINNEST * side:
        return ink
    reach = (_USUAL * side - width) / (1 - _USUAL / _BOX) / 2  # the box grows with the strokes
    distance = ndimage.distance_transform_edt(np.pad(ink, math.ceil(reach) + 1) < 0.4)
    return np.clip(reach + 1 - distance, 0, 1)


def _place(ink: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    ink = ink.astype("float32")
    size, scale, bounds = np.array(shape), _scale(ink, shape), _bounds(ink >= _EDGE)
    span = size / scale
    # MNIST's centre of mass lies on pixel 14, whose middle is at 14.5. No ink may leave the frame.
    start = _centre_of_mass(ink) - (size / 2 + 0.5) / scale
    start = np.clip(start, [b.stop for b in bounds] - span, [b.start for b in bounds])
    margin = math.ceil(span.max())
    (top, left), (bottom, right) = start + margin, start + span + margin
    page = Image.fromarray(np.pad(ink, margin))
    small = page.resize(shape[::-1], Image.Resampling.LANCZOS, (left, top, right, bottom))
    values = np.asarray(small)
    return np.rint(255 * np.clip(values / min(values.max(), 1), 0, 1)).astype("uint8")


def _scale(ink: np.ndarray, shape: tuple[int, int]) -> float:
    bounds = _bounds(ink >= _EDGE)
    return min(_BOX * side / (b.stop - b.start) for side, b in zip(shape, bounds, strict=True))


def _bounds(mask: np.ndarray) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _centre_of_mass(ink: np.ndarray) -> np.ndarray:
    """Row and column, where the first pixel reaches from 0 to 1."""
    sums = ink.sum(axis=1, dtype="float64"), ink.sum(axis=0, dtype="float64")
    return np.array([np.average(np.arange(len(line)) + 0.5, weights=line) for line in sums])
