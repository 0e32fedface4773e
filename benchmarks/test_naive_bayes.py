"""Naive Bayes, PCA and the sub-sampling experiment."""

from functools import lru_cache

import numpy as np
import pytest

import accel
from accel.evaluation import subsample
from accel.models import PCA, NaiveBayes

TRAIN = 60_000
GAUSSIAN = "naive Bayes, fit 60,000 x 784 and predict 70,000, {}"
DISCRETE = "naive Bayes, fit 60,000 x 784 and predict 70,000, four categories"
TALL = "PCA, 50 components of 60,000 x 784, {}"
WIDE = "PCA, 50 components of 500 x 20,000"
DRAWS = "sub-sampling, 100,000 draws of 1,000 from 10,000"
types = pytest.mark.parametrize("dtype", ["float64", "float32", "uint8"])


def pixels(digits, dtype):
    return digits.reshape(len(digits), -1).astype(dtype)


def fit_and_predict(model, labels):
    return lambda train, both: model.fit(train, labels).predict(both)


@types
def test_gaussian(ours, mnist, digits, dtype):
    X, run = pixels(digits, dtype), fit_and_predict(NaiveBayes(), mnist.train_labels)
    predicted = accel.to_numpy(ours(GAUSSIAN.format(dtype), run, X[:TRAIN], X))
    assert np.mean(predicted[TRAIN:] == mnist.test_labels) > 0.556  # GaussianNB's accuracy


@types
def test_gaussian_scikit_learn(peer, mnist, digits, dtype):
    model, X = pytest.importorskip("sklearn.naive_bayes").GaussianNB(), pixels(digits, dtype)
    run = fit_and_predict(model, mnist.train_labels)
    peer(GAUSSIAN.format(dtype), "GaussianNB", lambda: run(X[:TRAIN], X))


def test_discrete(ours, mnist, digits):
    X, model = pixels(digits // 64, "uint8"), NaiveBayes(discrete=range(784))
    ours(DISCRETE, fit_and_predict(model, mnist.train_labels), X[:TRAIN], X)


def test_discrete_scikit_learn(peer, mnist, digits):
    model = pytest.importorskip("sklearn.naive_bayes").CategoricalNB(min_categories=4)
    X, run = pixels(digits // 64, "uint8"), fit_and_predict(model, mnist.train_labels)
    peer(DISCRETE, "CategoricalNB", lambda: run(X[:TRAIN], X))


@types
def test_pca(ours, digits, dtype):
    ours(TALL.format(dtype), PCA(50).fit_transform, pixels(digits[:TRAIN], dtype))


@types
@pytest.mark.parametrize("library", ["sklearn", "sklearnex"])
def test_pca_scikit_learn(peer, digits, dtype, library):
    model = pytest.importorskip(f"{library}.decomposition").PCA(50, svd_solver="covariance_eigh")
    X = pixels(digits[:TRAIN], dtype)
    peer(TALL.format(dtype), f"{library} PCA", lambda: model.fit_transform(X))


@lru_cache(maxsize=1)
def wide():
    return np.random.default_rng(0).standard_normal((500, 20_000))


def test_wide_pca(ours):
    ours(WIDE, PCA(50).fit_transform, wide())


@pytest.mark.parametrize("solver", ["full", "randomized"])
def test_wide_pca_scikit_learn(peer, solver):
    model, X = pytest.importorskip("sklearn.decomposition").PCA(50, svd_solver=solver), wide()
    peer(WIDE, solver, lambda: model.fit_transform(X))


@pytest.fixture(scope="module")
def answers():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(10), 10_000)
    return rng.integers(10, size=10_000), probabilities.argmax(axis=1), probabilities


def test_subsampling(ours, answers):
    ours(DRAWS, subsample, *answers)


def test_subsampling_numpy(peer, answers):
    """A tenth of the draws, with the time scaled up."""
    (actual, predicted, probabilities), rng = answers, np.random.default_rng(0)
    right, sure = actual == predicted, probabilities[np.arange(10_000), actual]

    def run():
        draws = (rng.choice(10_000, 1000, replace=False, shuffle=False) for _ in range(10_000))
        return [(right[rows].mean(), sure[rows].mean()) for rows in draws]

    peer(DRAWS, "Generator.choice loop", run, scale=10)
