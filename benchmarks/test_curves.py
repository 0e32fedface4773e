"""Bayesian and sinusoidal regression: speed, and the accuracy that takes many fits to show."""

from functools import lru_cache

import numpy as np
import pytest

from accel.models import BayesianRegression, SinusoidalRegression

BAYESIAN = "Bayesian regression, 1,000,000 x 100"
BAND = "Bayesian prediction with its band, 1,000,000 x 100"


@lru_cache(maxsize=1)
def table():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 100))
    return X, X @ rng.standard_normal(100) + 3 + rng.standard_normal(len(X))


def bayesian_ridge():
    return pytest.importorskip("sklearn.linear_model").BayesianRidge()


def test_bayesian(ours):
    model = ours(BAYESIAN, BayesianRegression().fit, *table())
    assert model.noise_precision_ == pytest.approx(1, rel=0.01)


def test_bayesian_scikit_learn(peer):
    model, (X, y) = bayesian_ridge(), table()
    theirs = peer(BAYESIAN, "BayesianRidge", lambda: model.fit(X, y))
    np.testing.assert_allclose(BayesianRegression().fit(X, y).coef_, theirs.coef_, atol=1e-6)


def test_band(ours):
    X, y = table()
    model = BayesianRegression().fit(X[:10_000], y[:10_000])
    ours(BAND, lambda X: model.predict(X, return_std=True)[1], X)


def test_band_scikit_learn(peer):
    X, y = table()
    model = bayesian_ridge().fit(X[:10_000], y[:10_000])
    peer(BAND, "BayesianRidge", lambda: model.predict(X, return_std=True))


@pytest.mark.parametrize(("rows", "degree"), [(50, 3), (50, 9), (50, "auto"), (500, "auto")])
def test_band_covers_95_percent(rows, degree, note):
    rng, inside = np.random.default_rng(0), []
    for _ in range(200):
        x = rng.uniform(2000, 2020, (rows + 200, 1))
        y = np.polyval(rng.standard_normal(4), (x[:, 0] - 2010) / 5) + rng.standard_normal(len(x))
        model = BayesianRegression(degree=degree).fit(x[:rows], y[:rows])
        mean, std = model.predict(x[rows:], return_std=True)
        inside.append(np.abs(y[rows:] - mean) < 1.96 * std)
    note(f"New points in the 95% band, {rows} rows, degree {degree}", f"{np.mean(inside):.1%}")
    assert 0.93 <= np.mean(inside) <= 0.97


def is_period(found, true, x):
    """Whether the two waves stay within a quarter of a cycle of each other over the data."""
    return abs(1 / found - 1 / true) * np.ptp(x) < 0.25


def test_finds_the_period_of_200_random_sinusoids(note):
    rng, found = np.random.default_rng(0), 0
    for _ in range(200):
        count, span = rng.integers(50, 300), 10 ** rng.uniform(-2, 5)
        x = rng.uniform(-1000, 1000) * span + rng.uniform(0, span, count)
        period = span / np.exp(rng.uniform(np.log(1.5), np.log(count / 2)))
        y = np.sin(2 * np.pi * x / period + rng.uniform(0, 2 * np.pi))
        y += rng.uniform(0.1, 0.7) * rng.standard_normal(count)
        model = SinusoidalRegression().fit(x, 10 ** rng.uniform(-3, 3) * (y + rng.uniform(-9, 9)))
        found += is_period(model.periods_[0], period, x)
    note("Periods found of random, unevenly sampled sinusoids", f"{found} of 200")
    assert found >= 198
