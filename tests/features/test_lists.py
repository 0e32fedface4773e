"""Lists of images of different sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage import feature, measure

import accel
from accel import features

RNG = np.random.default_rng(0)
IMAGES = [RNG.random(size) for size in [(24, 24), (30, 25), (24, 24)]]


def test_a_result_that_grows_with_the_image_is_a_list(xp):
    found = features.hog([xp.asarray(image) for image in IMAGES])
    assert isinstance(found, list)
    for ours, image in zip(found, IMAGES, strict=True):
        assert_allclose(xp.numpy(ours), feature.hog(image), atol=1e-6)


def test_a_result_of_fixed_length_is_one_array(xp):
    found = xp.numpy(features.raw_moments(tuple(map(xp.asarray, IMAGES))))
    assert_allclose(found, [measure.moments(image) for image in IMAGES])
    assert xp.numpy(features.raw_moments([xp.asarray(IMAGES[0])] * 2)).shape == (2, 4, 4)


@given(
    st.lists(st.tuples(st.integers(5, 7), st.integers(5, 6)), min_size=1, max_size=8),
    st.sampled_from(
        ["hu_moments", "deskew", "direction_histograms", "arc_length", "contour_count"]
    ),
)
def test_a_list_equals_a_loop(sizes, name):
    images = [np.random.default_rng(k).random(size) ** 4 for k, size in enumerate(sizes)]
    for ours, image in zip(getattr(features, name)(images), images, strict=True):
        assert_allclose(ours, getattr(features, name)(image), atol=1e-9)


@pytest.mark.parametrize("axis", [-1, 1])
def test_colour(axis):
    colour = [np.stack([image, image[::-1], image**2], -1) for image in IMAGES]
    given_images = colour if axis == -1 else [np.moveaxis(image, -1, 0) for image in colour]
    for ours, image in zip(features.hog(given_images, channel_axis=axis), colour, strict=True):
        assert_allclose(ours, feature.hog(image, channel_axis=-1), atol=1e-6)


def test_errors_name_the_item():
    with pytest.raises(accel.InputError, match="item 1 of the list: images are 5 x 5"):
        features.hog([IMAGES[0], np.ones((5, 5))])
    with pytest.raises(accel.InputError, match=r"item 2 of the list: .* negative"):
        features.hog([*IMAGES[:2], -IMAGES[2]], transform_sqrt=True)
    with pytest.raises(accel.InputError, match="out= cannot"):
        features.hu_moments(IMAGES, out=np.empty((3, 7)))
    with pytest.raises(accel.InputError, match="pass channel_axis"):
        features.hog([np.ones((24, 24, 3)), np.ones((30, 24, 3))])


SIZED = {
    "hog": lambda x: features.hog(x, 9, (4, 4), (2, 2), feature_vector=False),
    "deskew": features.deskew,
    "hu": features.hu_moments,
    "directions": features.direction_histograms,
    "length": features.arc_length,
    "area": features.enclosed_area,
    "contours": features.contour_count,
}


def blobs(rng, size):
    return (ndimage.gaussian_filter(rng.normal(size=size), 1.2) * 600).clip(0, 255).astype("uint8")


@pytest.mark.parametrize("name", SIZED)
@pytest.mark.parametrize(("count", "sides"), [(150, (8, 130)), (1, (500, 1100)), (3, (8, 900))])
def test_kernels_equal_the_array_form_at_any_size(name, count, sides, monkeypatch):
    """Many small images share calls, and the threads share a large one's tiles."""
    rng = np.random.default_rng(count)
    images = [blobs(rng, rng.integers(*sides, 2))[::-1] for _ in range(count)]
    monkeypatch.setenv("ACCEL_KERNELS", "0")
    expected = SIZED[name](images)
    monkeypatch.setenv("ACCEL_KERNELS", "always")
    monkeypatch.setenv("ACCEL_THREADS", "3")
    for ours, theirs in zip(SIZED[name](images), expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * np.abs(theirs).max())


@pytest.mark.parametrize("kernels", ["0", "always"])
def test_mixed_types_and_faults_in_a_list(kernels, monkeypatch):
    monkeypatch.setenv("ACCEL_KERNELS", kernels)
    grey = (IMAGES[1] * 255).astype("uint8")
    found = features.hu_moments([grey, IMAGES[0], IMAGES[0] * np.nan])
    assert_allclose(found[:2], [features.hu_moments(grey), features.hu_moments(IMAGES[0])])
    assert np.isnan(found[2]).all()
    with pytest.raises(accel.InputError, match=r"item 1 of the list: .* negative"):
        features.hu_moments([grey, -IMAGES[0]])
    with pytest.raises(accel.InputError, match="item 1 of the list has 4 channels"):
        features.hog([np.ones((24, 24, 3)), np.ones((30, 24, 4))], channel_axis=-1)
