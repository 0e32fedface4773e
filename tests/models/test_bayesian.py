"""BayesianRegression against the closed form, exact arithmetic and scikit-learn."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import eval_chebyt
from scipy.stats import multivariate_normal
from sklearn.linear_model import BayesianRidge
from sklearn.preprocessing import PolynomialFeatures, scale

import accel
from accel.models import AccuracyWarning, BayesianRegression, NotFittedError
from tests.sklearn_checks import run_checks


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)) * [1, 4, 0.3] + [2, -1, 5]
    return X, X @ [1.5, -0.2, 2] + 3 + rng.normal(size=rows)


def wave(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, 1))
    return x, np.sin(2 * np.pi * x[:, 0]) + 0.2 * rng.normal(size=rows)


def powers(x, degree):
    return x ** np.arange(1, degree + 1)


def closed_form(terms, y, prior, noise, weights=None):
    """Mean and covariance of (intercept, coef), and the log evidence, from the textbook."""
    w = np.ones(len(y)) if weights is None else weights
    A, size = np.c_[np.ones(len(y)), terms], terms.shape[1]
    precision = np.diag([0] + [prior] * size) + noise * (A.T * w) @ A
    covariance = np.linalg.inv(precision)
    mean = noise * covariance @ (A.T @ (w * y))
    loss = noise * w @ (y - A @ mean) ** 2 + prior * mean[1:] @ mean[1:]
    logs = size * np.log(prior) + w.sum() * np.log(noise) - np.linalg.slogdet(precision)[1]
    return mean, covariance, (logs - loss - (w.sum() - 1) * np.log(2 * np.pi)) / 2


def exact_posterior(terms, y, prior, noise):
    """Mean and covariance of (intercept, coef) in rational arithmetic."""
    exact = np.frompyfunc(Fraction, 1, 1)
    A, size = exact(np.c_[np.ones(len(y), int).astype(object), terms]), terms.shape[1] + 1
    both = np.c_[np.diag([0] + [prior] * (size - 1)) + noise * A.T @ A, np.eye(size, dtype=int)]
    for k in range(size):
        both[k] /= both[k, k]
        for other in set(range(size)) - {k}:
            both[other] -= both[other, k] * both[k]
    covariance = both[:, size:]
    return noise * covariance @ (A.T @ exact(y)), covariance, A


@pytest.mark.parametrize("weighted", [False, True])
def test_equals_the_closed_form(xp, weighted):
    (X, y), query = table(), table(seed=1)[0] * 2
    w = np.random.default_rng(2).uniform(0.1, 2, 60) if weighted else None
    model = BayesianRegression(prior_precision=2.0, noise_precision=0.7, weights="counts")
    model.fit(xp.asarray(X), xp.asarray(y), w)
    mean, covariance, evidence = closed_form(X, y, 2.0, 0.7, w)
    assert_allclose(xp.numpy(model.coef_), mean[1:], rtol=1e-10)
    assert_allclose(xp.numpy(model.intercept_), mean[0], rtol=1e-10)
    assert_allclose(xp.numpy(model.sigma_), covariance[1:, 1:], rtol=1e-10)
    assert_allclose(model.log_evidence_, evidence, rtol=1e-10)
    assert (model.prior_, model.prior_precision_, model.noise_precision_) == ("coef", 2.0, 0.7)
    predicted, std = model.predict(xp.asarray(query), return_std=True)
    A = np.c_[np.ones(60), query]
    assert_allclose(xp.numpy(predicted), A @ mean, rtol=1e-10)
    assert_allclose(xp.numpy(std) ** 2, 1 / 0.7 + np.vecdot(A @ covariance, A), rtol=1e-10)
    assert_allclose(xp.numpy(model.r2_), model.score(X, y, w), rtol=1e-10)


def test_chooses_the_degree_in_every_place(xp):
    x, y = wave(60)
    model = BayesianRegression(degree="auto", max_degree=5).fit(xp.asarray(x), xp.asarray(y))
    with accel.use_backend("numpy"):
        alone = [BayesianRegression(degree=k).fit(x, y) for k in range(1, 6)]
        best = max(alone, key=lambda each: each.log_evidence_)
        expected = best.predict(x, return_std=True)
    assert (model.degrees_, model.degree_) == ([1, 2, 3, 4, 5], best.degree)
    assert_allclose(model.log_evidences_, [each.log_evidence_ for each in alone], rtol=1e-9)
    for ours, theirs in zip(model.predict(xp.asarray(x), True), expected, strict=True):
        assert_allclose(xp.numpy(ours), theirs, atol=1e-9)


def test_evidence_without_an_intercept_is_the_density_of_y():
    X, y = table(20)
    model = BayesianRegression(fit_intercept=False, prior_precision=0.5, noise_precision=2).fit(
        X, y
    )
    density = multivariate_normal(cov=X @ X.T / 0.5 + np.eye(20) / 2)
    assert_allclose(model.log_evidence_, density.logpdf(y), rtol=1e-10)
    assert model.intercept_ == 0
    assert_allclose(model.predict(np.zeros((1, 3)), return_std=True)[1], 2**-0.5)


@pytest.mark.parametrize(
    ("x", "degree"),
    [
        (np.arange(10) / 8, 9),
        (np.arange(5) / 4, 9),
        (2000 + np.arange(21), 2),
        (2000 + np.arange(21), 5),
        (2000 + np.arange(21), 9),
        (2000 + np.arange(21) % 3, 4),
    ],
    ids=["unit", "few", "years-2", "years-5", "years-9", "three-years"],
)
def test_a_given_prior_on_raw_powers_is_exact(x, degree):
    y = np.sin(np.arange(len(x))) + np.arange(len(x)) / 4
    terms = np.array([[Fraction(v) ** k for k in range(1, degree + 1)] for v in x.tolist()])
    mean, covariance, A = exact_posterior(terms, y, Fraction(1, 256), 11)
    model = BayesianRegression(degree=degree, prior_precision=1 / 256, noise_precision=11)
    predicted, std = model.fit(x[:, None], y).predict(x[:, None], return_std=True)
    assert_allclose(predicted, (A @ mean).astype(float), atol=1e-8)
    assert_allclose(std**2, 1 / 11 + (A @ covariance * A).sum(1).astype(float), rtol=1e-8)
    assert_allclose(model.coef_, mean[1:].astype(float), rtol=1e-8)
    assert_allclose(np.diag(model.sigma_), np.diag(covariance)[1:].astype(float), rtol=1e-8)


def test_a_given_prior_on_columns_of_any_size_is_exact():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 5)) * [1e-9, 1e9, 1, 1e12, 0] + [0, 0, 1e6, 0, 7]
    y = X[:, 1] / 1e9 + X[:, 2] + rng.normal(size=30)
    mean, covariance, _ = exact_posterior(X.astype(object), y, 1, 1)
    model = BayesianRegression(prior_precision=1, noise_precision=1).fit(X, y)
    assert_allclose(model.coef_, mean[1:].astype(float), rtol=1e-8)
    assert_allclose(np.diag(model.sigma_), np.diag(covariance)[1:].astype(float), rtol=1e-8)


@pytest.mark.parametrize(("degree", "interactions"), [(1, False), (3, True)])
def test_the_default_prior_is_on_standardised_terms(degree, interactions):
    X, y = table()
    model = BayesianRegression(degree=degree, interactions=interactions).fit(X, y)
    exponents = PolynomialFeatures(degree, include_bias=False).fit(X).powers_
    terms = eval_chebyt(exponents, scale(X)[:, None, :] / 2).prod(axis=2)
    terms = scale(terms) / exponents.sum(axis=1)
    mean, covariance, evidence = closed_form(
        terms, y, model.prior_precision_, model.noise_precision_
    )
    A = np.c_[np.ones(60), terms]
    predicted, std = model.predict(X, return_std=True)
    assert_allclose(predicted, A @ mean, rtol=1e-10)
    variance = 1 / model.noise_precision_ + np.vecdot(A @ covariance, A)
    assert_allclose(std**2, variance, rtol=1e-10)
    assert_allclose(model.log_evidence_, evidence, rtol=1e-10)


def test_sigma_is_the_covariance_of_coef():
    x, y = wave(40)
    model = BayesianRegression(degree=4).fit(x, y)
    moved = powers(x, 4) - powers(x, 4).mean(axis=0)
    variance = (1 + 1 / 40) / model.noise_precision_ + np.vecdot(moved @ model.sigma_, moved)
    assert_allclose(model.predict(x, return_std=True)[1] ** 2, variance, rtol=1e-9)
    assert_allclose(model.predict(x), model.intercept_ + powers(x, 4) @ model.coef_, atol=1e-10)


@pytest.mark.parametrize("known", [{}, {"prior_precision": 3.0}, {"noise_precision": 0.3}])
def test_precisions_maximise_the_evidence(known):
    X, y = table(25)
    model = BayesianRegression(prior="coef", **known).fit(X, y)

    def precisions(logs):
        prior, noise = np.exp(logs)
        return known.get("prior_precision", prior), known.get("noise_precision", noise)

    best = minimize(lambda logs: -closed_form(X, y, *precisions(logs))[2], [0, 0], tol=1e-10)
    assert_allclose(model.log_evidence_, -best.fun, rtol=1e-9)
    assert_allclose((model.prior_precision_, model.noise_precision_), precisions(best.x), rtol=1e-4)


def test_equals_bayesian_ridge():
    X, y = table()
    flat = {"alpha_1": 0, "alpha_2": 0, "lambda_1": 0, "lambda_2": 0, "tol": 1e-14}
    theirs = BayesianRidge(fit_intercept=False, **flat).fit(X, y)
    ours = BayesianRegression(fit_intercept=False, prior="coef").fit(X, y)
    assert_allclose((ours.prior_precision_, ours.noise_precision_), (theirs.lambda_, theirs.alpha_))
    assert_allclose(ours.sigma_, theirs.sigma_, rtol=1e-8)
    assert_allclose(ours.predict(X, True), theirs.predict(X, True), rtol=1e-8)
    # With an intercept, BayesianRidge takes it for known, which tells less as rows grow.
    X, y = table(2000)
    expected = BayesianRidge().fit(X, y).predict(X, True)
    assert_allclose(BayesianRegression().fit(X, y).predict(X, True), expected, atol=5e-3)


@given(st.integers(-40, 40), st.integers(-40, 40), st.integers(0, 10**6), st.integers(1, 9))
def test_units_and_offsets_do_not_matter(x_power, y_power, offset, degree):
    x, y = np.arange(32.0)[:, None], wave(32)[1] + np.sin(np.arange(32) / 5)
    moved, unit = (x + offset) * 2.0**x_power, 2.0**y_power
    plain = BayesianRegression(degree=degree).fit(x, y).predict(x, True)
    other = BayesianRegression(degree=degree).fit(moved, y * unit).predict(moved, True)
    assert_allclose(np.array(other) / unit, plain, atol=1e-8)


def test_a_degree_too_high_to_resolve_still_fits():
    x, y = wave(200)
    model = BayesianRegression(degree=45).fit(x, y)
    assert np.std(model.predict(x) - np.sin(2 * np.pi * x[:, 0])) < 0.08


def test_exact_fits():
    years = np.arange(2000.0, 2021)[:, None]
    for degree in (2, 9, "auto"):
        model = BayesianRegression(degree=degree).fit(years, (years[:, 0] - 2010) ** 2)
        mean, std = model.predict([[2010.5], [2021]], return_std=True)
        assert_allclose(mean, [0.25, 121], atol=1e-8)
        assert (std < 1e-8).all() and math.isfinite(model.log_evidence_)
    assert model.equation() == "y = 4040100 - 4020(x_1) + 1(x_1)²"
    model = BayesianRegression().fit([[0, 0], [1e7, 0], [0, 1], [1e7, 1]], [0, 1, 1, 2])
    assert_allclose(model.coef_, [1e-7, 1])


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_constant_target(level):
    X, _ = table()
    model = BayesianRegression(degree="auto").fit(X, np.full(60, level))
    assert model.degree_ == 1
    assert_allclose(model.predict(X, True), [[level] * 60, [0] * 60], atol=1e-12)


@pytest.mark.parametrize("degree", [1, 2, "auto"])
def test_collinear_and_constant_columns(degree):
    (X, y), sign = table(), np.arange(60) % 2
    X = np.c_[X, X[:, 0] * 10 + 3, np.full(60, 0.1), sign]
    model = BayesianRegression(degree=degree).fit(X, y)
    coef = model.coef_.reshape(6, -1)
    assert_allclose(coef[0, -1], coef[3, -1] * 10**model.degree_)  # they share alike
    assert not coef[4].any() and np.abs(coef).max() < 10
    assert 0.7 < model.noise_precision_ < 1.5
    flat = BayesianRegression(degree=degree).fit(X[:, [4]], y)
    assert_allclose(
        flat.predict(X[:1, [4]], True), [[y.mean()], [y.std(ddof=1) * (61 / 60) ** 0.5]]
    )


def test_more_inputs_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    model = BayesianRegression(prior_precision=4, noise_precision=2).fit(X, y)
    mean, covariance, evidence = closed_form(X, y, 4, 2)
    assert_allclose(model.coef_, mean[1:], atol=1e-12)
    assert_allclose(model.sigma_, covariance[1:, 1:], atol=1e-12)
    assert_allclose(model.log_evidence_, evidence)
    assert np.isfinite(BayesianRegression().fit(X, y).predict(X + 1, True)).all()


def test_finds_a_true_degree():
    rng = np.random.default_rng(0)
    x = rng.uniform(1990, 2020, (300, 1))
    z = (x[:, 0] - 2000) / 10
    for degree in (1, 2, 3, 4):
        y = np.polyval(np.ones(degree + 1), z) + 0.1 * rng.normal(size=300)
        assert BayesianRegression(degree="auto").fit(x, y).degree_ == degree


def test_auto_with_interactions_tries_the_models_of_each_degree():
    X, y = table()
    model = BayesianRegression(degree="auto", interactions=True).fit(X, y + X[:, 0] * X[:, 1])
    assert model.degrees_ == [1, 2, 3, 4, 5]  # degree 6 has more terms than there are rows
    for degree, evidence in zip(model.degrees_, model.log_evidences_, strict=True):
        alone = BayesianRegression(degree=degree, interactions=True).fit(X, y + X[:, 0] * X[:, 1])
        assert_allclose(evidence, alone.log_evidence_, rtol=1e-7)
    assert model.terms(list("abc")) == ["a", "b", "c", "a·b", "a·c", "b·c"]


def test_band_covers_new_points_and_widens_in_a_gap():
    x, y = wave(300)
    new_x, new_y = wave(5000, seed=1)
    mean, std = BayesianRegression(degree="auto").fit(x, y).predict(new_x, return_std=True)
    assert 0.93 < np.mean(np.abs(new_y - mean) < 1.96 * std) < 0.97
    kept = np.abs(x[:, 0] - 0.5) > 0.3
    std = BayesianRegression(degree=9).fit(x[kept], y[kept]).predict([[0.1], [0.5], [1.3]], True)[1]
    assert 1.05 * std[0] < std[1] < std[2]


def test_degree_9_on_ten_points_does_not_overfit():
    x, grid = np.linspace(0, 1, 10)[:, None], np.linspace(0, 1, 200)[:, None]
    for seed in range(10):
        y = np.sin(2 * np.pi * x[:, 0]) + 0.3 * np.random.default_rng(seed).normal(size=10)
        error = BayesianRegression(degree=9).fit(x, y).predict(grid) - np.sin(2 * np.pi * grid.T)
        assert np.sqrt(np.mean(error**2)) < 0.45


@given(st.integers(0, 1000), st.sampled_from([1, 2, "auto"]))
def test_partial_fit_equals_fit(seed, degree):
    rng, (X, y) = np.random.default_rng(seed), table(120)
    X, y, w = X + np.array([1e6, 0, 2000]), y + 1e6, rng.uniform(1, 2, 120)
    options = {"degree": degree, "max_degree": 3}
    whole, model = BayesianRegression(**options).fit(X, y, w), BayesianRegression(**options)
    for piece in np.split(rng.permutation(120), np.unique(rng.integers(1, 120, 4))):
        model.partial_fit(X[piece], y[piece], w[piece])
    assert_allclose(model.coef_, whole.coef_, rtol=1e-9)
    assert_allclose(model.predict(X, True), whole.predict(X, True), rtol=1e-9)
    assert_allclose(model.log_evidences_, whole.log_evidences_, rtol=1e-9)


def test_partial_fit_row_by_row(xp):
    X, y = table(12)
    model = BayesianRegression()
    for k in range(12):
        model.partial_fit(xp.asarray(X[k : k + 1]), xp.asarray(y[k : k + 1]))
        assert math.isnan(model.noise_precision_) == (k < 2)
    whole = BayesianRegression().fit(xp.asarray(X), xp.asarray(y))
    assert_allclose(xp.numpy(model.sigma_), xp.numpy(whole.sigma_), rtol=1e-9)


def test_partial_fit_says_when_statistics_are_not_enough():
    x, y = wave(200)
    order = np.argsort(x[:, 0])
    model = BayesianRegression(degree=16).partial_fit(x[order[:10]], y[order[:10]])
    with pytest.warns(AccuracyWarning, match="cannot read them again"):
        model.partial_fit(x[order[10:]], y[order[10:]])


def test_a_refused_piece_changes_nothing():
    X, y = table()
    model = BayesianRegression().partial_fit(X, y)
    before = pickle.dumps(model)
    for bad in (X * [1, np.nan, 1], X[:, :2]):
        with pytest.raises(ValueError, match=r"NaN|features"):
            model.partial_fit(bad, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degree": 0}, "degree is 0"),
        ({"degree": "best"}, "or 'auto'"),
        ({"degree": 10**6}, "the limit"),
        ({"degree": "auto", "max_degree": 0}, "max_degree is 0"),
        ({"prior_precision": 0}, "prior_precision is 0"),
        ({"noise_precision": math.inf}, "noise_precision is inf"),
        ({"prior": "flat"}, "prior is 'flat'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        BayesianRegression(**options).fit(*table())


def test_bad_data():
    X, y = table()
    with pytest.raises(NotFittedError):
        BayesianRegression().equation()
    for data, message in [
        ((X[:2], y[:2]), "2 sample.*need 3"),
        ((X, np.c_[y, y]), "2 columns"),
        ((X, y * np.inf), "infinity"),
        ((X, y, np.full(60, 1 / 60)), "too few"),
    ]:
        with pytest.raises(ValueError, match=message):
            BayesianRegression(weights="counts").fit(*data)


def test_traces_with_x64_off():
    jax = pytest.importorskip("jax")
    X, y = table()
    X = (X + 2000).astype("float32")
    for degree in (1, 2):
        model = BayesianRegression(degree=degree).fit(X, y)
        traced = jax.jit(lambda X, model=model: model.predict(X, True))(jax.numpy.asarray(X))
        assert traced[1].dtype == "float32"
        assert_allclose(traced, model.predict(X, True), rtol=1e-4)


def test_names_saving_and_more_rows_after_loading(tmp_path):
    x, y = wave(40)
    frame = pd.DataFrame({"age": x[:, 0]})
    model = BayesianRegression(degree="auto", max_degree=3).fit(frame, y)
    accel.save(model, tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    assert loaded.terms() == ["age", "age²", "age³"]
    assert loaded.equation(target="height") == model.equation(target="height")
    for each in (model, loaded):
        each.partial_fit(frame, y)
    assert_allclose(loaded.predict(frame, True), model.predict(frame, True), rtol=0)


def test_scikit_learn_checks():
    run_checks(BayesianRegression(weights="counts"))
    reason = "a weight is a precision, and not a count of rows"
    kinds = ("dense", "sparse")
    run_checks(
        BayesianRegression(),
        {f"check_sample_weight_equivalence_on_{x}_data": reason for x in kinds},
    )


@pytest.mark.parametrize(
    "options", [{}, {"prior_precision": 3.0, "noise_precision": 2.0}, {"fit_intercept": False}]
)
def test_more_inputs_than_rows_gives_what_the_statistics_give(xp, options):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(45, 80)) + rng.normal(size=(45, 1))) * rng.uniform(1, 9, 80) + 2
    y, w = X[:40, :5].sum(axis=1) + 20 * rng.normal(size=40), rng.integers(0, 4, 40)
    w = w if "noise_precision" in options else None  # repeats would show no noise at all
    wide = BayesianRegression(**options).fit(xp.asarray(X[:40]), xp.asarray(y), w)
    usual = BayesianRegression(**options).partial_fit(X[:40], y, w)
    assert wide.log_evidence_ == pytest.approx(usual.log_evidence_, rel=1e-8)
    np.testing.assert_allclose(xp.numpy(wide.sigma_), usual.sigma_, rtol=1e-5, atol=1e-10)
    for ours, theirs in zip(wide.predict(xp.asarray(X), True), usual.predict(X, True), strict=True):
        np.testing.assert_allclose(xp.numpy(ours), theirs, rtol=1e-6)
