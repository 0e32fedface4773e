"""Images that are no character, made from those that are. They teach a model what to doubt."""

import numpy as np
from scipy import ndimage

from accel._background import as_ink
from accel.backends import to_numpy
from accel.data.framing.placing import ends, in_frames
from accel.data.resampling import area_weights


def non_characters(
    images: np.ndarray, count: int, is_ink: bool, random: np.random.Generator
) -> np.ndarray:
    """About `count` float32 images of the size of `images`: noise, and for ink also blots, pairs of
    characters, parts of one, and characters on top of each other or on their side."""
    shape = (images.shape[1], images.shape[2])
    if not is_ink or min(shape) < 8:
        return _noise(count, shape, random)
    each = -(-count // 9)

    def some(count: int) -> np.ndarray:
        ink = to_numpy(as_ink(images[random.integers(len(images), size=count)])).astype("float32")
        return ink / np.maximum(ink.max(axis=(1, 2), keepdims=True), 1e-30)

    unframed = [
        _pairs(some(3 * each), some(3 * each), random),
        _parts(some(each), random),
        np.maximum(some(each), np.roll(some(each), shape[0] // 3, axis=1)[:, :, ::-1]),
        np.rot90(some(each), axes=(1, 2)),
        _blots(2 * each, shape, random),
    ]
    framed = [in_frames(ink[ink.max(axis=(1, 2)) > 0.5], shape) for ink in unframed]
    return np.concatenate([*framed, _noise(each, shape, random)])


def _noise(count: int, shape: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """From 0 to 1, and from white noise to smooth clouds."""
    parts = []
    for share, blur in zip(
        np.array_split(np.arange(count), 5), (0, 0.03, 0.06, 0.1, 0.2), strict=True
    ):
        noise = random.standard_normal((len(share), *shape), "float32")
        parts.append(ndimage.gaussian_filter(noise, (0, blur * shape[0], blur * shape[1])))
    noise = np.concatenate(parts)
    noise -= noise.min(axis=(1, 2), keepdims=True)
    return noise / np.maximum(noise.max(axis=(1, 2), keepdims=True), 1e-30)


def _blots(count: int, shape: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """Patches of cloud, from scattered ones to a single solid figure with some shading."""
    down, across = (np.linspace(-1, 1, side, dtype="float32") ** 2 for side in shape)
    pull, narrow, level, steep, shade = random.random((5, count, 1, 1), "float32")
    hill = 1 - down[:, None] - across * (1 + 2 * narrow**2)
    field = (1 - pull) * _noise(count, shape, random)[::-1] + pull * hill
    figures = np.clip((3 + 20 * steep) * (field - 0.2 - 0.4 * level), 0, 1)
    return figures * (1 - 0.7 * shade * random.permutation(_noise(count, shape, random)))


def _pairs(left: np.ndarray, right: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Side by side, from overlapping to a little apart."""
    count, _, width = left.shape
    gaps = random.uniform(-0.12, 0.1, count) * width
    shifts = ends(left, 1)[1] + gaps - ends(right, 1)[0]
    moved = right @ area_weights(-shifts, 1, 2 * width, width).mT
    pairs = np.maximum(np.pad(left, ((0, 0), (0, 0), (0, width))), moved)
    # Framing makes them smaller, and then widens their strokes.
    pairs[::2, 1:] = np.maximum(pairs[::2, 1:], pairs[::2, :-1])
    pairs[::2, :, 1:] = np.maximum(pairs[::2, :, 1:], pairs[::2, :, :-1])
    return pairs


def _parts(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The left or the right of the wider characters."""
    count, _, width = ink.shape
    start, stop = ends(ink, 1)
    is_left = np.arange(count) % 2 == 0
    share = random.uniform(0.3, 0.55, count)
    cut = start + (stop - start) * np.where(is_left, share, 1 - share)
    kept = (np.arange(width) + 0.5 < cut[:, None]) == is_left[:, None]
    return (ink * kept[:, None, :])[stop - start > 0.4 * width]
