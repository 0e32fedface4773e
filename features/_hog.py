"""Histograms of oriented gradients: the public function and its array form."""

from functools import partial
from typing import Any

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.backends.kernels import Feature, Step
from accel.features._batch import Needs, bounded_integer, integer_pair
from accel.features._containers import batch_of, lazy_on_dask
from accel.features._hog_spec import CEILING, EPSILON, NEAR_TIE, HogSpec, angle_steps, cotangents
from accel.features.kernels.hog import hog_kernel

NORMS = ("L1", "L1-sqrt", "L2", "L2-Hys")
MAX_ORIENTATIONS = 360


@lazy_on_dask
def hog(
    images: Any,
    orientations: int = 9,
    pixels_per_cell: tuple[int, int] = (8, 8),
    cells_per_block: tuple[int, int] = (3, 3),
    block_norm: str = "L2-Hys",
    *,
    transform_sqrt: bool = False,
    feature_vector: bool = True,
    channel_axis: int | None = None,
    out: Array | None = None,
) -> Array:
    """Compute histograms of oriented gradients, equal to `skimage.feature.hog`'s within 1e-5.

    Parameters
    ----------
    images : array of shape (..., height, width)
    orientations : int, default=9
        The number of bins, at most 360.
    pixels_per_cell : (int, int), default=(8, 8)
    cells_per_block : (int, int), default=(3, 3)
    block_norm : {"L1", "L1-sqrt", "L2", "L2-Hys"}, default="L2-Hys"
    transform_sqrt : bool, default=False
        Take the square root of each pixel first.
    feature_vector : bool, default=True
        Flatten each image's result.
    channel_axis : int, default=None
        For colour, one more axis of the whole array: -1 for `(count, height, width, 3)`, 1 for
        `(count, 3, height, width)`. Each pixel takes the gradient of its strongest channel.
    out : array, default=None

    Returns
    -------
    array of shape (..., n_features)
        With `feature_vector=False`, `(..., block_rows, block_columns, *cells_per_block,
        orientations)`. float64 for float64 images, else float32.

    Examples
    --------
    >>> from accel.features import hog
    >>> images = np.random.default_rng(0).random((10, 28, 28))
    >>> hog(images, pixels_per_cell=(4, 4), cells_per_block=(2, 2)).shape
    (10, 1296)
    """
    if block_norm not in NORMS:
        raise InputError(f"block_norm is {block_norm!r}; need one of {', '.join(NORMS)}")
    bins = bounded_integer("orientations", orientations, 1, MAX_ORIENTATIONS)
    cell = integer_pair("pixels_per_cell", pixels_per_cell)
    block = integer_pair("cells_per_block", cells_per_block)
    with batch_of(images, out, channel_axis) as batch:
        dtype = batch.dtype
        # Differences of square roots, or of wide integers, would lose their direction in float32.
        delicate = dtype.kind in "iu" and (transform_sqrt or dtype.itemsize > 2)
        spec = HogSpec(
            channels=batch.channels,
            bins=bins,
            cell=cell,
            block=block,
            norm=block_norm,
            sqrt=bool(transform_sqrt),
            eight_bit=dtype.itemsize == 1 and not transform_sqrt,
            work_type=batch.backend.float64 if delicate else batch.float_type,
            out_type=batch.float_type,
            flat=bool(feature_vector),
        )
        needs = Needs(
            size=(cell[0] * block[0], cell[1] * block[1]),
            because={"pixels_per_cell": cell, "cells_per_block": block},
            negative=_no_square_root if transform_sqrt else None,
        )
        steps = (Step(hog_kernel, spec),)
        return batch.compute(
            Feature(_hog_block, spec, 4 * spec.work_type.itemsize, steps), out, needs
        )


def _no_square_root(image: Array) -> str | None:
    if image.min() >= 0:
        return None
    return (
        f"transform_sqrt takes the root of each pixel, and one is negative ({image.min():.3g}); "
        "clip the image at zero, or leave transform_sqrt off"
    )


def _hog_block(backend: Backend, spec: HogSpec, images: Array) -> Array:
    xp, count = backend.xp, images.shape[0]
    # With the batch as the last axis, every step below runs along long rows of memory.
    pixels = xp.reshape(images, (*images.shape[:3], spec.channels))
    pixels = backend.astype(xp.permute_dims(pixels, (3, 1, 2, 0)), spec.work_type, contiguous=True)
    gx, gy, energy = _gradients(backend, spec, xp.sqrt(pixels) if spec.sqrt else pixels)
    cells = _cell_histograms(
        backend, spec, _orientation_bins(backend, spec, gx, gy), xp.sqrt(energy)
    )
    blocks = _normalised_blocks(backend, spec, cells)
    return backend.astype(xp.reshape(blocks, (-1, count)).T, spec.out_type)


