"""Drawing ink as MNIST does: strokes of its width, in its box, about its centre of mass."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

from accel.data.framing.marks import stroke_width
from accel.data.resampling import area_weights

# As shares of the frame, set on MNIST's training digits. The box ends at `_EDGE` of full ink.
_EDGE = 0.3
_BOX = 20.3 / 28
_THINNEST = 1.9 / 28
_USUAL = 2.5 / 28

_FAINTEST = 0.22  # of full ink
_SHARPEN = 0.2  # makes up for the blur of a lens, and of resampling
_FINE = 80  # pixels across a character, at least, while its strokes are measured and widened


def placed(ink: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A uint8 frame, from ink of any size whose values run from 0 to 1."""
    widened = _widened(ink := _enlarged(ink), shape)
    frame = (
        in_frames(ink[None], shape, _SHARPEN)
        if widened is None
        else in_frames(widened[None], shape)
    )
    return np.rint(255 * frame[0]).astype("uint8")


def _enlarged(ink: np.ndarray) -> np.ndarray:
    ink = np.pad(ink, 2)
    zoom = math.ceil(_FINE / max(ink.shape))
    if zoom == 1:
        return ink
    size = (ink.shape[1] * zoom, ink.shape[0] * zoom)
    return np.asarray(Image.fromarray(ink).resize(size, Image.Resampling.BICUBIC)).clip(0, 1)


def _widened(ink: np.ndarray, shape: tuple[int, int]) -> np.ndarray | None:
    """With strokes of the usual width, or None if they are wide enough."""
    side = min(shape) * _steps(ink[None], shape)[0]  # of the frame, in these pixels
    if stroke_width(ink) >= _THINNEST * side:
        return None
    core = ink >= _FAINTEST  # a thin pen fades where it hurries
    reach = (_USUAL * side - stroke_width(core.astype("float32"))) / (1 - _USUAL / _BOX) / 2
    reach = max(reach, 0)  # the box grows with the strokes
    distance = ndimage.distance_transform_edt(~np.pad(core, math.ceil(reach) + 1))
    return np.clip(reach + 1 - distance, 0, 1)


def in_frames(ink: np.ndarray, shape: tuple[int, int], sharpen: float = 0) -> np.ndarray:
    """A batch `(count, height, width)` of ink, each scaled and centred: float32, from 0 to 1."""
    ink, step, weights = ink.astype("float32", copy=False), _steps(ink, shape), []
    for axis, side, centre in zip((2, 1), shape, centre_of_mass(ink), strict=True):
        first, last = ends(ink, axis)
        # MNIST's centre of mass lies on pixel 14, whose middle is at 14.5. No ink may leave.
        start = np.clip(centre - (side / 2 + 0.5) * step, last - side * step, first)
        unsharp = np.eye(side) - sharpen * (
            np.eye(side, k=1) + np.eye(side, k=-1) - 2 * np.eye(side)
        )
        areas = area_weights(start, step, side, ink.shape[3 - axis])
        weights.append(unsharp.astype("float32") @ areas if sharpen else areas)
    frames = weights[0] @ ink @ weights[1].mT
    return np.clip(frames / np.minimum(frames.max(axis=(1, 2), keepdims=True), 1), 0, 1)


def centre_of_mass(ink: np.ndarray) -> np.ndarray:
    """Row and column along the first axis, where the first pixel reaches from 0 to 1."""
    sums = ink.sum(axis=-1, dtype="float64"), ink.sum(axis=-2, dtype="float64")
    return np.array([x @ (np.arange(x.shape[-1]) + 0.5) / x.sum(axis=-1) for x in sums])


def _steps(ink: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How many of each image's pixels go to one of the frame's."""
    down, across = (last - first for first, last in (ends(ink, 2), ends(ink, 1)))
    return np.maximum(down / shape[0], across / shape[1]) / _BOX


def ends(ink: np.ndarray, across: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each image's ink starts and stops, when it is seen across this axis."""
    inked = ink.max(axis=across) >= _EDGE
    return inked.argmax(axis=1), inked.shape[1] - inked[:, ::-1].argmax(axis=1)
