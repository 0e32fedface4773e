"""The normal equation and gradient descent."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import pytest

from accel.backends.cores import worker_count
from accel.models import LinearRegression

shapes = pytest.mark.parametrize("shape", [(1_000_000, 100), (10_000_000, 4), (100, 3)], ids=str)
NORMAL = "normal equation, {:,} x {}"
FULL_BATCH = "full-batch descent, 1,000,000 x 100"
MINI_BATCH = "mini-batch descent, 60,000 x 784, 5 epochs"
POLYNOMIAL = "degree 2 with cross terms, 5,000,000 x 8"


def linear_models():
    return pytest.importorskip("sklearn.linear_model")


@lru_cache(maxsize=3)
def table(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, X @ rng.standard_normal(columns) + 3 + rng.standard_normal(rows)


def loss(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@shapes
def test_normal_equation(gpu, ours, shape):
    """Beside plain CuPy. test_models.py has the peers on a CPU."""
    ours(NORMAL.format(*shape), LinearRegression().fit, *table(*shape))


@shapes
def test_normal_equation_scikit_learn(gpu, peer, shape):
    model, (X, y) = linear_models().Ridge(solver="cholesky"), table(*shape)
    peer(NORMAL.format(*shape), "Ridge", lambda: model.fit(X, y))


@pytest.mark.parametrize("shape", [(1_000_000, 100), (10_000_000, 4)], ids=str)
def test_normal_equation_memory(shape, note):
    X, y = table(*shape)
    tracemalloc.start()
    LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    note(
        f"Extra memory, {NORMAL.format(*shape)}", f"{peak / 1e6:.1f} MB, {peak / X.nbytes:.1%} of X"
    )
    assert peak < X.nbytes / 10


def test_normal_equation_on_a_gpu(ours, place):
    if not (place.resident and place.backend in ("cupy", "jax-cuda")):
        pytest.skip("8 GB of inputs, for data that is on a GPU")
    X, y = table(1_000_000, 100)
    ours(
        NORMAL.format(10_000_000, 100), LinearRegression().fit, np.tile(X, (10, 1)), np.tile(y, 10)
    )


def test_full_batch(ours):
    X, y = table(1_000_000, 100)
    model = ours(FULL_BATCH, LinearRegression(solver="gradient").fit, X, y)
    assert loss(model, X, y) <= loss(LinearRegression().fit(X, y), X, y) * (1 + 1e-6)


def test_full_batch_scikit_learn(peer):
    model, (X, y) = linear_models().SGDRegressor(random_state=0), table(1_000_000, 100)
    peer(FULL_BATCH, "SGDRegressor", lambda: model.fit(X, y))


@pytest.fixture(scope="module")
def pixels(mnist):
    X = (mnist.train_images.reshape(60_000, -1) / 255).astype("float32")
    return X, np.eye(10, dtype="float32")[mnist.train_labels]


def five_epochs():
    return LinearRegression(solver="gradient", batch_size=256, max_iter=5, random_state=0)


@pytest.mark.filterwarnings("ignore:the fit has not converged")
def test_mini_batch(ours, pixels):
    ours(MINI_BATCH, five_epochs().fit, *pixels)


@pytest.mark.filterwarnings("ignore:the fit has not converged")
def test_mini_batch_scikit_learn(peer, pixels):
    (X, Y), sgd = pixels, linear_models().SGDRegressor

    def fit(target):
        return sgd(max_iter=5, tol=None, penalty=None, random_state=0).fit(X, target)

    with ThreadPoolExecutor(worker_count()) as pool:
        models = peer(MINI_BATCH, "ten SGDRegressors", lambda: list(pool.map(fit, Y.T)))
    theirs = np.mean([loss(model, X, target) for model, target in zip(models, Y.T, strict=True)])
    assert loss(five_epochs().fit(X, Y), X, Y) <= theirs


def test_polynomial(ours):
    ours(POLYNOMIAL, LinearRegression(degree=2, interactions=True).fit, *table(5_000_000, 8))


def test_polynomial_scikit_learn(peer):
    terms = pytest.importorskip("sklearn.preprocessing").PolynomialFeatures(2, include_bias=False)
    ridge, (X, y) = linear_models().Ridge(solver="cholesky", copy_X=False), table(5_000_000, 8)
    peer(POLYNOMIAL, "PolynomialFeatures + Ridge", lambda: ridge.fit(terms.fit_transform(X), y))
