"""`accel mnist`, the study behind it, and the classifier that it saves."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import confusion_matrix
from statsmodels.stats.proportion import proportion_confint

import accel
from accel.data import Dataset
from accel.digits import DigitClassifier
from accel.features import deskew, direction_histograms, hog, shape_features
from accel.study import CLASSIC, run_study
from tests import pictures

MODELS = ["naive_bayes_classic", "naive_bayes", "normal_equation", "gradient_descent"]


def first(mnist, train, test):
    return Dataset(*(x[:n] for x, n in zip(mnist, (train, train, test, test), strict=True)))


def write_idx(folder, data):
    names = "train-images-idx3 train-labels-idx1 t10k-images-idx3 t10k-labels-idx1"
    for name, x in zip(names.split(), data, strict=True):
        header = struct.pack(f">4B{x.ndim}I", 0, 0, 8, x.ndim, *x.shape)
        (folder / f"{name}-ubyte").write_bytes(header + x.astype("uint8").tobytes())
    return folder


@pytest.fixture(scope="module")
def small(mnist):
    return first(mnist, 256, 256)


@pytest.fixture(scope="module")
def study(small):
    with accel.use_backend("numpy"):
        return run_study(small)


def test_json_and_the_saved_model(cli, mnist, tmp_path):
    data = first(mnist, 2000, 500)
    result = cli("mnist", "--data", write_idx(tmp_path, data), "--json", "--save", tmp_path / "m")
    figures = json.loads(result.stdout)
    assert (figures["backend"], figures["images"]) == ("numpy", 2500)
    assert list(figures["models"]) == MODELS
    assert all(f"{stage} ..." in result.stderr for stage in figures["seconds"])
    for model, least in zip(figures["models"].values(), (0.87, 0.93, 0.97, 0.97), strict=True):
        assert least < model["accuracy"] == np.trace(model["confusion"]) / 500
        assert model["subsampling"]["accuracy"]["mean"] == pytest.approx(
            model["accuracy"], abs=1e-3
        )
    predicted = accel.load(tmp_path / "m").predict(data.test_images)
    expected = confusion_matrix(data.test_labels, predicted)
    assert_array_equal(figures["models"]["normal_equation"]["confusion"], expected)


def test_class_folders_with_a_report(cli, mnist, tmp_path):
    for digit, name in ((0, "ring"), (1, "stick")):
        (tmp_path / "data" / name).mkdir(parents=True)
        for k, image in enumerate(mnist.train_images[mnist.train_labels == digit][:5]):
            Image.fromarray(255 - image).save(tmp_path / "data" / name / f"{k}.png")
    out = tmp_path / "new" / "report"
    result = cli("mnist", "--data", tmp_path / "data", "--report", out, "--save", out / "model")
    assert result.exit_code == 0
    assert "10 images; backend numpy" in result.stdout
    assert all(name in result.stdout for name in MODELS)
    assert "stick" in next(out.glob("*.html")).read_text(encoding="utf-8")
    assert accel.load(out / "model").predict(mnist.test_images[2:4]).tolist() == ["stick", "ring"]


@pytest.mark.parametrize("option", ["--save", "--report"])
def test_an_unwritable_place_is_refused_first(cli, tmp_path, option):
    (tmp_path / "file").touch()
    result = cli("mnist", option, tmp_path / "file" / "out")
    assert result.exit_code == 2
    assert "cannot be written" in result.stderr
    assert "load ..." not in result.stderr


def test_a_failure_keeps_the_earlier_model(cli, small, tmp_path):
    write_idx(tmp_path, small._replace(train_labels=small.train_labels * 0))
    (tmp_path / "model").write_text("earlier")
    result = cli("mnist", "--data", tmp_path, "--save", tmp_path / "model")
    assert result.exit_code == 2
    assert "two classes" in result.stderr
    assert (tmp_path / "model").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 5


def test_what_the_study_holds(study, small):
    upright = deskew(small.test_images)
    assert list(study.features) == list(study.information_gain) == list(CLASSIC)
    assert_allclose(study.features["hog"], hog(upright, **study.hog_options), atol=1e-4)
    assert_array_equal(study.features["contour_count"], shape_features(upright).contour_count)
    gains = {name: gain.mean() for name, gain in study.information_gain.items()}
    assert max(gains, key=gains.get) == "hog"
    outcome = study.models["naive_bayes"]
    assert outcome.certainty == outcome.probabilities[np.arange(256), small.test_labels].mean()
    wrong = outcome.predicted != small.test_labels
    assert outcome.margin[wrong].mean() < outcome.margin[~wrong].mean()


def test_backends_agree(xp, study, small):
    if xp.resident:
        pytest.skip("the study places its own data")
    for name, outcome in run_study(small).models.items():
        assert np.mean(outcome.predicted == study.models[name].predicted) > 0.98


def test_a_few_images_of_each_class(mnist):
    models = run_study(first(mnist, 40, 200)).models
    assert all(outcome.accuracy > 0.5 for outcome in models.values())


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (40, 33)], ids=str)
def test_any_size_and_a_class_that_only_the_test_has(shape):
    images = np.random.default_rng(0).random((5, *shape))
    study = run_study(Dataset(images[:2], np.array(["b", "c"]), images[2:], np.array(list("abc"))))
    assert study.classes.tolist() == list("abc")
    for outcome in study.models.values():
        assert outcome.confusion.sum(axis=1).tolist() == [1, 1, 1]
        assert np.isfinite([*outcome.information_gain, *outcome.margin]).all()


def test_the_classifier_is_ridge_on_its_terms(xp, small):
    images, labels = small.train_images, small.train_labels
    model = clone(DigitClassifier(n_products=30)).fit(xp.asarray(images), xp.asarray(labels))
    recipe, histograms = model.recipe_, direction_histograms(images).astype("float64")
    scores = (histograms - histograms.mean(axis=0)) @ xp.numpy(recipe.pca.components_).T
    terms = np.hstack([histograms, recipe.gain * scores[:, recipe.pairs].prod(axis=1)])
    expected = Ridge(model.alpha).fit(terms, np.eye(10)[labels]).predict(terms)
    assert_allclose(xp.numpy(model.decision_function(xp.asarray(images))), expected, atol=1e-3)
    assert_array_equal(xp.numpy(model.predict(xp.asarray(images))), expected.argmax(axis=1))


def test_the_classifier_traces(study, small):
    jax = pytest.importorskip("jax")
    predicted = jax.jit(study.classifier.predict)(small.test_images)
    assert_array_equal(predicted, study.models["normal_equation"].predicted)


def test_bad_images(study, small):
    with pytest.raises(ValueError, match=r"need \(count, 28, 28\)"):
        study.classifier.predict(np.zeros((2, 30, 28)))
    with pytest.raises(ValueError, match="image 1 contains NaN"):
        study.classifier.predict(np.ones((2, 28, 28)) * [[[1]], [[np.nan]]])
    with pytest.raises(ValueError, match="one label for each"):
        DigitClassifier().fit(small.train_images, [0, 1])
    with pytest.raises(ValueError, match="the limit is"):
        DigitClassifier(n_products=10**6).fit(*small[:2])


def test_best_adds_the_kernel_model_and_saves_it(cli, mnist, tmp_path):
    data = first(mnist, 300, 200)
    options = "--best", "--json", "--save", tmp_path / "m"
    figures = json.loads(cli("mnist", "--data", write_idx(tmp_path, data), *options).stdout)
    assert (list(figures["models"]), figures["recipe"]) == ([*MODELS, "kernel"], "ink")
    kernel, model = figures["models"]["kernel"], accel.load(tmp_path / "m")
    assert model.model == "kernel"
    assert model.score(*data[2:]) == kernel["accuracy"] > 0.93
    expected = proportion_confint(np.trace(kernel["confusion"]), 200, method="wilson")
    assert_allclose(kernel["accuracy_interval"], expected)


def test_a_small_folder_of_photographs_is_learnt_whole(cli, tmp_path):
    images, labels = pictures.textures(24, np.random.default_rng(0), 84)
    for k, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = tmp_path / ("data" if k < 20 else "new") / ("upright", "level")[label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).convert("RGB").save(folder / f"{k}.jpg")
    result = cli("mnist", "--data", tmp_path / "data", "--best", "--save", tmp_path / "m")
    assert "all 20 images" in result.stderr and "51.01% to 100.00%" in result.stdout
    assert len(accel.load(tmp_path / "m").model_.centres_) == 20
    for row in json.loads(cli("predict", tmp_path / "m", tmp_path / "new", "--json").stdout):
        assert row["label"] == Path(row["input"]).parent.name
