"""How well the model of `accel mnist --save` reads, and the kernel classifier beside an SVM."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import accel
from accel.digits import read
from accel.digits.training import digit_reader
from accel.features import direction_histograms
from accel.models import KernelClassifier
from tests import pictures

KERNEL = "kernel classifier, MNIST's direction histograms, fit and predict"
PHOTOGRAPHS = "astronaut brick camera cell chelsea clock coffee coins grass gravel horse"
PHOTOGRAPHS += " hubble_deep_field immunohistochemistry microaneurysms moon page retina rocket text"


@pytest.fixture(scope="module")
def reader(mnist):
    return digit_reader(mnist.train_images, mnist.train_labels, "quadratic")


@pytest.mark.large
@pytest.mark.parametrize("name", ["forms", "printed"])
def test_real_digits(reader, name):
    if not (folder := os.environ.get("ACCEL_REFERENCE_DATA")):
        pytest.skip("ACCEL_REFERENCE_DATA does not name the folder of reference data sets")
    with zipfile.ZipFile(Path(folder, "digits", f"{name}.zip")) as archive:
        paths = archive.namelist()
        images = (Image.open(io.BytesIO(archive.read(path))).convert("RGB") for path in paths)
        found = [read(reader, np.asarray(image)) for image in images]
    right = np.array([x.guess == int(path[0]) for x, path in zip(found, paths, strict=True)])
    surest = np.argsort([-(x.confidence or 0) for x in found])[: len(found) * 9 // 10]
    unsure = np.mean([x.label is None for x in found])
    print(f"\n{name}: {right.mean():.1%}; surest {right[surest].mean():.2%}; {unsure:.1%} unsure")
    assert right.mean() >= 0.975


@pytest.mark.large
def test_numbers(reader, mnist):
    random, groups = np.random.default_rng(0), np.arange(10_000).reshape(-1, 5)
    rows = (
        pictures.written(mnist.test_images[k], random, random.integers(40, 120)) for k in groups
    )
    found = [read(reader, pictures.page_of(row, random)) for row in rows]
    texts = ["".join(map(str, mnist.test_labels[k])) for k in groups]
    label, guess = np.mean(
        [np.equal(x[:2], text, dtype=object) for x, text in zip(found, texts, strict=True)], 0
    )
    unsure = np.mean([x.label is None for x in found])
    print(f"\nnumbers: {guess:.1%} of guesses and {label:.1%} of labels; {unsure:.1%} unsure")
    assert label >= 0.96


@pytest.mark.large
def test_photographs(reader):
    samples = pytest.importorskip("skimage.data")
    assert not [
        x for x in PHOTOGRAPHS.split() if read(reader, getattr(samples, x)()).label is not None
    ]


@pytest.fixture(scope="module")
def histograms(mnist):
    return direction_histograms(mnist.train_images), direction_histograms(mnist.test_images)


def test_kernel_classifier(ours, place, histograms, mnist, note):
    def run(train, test):
        return KernelClassifier().fit(train, mnist.train_labels).predict(test)

    accuracy = np.mean(accel.to_numpy(ours(KERNEL, run, *histograms)) == mnist.test_labels)
    if place.name == "numpy":
        note("Accuracy of `KernelClassifier()` on MNIST's direction histograms", f"{accuracy:.2%}")
    assert accuracy >= 0.995


@pytest.mark.large
def test_peers_svm(peer, histograms, mnist, note):
    model, (train, test) = pytest.importorskip("sklearnex.svm").SVC(C=10), histograms
    found = peer(KERNEL, "intelex SVC", lambda: model.fit(train, mnist.train_labels).predict(test))
    note("Accuracy of intelex's `SVC(C=10)` on them", f"{np.mean(found == mnist.test_labels):.2%}")
