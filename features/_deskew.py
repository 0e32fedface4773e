"""Deskewing: the public function and its array form."""

from typing import Any

from accel.backends import Array, Backend
from accel.backends.kernels import Feature, Step
from accel.features._batch import Needs
from accel.features._containers import batch_of, lazy_on_dask
from accel.features._moments import about_centroid
from accel.features.kernels.deskew import FLAT, DeskewSpec, deskew_kernel


@lazy_on_dask
def deskew(images: Any, *, out: Array | None = None) -> Array:
    """Shear each image upright by its second moments, and move its centroid to the centre.

    Sampling is bilinear, with zeros outside the image.

    Parameters
    ----------
    images : array of shape (..., height, width)
        Bright ink on a background of zero.
    out : array, default=None

    Returns
    -------
    array of shape (..., height, width)
        In the range of the input: float64 for float64 images, else float32.

    Examples
    --------
    >>> from accel.features import deskew
    >>> deskew(np.eye(3)).round(2)
    array([[0., 1., 0.],
           [0., 1., 0.],
           [0., 1., 0.]])
    """
    with batch_of(images, out) as batch:
        spec = DeskewSpec(batch.float_type)
        feature = Feature(deskew_block, spec, 24, (Step(deskew_kernel, spec),))
        return batch.compute(feature, out, Needs())


def deskew_block(backend: Backend, spec: DeskewSpec, images: Array) -> Array:
    xp, (count, height, width) = backend.xp, images.shape
    moments, row, column = about_centroid(
        backend, backend.astype(images, backend.float64, contiguous=True), 2
    )
    mass, spread = moments[:, 0, 0], moments[:, 2, 0]
    slanted = (mass != 0) & (xp.abs(spread) > FLAT * xp.abs(mass))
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
