"""Bringing characters on any plain background to bright ink on a background of zero."""

from typing import Any

import numpy as np

from accel.backends import Array, Backend, backend_of, computing, on_host

_RIM_POINTS = 6  # on each side, at most
# A background is plain if the middle half of the rim spans less than this share of the contrast.
_PLAIN = 0.15
_SHADED = 0.04  # of the pixels, in squares of four with middle tones


def as_ink(images: Array) -> Array:
    """Images `(count, height, width)`, as each pixel's departure from its background.

    An image with no plain background, such as a texture, stays as it is.
    """
    with computing(images=images) as backend:
        if on_host(images) and _on_zero(images):
            return images
        dtype = np.dtype("float64" if backend.dtype_of(images) == "float64" else "float32")
        row_bytes = 3 * dtype.itemsize * images.shape[1] * images.shape[2]
        return backend.map_blocks(_ink_block, dtype, [images], row_bytes=row_bytes)


def look_like_ink(images: np.ndarray) -> bool:
    """Whether most of these host images are strokes or solid figures on a plain background.

    Ink has middle tones only along its edges, where a photograph has areas of them.
    """
    ink = _ink_block(backend_of(images), np.dtype("float32"), images[:: 1 + len(images) // 500])
    ink /= np.maximum(ink.max(axis=(1, 2), keepdims=True), np.finfo("float32").tiny)
    shaded = (ink > 0.1) & (ink < 0.8)
    shaded = shaded[:, 1:] & shaded[:, :-1]
    shaded = shaded[:, :, 1:] & shaded[:, :, :-1]
    return bool(np.median(shaded.sum(axis=(1, 2))) <= _SHADED * ink[0].size)


def _rim(xp: Any, images: Array) -> Array:
    down, across = (-(-side // _RIM_POINTS) for side in images.shape[1:])
    sides = images[:, 0, ::across], images[:, -1, ::across], images[:, ::down, 0]
    return xp.concat([*sides, images[:, ::down, -1]], axis=1)


def _on_zero(images: np.ndarray) -> bool:
    """Whether there is nothing to do, which saves a copy."""
    rim = _rim(np, images)
    if not (2 * np.count_nonzero(rim, axis=1) < rim.shape[1]).all():
        return False
    return images.dtype.kind in "bu" or images.min(initial=0) >= 0


def _ink_block(backend: Backend, dtype: np.dtype, images: Array) -> Array:
    xp, pixels = backend.xp, backend.astype(images, dtype)
    rim = xp.sort(_rim(xp, pixels), axis=1)[:, :, None, None]
    lower, ground, upper = (rim[:, rim.shape[1] * k // 4, ...] for k in (1, 2, 3))
    above = xp.max(pixels, axis=(1, 2), keepdims=True) - ground
    below = ground - xp.min(pixels, axis=(1, 2), keepdims=True)
    ink = xp.maximum(xp.where(above >= below, pixels - ground, ground - pixels), 0.0)
    return xp.where(upper - lower <= _PLAIN * (above + below), ink, pixels)
