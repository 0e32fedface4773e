"""Time and working memory as the input grows tenfold, and the size at which each backend wins."""

import tracemalloc
from functools import lru_cache

import numpy as np
import pytest

import accel
from accel.backends.threads import on_this_thread
from accel.features import hog, hu_moments, shape_features
from accel.models import LinearRegression, LogisticRegression, NaiveBayes
from benchmarks import peers

IMAGES = [1, 10, 100, 1000, 10_000, 100_000]
ROWS = [100, 1000, 10_000, 100_000, 1_000_000, 10_000_000]
HOG, FIT = "HOG by size: {:,} images", "least squares by size: {:,} rows"


@lru_cache(maxsize=1)
def stack(count):
    return np.resize(accel.load_mnist().test_images, (count, 28, 28))


@lru_cache(maxsize=1)
def table(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 20))
    return X, X @ rng.standard_normal(20) + rng.normal(3, 1, rows)


def hog_4px(images, **options):
    return hog(images, 9, (4, 4), (2, 2), **options)


@pytest.mark.parametrize("count", IMAGES)
def test_hog(ours, count):
    ours(HOG.format(count), hog_4px, stack(count))


@pytest.mark.parametrize("count", IMAGES)
@pytest.mark.parametrize("threads", peers.THREADS)
def test_hog_opencv(peer, count, threads):
    compute, images = peers.opencv_hog((28, 28), 4), stack(count)
    peer(
        HOG.format(count), f"OpenCV ({threads} thr.)", lambda: peers.loop(compute, images, threads)
    )


@pytest.mark.parametrize("rows", ROWS)
def test_fit(ours, rows):
    ours(FIT.format(rows), LinearRegression().fit, *table(rows))


@pytest.mark.parametrize("rows", ROWS)
def test_fit_scikit_learn(peer, rows):
    ridge, (X, y) = pytest.importorskip("sklearn.linear_model").Ridge(), table(rows)
    peer(FIT.format(rows), "Ridge", lambda: ridge.fit(X, y))


def megabytes(small, large):
    return f"{small / 1e6:.1f} MB, then {large / 1e6:.1f} MB"


def working_memory(fn, *arrays):
    """The peak of NumPy's allocations, less the result. On one thread, for the peaks of several
    coincide only by chance."""
    fn(*arrays)
    tracemalloc.start()
    with on_this_thread():
        result = fn(*arrays)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result is not None
    return peak - kept


@pytest.mark.parametrize("feature", [hog_4px, hu_moments, shape_features])
def test_features_need_no_more_memory(feature, note):
    small, large = (working_memory(feature, stack(count)) for count in (20_000, 200_000))
    note(
        f"One worker's memory in {feature.__name__}, 20,000 then 200,000 images",
        megabytes(small, large),
    )
    assert large < small + 1e6


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_classifying_needs_no_more_memory(method, note):
    X = table(2_000_000)[0]
    model = LogisticRegression().fit(X[:1000], np.arange(1000) % 20)
    small, large = (working_memory(getattr(model, method), x) for x in (X[:200_000], X))
    note(
        f"One worker's memory in {method} of 20 classes, 200,000 then 2,000,000 rows",
        megabytes(small, large),
    )
    assert large < small + 1e6


@pytest.mark.parametrize("fit", [LinearRegression, NaiveBayes])
def test_fits_need_no_more_memory(fit, note):
    small, large = (
        working_memory(fit().fit, table(rows)[0], table(rows)[1] > 3)
        for rows in (200_000, 2_000_000)
    )
    note(
        f"One worker's memory in {fit.__name__}, 200,000 then 2,000,000 rows",
        megabytes(small, large),
    )
    assert large < small + 1e6
