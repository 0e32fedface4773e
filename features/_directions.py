"""Histograms of gradient direction, pooled with Gaussians: the best features here for digits."""

import math
import numbers
from typing import Any

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.backends.kernels import Feature, Step
from accel.features._batch import Needs, bounded_integer, integer_pair
from accel.features._containers import batch_of, lazy_on_dask
from accel.features._deskew import deskew_block
from accel.features.kernels.deskew import DeskewSpec, deskew_kernel
from accel.features.kernels.directions import DirectionSpec, directions_kernel, pooling


@lazy_on_dask
def direction_histograms(
    images: Any,
    directions: int = 12,
    grid: tuple[int, int] = (6, 6),
    *,
    sigma: float | None = None,
    deskew: bool = True,
    out: Array | None = None,
) -> Array:
    """Measure how much edge runs in each direction near each point of a grid.

    Sobel gradients vote, by their length, for the two nearest signed directions. Gaussians about
    the centres of the grid's cells pool the votes. The result is their square roots, at unit
    length.

    Parameters
    ----------
    images : array of shape (..., height, width)
        Bright ink on a background of zero.
    directions : int, default=12
        From 2 to 360. Direction 0 is brightness rising along a row, and they turn towards rising
        down a column.
    grid : (int, int), default=(6, 6)
        Its rows and columns.
    sigma : float, default=None
        The Gaussians' width in pixels. None means 0.47 of the grid's spacing.
    deskew : bool, default=True
        Deskew each image first.
    out : array, default=None

    Returns
    -------
    array of shape (..., grid[0] * grid[1] * directions)
        Directions run fastest. float64 for float64 images, else float32.

    Examples
    --------
    >>> from accel.features import direction_histograms
    >>> direction_histograms(np.random.default_rng(0).random((10, 28, 28))).shape
    (10, 432)
    """
    directions, grid = bounded_integer("directions", directions, 2, 360), integer_pair("grid", grid)
    if sigma is not None and not (isinstance(sigma, numbers.Real) and 0 < sigma < math.inf):
        raise InputError(f"sigma is {sigma!r}; need a number of pixels above 0, or None")
    with batch_of(images, out) as batch:
        dtype = batch.float_type
        compiled_for = DirectionSpec(directions, grid, dtype)
        steps: tuple[Step, ...] = (Step(directions_kernel, compiled_for, (sigma,)),)
        if deskew:
            steps = (Step(deskew_kernel, DeskewSpec(dtype)), *steps)
        spec = compiled_for._replace(sigma=sigma, deskew=bool(deskew))
        feature = Feature(_histogram_block, spec, 6 * dtype.itemsize, steps, cost=3)
        return batch.compute(feature, out, Needs())


def _histogram_block(backend: Backend, spec: DirectionSpec, images: Array) -> Array:
    xp, (count, height, width) = backend.xp, images.shape
    if spec.deskew:
        upright = deskew_block(backend, DeskewSpec(spec.out_type), images)
        images = xp.reshape(upright, images.shape)
    # With the batch as the last axis, every step below runs along long rows of memory.
    pixels = backend.astype(xp.permute_dims(images, (1, 2, 0)), spec.out_type)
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
    rows = backend.asarray(pooling(spec.grid[0], height, spec.sigma), spec.out_type)
    lowers, uppers = [], []
    for k in range(spec.directions):
        chosen = backend.astype(lower == k, spec.out_type)
        lowers.append(rows @ (chosen * to_lower))
        uppers.append(rows @ (chosen * to_upper))
    votes = xp.stack([vote + uppers[k - 1] for k, vote in enumerate(lowers)])
    votes = xp.reshape(votes, (-1, width, count))
    columns = backend.asarray(pooling(spec.grid[1], width, spec.sigma), spec.out_type)
    pooled = xp.reshape(columns @ votes, (spec.directions, -1, count))
    total = xp.sum(pooled, axis=(0, 1))
    roots = xp.sqrt(pooled / xp.where(total == 0, 1.0, total))
    return xp.reshape(xp.permute_dims(roots, (2, 1, 0)), (count, -1))
