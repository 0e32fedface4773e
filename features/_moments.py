"""Raw, central, normalised and Hu moments: the public functions and their array form."""

from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.backends.kernels import Feature, Step
from accel.features._batch import Needs, bounded_integer
from accel.features._containers import batch_of, lazy_on_dask
from accel.features.kernels.moments import HU_PLACES, MomentSpec, hu_invariants, moments_kernel

MAX_ORDER = 32


@lazy_on_dask
def raw_moments(images: Any, order: int = 3, *, out: Array | None = None) -> Array:
    """Compute `M[..., p, q]`, the sum of `row**p * column**q * pixel`.

    Parameters
    ----------
    images : array of shape (..., height, width)
    order : int, default=3
        The highest power, at most 32.
    out : array, default=None

    Returns
    -------
    float64 array of shape (..., order + 1, order + 1)

    Examples
    --------
    >>> from accel.features import raw_moments
    >>> raw_moments(np.ones((2, 3)), order=1)
    array([[6., 6.],
           [3., 3.]])
    """
    return _moments("raw", images, order, out)


@lazy_on_dask
def central_moments(images: Any, order: int = 3, *, out: Array | None = None) -> Array:
    """Compute moments about each image's own centroid.

    Parameters
    ----------
    images, order, out
        As for `raw_moments`.

    Returns
    -------
    float64 array of shape (..., order + 1, order + 1)
        Entries with `p + q > order` are zero, and so is all of a blank image.

    Examples
    --------
    >>> from accel.features import central_moments
    >>> central_moments(np.ones((2, 3)), order=2)
    array([[6. , 0. , 4. ],
           [0. , 0. , 0. ],
           [1.5, 0. , 0. ]])
    """
    return _moments("central", images, order, out)


@lazy_on_dask
def normalized_moments(images: Any, order: int = 3, *, out: Array | None = None) -> Array:
    """Compute central moments over `mass ** ((p + q) / 2 + 1)`, which are invariant to scale.

    Parameters
    ----------
    images, order, out
        As for `raw_moments`.

    Returns
    -------
    float64 array of shape (..., order + 1, order + 1)
        Entries with `p + q < 2` or `p + q > order` are zero, and so is all of a blank image.

    Examples
    --------
    >>> from accel.features import normalized_moments
    >>> normalized_moments(np.ones((2, 2)))[2]
    array([0.0625, 0.    , 0.    , 0.    ])
    """
    return _moments("normalized", images, order, out)


@lazy_on_dask
def hu_moments(images: Any, *, out: Array | None = None) -> Array:
    """Compute Hu's seven invariants to position, scale and rotation.

    Parameters
    ----------
    images, out
        As for `raw_moments`.

    Returns
    -------
    float64 array of shape (..., 7)
        The seventh changes sign under reflection. It has scikit-image's sign, the opposite of
        OpenCV's.

    Examples
    --------
    >>> from accel.features import hu_moments
    >>> image = np.random.default_rng(0).random((8, 8))
    >>> np.allclose(hu_moments(image), hu_moments(np.rot90(image)))
    True
    """
    return _moments("hu", images, 3, out)


def _moments(kind: str, images: Any, order: int, out: Array | None) -> Array:
    order = bounded_integer("order", order, 0, MAX_ORDER)
    with batch_of(images, out) as batch:
        spec = MomentSpec(order, kind, batch.backend.float64)
        feature = Feature(_moments_block, spec, 10, (Step(moments_kernel, spec),))
        return batch.compute(feature, out, Needs(negative=_no_root_of_mass))


def _no_root_of_mass(image: Array) -> str | None:
    if image.sum() >= 0:
        return None
    return (
        f"the sum of its pixels is negative ({image.sum():.3g}), and moments are normalised by "
        "the root of that sum; shift the image so that its background is zero"
    )


def _powers(backend: Backend, x: Array, order: int, axis: int) -> Array:
    powers = [backend.xp.ones_like(x)]
    for _ in range(order):
        powers.append(powers[-1] * x)
    return backend.xp.stack(powers, axis=axis)


def _about_origin(backend: Backend, pixels: Array, order: int) -> Array:
    xp, (count, height, width) = backend.xp, pixels.shape
    down = _powers(backend, backend.arange(height, backend.float64), order, 0)
    across = _powers(backend, backend.arange(width, backend.float64), order, 1)
    by_row = xp.reshape(pixels, (count * height, width)) @ across
    return down @ xp.reshape(by_row, (count, height, order + 1))


def about_centroid(
    backend: Backend, pixels: Array, order: int, scaled: bool = False
) -> tuple[Array, Array, Array]:
    """Central moments of float64 images, with each centroid's row and column.

    Powers are taken about each image's own centroid. Deriving them from raw moments would cancel
    most of the digits of a small shape far from the origin. With `scaled`, distances are in units
    of the root of the mass, so that no power overflows where the normalised moment would not.
    """
    xp, (_, height, width) = backend.xp, pixels.shape
    raw = _about_origin(backend, pixels, 1)
    mass = xp.where(raw[:, 0, 0] == 0, 1.0, raw[:, 0, 0])
    row, column = raw[:, 1, 0] / mass, raw[:, 0, 1] / mass
    down = backend.arange(height, backend.float64) - row[:, None]
    across = backend.arange(width, backend.float64) - column[:, None]
    if scaled:
        unit = xp.abs(mass)[:, None] ** -0.5
        down, across = down * unit, across * unit
    down, across = _powers(backend, down, order, 1), _powers(backend, across, order, 1)
    return (down @ pixels) @ across.mT, row, column


def _moments_block(backend: Backend, spec: MomentSpec, images: Array) -> Array:
    xp, count, order = backend.xp, images.shape[0], spec.order
    pixels = backend.astype(images, backend.float64, contiguous=True)
    if spec.kind == "raw":
        return xp.reshape(_about_origin(backend, pixels, order), (count, -1))
    normalised = spec.kind != "central"
    moments = xp.reshape(about_centroid(backend, pixels, order, normalised)[0], (count, -1))
    degree = np.add.outer(np.arange(order + 1), np.arange(order + 1)).ravel()
    mass, kept = moments[:, :1], degree <= order
    if normalised:
        kept &= degree >= 2
        # What is left of `mass ** (degree / 2 + 1)`. A negative mass has no odd root.
        sign = backend.asarray(np.where(degree % 2, np.nan, (-1.0) ** (degree // 2)))
        moments = moments / xp.where(mass == 0, 1.0, mass) * xp.where(mass < 0, sign, 1.0)
    moments = xp.where(backend.asarray(kept) & (mass != 0), moments, 0.0)
    if spec.kind == "hu":
        return xp.stack(hu_invariants(*(moments[:, k] for k in HU_PLACES)), axis=1)
    return moments
