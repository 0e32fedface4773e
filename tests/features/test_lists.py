"""Lists of images of different sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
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
