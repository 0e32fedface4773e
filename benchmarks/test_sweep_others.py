"""The public functions that the sweeps of images and tables leave out, on untuned inputs."""

import gzip
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pytest

import accel
from accel import evaluation, features, models
from benchmarks import peers
from benchmarks.test_many import loop, with_ones
from benchmarks.test_models import nifty_sinusoid
from benchmarks.test_sweep_images import images_of
from benchmarks.test_sweep_tables import bayes, decomposition, table

metrics = pytest.importorskip("sklearn.metrics")
pytestmark = pytest.mark.sweep

# Each case gives our function, its arrays, and the peers, which take the same arrays.


def many(count, rows, inputs, dtype="float64"):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((count, rows, inputs)) + rng.uniform(-3, 3, inputs)).astype(dtype)
    y = (X.sum(axis=2) + rng.standard_normal((count, rows))).astype(dtype)
    rivals = {"loop over numpy.linalg.lstsq": lambda X, y: loop(with_ones(X), y)}
    return models.least_squares, (X, y), rivals


def sinusoid(count, even):
    rng = np.random.default_rng(0)
    x = 1990 + (np.arange(count) if even else rng.uniform(0, count, count)) / 12
    y = 40 + 3 * np.cos(2 * np.pi * x / 0.93) + rng.standard_normal(count)
    return models.SinusoidalRegression().fit, (x, y), {"nifty-ls + curve_fit": nifty_sinusoid}


def measure(name, count, kind):
    actual, predicted = np.random.default_rng(0).integers(7, size=(2, count)).astype(kind)
    theirs = {"accuracy": metrics.accuracy_score, "confusion_matrix": metrics.confusion_matrix}
    return getattr(evaluation, name), (actual, predicted), {"scikit-learn": theirs[name]}


def in_pieces(model, rival, count):
    X, _, labels = table("200,000 x 37")

    def feed(model, X, labels):
        model = model()
        for start in range(0, len(X), count):
            model.partial_fit(X[start : start + count], labels[start : start + count], [0, 1, 2])

    return partial(feed, model), (X, labels), {rival.__name__: partial(feed, rival)}


def restoring():
    X = table("200,000 x 37")[0]
    ours, theirs = models.PCA(3).fit(X), decomposition.PCA(3).fit(X)
    return ours.inverse_transform, (ours.transform(X),), {"PCA": theirs.inverse_transform}


def transformer(model, per_image):
    images = images_of("3,000 of 37x53")

    def theirs(rows, threads):
        return peers.loop(per_image(), rows.reshape(images.shape), threads)

    rivals = {f"OpenCV ({k} thr.)": partial(theirs, threads=k) for k in peers.THREADS}
    return model(image_shape=(37, 53)).fit_transform, (images.reshape(3000, -1),), rivals


def loading_mnist():
    files = sorted((Path(accel.data.__file__).parent / "digits").glob("*.gz"))

    def theirs():
        return [np.frombuffer(gzip.decompress(file.read_bytes()), "uint8") for file in files]

    return accel.load_mnist, (), {"gzip and NumPy": theirs}


CASES = {
    "least_squares: 3 of 20 x 2": partial(many, 3, 20, 2),
    "least_squares: 100,000 of 12 x 2": partial(many, 100_000, 12, 2),
    "least_squares: 3,000 of 150 x 17, float32": partial(many, 3000, 150, 17, "float32"),
    "least_squares: 20 of 5,000 x 120": partial(many, 20, 5000, 120),
    "least_squares: 2,000 of 8 x 30": partial(many, 2000, 8, 30),
    "SinusoidalRegression.fit: 40 uneven points": partial(sinusoid, 40, False),
    "SinusoidalRegression.fit: 700 even points": partial(sinusoid, 700, True),
    "SinusoidalRegression.fit: 2,000 uneven points": partial(sinusoid, 2000, False),
    "NaiveBayes.partial_fit: 200,000 x 37 in 100 pieces": partial(
        in_pieces, models.NaiveBayes, bayes.GaussianNB, 2000
    ),
    "PCA.inverse_transform: 200,000 x 37": restoring,
    "accuracy: 50 labels": partial(measure, "accuracy", 50, "int64"),
    "accuracy: 3,000,000 labels": partial(measure, "accuracy", 3_000_000, "int64"),
    "confusion_matrix: 3,000,000 labels": partial(measure, "confusion_matrix", 3_000_000, "int64"),
    "confusion_matrix: 200,000 text labels": partial(measure, "confusion_matrix", 200_000, "U3"),
    "HOG.fit_transform: 3,000 rows of 37x53": partial(
        transformer,
        partial(features.HOG, cells_per_block=(2, 2)),
        partial(peers.opencv_hog, (37, 53), 8),
    ),
    "Moments.fit_transform: 3,000 rows of 37x53": partial(
        transformer, features.Moments, peers.opencv_hu
    ),
    "ShapeFeatures.fit_transform: 3,000 rows of 37x53": partial(
        transformer, features.ShapeFeatures, peers.opencv_shape
    ),
    "load_mnist": loading_mnist,
}


@lru_cache(maxsize=1)
def case(name):
    return CASES[name]()


@pytest.mark.parametrize("name", CASES)
def test_ours(ours, place, name):
    fn, arrays, _ = case(name)
    if place.resident and not (arrays and arrays[0].dtype.kind != "U"):
        pytest.skip("nothing to put on a device")
    ours(name, fn, *arrays)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("which", range(len(peers.THREADS)))
def test_peer(peer, name, which):
    _, arrays, rivals = case(name)
    if which >= len(rivals):
        pytest.skip("one peer")
    rival, fn = list(rivals.items())[which]
    peer(name, rival, lambda: fn(*arrays))
