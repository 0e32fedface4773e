"""Derivatives under `jax.grad` and autograd, against finite differences on NumPy."""

import warnings
from functools import cache, partial

import numpy as np
import pytest

from accel import features, models

RNG = np.random.default_rng(0)
IMAGES = RNG.random((2, 9, 8)) + 0.1
FEATURES = {
    "hog": partial(features.hog, pixels_per_cell=(4, 4), cells_per_block=(2, 1)),
    "hog of roots": partial(
        features.hog,
        pixels_per_cell=(4, 4),
        cells_per_block=(1, 1),
        block_norm="L1-sqrt",
        transform_sqrt=True,
    ),
    "raw": features.raw_moments,
    "central": features.central_moments,
    "hu": features.hu_moments,
    "deskew": features.deskew,
    "directions": partial(features.direction_histograms, directions=4, grid=(2, 2)),
}
REGRESSORS = {
    "linear": models.LinearRegression(),
    "polynomial": models.LinearRegression(degree=3),
    "bayesian": models.BayesianRegression(degree=2),
    "network": models.MLPRegressor(5, "tanh", max_iter=2, random_state=0),
    "sinusoidal": models.SinusoidalRegression(trend_degree=1),
}


@pytest.fixture(params=["jax", "torch"])
def gradient(request, monkeypatch):
    """`gradient(fn, x, weights)` of `sum(fn(x) * weights)`. Kernels must stand aside for it."""
    library = pytest.importorskip(request.param)
    monkeypatch.setenv("ACCEL_KERNELS", "1")

    def of_jax(fn, x, weights):
        with library.enable_x64(True):
            return np.asarray(library.jit(library.grad(lambda x: (fn(x) * weights).sum()))(x))

    def of_torch(fn, x, weights):
        x = library.tensor(x, requires_grad=True)
        (fn(x) * library.tensor(weights)).sum().backward()
        return x.grad.numpy()

    return of_jax if request.param == "jax" else of_torch


def check(fn, x, found, weights):
    for step in 1e-7 * np.random.default_rng(1).normal(size=(3, *x.shape)):
        expected = ((fn(x + step) - fn(x - step)) * weights).sum() / 2
        assert (found * step).sum() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", FEATURES)
def test_features(gradient, name):
    half_flat = np.where(np.arange(8) < 5, IMAGES[0], 0.0)
    awkward = np.stack([np.zeros((9, 8)), np.ones((9, 8)), half_flat])
    fn, batch = FEATURES[name], np.concatenate([IMAGES, awkward])
    weights = RNG.normal(size=fn(batch).shape)
    found = gradient(fn, batch, weights)
    assert np.isfinite(found).all()
    check(fn, IMAGES, found[:2], weights[:2])


@cache
def fitted(name):
    x = np.linspace(1, 9, 60)
    with warnings.catch_warnings(action="ignore"):
        return REGRESSORS[name].fit(x[:, None], np.sin(2 * x) + x)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(gradient, name):
    X, weights = RNG.uniform(1, 9, (6, 1)), RNG.normal(size=6)
    check(fitted(name).predict, X, gradient(fitted(name).predict, X, weights), weights)
