"""Histograms of gradient direction, pooled with Gaussians: the best features here for digits."""

import math
import numbers
from typing import Any

from accel._errors import InputError
from accel.backends import Array, Backend, computing
from accel.features._batch import Batch, bounded_integer, integer_pair
from accel.features._containers import any_container
from accel.features._deskew import deskew_block
from accel.features.kernels.deskew import DeskewSpec, deskew_kernel
from accel.features.kernels.directions import DirectionSpec, directions_kernel


@any_container(fixed_length=True)
def direction_histograms(
    images: Any,
    directions: int = 12,
    grid: tuple[int, int] = (6, 6),
    *,
    sigma: float | None = None,
    deskew: bool = True,
    out: Array | None = None,
) -> Array:
    """How much edge runs in each direction near each point of a grid.

    Each image is deskewed (unless `deskew=False`). Its Sobel gradients vote, by their length, for
    the two nearest of `directions` signed directions. Votes are pooled by Gaussians of `sigma`
    pixels (by default in proportion to the grid's spacing) about the centres of the grid's cells.
    The result is their square roots, scaled to unit length.

    Returns `(..., grid rows * grid columns * directions)`, directions fastest; direction 0 is
    brightness rising along a row, and they turn toward rising down a column.
    """
    directions, grid = bounded_integer("directions", directions, 2, 360), integer_pair("grid", grid)
    if sigma is not None and not (isinstance(sigma, numbers.Real) and 0 < sigma < math.inf):
        raise InputError(f"sigma is {sigma!r}; need a number of pixels above 0, or None")
    with computing(images=images, out=out) as backend:
        batch = Batch.of(backend, images)
        spec = DirectionSpec(batch.size, directions, grid, sigma, bool(deskew), batch.float_type)
        upright = [(deskew_kernel, DeskewSpec(spec.size, spec.dtype))] if deskew else []
        return batch.compute(
            _histogram_block,
            (*upright, (directions_kernel, spec)),
            spec,
            shape=(grid[0] * grid[1] * directions,),
            dtype=batch.float_type,
            bytes_per_pixel=6 * batch.float_type.itemsize,
            out=out,
        )


def _histogram_block(backend: Backend, spec: DirectionSpec, images: Array) -> Array:
    xp, (count, height, width) = backend.xp, images.shape
    if spec.deskew:
        upright = deskew_block(backend, DeskewSpec(spec.size, spec.dtype), images)
        images = xp.reshape(upright, images.shape)
    # With the batch as the last axis, every step below runs along long rows of memory.
    pixels = backend.astype(xp.permute_dims(images, (1, 2, 0)), spec.dtype)
    pixels = backend.pad(pixels, ((1, 1), (1, 1), (0, 0)))
    across, down = pixels[:, 2:, :] - pixels[:, :-2, :], pixels[2:, ...] - pixels[:-2, ...]
    across, down = across[1:, ...] + across[:-1, ...], down[:, 1:, :] + down[:, :-1, :]
    gx, gy = across[1:, ...] + across[:-1, ...], down[:, 1:, :] + down[:, :-1, :]
    gx, gy = xp.reshape(gx, (height, -1)), xp.reshape(gy, (height, -1))

    length = xp.sqrt(gx * gx + gy * gy)
    turn = xp.atan2(gy, gx) * (spec.directions / (2 * math.pi))
    lower = xp.floor(turn)
    to_upper = length * (turn - lower)
    to_lower = length - to_upper
    lower = backend.astype(lower, "int16")
    lower += backend.astype(lower < 0, "int16") * spec.directions
    rows = backend.asarray(spec.pooling(0), spec.dtype)
    lowers, uppers = [], []
    for k in range(spec.directions):
        chosen = backend.astype(lower == k, spec.dtype)
        lowers.append(rows @ (chosen * to_lower))
        uppers.append(rows @ (chosen * to_upper))
    votes = xp.stack([vote + uppers[k - 1] for k, vote in enumerate(lowers)])
    votes = xp.reshape(votes, (-1, width, count))
    pooled = xp.reshape(
        backend.asarray(spec.pooling(1), spec.dtype) @ votes, (spec.directions, -1, count)
    )
    total = xp.sum(pooled, axis=(0, 1))
    roots = xp.sqrt(pooled / xp.where(total == 0, 1.0, total))
    return xp.reshape(xp.permute_dims(roots, (2, 1, 0)), (count, -1))
