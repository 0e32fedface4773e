"""`DigitClassifier.predict_proba`, drawn digits, and the recipe for photographs."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

import accel
from accel.data import frame
from accel.digits import DigitClassifier, calibration, drawn_digits, read
from accel.digits.training import best_recipe
from tests import pictures


def test_probabilities_are_calibrated(mnist):
    model = DigitClassifier(n_products=10).fit(mnist.train_images[:600], mnist.train_labels[:600])
    images, labels = mnist.train_images[-4000:], mnist.train_labels[-4000:]
    probabilities = model.predict_proba(images)
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(images))
    sure, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    assert sure.mean() == pytest.approx(right.mean(), abs=0.03)
    assert right[sure > 0.99].mean() > 0.99 > 0.8 > right[sure < 0.6].mean()


def test_what_is_no_digit_is_doubted(reader, mnist):
    noise = np.random.default_rng(1).random((50, 28, 28))
    pairs = np.concatenate([mnist.test_images[:50], mnist.test_images[50:100]], axis=2)[:, :, ::2]
    assert reader.predict_proba(noise).max() < 0.3
    assert np.median(reader.predict_proba(pairs).max(axis=1)) < 0.5
    assert_allclose(reader.predict_proba(np.zeros((1, 28, 28))), 0.1)


def test_every_backend_agrees(xp, reader, mnist):
    with accel.use_backend("numpy"):
        expected = reader.predict_proba(mnist.test_images[:16])
    found = reader.predict_proba(xp.asarray(mnist.test_images[:16]))
    assert_allclose(xp.numpy(found), expected, atol=1e-3)


def test_the_calibration_is_maximum_likelihood():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 2))
    chosen = 1 * (x @ [2, -1] + random.logistic(size=4000) > 0)
    found = calibration._conditional_logit(np.stack([0 * x, x], 1), chosen, np.ones(4000))
    oracle = LogisticRegression(C=1e6, fit_intercept=False).fit(x, chosen)
    assert_allclose(found, oracle.coef_[0], rtol=0.01)


@pytest.mark.parametrize("count", [2, 3, 12])
@pytest.mark.parametrize("model", ["quadratic", "kernel"])
def test_a_few_images_prove_no_certainty(mnist, model, count, tmp_path):
    images, labels = mnist.train_images[:count], np.arange(count) % 2
    accel.save(DigitClassifier(model=model).fit(images, labels), tmp_path / "model")
    probabilities = accel.load(tmp_path / "model").predict_proba(mnist.test_images[:50])
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert np.median(probabilities.max(axis=1)) < 0.9


def test_a_model_with_no_calibration_of_its_own(mnist):
    model = accel.load(Path(__file__).parents[1] / "saved_models/version_1/digits.accel")
    images = np.random.default_rng(0).random((20, *model.image_shape_))
    assert_array_equal(model.classes_[model.predict_proba(images).argmax(1)], model.predict(images))
    page = pictures.scan(mnist.train_images[1], np.random.default_rng(0))
    assert read(model, page).guess == model.predict(frame(page, model.image_shape_)[None])[0]


def test_drawn_digits_are_seeded_framed_and_legible(mnist):
    images, labels = drawn_digits(300, 5)
    assert_array_equal(images, drawn_digits(300, 5)[0])
    assert (images != drawn_digits(300, 6)[0]).any()
    assert_allclose([ndimage.center_of_mass(x) for x in images], 14, atol=0.6)
    model = DigitClassifier(n_products=50).fit(mnist.train_images[:2000], mnist.train_labels[:2000])
    assert model.score(images, labels) > 0.7


def test_photographs_have_a_recipe_of_their_own(xp):
    images, labels = pictures.textures(64, np.random.default_rng(0))
    model = DigitClassifier(model="kernel", recipe="photograph")
    model.fit(xp.asarray(images[:48]), xp.asarray(labels[:48]))
    assert not model.reads_ink_
    assert_array_equal(xp.numpy(model.predict(xp.asarray(images[48:]))), labels[48:])


def test_the_recipe_is_chosen_on_held_out_images():
    """Only the slant tells these apart, and the recipe for ink takes it away."""
    random, labels = np.random.default_rng(0), np.arange(80) % 2
    rows, columns = np.mgrid[-14:14, -14:14]
    slants = (labels - 0.5 + random.normal(0, 0.1, 80))[:, None, None] * 0.2
    images = np.exp(-((columns - slants * rows) ** 2) / 6 - rows**2 / 40)
    images *= random.uniform(0.5, 1.5, images.shape)
    assert best_recipe(images, labels, "ink") == "photograph"
