"""Cross-validation, groups, windows and curves, beside the fastest peers."""

import tracemalloc
from functools import cache

import numpy as np
import polars as pl
import pytest

from accel.backends import namespace_of
from accel.models import LinearRegression, curve_fit, grouped_least_squares, rolling_least_squares

PENALTY = "choosing the penalty, 200,000 x 100"
GROUPS = "20,000 groups in 2,000,000 x 3"
WINDOWS = "windows of 250 in 1,000,000 x 3"
CURVES = "20,000 {} of 64 points"


@cache
def table(rows, inputs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, inputs))
    return (
        X,
        X @ rng.normal(size=inputs) + rng.normal(size=rows),
        rng.integers(0, rows // 100, rows),
    )


def frame(rows):
    X, y, groups = table(rows, 3)
    return pl.DataFrame(X, list("abc")).with_columns(y=y, group=groups)


def test_penalty(ours):
    ours(PENALTY, LinearRegression(alpha="auto").fit, *table(200_000, 100)[:2])


def test_penalty_beside_one_fit(timed):
    X, y, _ = table(200_000, 100)
    timed(PENALTY, "one fit by accel", lambda: LinearRegression(alpha=1.0).fit(X, y))


def test_penalty_peers_ridge_cv(peer):
    model = pytest.importorskip("sklearn.linear_model").RidgeCV(np.logspace(-3, 7, 21))
    peer(PENALTY, "RidgeCV", lambda: model.fit(*table(200_000, 100)[:2]))


def test_groups(ours):
    X, y, groups = table(2_000_000, 3)
    ours(GROUPS, lambda X, y: grouped_least_squares(X, y, groups).coef, X, y)


def test_windows(ours):
    ours(WINDOWS, lambda X, y: rolling_least_squares(X, y, 250).coef, *table(1_000_000, 3)[:2])


@pytest.mark.parametrize("workload", [GROUPS, WINDOWS])
@pytest.mark.parametrize("library", ["polars_ds", "polars_ols"])
def test_peers_in_polars(peer, library, workload):
    module, data = (
        pytest.importorskip(library),
        frame(2_000_000 if workload == GROUPS else 1_000_000),
    )
    if library == "polars_ds":
        options = {"target": "y", "add_bias": True}
        fit = module.lin_reg(*"abc", **options)
        rolling = module.rolling_lin_reg(*"abc", window_size=250, **options)
    else:
        options = {"add_intercept": True, "mode": "coefficients"}
        fit = pl.col("y").least_squares.ols(*"abc", **options)
        rolling = pl.col("y").least_squares.rolling_ols(*"abc", window_size=250, **options)
    work = (
        (lambda: data.group_by("group").agg(fit))
        if workload == GROUPS
        else lambda: data.select(rolling)
    )
    peer(workload, library.replace("_", "-"), work)


def decay(t, size, rate, level, xp=np):
    return size * xp.exp(-rate * t) + level


def peak(t, height, centre, width, level, xp=np):
    return height * xp.exp(-0.5 * ((t - centre) / width) ** 2) + level


MODELS = {
    "decays": (decay, [2, 0.5, 0], [5, 2, 1], [3, 1, 0.5]),
    "Gaussian peaks": (peak, [2, 2, 0.3, 0], [5, 3, 0.8, 1], [3, 2.5, 0.5, 0.5]),
}


def curves(kind, count=20_000):
    f, low, high, start = MODELS[kind]
    rng, t = np.random.default_rng(0), np.linspace(0, 5, 64)
    y = f(t, *rng.uniform(low, high, (count, len(low))).T[..., None])
    return f, t, y + rng.normal(0, 0.05, y.shape), start


@pytest.mark.parametrize("kind", MODELS)
def test_curves(ours, place, kind):
    model, t, y, start = curves(kind)
    if not place.resident and place.backend != "numpy":
        pytest.skip("host data is fitted by NumPy")

    def f(t, *params):
        return model(t, *params, xp=namespace_of(t))

    ours(CURVES.format(kind), lambda t, y: curve_fit(f, t, y, start).params, t, y)


@pytest.mark.parametrize("kind", MODELS)
def test_peers_scipy(peer, kind):
    """Every tenth curve, with the time scaled up. The result also checks ours."""
    from scipy import optimize

    f, t, y, start = curves(kind)

    def loop():
        return [optimize.curve_fit(f, t, each, start)[0] for each in y[::10]]

    theirs = peer(CURVES.format(kind), "SciPy loop", loop, scale=10)
    np.testing.assert_allclose(
        np.abs(curve_fit(f, t, y[::10], start).params), np.abs(theirs), atol=1e-5
    )


@pytest.mark.large
def test_memory_at_ten_times_the_size(note):
    def beyond_the_result(work):
        tracemalloc.start()
        result = work()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del result
        return f"{(peak - kept) / 1e6:.0f} MB"

    X, y, groups = table.__wrapped__(20_000_000, 3)
    f, t, decays, start = curves("decays", 200_000)
    wide = table.__wrapped__(2_000_000, 100)[:2]
    for name, work in {
        "the penalty": lambda: LinearRegression(alpha="auto").fit(*wide),
        "groups": lambda: grouped_least_squares(X, y, groups),
        "windows": lambda: rolling_least_squares(X[:10_000_000], y[:10_000_000], 250),
        "decays": lambda: curve_fit(f, t, decays, start),
    }.items():
        note(
            f"Memory beyond input and result, at ten times the size: {name}",
            beyond_the_result(work),
        )
