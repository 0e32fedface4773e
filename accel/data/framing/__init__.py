"""Bringing a photo or scan of one character to the form of an MNIST digit."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from PIL import Image

from accel._background import look_like_ink
from accel._errors import InputError
from accel.backends import to_numpy
from accel.backends.threads import share_out
from accel.data.framing.ink import FAINT, Ink, find_ink
from accel.data.framing.marks import bounds
from accel.data.framing.placing import centre_of_mass, placed
from accel.data.images import MNIST_SHAPE, FilePath, read_image, to_grey


def frame(image: np.ndarray, shape: tuple[int, int] = MNIST_SHAPE) -> np.ndarray:
    """Find the main character in a picture, and draw it as MNIST would.

    Parameters
    ----------
    image : array of shape (height, width), or with a last axis of RGB or RGBA
        Ink may be dark or light. An image of this `shape` that is framed already stays as it is.
    shape : tuple of int, default=(28, 28)
        Of the frame.

    Returns
    -------
    uint8 array of this `shape`
        Bright on black, within 5/7 of the frame, with its centre of mass in the middle and thin
        strokes widened. A blank page gives zeros.

    Examples
    --------
    >>> from accel.data import frame
    >>> page = np.full((200, 300), 230)
    >>> page[40:120, 50:54] = 20
    >>> int(frame(page)[14, 14])
    255
    """
    found = find_writing(image, shape)
    return placed(found.pixels(found.character), shape) if isinstance(found, Ink) else found


def find_writing(image: np.ndarray, shape: tuple[int, int]) -> Ink | np.ndarray:
    """The ink in a picture; or a frame, if the picture is blank or is framed already."""
    image = _checked(image)
    grey = eight_bit(to_grey(image))
    if grey.shape == tuple(shape):
        for bright in (grey, 255 - grey):
            if _is_framed(bright):
                return bright.copy()
    ink = _strongest_ink(image, grey)
    return np.zeros(shape, "uint8") if ink is None else ink


def read_framed(paths: Sequence[FilePath], shape: tuple[int, int] = MNIST_SHAPE) -> np.ndarray:
    """Read and `frame` image files, on all cores.

    Parameters
    ----------
    paths : sequence of paths
    shape : tuple of int, default=(28, 28)
        Of each frame.

    Returns
    -------
    uint8 array of shape (count, height, width)

    Examples
    --------
    >>> from PIL import Image
    >>> from accel.data import read_framed
    >>> Image.new("L", (90, 60), 255).save("blank.png")
    >>> read_framed(["blank.png"]).shape
    (1, 28, 28)
    """
    return read_each(frame, paths, shape)


def read_each(
    prepare: Callable[[np.ndarray, tuple[int, int]], np.ndarray],
    paths: Sequence[FilePath],
    shape: tuple[int, int],
) -> np.ndarray:
    """Image files, each brought to `shape` by `frame` or by `resized`."""
    images = np.empty((len(paths), *shape), "uint8")

    def read(indices: Iterable[int]) -> None:
        for k in indices:
            images[k] = prepare(read_image(paths[k]), shape)

    for start in range(0, len(paths), 256):  # in turns, so that a damaged file ends it soon
        share_out(read, range(start, min(start + 256, len(paths))))
    return images


def is_writing(image: np.ndarray, shape: tuple[int, int] = MNIST_SHAPE) -> bool:
    """Whether this shows a character on plain paper, or only the paper; and so is no photograph."""
    found = find_writing(image, shape)
    if not isinstance(found, Ink):
        return look_like_ink((found if found.any() else resized(image, shape))[None])
    uneven = np.count_nonzero(found.paper - found.page.pixels > found.contrast / 4)
    if uneven > 2 * found.character.own.sum() + 0.15 * found.paper.size:  # a texture
        return False
    framed = placed(found.pixels(found.character), shape)
    return found.plainness(found.marks[:3]) > 0.5 and look_like_ink(framed[None])


def resized(image: np.ndarray, shape: tuple[int, int] = MNIST_SHAPE) -> np.ndarray:
    """A whole photograph in grey, as uint8 of this shape."""
    grey = Image.fromarray(eight_bit(to_grey(_checked(image))))
    return np.asarray(grey.resize(shape[::-1], Image.Resampling.BILINEAR, reducing_gap=3))


def _checked(image: np.ndarray) -> np.ndarray:
    image = to_numpy(image)
    if image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)) or 0 in image.shape:
        raise InputError(
            f"image has shape {image.shape}; need (height, width), or a third axis of 3 or 4"
        )
    if image.dtype.kind not in "buif":
        raise InputError(f"image has type {image.dtype}; need booleans, integers or real numbers")
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError("image holds NaN or infinity; need finite pixels")
    return image


def eight_bit(grey: np.ndarray) -> np.ndarray:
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
    size, (rows, columns) = np.array(grey.shape), bounds(grey > 0.1 * grey.max())
    extent = np.array([rows.stop - rows.start, columns.stop - columns.start])
    middle = np.array([rows.start, columns.start]) + extent / 2
    centred = any((abs(at / size - 0.5) <= 0.05).all() for at in (middle, centre_of_mass(grey)))
    return centred and (extent / size).max() >= 0.5


def _strongest_ink(image: np.ndarray, grey: np.ndarray) -> Ink | None:
    """Yellow on white, or red on green, shows better in one channel than in brightness."""
    found = [find_ink(grey)]
    opaque = image.ndim == 3 and (image.shape[2] == 3 or image[..., 3].min() > 0)
    if opaque and (found[0] is None or found[0].contrast < FAINT):
        colours = eight_bit(image[..., :3])
        others = (find_ink(colours[..., c]) for c in range(3))
        found += [ink for ink in others if ink and ink.contrast >= FAINT]
    return max(filter(None, found), key=lambda ink: ink.contrast, default=None)