def _gradients(backend: Backend, spec: HogSpec, pixels: Array) -> tuple[Array, Array, Array]:
    """Each pixel's strongest gradient and its square. A gradient is zero across the border."""
    xp, (height, width) = backend.xp, pixels.shape[1:3]
    none = (0, 0)
    across = pixels[:, :, min(2, width) :, :] - pixels[:, :, : max(width - 2, 0), :]
    down = pixels[:, min(2, height) :, :, :] - pixels[:, : max(height - 2, 0), :, :]
    across = backend.pad(across, (none, none, (1, min(1, width - 1)), none))
    down = backend.pad(down, (none, (1, min(1, height - 1)), none, none))
    energies = across * across + down * down
    gx, gy, energy = across[0, ...], down[0, ...], energies[0, ...]
    for c in range(1, spec.channels):
        stronger = energies[c, ...] > energy
        if spec.settles_ties:
            tied = xp.abs(energies[c, ...] - energy) < NEAR_TIE * energy
            rivals = (across[c, ...], down[c, ...], gx, gy)
            stronger = backend.apply_where(stronger, tied, partial(_longer, backend), *rivals)
        gx, gy = xp.where(stronger, across[c, ...], gx), xp.where(stronger, down[c, ...], gy)
        energy = xp.maximum(energy, energies[c, ...])
    return gx, gy, energy


def _longer(backend: Backend, x: Array, y: Array, other_x: Array, other_y: Array) -> Array:
    return backend.xp.hypot(x, y) > backend.xp.hypot(other_x, other_y)


def _orientation_bins(backend: Backend, spec: HogSpec, gx: Array, gy: Array) -> Array:
    xp, small = backend.xp, "int8" if spec.bins < 63 else "int16"
    # The cotangent falls as the angle rises, and is the same for opposite gradients.
    cotangent, bins = gx / gy, backend.full(gx.shape, 0, small)
    edges = cotangents(spec.bins, spec.eight_bit).tolist()
    for edge in edges:
        bins += backend.astype(cotangent <= edge, small)
    # Flat gradients all belong to the first bin, at 0 degrees and not at 180.
    sloped = gy != 0
    bins *= backend.astype(sloped, small)
    if not spec.settles_ties:
        return bins
    tied = xp.abs(cotangent) > 1 / NEAR_TIE
    for edge in edges:
        margin = NEAR_TIE * (1 + edge * edge)
        tied |= (cotangent > edge - margin) & (cotangent < edge + margin)

    def by_angle(gx: Array, gy: Array) -> Array:
        angle, passed = xp.atan2(gy, gx), backend.full(gx.shape, 0, small)
        for step in angle_steps(spec.bins).tolist():
            passed += backend.astype(angle >= step, small)
        return passed % (spec.bins + 1)

    return backend.apply_where(bins, tied & sloped, by_angle, gx, gy)


def _cell_histograms(backend: Backend, spec: HogSpec, bins: Array, magnitude: Array) -> Array:
    """The mean vote of each cell: (cell rows, cell columns, bins, images)."""
    xp, (rows, columns), (tall, wide) = backend.xp, spec.cells(*bins.shape[:2]), spec.cell
    by_cell = (rows, tall, columns, wide, 1, bins.shape[-1])
    bins = xp.reshape(bins[: rows * tall, : columns * wide, :], by_cell)
    magnitude = xp.reshape(magnitude[: rows * tall, : columns * wide, :], by_cell)
    each_bin = backend.arange(spec.bins, backend.dtype_of(bins))[:, None]

    def votes(lines: slice) -> Array:
        chosen = backend.astype(bins[:, lines, ...] == each_bin, spec.work_type)
        chosen *= magnitude[:, lines, ...]
        return chosen[:, 0, ...] if chosen.shape[1] == 1 else xp.sum(chosen, axis=1)

    # One line of every cell at a time keeps the votes for all bins no larger than the images.
    turns = min(tall, 16)
    total = votes(slice(0, None, turns))
    for turn in range(1, turns):
        total += votes(slice(turn, None, turns))
    return xp.sum(total, axis=2) / (tall * wide)


def _normalised_blocks(backend: Backend, spec: HogSpec, cells: Array) -> Array:
    xp, (tall, wide) = backend.xp, spec.block
    rows, columns = cells.shape[0] - tall + 1, cells.shape[1] - wide + 1
    shifted = [cells[r : r + rows, c : c + columns, ...] for r in range(tall) for c in range(wide)]
    blocks = xp.concat(shifted, axis=2)

    def unit_length(values: Array) -> Array:
        return values / xp.sqrt(xp.sum(values * values, axis=2, keepdims=True) + EPSILON**2)

    if spec.norm == "L2":
        return unit_length(blocks)
    if spec.norm == "L2-Hys":
        return unit_length(xp.minimum(unit_length(blocks), CEILING))
    shares = blocks / (xp.sum(blocks, axis=2, keepdims=True) + EPSILON)
    return xp.sqrt(shares) if spec.norm == "L1-sqrt" else shares
