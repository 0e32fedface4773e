"""SinusoidalRegression against NIST, planted waves and SciPy."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.signal import lombscargle
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import accel
from accel.backends import computing
from accel.models import (
    AccuracyWarning,
    ConvergenceWarning,
    NotFittedError,
    SinusoidalRegression,
    Stream,
)
from accel.models.sinusoidal.periodogram import Periodogram
from tests.sklearn_checks import run_checks

TAU = 2 * np.pi


def waves(x, periods, amplitudes=1.0, phases=1.0):
    return np.sum(amplitudes * np.sin(TAU * x[:, None] / np.array(periods) + phases), axis=1)


def uneven(count=80, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 100, count), rng.normal(size=count)


def squares(model, x, y):
    return np.sum((model.predict(x) - y) ** 2)


def evaluated(equation, x):
    text = equation.removeprefix("y = ").replace("2π(x_1)", "TAU*x").replace("(x_1)", "*x")
    return eval(re.sub(" sin", "*np.sin", text).replace("²", "**2"), globals(), {"x": x})


def test_recovers_waves_and_a_trend(xp):
    x, _ = uneven()
    y = 3 + 0.2 * x + waves(x, [7.3, 19], np.array([2, 0.5]), np.array([1, -2]))
    model = SinusoidalRegression(2, trend_degree=1).fit(xp.asarray(x), xp.asarray(y))
    expected = {"periods_": [7.3, 19], "amplitudes_": [2, 0.5], "phases_": [1, -2]}
    for name, value in (expected | {"intercept_": 3, "trend_coef_": [0.2], "r2_": 1}).items():
        assert_allclose(xp.numpy(getattr(model, name)), value, rtol=1e-10)
    assert_allclose(xp.numpy(model.predict(xp.asarray(x[:, None]))), y, atol=1e-10)
    assert model.converged_
    assert model.equation(target="level", names=["t"]) == (
        "level = 3 + 0.2(t) + 2 sin(2π(t)/7.3 + 1) + 0.5 sin(2π(t)/19 - 2)"
    )


def test_weighted_noisy_fit_is_the_least_squares_minimum(xp):
    (x, noise), w = uneven(), np.random.default_rng(1).uniform(0.2, 3, 80)
    y = waves(x, [7.3]) + 0.05 * x + 0.3 * noise
    model = SinusoidalRegression(trend_degree=1).fit(xp.asarray(x), xp.asarray(y), w)

    def residual(p):
        return np.sqrt(w) * (p[0] + p[1] * x + waves(x, p[2:3], p[3], p[4]) - y)

    best = least_squares(residual, [0, 0.05, 7.3, 1, 1], xtol=1e-15, ftol=1e-15, gtol=1e-15)
    names = ("intercept_", "trend_coef_", "periods_", "amplitudes_", "phases_")
    assert_allclose(np.hstack([xp.numpy(getattr(model, k)) for k in names]), best.x, rtol=1e-6)
    assert_allclose(xp.numpy(model.residual_std_), np.sqrt(2 * best.cost / 75))
    assert_allclose(xp.numpy(model.r2_), model.score(xp.asarray(x), y, w))


def test_periodogram_equals_lomb_scargle():
    x, y = uneven()
    t, w = (x - x.min()) / np.ptp(x) - 0.5, np.full(80, 1 / 80)
    cycles = np.arange(0.5, 60, 0.002)
    power = lombscargle(t, y, TAU * cycles, floating_mean=True)
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
    with computing() as backend:
        found = Periodogram(backend, t, w, 60).peaks(y - y.mean(), 0.5, 60, 3)
    assert len(found) > 1
    assert_allclose(found, cycles[tops[np.argsort(-power[tops])]][: len(found)], atol=0.01)


def test_enso(reference_data):
    y, x = np.loadtxt(reference_data / "nist/ENSO.dat", skiprows=60).T
    assert squares(SinusoidalRegression(3).fit(x, y), x, y) <= 773.513
    model = SinusoidalRegression(3, periods=[12]).fit(x, y)
    assert_allclose(squares(model, x, y), 788.53978668, rtol=1e-10)
    assert_allclose(model.periods_, [12, 44.3110887, 26.88761444], rtol=1e-9)
    assert_allclose(model.intercept_, 10.510749193, rtol=1e-9)
    assert_allclose(model.residual_std_, 2.2269642403, rtol=1e-9)
    cosines = model.amplitudes_ * np.sin(model.phases_)
    assert_allclose(cosines, [3.0762128085, -1.6231428586, 0.21232288488], rtol=1e-8)


def test_sunspots(reference_data):
    table = pd.read_csv(reference_data / "tables/sunspots.csv")
    model = SinusoidalRegression().fit(table[["YEAR"]], table["SUNACTIVITY"])
    assert model.periods_[0].round(1) == 11.0
    assert "sin(2π(YEAR)/10.9992" in model.equation()


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(0, 2))
def test_is_never_worse_than_the_true_periods(seed, count, degree):
    (x, noise), rng = uneven(seed=seed), np.random.default_rng(seed + 1)
    periods = 100 / (rng.choice(np.arange(3, 40, 2), count, replace=False) + rng.random(count))
    y = waves(x, periods, phases=rng.uniform(0, TAU, count)) + degree * x / 30 + 0.3 * noise
    model = SinusoidalRegression(count, degree).fit(x, y)
    known = SinusoidalRegression(trend_degree=degree, periods=periods).fit(x, y)
    assert squares(model, x, y) <= squares(known, x, y)
    assert_allclose(np.sort(100 / model.periods_), np.sort(100 / periods), atol=0.3)


@pytest.mark.parametrize(
    ("start", "unit", "level"), [(0, 1e-9, 0), (1950, 0.5, 1e6), (1.7e9, 60, 0), (1.7e18, 1e9, 5)]
)
def test_large_offsets_and_the_equation(start, unit, level):
    steps, noise = uneven()
    x, y = start + unit * steps, level + waves(steps, [7.3]) + 0.02 * steps + 0.1 * noise
    near, model = (SinusoidalRegression(trend_degree=1).fit(v, y) for v in (steps, x))
    assert_allclose(model.periods_ / unit, near.periods_, rtol=1e-8)
    assert_allclose(model.predict(x), near.predict(steps), atol=1e-6, rtol=0)
    by_hand = model.intercept_ + model.trend_coef_ * x
    by_hand += waves(x, model.periods_, model.amplitudes_, model.phases_)
    assert_allclose(by_hand, model.predict(x), atol=1e-6, rtol=0)
    assert_allclose(evaluated(model.equation(), x), model.predict(x), atol=0.05, rtol=0)


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("cycles", [0.3, 0.8, 1.5])
def test_less_than_two_cycles(cycles, degree):
    x, _ = uneven()
    model = SinusoidalRegression(1, degree).fit(x, waves(x, [100 / cycles]) + degree * x)
    assert_allclose(model.periods_, 100 / cycles, rtol=1e-7)


@pytest.mark.parametrize("apart", [0.1, 0.5, 1.0])
@pytest.mark.parametrize("count", [80, 6000])
def test_close_frequencies(apart, count):
    (x, _), periods = uneven(count), [100 / 12, 100 / (12 + apart)]
    model = SinusoidalRegression(2).fit(x, waves(x, periods, np.array([1, 0.7]), np.array([0, 2])))
    assert_allclose(model.periods_, periods, rtol=1e-8)


def test_a_weak_fast_wave_in_many_points():
    x, noise = uneven(40_000)
    model = SinusoidalRegression().fit(x, 0.1 * waves(x, [0.00613]) + noise)
    assert_allclose(100 / model.periods_, 100 / 0.00613, atol=0.2)


@pytest.mark.parametrize(
    ("x", "period"),
    [
        (np.arange(60.0), 12),
        (np.delete(np.arange(90.0), np.s_[20:50]), 12),
        (np.round(2000 + np.arange(60) / 12, 2), 1),
        (np.cumsum(np.tile([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], 5)), 365.25),
        (np.repeat(np.arange(20.0), 3) + np.tile([0, 1e-9, 1e-3], 20), 6),
    ],
    ids=["even", "gap", "rounded-years", "months", "replicates"],
)
def test_reports_the_lowest_alias(x, period):
    for seed in range(5):
        y = waves(x, [period]) + 0.4 * uneven(len(x), seed)[1]
        assert_allclose(SinusoidalRegression().fit(x, y).periods_, period, rtol=0.1)


def test_bounds_on_the_period():
    x = np.arange(60.0)
    fast = waves(x, [1 / 0.9])
    assert_allclose(SinusoidalRegression().fit(x, fast).periods_, 10)
    assert_allclose(SinusoidalRegression(min_period=0.3).fit(x, fast).periods_, 10)
    bounded = SinusoidalRegression(min_period=0.3, max_period=1.5).fit(x, fast)
    assert_allclose(bounded.periods_, 1 / 0.9)
    y = waves(x, [5, 20], np.array([2, 1]))
    assert_allclose(SinusoidalRegression(min_period=8).fit(x, y).periods_, 20, rtol=0.05)
    assert_allclose(SinusoidalRegression(min_period=8, max_period=18).fit(x, y).periods_, 18)
    x, _ = uneven()  # uneven points show periods far below their spacing
    assert_allclose(SinusoidalRegression(min_period=0.05).fit(x, waves(x, [0.1])).periods_, 0.1)


def test_an_alternating_series_keeps_a_modest_amplitude():
    x = np.arange(40.0)
    for seed in range(6):
        model = SinusoidalRegression().fit(x, (-1) ** x + 0.1 * uneven(40, seed)[1])
        assert_allclose(model.periods_, 2, rtol=0.02)
        assert 0.9 < model.amplitudes_[0] < 1.5


def test_weights_count_as_repeated_rows_in_any_order():
    (x, noise), counts = uneven(), np.arange(80) % 4
    y = waves(x, [7.3]) + 0.3 * noise
    weighted = SinusoidalRegression().fit(x, np.where(counts, y, 1e9), counts)
    repeated = SinusoidalRegression().fit(np.repeat(x, counts)[::-1], np.repeat(y, counts)[::-1])
    assert_allclose(weighted.predict(x), repeated.predict(x), atol=1e-10)


def test_known_periods_are_linear_least_squares():
    x = np.arange(48.0)
    y, periods = waves(x, [12, 4]) + uneven(48)[1], [4, 12, 2]
    model = SinusoidalRegression(periods=periods).fit(x, y)
    angles = TAU * x[:, None] / periods
    design = np.c_[np.ones(48), np.cos(angles), np.sin(angles[:, :2])]
    assert_allclose(model.predict(x), design @ np.linalg.lstsq(design, y)[0], atol=1e-12)
    assert model.periods_.tolist() == periods


def test_components_with_nothing_to_explain_are_zero():
    x, _ = uneven()
    assert_allclose(SinusoidalRegression(2).fit(x, waves(x, [9])).amplitudes_, [1, 0], atol=1e-12)
    flat = SinusoidalRegression().fit(x, np.full(80, 0.1))
    assert (flat.equation(), flat.r2_, flat.converged_) == ("y = 0.1", 1, True)


@pytest.mark.parametrize(
    ("options", "curve", "message"),
    [
        ({}, lambda x: x, "raise trend_degree"),
        ({"n_components": 2}, lambda x: x * np.sin(x / 2), "merged"),
        ({"max_iter": 1}, lambda x: np.sin(x / 2) + np.sin(x), "max_iter"),
    ],
)
def test_says_when_it_has_not_converged(options, curve, message):
    x, _ = uneven()
    with pytest.warns(ConvergenceWarning, match=message):
        assert not SinusoidalRegression(**options).fit(x, curve(x)).converged_


def test_says_when_gaps_cut_the_search_short(monkeypatch):
    monkeypatch.setattr("accel.models.sinusoidal.band._MAX_CYCLES", 1000)
    x, _ = uneven()
    x = np.r_[x, x + 1e5]
    with pytest.warns(AccuracyWarning, match="were not searched"):
        SinusoidalRegression().fit(x, waves(x, [300]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components is 0"),
        ({"n_components": 20}, "need 62 or more"),
        ({"n_components": 10**9}, "the limit"),
        ({"trend_degree": 11}, "the limit"),
        ({"periods": [12, -1]}, "periods is -1"),
        ({"periods": "yearly"}, "periods is 'yearly'"),
        ({"periods": [12, 12]}, "cannot be told"),
        ({"periods": 1}, "cannot be told"),
        ({"min_period": 5, "max_period": 4}, "less than max_period"),
        ({"max_period": 1.5}, "only periods above 2"),
        ({"min_period": 1e-9, "max_period": 1e-8}, "the limit"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SinusoidalRegression(**options).fit(np.arange(40), uneven(40)[1])


def test_bad_data():
    x, y = uneven()
    with pytest.raises(NotFittedError):
        SinusoidalRegression().predict(x)
    for data, message in [
        ((x * 0 + 3, y), "X is constant"),
        ((x[:4], y[:4]), "need 5 or more"),
        ((np.c_[x, x], y), "2 features"),
        ((x, np.c_[y, y]), "2 columns"),
        ((np.r_[x[1:], np.nan], y), "NaN at row 79"),
        ((Stream(lambda: [(x[:, None], y)]),), "in memory"),
    ]:
        with pytest.raises(ValueError, match=message):
            SinusoidalRegression().fit(*data)
    with pytest.raises(ValueError, match="NaN"):
        SinusoidalRegression().fit(x, waves(x, [9])).predict([1, np.nan])


def test_traces_with_x64_off():
    jax = pytest.importorskip("jax")
    x = (1e6 + uneven()[0]).astype("float32")
    y = waves(x.astype("float64"), [7.3])
    model = SinusoidalRegression().fit(jax.numpy.asarray(x), y)
    traced = jax.jit(model.predict)(jax.numpy.asarray(x))
    assert traced.dtype == model.predict(x).dtype == "float32"
    assert_allclose(traced, y, atol=1e-4)


def test_saves_and_loads(tmp_path):
    x, noise = uneven()
    model = SinusoidalRegression(2, periods=[19]).fit(x, waves(x, [7.3, 19]) + 0.1 * noise)
    accel.save(model, tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    assert loaded.equation() == model.equation()
    assert_allclose(loaded.predict(x), model.predict(x), rtol=0)


def test_in_a_grid_search():
    x, noise = uneven()
    pipeline = make_pipeline(StandardScaler(), SinusoidalRegression())
    search = GridSearchCV(pipeline, {"sinusoidalregression__n_components": [1, 2]}, cv=KFold(3))
    search.fit(x[:, None], waves(x, [7.3, 19]) + 0.1 * noise)
    assert list(search.best_params_.values()) == [2]


# These hold for the model, as the second test shows, but fit it on several columns.
FIT_SEVERAL_COLUMNS = """
    dict_unchanged dont_overwrite_parameters estimators_dtypes estimators_fit_returns_self
    estimators_nan_inf estimators_overwrite_params estimators_pickle f_contiguous_array_estimator
    fit2d_1sample fit_check_is_fitted fit_idempotent fit_score_takes_y
    methods_sample_order_invariance methods_subset_invariance non_transformer_estimators_n_iter
    pipeline_consistency positive_only_tag_during_fit readonly_memmap_input regressors_int
    regressors_no_decision_function sample_weights_list sample_weights_pandas_series
    supervised_y_2d
