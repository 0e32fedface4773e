"""Deskewing: the public function, its array form and its fused kernel."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, Kernel, Ops, computing
from accel.backends import Buffer as B
from accel.features._batch import Batch, lazy_on_dask
from accel.features._moments import about_centroid
from accel.features.kernels.moments import centroid_stages

# Ink whose rows vary less than this (in square pixels) lies on one row, and has no slant.
_FLAT = 1e-9


class DeskewSpec(NamedTuple):
    size: tuple[int, int]
    out_type: np.dtype


@lazy_on_dask
def deskew(images: Any, *, out: Array | None = None) -> Array:
    """Shear each image upright by its second moments, and move its centroid to the centre.

    Ink is bright on a background of zero. Sampling is bilinear, with zeros outside the image.
    Returns the same shape and range: float64 for float64 images, else float32.
    """
    with computing(images=images, out=out) as backend:
        batch = Batch.of(backend, images)
        return batch.compute(
            _deskew_block,
            deskew_kernel,
            DeskewSpec(batch.size, batch.float_type),
            shape=batch.size,
            dtype=batch.float_type,
            bytes_per_pixel=24,
            out=out,
        )


def deskewed(backend: Backend, images: Array, dtype: np.dtype) -> Array:
    """Deskew a block that is on the device, as a step of another feature."""
    spec = DeskewSpec(images.shape[1:], dtype)
    fused = backend.run_kernel(deskew_kernel, spec, images, None)
    flat = _deskew_block(backend, spec, images) if fused is None else fused.values
    return backend.xp.reshape(flat, images.shape)


def _deskew_block(backend: Backend, spec: DeskewSpec, images: Array) -> Array:
    xp, count, (height, width) = backend.xp, images.shape[0], spec.size
    moments, row, column = about_centroid(
        backend, backend.astype(images, backend.float64, contiguous=True), 2
    )
    mass, spread = moments[:, 0, 0], moments[:, 2, 0]
    slanted = (mass != 0) & (xp.abs(spread) > _FLAT * xp.abs(mass))
    slant = xp.where(slanted, moments[:, 1, 1] / xp.where(slanted, spread, 1.0), 0.0)
    down = xp.where(mass == 0, 0.0, row - (height - 1) / 2)
    across = xp.where(mass == 0, 0.0, column - (width - 1) / 2)
    from_middle = backend.arange(height, backend.float64) - (height - 1) / 2
    shifts = across[:, None] + slant[:, None] * from_middle

    def taps(shift: Array, length: int) -> tuple[Array, Array]:
        """Indices into a line padded by one zero at each end, and the weight of the next pixel."""
        whole = xp.floor(shift)
        start = xp.where(xp.abs(whole) <= length, whole, float(length))  # NaN goes outside too
        at = backend.astype(start, "int32")[..., None] + backend.arange(length + 1, "int32") + 1
        weight = backend.astype(shift - whole, spec.out_type)[..., None]
        return xp.minimum(xp.maximum(at, 0), length + 1), weight

    padded = backend.pad(backend.astype(images, spec.out_type), ((0, 0), (1, 1), (1, 1)))
    at, weight = taps(down, height)
    at = at + backend.arange(count, "int32")[:, None] * (height + 2)
    rows = xp.take(xp.reshape(padded, (-1, width + 2)), xp.reshape(at, (-1,)), axis=0)
    rows = xp.reshape(rows, (count, height + 1, width + 2))
    rows = rows[:, :-1, :] + weight[..., None] * (rows[:, 1:, :] - rows[:, :-1, :])
    at, weight = taps(xp.reshape(shifts, (-1,)), width)
    at = at + backend.arange(count * height, "int32")[:, None] * (width + 2)
    lines = xp.reshape(xp.take(xp.reshape(rows, (-1,)), xp.reshape(at, (-1,))), (-1, width + 1))
    return xp.reshape(lines[:, :-1] + weight * (lines[:, 1:] - lines[:, :-1]), (count, -1))


def deskew_kernel(ops: Ops, spec: DeskewSpec) -> Kernel:
    floor, size = ops.floor, ops.abs
    real, narrow, whole = np.float64, spec.out_type.type, np.int32
    (height, width), flat = spec.size, real(_FLAT)
    middle_row, middle_column = real((height - 1) / 2), real((width - 1) / 2)
    stages, weights_at = centroid_stages(spec.size, 2)

    def aim(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        # The whole and the fractional part of each row's shift; last, those of the shift down.
        blank = work[0] == real(0)
        slant = work[7] / work[9] if size(work[9]) > flat * size(work[0]) else real(0)
        across = real(0) if blank else work[2] - middle_column
        down = real(0) if blank else work[1] - middle_row
        for r in range(lane, height + 1, lanes):
            shift = across + slant * (real(r) - middle_row) if r < height else down
            start = floor(shift)
            work[weights_at + r] = shift - start
            index[r] = whole(start if size(start) <= real(height + width) else real(height + width))

    def sample(lane: int, lanes: int, image: B, out: B, work: B, index: B, table: B) -> None:
        below = narrow(work[weights_at + height])
        for r in range(height):
            top = r + index[height]
            upper = narrow(1) - below if (top >= 0) & (top < height) else narrow(0)
            lower = below if (top >= -1) & (top < height - 1) else narrow(0)
            upper_at = min(max(top, 0), height - 1) * width
            lower_at = min(max(top + 1, 0), height - 1) * width
            right = narrow(work[weights_at + r])
            start = index[r]
            for c in range(lane, width, lanes):
                at = c + start
                here = narrow(0)
                there = narrow(0)
                if (at >= 0) & (at < width):
                    here = upper * narrow(image[upper_at + at]) + lower * narrow(
                        image[lower_at + at]
                    )
                if (at >= -1) & (at < width - 1):
                    there = upper * narrow(image[upper_at + at + 1]) + lower * narrow(
                        image[lower_at + at + 1]
                    )
                out[r * width + c] = here + right * (there - here)

    return Kernel(
        stages=[*stages, aim, sample],
        out_shape=(height * width,),
        out_type=spec.out_type,
        work_type=np.dtype(real),
        work_size=weights_at + height + 1,
        index_size=height + 1,
        lanes=32,
    )
