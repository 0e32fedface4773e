"""The core models beside the fastest peers, all with default settings, tall and wide."""

import warnings
from functools import lru_cache
from importlib import import_module

import numpy as np
import pytest
from scipy.optimize import curve_fit

import accel
from accel import models

SIZES = {
    "least squares": [
        (1_000_000, 100, "float64"),
        (1_000_000, 100, "float32"),
        (10_000_000, 4, "float64"),
        (20_000, 1000, "float32"),
        (70_000, 37, "float64"),
        (400, 6000, "float64"),
    ],
    "PCA": [
        (1_000_000, 100, "float64"),
        (1_000_000, 100, "float32"),
        (20_000, 1000, "float32"),
        (70_000, 37, "float64"),
        (6000, 5000, "float64"),
        (400, 6000, "float32"),
    ],
    "logistic regression": [
        (100_000, 30, "float64"),
        (1_000_000, 100, "float64"),
        (1_000_000, 100, "float32"),
        (20_000, 1000, "float32"),
        (400, 6000, "float64"),
    ],
    "naive Bayes": [
        (1_000_000, 100, "float64"),
        (1_000_000, 100, "float32"),
        (70_000, 37, "float64"),
        (200, 3000, "float64"),
    ],
    "one sinusoid": [(200, 1, "float64"), (5000, 1, "float64"), (200_000, 1, "float64")],
}
CELLS = [(model, *size) for model, sizes in SIZES.items() for size in sizes]
COMPONENTS, PERIOD = 10, 7.3
OURS = {
    "least squares": models.LinearRegression,
    "PCA": lambda: models.PCA(COMPONENTS),
    "logistic regression": models.LogisticRegression,
    "naive Bayes": models.NaiveBayes,
    "one sinusoid": models.SinusoidalRegression,
}
# The module, the class and its options.
PEERS = {
    "least squares": {
        "Ridge": ("sklearn.linear_model", "Ridge", {"alpha": 1e-6}),
        "intelex Ridge": ("sklearnex.linear_model", "Ridge", {"alpha": 1e-6}),
        "intelex LinearRegression": ("sklearnex.linear_model", "LinearRegression", {}),
        "glum": ("glum", "GeneralizedLinearRegressor", {"alpha": 0}),
    },
    "PCA": {
        "scikit-learn": ("sklearn.decomposition", "PCA", {"n_components": COMPONENTS}),
        "intelex": ("sklearnex.decomposition", "PCA", {"n_components": COMPONENTS}),
    },
    "logistic regression": {
        "scikit-learn": ("sklearn.linear_model", "LogisticRegression", {}),
        "intelex": ("sklearnex.linear_model", "LogisticRegression", {}),
        "glum": ("glum", "GeneralizedLinearRegressor", {"family": "binomial", "l1_ratio": 0}),
    },
    "naive Bayes": {"GaussianNB": ("sklearn.naive_bayes", "GaussianNB", {})},
    "one sinusoid": {"nifty-ls + curve_fit": None},
}


def title(model, rows, columns, dtype):
    if model == "one sinusoid":
        return f"{model}, {rows:,} uneven points"
    return f"{model}, {rows:,} x {columns:,} {dtype}"


@lru_cache(maxsize=1)
def data(model, rows, columns, dtype):
    rng = np.random.default_rng(0)
    if model == "one sinusoid":
        x = rng.uniform(0, rows, rows)
        return x, 2 + np.sin(2 * np.pi * x / PERIOD + 1) + 0.5 * rng.standard_normal(rows)
    X = rng.standard_normal((rows, columns), dtype)
    if model == "PCA":  # some structure, as real data has
        strengths = 3 / np.sqrt(np.arange(1, 21))[:, None] / np.sqrt(min(columns, 100))
        X += rng.standard_normal((rows, 20), dtype) @ rng.normal(
            0, strengths, (20, columns)
        ).astype(dtype)
    signal = X @ (rng.standard_normal(columns) * 2 / np.sqrt(columns)).astype(dtype)
    noisy = signal + rng.logistic(size=rows).astype(dtype)
    return X, noisy + 3 if model in ("least squares", "PCA") else 1 * (noisy > 0)


def nifty_sinusoid(x, y):
    """The periodogram up to half the mean sampling rate, then least squares from its peak."""
    span, x = np.ptp(x), x - x.mean()
    found = import_module("nifty_ls").lombscargle(
        x, y, fmin=0.5 / span, fmax=len(x) / 2 / span, Nf=5 * len(x) // 2
    )
    rate = 2 * np.pi * (found.fmin + found.df * found.power.argmax())
    design = np.c_[np.ones(len(x)), np.cos(rate * x), np.sin(rate * x)]

    def wave(x, level, cosine, sine, rate):
        return level + cosine * np.cos(rate * x) + sine * np.sin(rate * x)

    return 2 * np.pi / curve_fit(wave, x, y, [*np.linalg.lstsq(design, y)[0], rate])[0][-1]


def is_period(found, x):
    return abs(1 / found - 1 / PERIOD) * np.ptp(x) < 0.25


@pytest.mark.sweep
@pytest.mark.parametrize("name", CELLS, ids=lambda cell: title(*cell))
def test_ours(ours, name):
    fitted = ours(title(*name), OURS[name[0]]().fit, *data(*name))
    assert getattr(fitted, "converged_", True)
    if name[0] == "one sinusoid":
        assert is_period(float(accel.to_numpy(fitted.periods_)[0]), data(*name)[0])


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "rival"),
    [pytest.param(x, rival, id=f"{title(*x)}-{rival}") for x in CELLS for rival in PEERS[x[0]]],
)
def test_peers(peer, name, rival):
    X, y = data(*name)
    if name[0] == "one sinusoid":
        pytest.importorskip("nifty_ls")
        assert is_period(peer(title(*name), rival, lambda: nifty_sinusoid(X, y)), X)
        return
    module, kind, options = PEERS[name[0]][rival]
    if X.shape[1] > len(X) and (rival == "glum" or rival.startswith("intelex ")):
        pytest.skip("it forms a matrix of inputs by inputs, and is far the slowest")
    with warnings.catch_warnings(action="ignore"):
        penalty = {"alpha": 1 / len(X)} if "family" in options else {}  # as for C = 1
        model = getattr(pytest.importorskip(module), kind)(**options, **penalty)
        peer(title(*name), rival, lambda: model.fit(X, y))
