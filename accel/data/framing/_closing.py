"""Morphological closing under a square window, several times quicker than SciPy's filters."""

import numpy as np


def closing(pixels: np.ndarray, window: int, beyond: str) -> np.ndarray:
    """For an odd `window`. Past its border, each line goes on as its "edge" or its "maximum"."""
    # A window is the sum of pairs of points that lie 1, 2, 4, ... apart.
    steps = [min(1 << k, window - (1 << k)) for k in range((window - 1).bit_length())]
    for _ in range(2):
        pixels = np.ascontiguousarray(_dilated(pixels, steps, beyond).T)
    for step in reversed(steps):  # the longest first, which leaves least for the others
        pixels = np.minimum(pixels[step:], pixels[:-step])
        pixels = np.minimum(pixels[:, step:], pixels[:, :-step])
    return pixels


def _dilated(pixels: np.ndarray, steps: list[int], beyond: str) -> np.ndarray:
    """The maximum down each column, for every place where the window meets it."""
    rim = pixels[[0, -1]] if beyond == "edge" else pixels.max(axis=0, keepdims=True)
    pixels = np.concatenate([rim[:1], pixels, rim[-1:]])
    for step in steps:
        grown = np.empty((len(pixels) + step, pixels.shape[1]), pixels.dtype)
        grown[:step], grown[-step:] = pixels[:step], pixels[-step:]
        np.maximum(pixels[step:], pixels[:-step], out=grown[step:-step])
        pixels = grown
    return pixels[1:-1]
