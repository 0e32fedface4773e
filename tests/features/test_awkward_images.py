"""Images as people hold them."""

import numpy as np
import pytest
from skimage import data, feature, measure, transform

import accel
from accel import features
from accel.digits import DigitClassifier

IMAGES = np.random.default_rng(0).random((3, 24, 24))
ROWS, COLUMNS = np.mgrid[:48, :48]
TIED = {
    "astronaut": lambda: data.astronaut()[:256, :256] / 255,
    "checkerboard": lambda: transform.resize(data.checkerboard(), (128, 64)),
    "ramp": lambda: COLUMNS * np.cos(np.radians(20)) + ROWS * np.sin(np.radians(20)),
}


@pytest.mark.parametrize("name", TIED)
def test_near_ties_go_as_in_scikit_image(xp, name):
    if xp.backend in ("cupy", "jax-cuda", "torch-cuda"):
        pytest.skip("a GPU's arctangent may differ in the last bit")
    image = TIED[name]()
    axis = -1 if image.ndim == 3 else None
    found = xp.numpy(features.hog(xp.asarray(image), channel_axis=axis))
    assert np.mean(np.abs(found - feature.hog(image, channel_axis=axis)) > 1e-5) < 1e-3


@pytest.mark.parametrize(
    ("call", "pixel", "reason"),
    [
        (lambda x: features.hog(x, transform_sqrt=True), -1, "negative"),
        (features.hu_moments, -1e4, "sum of its pixels is negative"),
        (features.hog, -3e38, "no data"),
        (features.direction_histograms, 3e38, "no data"),
    ],
)
def test_finite_pixels_never_give_nan_in_silence(xp, call, pixel, reason):
    if xp.resident:
        pytest.skip("arrays on a device are not inspected")
    images = IMAGES.astype("float32")
    images[0, 5, 5], images[2, 12, 12] = np.nan, pixel
    assert np.isfinite(call(images[:2])[1]).all()
    with pytest.raises(ValueError, match=f"image 2 .*{reason}"):
        call(images)


@pytest.mark.parametrize("call", [features.hu_moments, features.deskew, features.arc_length])
def test_a_colour_photograph_is_pointed_out(call):
    with pytest.warns(UserWarning, match="looks like colour"):
        call(np.ones((64, 48, 3)))


def test_high_moments_in_32_bits():
    jnp = pytest.importorskip("jax.numpy")
    image = np.random.default_rng(0).integers(0, 256, (1500, 1500), "uint8")
    expected = measure.moments_normalized(measure.moments_central(image * 1.0, order=8), 8)
    found = features.normalized_moments(jnp.asarray(image), 8)
    assert float(found[8, 0]) == pytest.approx(expected[8, 0], rel=1e-3, abs=0)


def test_bfloat16_never_reaches_a_kernel(monkeypatch):
    images = IMAGES.astype(pytest.importorskip("ml_dtypes").bfloat16)
    monkeypatch.setenv("ACCEL_KERNELS", "always")
    for call in (features.hog, features.hu_moments, features.deskew, features.arc_length):
        np.testing.assert_allclose(
            call(images), call(images.astype("float32")), rtol=1e-3, atol=1e-5
        )


@pytest.fixture(scope="module")
def recogniser(mnist):
    return DigitClassifier(n_products=20).fit(mnist.train_images[:1000], mnist.train_labels[:1000])


@pytest.mark.parametrize(
    "change",
    [lambda x: (x / 255 - 0.1307) / 0.3081, lambda x: 255 - x, lambda x: 0.9 - x / 400],
    ids=["standardised", "dark ink", "grey paper"],
)
def test_digits_on_any_plain_background(xp, recogniser, mnist, change):
    images = mnist.test_images[:50]
    found = xp.numpy(recogniser.decision_function(xp.asarray(change(images))))
    np.testing.assert_allclose(found, recogniser.decision_function(images), atol=1e-3)


def test_training_on_dark_ink(recogniser, mnist):
    model = DigitClassifier(n_products=20).fit(
        255 - mnist.train_images[:1000], mnist.train_labels[:1000]
    )
    found, expected = (m.decision_function(mnist.test_images[:50]) for m in (model, recogniser))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_blank_favours_no_class(xp, recogniser):
    blanks = xp.asarray([np.zeros((28, 28)), np.full((28, 28), 255)], "uint8")
    np.testing.assert_allclose(accel.to_numpy(recogniser.decision_function(blanks)), 0.1)
