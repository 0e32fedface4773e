"""`converged_` means that the optimum is near, and a printed error means what it seems to."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, softmax

from accel import models
from accel.models import (
    ConvergenceWarning,
    LinearRegression,
    LogisticRegression,
    MLPRegressor,
    SinusoidalRegression,
)

SEEDS = st.integers(0, 10_000)


def quietly(model, *data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(*data)


def ill_conditioned(rng, rows, columns):
    """Inputs of any units, offsets and collinearity, and the independent factors behind them."""
    factors = rng.normal(size=(rows, columns))
    rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    X = (factors * np.logspace(0, -rng.uniform(0, 5), columns)) @ rotation
    return (X + rng.normal(0, 10, columns)) * 10 ** rng.uniform(-2, 3, columns), factors


@given(SEEDS, st.sampled_from([3, 20, 140]), st.sampled_from([None, 32]), st.booleans())
def test_least_squares_descent_is_within_its_tolerance(seed, columns, batch, fixed_rate):
    rng = np.random.default_rng(seed)
    X, factors = ill_conditioned(rng, 400, columns)
    y = factors @ rng.normal(size=columns) + rng.normal(size=400)
    options = {"learning_rate": 1e-3 if fixed_rate else None, "tol": 1e-4, "max_iter": 500}
    model = LinearRegression(solver="gradient", batch_size=batch, random_state=0, **options)
    quietly(model, X, y)
    best = sm.OLS(y, sm.add_constant(factors)).fit().rsquared
    assert model.converged_ or fixed_rate or batch is None
    assert not model.converged_ or model.score(X, y) >= best - 1e-4


@given(SEEDS, st.sampled_from(["newton", "lbfgs", "gradient"]), st.sampled_from([1, 1e3, 1e6]))
def test_logistic_solvers_are_within_their_tolerance(seed, solver, C):
    rng = np.random.default_rng(seed)
    X, factors = ill_conditioned(rng, 60, 12)
    y = np.argmax(factors @ rng.normal(size=(12, 3)) + rng.gumbel(size=(60, 3)), axis=1)
    model = quietly(LogisticRegression(C=C, solver=solver, max_iter=3000), X, y)
    Z = np.c_[np.ones(60), (X - X.mean(0)) / X.std(0)]
    stiffness = np.tile(np.r_[0, X.std(0) ** -2 / C], 3)

    def loss(w):
        logits = Z @ w.reshape(3, -1).T
        value = (logsumexp(logits, 1) - logits[np.arange(60), y]).sum() + stiffness @ w**2 / 2
        return value, ((softmax(logits, 1) - np.eye(3)[y]).T @ Z).ravel() + stiffness * w

    def hessian(w):
        p = softmax(Z @ w.reshape(3, -1).T, 1)
        bend = p[:, :, None] * (np.eye(3) - p[:, None, :])
        return np.einsum("nab,ni,nj->aibj", bend, Z, Z).reshape(39, 39) + np.diag(stiffness)

    ours = np.c_[model.intercept_ + model.coef_ @ X.mean(0), model.coef_ * X.std(0)].ravel()
    best = minimize(loss, ours, jac=True, hess=hessian, method="trust-exact", tol=1e-12).fun
    assert model.converged_ or solver != "newton"
    assert not model.converged_ or loss(ours)[0] <= best * (1 + 1e-6) + 1e-10


@pytest.mark.parametrize("columns", [128, 129])
def test_mini_batches_on_spectra(xp, columns):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, columns)
    heights = rng.uniform(0, 0.02, (2000, 4))
    peaks = np.exp(-(((grid - np.c_[[0.2, 0.4, 0.6, 0.8]]) / 0.03) ** 2) / 2)
    X = rng.uniform(1, 3, (2000, 1)) + rng.normal(0, 0.3, (2000, 1)) * grid + heights @ peaks
    X, y = X + rng.normal(0, 0.001, X.shape), heights[:, 1]
    model = LinearRegression(solver="gradient", batch_size=250, random_state=0)
    assert model.fit(xp.asarray(X), y).converged_
    assert model.score(X, y) > sm.OLS(y, sm.add_constant(X)).fit().rsquared - 1e-4


def test_partial_fit_with_a_batch_size(xp):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, 0.999], [0.999, 1]], 200)
    y = X @ [1, 2] + rng.normal(0, 0.01, 200)
    model = LinearRegression(solver="gradient", batch_size=16).partial_fit(xp.asarray(X), y)
    expected = sm.OLS(y, sm.add_constant(X)).fit().params[1:]
    np.testing.assert_allclose(xp.numpy(model.coef_), expected, rtol=1e-8)


@pytest.mark.parametrize("batch", [None, 8])
def test_each_model_from_a_callback_has_its_own_losses(batch):
    X, kept = np.random.default_rng(0).normal(size=(30, 3)), []
    model = LinearRegression(solver="gradient", batch_size=batch, random_state=0)
    model.fit(X, X @ [1, 2, 3] + X[:, 0] ** 2, callback=kept.append)
    assert len(kept) > 2
    assert [each.loss_curve_ for each in kept] == [
        model.loss_curve_[: k + 1] for k in range(len(kept))
    ]


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "gradient"])
def test_a_column_that_separates_some_rows(xp, solver):
    X = np.c_[[3, 1, 2, 5, 4, 1, 2.0], [0, 0, 0, 0, 1, 1, 1]]
    with pytest.warns(ConvergenceWarning, match="separable, by column 1 of X"):
        model = LogisticRegression(C=np.inf, solver=solver, tol=1e-3)
        model.fit(xp.asarray(X), [0, 1, 0, 1, 1, 1, 1])
    assert (model.converged_, model.separating_columns_.tolist()) == (False, [1])


@given(SEEDS)
def test_separation_agrees_with_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=30), rng.random(30) < 0.15, rng.integers(0, 3, 30)]
    y = X @ rng.normal(size=3) + rng.logistic(size=30) > np.median(X[:, 0])
    signed = np.c_[np.ones(30), X] * np.where(y, 1, -1)[:, None]
    separable = linprog(-signed.sum(0), -signed, np.zeros(30), bounds=(-1, 1)).fun < -1e-7
    if y.any() and not y.all():
        assert quietly(LogisticRegression(C=np.inf), X, y).converged_ != separable


@pytest.mark.parametrize("coded", [1, 50])
def test_a_network_beside_a_code_for_missing(xp, coded):
    X = np.random.default_rng(0).uniform(size=(1000, 2))
    y = np.sin(6 * X[:, 0]) + X[:, 1]
    X[:coded, 0] = -999
    model = quietly(
        MLPRegressor(max_iter=100, learning_rate_init=0.03, random_state=0), xp.asarray(X), y
    )
    assert model.score(xp.asarray(X[coded:]), y[coded:]) > 0.95
    assert model.compressed_columns_.tolist() == [0]


@pytest.mark.parametrize("rate", [10, 1e-8])
def test_a_network_that_stalls_has_not_converged(rate):
    X = np.random.default_rng(0).uniform(size=(500, 2))
    with pytest.warns(ConvergenceWarning, match="learning_rate_init"):
        model = MLPRegressor((16,), learning_rate_init=rate, random_state=0).fit(X, X @ [1, 2])
    assert not model.converged_


@pytest.mark.parametrize("period", [0.6, 0.23, 3.0])
def test_nearly_even_points_tell_a_wave_from_its_alias(xp, period):
    t = np.arange(30) + 0.1 * np.sin(np.arange(30) ** 2)
    model = SinusoidalRegression().fit(xp.asarray(t), np.sin(2 * np.pi * t / period))
    np.testing.assert_allclose(xp.numpy(model.periods_), [period])


def test_noise_does_not_choose_an_alias():
    rng = np.random.default_rng(0)
    days = (np.datetime64("2000-01") + np.arange(120)).astype("M8[D]").astype(float)
    for _ in range(30):
        y = np.sin(2 * np.pi * days / 365.25) + rng.normal(0, 0.7, 120)
        assert SinusoidalRegression().fit(days, y).periods_[0] == pytest.approx(365, abs=15)


def test_no_error_for_a_coefficient_that_is_not_determined(xp):
    c, other, y = np.arange(0, 50, 10.0), np.array([3, 1, 4, 1, 5.0]), [1, 2.1, 2.9, 4.2, 5]
    model = LinearRegression().fit(xp.asarray(np.c_[c, 1.8 * c + 32, other]), y)
    expected = sm.OLS(y, sm.add_constant(np.c_[c, other])).fit().bse
    np.testing.assert_allclose(xp.numpy(model.coef_stderr_), [np.inf, np.inf, expected[2]])
    assert xp.numpy(model.intercept_stderr_) == np.inf
    model.fit(xp.asarray(np.c_[c, 2 * c, other]), y)
    assert xp.numpy(model.intercept_stderr_) == pytest.approx(expected[0])


def test_a_difference_in_float32_that_explains_the_target(xp):
    rng = np.random.default_rng(0)
    start = (1.7e9 + rng.uniform(0, 3e7, 500)).astype("float32")
    end = (start + rng.uniform(0, 600, 500)).astype("float32")
    X, y = xp.asarray(np.c_[start, end]), (end - start).astype("float64")
    assert LinearRegression().fit(X, y).score(X, y) == pytest.approx(1)
    assert models.BayesianRegression().fit(X, y).score(X, y) == pytest.approx(1)
    np.testing.assert_allclose(xp.numpy(models.least_squares(X, y).coef), [-1, 1], rtol=1e-6)
    assert LinearRegression().fit(X, rng.normal(size=500)).rank_ == 1


def test_many_float32_columns_are_not_collinear(xp):
    X = np.random.default_rng(0).normal(size=(600, 256)).astype("float32")
    model = LinearRegression().fit(xp.asarray(X[:550]), X[:550].sum(1))
    model.partial_fit(xp.asarray(X[550:]), X[550:].sum(1))
    np.testing.assert_allclose(xp.numpy(model.coef_), 1, rtol=1e-4)
