"""The features that describe an image to a classifier."""

import math
from typing import Any, NamedTuple

from accel._background import as_ink
from accel.backends import Array, Backend, computing
from accel.core.state import State
from accel.data.resampling import area_weights
from accel.features import direction_histograms

_COARSE = (14, 14)


class Description(NamedTuple):
    """Direction histograms: of deskewed ink; or of a photograph, followed by a coarse image."""

    directions: int
    grid: tuple[int, int]
    brightness: float = 0.0  # the weight of the coarse image; 0 for ink

    @property
    def size(self) -> int:
        histograms = self.directions * math.prod(self.grid)
        return histograms + (math.prod(_COARSE) if self.brightness else 0)

    @property
    def histogram_options(self) -> dict[str, Any]:
        return {"directions": self.directions, "grid": self.grid}

    def of(self, images: Array) -> Array:
        """`(count, size)`. A blank image gives zeros."""
        if not self.brightness:
            return direction_histograms(as_ink(images), self.directions, self.grid)
        sides = zip(images.shape[1:], _COARSE, strict=True)
        means = tuple(area_weights(0, side / cells, cells, side) for side, cells in sides)
        with computing(images=images) as backend:
            row_bytes = 8 * (self.size + math.prod(images.shape[1:]))
            tones = backend.map_blocks(_tones, None, [images], row_bytes=row_bytes)
            batch = [direction_histograms(tones, self.directions, self.grid, deskew=False), tones]
            return backend.map_blocks(
                _with_coarse, self.brightness, batch, means, row_bytes=row_bytes
            )

    @classmethod
    def from_state(cls, state: State) -> "Description":
        grid = state.items("grid", int)
        state.require(len(grid) == 2 and min(grid) > 0, "grid")
        brightness = state.value("brightness", float) if "brightness" in state else 0.0
        return cls(state.value("directions", int), (grid[0], grid[1]), brightness)


# From benchmarks/choose_settings.py. A fitted model keeps its own, so a change here does not alter
# a saved one.
RECIPES = {
    "ink": Description(12, (6, 6)),
    "photograph": Description(12, (9, 9), brightness=0.5),
}


def _tones(backend: Backend, _: None, images: Array) -> Array:
    """The root of the brightness, in which dark parts show their edges too."""
    xp, pixels = backend.xp, backend.astype(images, "float32")
    return xp.sqrt(pixels - xp.min(pixels, axis=(1, 2), keepdims=True))


def _with_coarse(
    backend: Backend, weight: float, histograms: Array, tones: Array, means: Any
) -> Array:
    xp = backend.xp
    coarse = means[0] @ (tones * tones) @ means[1].T
    coarse = xp.reshape(coarse, (tones.shape[0], math.prod(_COARSE)))
    total = xp.sum(coarse, axis=1, keepdims=True)
    return xp.concat(
        [histograms, weight * xp.sqrt(coarse / xp.where(total == 0, 1.0, total))], axis=1
    )
