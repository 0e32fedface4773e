from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure

from accel.features import central_moments, deskew, hu_moments, normalized_moments, raw_moments


def oracles(image, order):
    image = image.astype(float)
    kept = np.add.outer(np.arange(order + 1), np.arange(order + 1)) <= order
    central = measure.moments_central(image, measure.centroid(image), order) * kept
    normalized = np.nan_to_num(measure.moments_normalized(central, order))
    return measure.moments(image, order), central, normalized


def assert_close(ours, theirs):
    """To 1e-9 of each moment's scale: its largest size in the batch, or its even neighbours'."""
    theirs = np.asarray(theirs)
    scale = np.abs(theirs).max(axis=0)
    assert ours.dtype == "float64"
    assert (
        np.abs(ours - theirs) <= 1e-9 * np.maximum(scale, 1e-4 * scale.max() * (scale < 1e-6))
    ).all()


def test_digits(xp, mnist):
    images = mnist.test_images[:100]
    raw, central, normalized = zip(*(oracles(image, 3) for image in images), strict=True)
    placed = xp.asarray(images)
    assert_close(xp.numpy(raw_moments(placed)), raw)
    assert_close(xp.numpy(central_moments(placed)), central)
    assert_close(xp.numpy(normalized_moments(placed)), normalized)
    assert_close(xp.numpy(hu_moments(placed)), [measure.moments_hu(nu) for nu in normalized])


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 6), st.integers(0, 2**32 - 1))
def test_random_sizes_and_orders(height, width, order, seed):
    images = np.random.default_rng(seed).random((4, height, width)).astype("float32")
    expected = zip(*(oracles(image, order) for image in images), strict=True)
    for feature, theirs in zip(
        (raw_moments, central_moments, normalized_moments), expected, strict=True
    ):
        assert_close(feature(images, order), theirs)


def test_hu_of_an_l():
    hu = hu_moments([[1, 0, 0], [1, 0, 0], [1, 1, 0]])
    np.testing.assert_allclose(hu[[0, 6]], [0.21875, 1.0729e-6], rtol=1e-4)


def test_a_small_blob_far_from_the_origin_keeps_its_digits(xp):
    blob, image = np.array([[3, 1, 0], [0, 7, 2], [5, 0, 1]]), np.zeros((1024, 1024), "uint8")
    image[-3:, -3:] = blob
    r, c = np.indices(blob.shape).astype(object)
    r, c = (k - Fraction(int((k * blob).sum()), int(blob.sum())) for k in (r, c))
    ours = xp.numpy(central_moments(xp.asarray(image)))
    for p, q in ((2, 0), (1, 1), (3, 0), (1, 2)):
        assert ours[p, q] == pytest.approx(float((r**p * c**q * blob).sum()), rel=1e-10)


def deskewed(image):
    image = image.astype(float)
    mu = measure.moments_central(image, order=2)
    shear = np.array([[1, 0], [mu[1, 1] / mu[2, 0], 1]])
    offset = measure.centroid(image) - shear @ (np.array(image.shape) - 1) / 2
    return ndimage.affine_transform(image, shear, offset, order=1, mode="grid-constant")


def test_deskew_digits(xp, mnist):
    images = mnist.test_images[:100]
    ours = xp.numpy(deskew(xp.asarray(images)))
    assert ours.dtype == "float32"
    np.testing.assert_allclose(ours, [deskewed(image) for image in images], atol=1e-3)


def test_deskew_reads_zeros_beyond_the_border(xp):
    images = np.random.default_rng(0).random((8, 9, 14)) ** 30
    images[0], images[0, 4] = 0, 1  # one row of ink has no slant
    ours = xp.numpy(deskew(xp.asarray(images)))
    np.testing.assert_allclose(ours[0], images[0], atol=1e-12)
    np.testing.assert_allclose(ours[1:], [deskewed(image) for image in images[1:]], atol=1e-9)
