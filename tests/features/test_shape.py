import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from accel import features


def oracle(image, threshold=None, min_size=2):
    ink = image > (0.08 * image.max() if threshold is None else threshold)
    contours, _ = cv2.findContours(ink.astype("uint8"), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    holes = ndimage.binary_fill_holes(ink) & ~ink
    regions = (ndimage.label(ink, np.ones((3, 3)))[0], ndimage.label(holes)[0])
    count = sum((np.bincount(labels.ravel())[1:] >= min_size).sum() for labels in regions)
    return max((cv2.arcLength(c, True) for c in contours), default=0), holes.sum(), count


def check(xp, images, **options):
    shape = features.shape_features(xp.asarray(images), **options)
    length, area, count = np.array([oracle(image, **options) for image in images]).T
    np.testing.assert_allclose(xp.numpy(shape.arc_length), length, rtol=1e-7, atol=1e-4)
    np.testing.assert_array_equal(xp.numpy(shape.enclosed_area), area)
    np.testing.assert_array_equal(xp.numpy(shape.contour_count), count)


def spiral(height, width):
    image = np.zeros((height, width), "float32")
    for k in range(0, min(height, width) // 2, 2):
        image[k, max(k - 2, 0) : width - k] = image[height - 1 - k, k : width - k] = 1
        image[k : height - k, width - 1 - k] = image[k + 2 : height - k, k] = 1
    return image


def test_digits(xp, mnist):
    check(xp, mnist.test_images[:300])


def test_all_digits(mnist):
    images = np.concatenate([mnist.train_images, mnist.test_images])
    ours = np.stack(features.shape_features(images), axis=1)
    np.testing.assert_allclose(ours, [oracle(image) for image in images], rtol=0, atol=1e-4)


def test_masks_spirals_and_nested_rings_wider_than_a_word(xp):
    size, rng = (37, 83), np.random.default_rng(0)
    masks = rng.random((24, *size)) < np.linspace(0.05, 0.95, 24)[:, None, None]
    r, c = np.indices(size)
    rings = np.minimum(np.minimum(r, size[0] - 1 - r), np.minimum(c, size[1] - 1 - c)) % 2 == 0
    odd = [spiral(*size), 1 - spiral(*size), rings, (r + c) % 2, np.zeros(size), np.ones(size)]
    check(xp, np.concatenate([masks, odd], dtype="float32"), threshold=0.5, min_size=1)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 4), st.integers(0, 2**32 - 1))
def test_any_size(height, width, min_size, seed):
    images = np.random.default_rng(seed).random((6, height, width)) ** 4
    ours = np.stack(features.shape_features(images, min_size=min_size), axis=1)
    np.testing.assert_allclose(ours, [oracle(x, min_size=min_size) for x in images], atol=1e-4)


def test_single_features_and_batch_axes(mnist):
    images = mnist.test_images[:6].reshape(2, 3, 28, 28)
    for name, values in features.shape_features(images)._asdict().items():
        assert values.shape == (2, 3)
        np.testing.assert_array_equal(getattr(features, name)(images), values)
        assert getattr(features, name)(images[1, 2]) == values[1, 2]


@pytest.mark.parametrize("options", [{"threshold": np.nan}, {"threshold": "8%"}, {"min_size": 0}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        features.shape_features(np.ones((4, 4)), **options)