"""
# These test the handling of several columns, or have too few different rows for a sinusoid.
NEED_THEIR_OWN_DATA = """
    dataframe_column_names_consistency dtype_object fit2d_predict1d n_features_in
    n_features_in_after_fitting regressor_data_not_an_array regressors_train
    sample_weight_equivalence_on_dense_data sample_weights_not_an_array
    sample_weights_not_overwritten sample_weights_shape sample_weight_equivalence_on_sparse_data
    estimator_sparse_tag estimator_sparse_array estimator_sparse_matrix
"""


def test_scikit_learn_checks():
    names = (FIT_SEVERAL_COLUMNS + NEED_THEIR_OWN_DATA).split()
    expected = {f"check_{name}": "the model takes one column" for name in names}
    run_checks(SinusoidalRegression(), expected | {"check_fit1d": "a vector is that column"})


class OnOneColumn(SinusoidalRegression):
    def fit(self, X, y, sample_weight=None):
        return super().fit(self.column(X), y, sample_weight)

    def predict(self, X):
        return super().predict(self.column(X))

    @staticmethod
    def column(X):
        return np.asarray(X) @ np.sqrt(1 + np.arange(np.shape(X)[1]))


@pytest.mark.filterwarnings("ignore::accel.models.ConvergenceWarning")
@pytest.mark.parametrize("name", FIT_SEVERAL_COLUMNS.split())
def test_scikit_learn_checks_on_one_column(name):
    getattr(estimator_checks, f"check_{name}")("OnOneColumn", OnOneColumn())
