"""Bayesian and sinusoidal regression: speed, and the accuracy that takes many fits to show."""

from functools import lru_cache

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.signal import lombscargle

from accel.models import BayesianRegression, SinusoidalRegression

BAYESIAN = "Bayesian regression, 1,000,000 x 100"
BAND = "Bayesian prediction with its band, 1,000,000 x 100"
SINUSOID = "one sinusoid, {:,} uneven points"
counts = pytest.mark.parametrize("count", [200, 5_000, 1_000_000])
PERIOD = 7.3
# SciPy's periodogram takes time and memory for every pair of a point and a frequency.
PAIRS_AT_ONCE = 1 << 18
MAX_PAIRS = 100_000_000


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


def series(count):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, count, count)
    return x, 2 + np.sin(2 * np.pi * x / PERIOD + 1) + 0.5 * rng.standard_normal(count)


def is_period(found, true, x):
    """Whether the two waves stay within a quarter of a cycle of each other over the data."""
    return abs(1 / found - 1 / true) * np.ptp(x) < 0.25


@counts
def test_sinusoid(ours, count):
    x, y = series(count)
    model = ours(SINUSOID.format(count), SinusoidalRegression().fit, x, y)
    assert is_period(float(model.periods_[0]), PERIOD, x)


def wave(x, level, cosine, sine, rate):
    return level + cosine * np.cos(rate * x) + sine * np.sin(rate * x)


def best_rate(x, y, rates):
    pieces = np.array_split(rates, min(len(rates), -(-len(rates) * len(x) // PAIRS_AT_ONCE)))
    power = np.hstack([lombscargle(x, y - y.mean(), piece) for piece in pieces])
    return rates[np.argmax(power)]


def scipy_rates(x):
    """SciPy searches a narrower band than accel: up to half the mean sampling rate."""
    return 2 * np.pi / np.ptp(x) * np.arange(1, 1.5 * len(x)) / 3


def scipy_sinusoid(x, y):
    x = x - x.mean()
    rate = best_rate(x, y, scipy_rates(x))
    design = np.c_[np.ones(len(x)), np.cos(rate * x), np.sin(rate * x)]
    return curve_fit(wave, x, y, [*np.linalg.lstsq(design, y)[0], rate])[0]


@counts
def test_sinusoid_scipy(peer, count):
    x, y = series(count)
    rates = scipy_rates(x)
    if count * len(rates) > MAX_PAIRS:
        some = rates[:20]
        name, share = "lombscargle alone, from 20 frequencies", len(rates) / len(some)
        peer(SINUSOID.format(count), name, lambda: best_rate(x, y, some), scale=share)
    else:
        found = peer(
            SINUSOID.format(count), "lombscargle + curve_fit", lambda: scipy_sinusoid(x, y)
        )
        assert is_period(2 * np.pi / found[-1], PERIOD, x)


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
