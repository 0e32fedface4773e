"""Resizing images by matrix products, so that a whole batch takes two of them."""

from typing import Any

import numpy as np


def area_weights(start: Any, step: Any, count: int, length: int) -> np.ndarray:
    """`(..., count, length)`: the share of each of `length` pixels in each of `count` cells.

    The cells are `step` pixels wide, and the first begins at `start`. Both may be arrays.
    """
    start, step = (np.asarray(x, "float32")[..., None, None] for x in (start, step))
    edges = start + step * np.arange(count + 1, dtype="float32")[:, None]
    before = np.clip(edges - np.arange(length, dtype="float32"), 0, 1)
    return np.diff(before, axis=-2) / step
