"""Standard errors, tests and intervals, against statsmodels, SciPy and NIST."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import accel
from accel.models import (
    BayesianRegression,
    LinearRegression,
    LogisticRegression,
    SinusoidalRegression,
    Stream,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3)) * [1, 10, 0.1] + [5, -100, 0]
Y = X @ [1, 0.1, 2] + RNG.normal(size=80) * (1 + np.abs(X[:, 0] - 5))
W = RNG.uniform(20, 200, 80)
NEW = X[:7] * 1.1
LABELS = np.digitize(Y, np.quantile(Y, [0.35, 0.7]))
COLUMNS = ["coef", "stderr", "statistic", "p_value", "lower", "upper"]
MEASURES = {"r2": "rsquared", "adjusted_r2": "rsquared_adj", "dof": "df_resid", "count": "nobs"}
MEASURES |= {"f_statistic": "fvalue", "f_p_value": "f_pvalue", "log_likelihood": "llf"}
MEASURES |= {"aic": "aic", "bic": "bic"}


def design(x, intercept=True):
    return np.column_stack([np.ones(len(x)), x]) if intercept else x


def assert_same_table(ours, theirs, rtol):
    columns = theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues
    ends = np.moveaxis(np.asarray(theirs.conf_int(0.1)), -1, 0)
    for name, expected in zip(COLUMNS, [*(x.T for x in columns), *ends], strict=False):
        assert_allclose(getattr(ours, name), expected, rtol=rtol, err_msg=name)


def check_linear(place, inputs, y, w, covariance, intercept):
    put, get = place
    model = LinearRegression(covariance=covariance, fit_intercept=intercept).fit(
        put(inputs), put(y), w
    )
    kind = "nonrobust" if covariance == "classical" else covariance
    theirs = sm.WLS(y, design(inputs, intercept), 1 if w is None else w).fit(
        cov_type=kind, use_t=True
    )
    summary, new = model.summary(0.9), inputs[:7] * 1.1
    assert_same_table(summary, theirs, 1e-8)
    for ours, name in MEASURES.items():
        assert_allclose(getattr(summary, ours), getattr(theirs, name), rtol=1e-8, err_msg=ours)
    for weights in (None, W[:7]):
        predicted = theirs.get_prediction(design(new, intercept), weights=weights)
        for kind in ("mean", "prediction"):
            found = [get(end) for end in model.predict_interval(put(new), 0.9, kind, weights)]
            assert_allclose(found, predicted.conf_int(kind == "prediction", 0.1).T, rtol=1e-8)


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
def test_linear_in_every_place(xp, covariance):
    check_linear((xp.asarray, xp.numpy), X, Y, W, covariance, True)


@given(
    st.integers(0, 99), st.sampled_from(["classical", "HC1", "HC3"]), st.booleans(), st.booleans()
)
def test_linear_equals_statsmodels(seed, covariance, intercept, weighted):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(2, 1, (rng.integers(12, 60), rng.integers(1, 5)))
    y = inputs[:, 0] + rng.normal(size=len(inputs)) * inputs[:, -1]
    w = rng.uniform(0.1, 9, len(y)) if weighted else None
    check_linear((np.asarray, np.asarray), inputs, y, w, covariance, intercept)


@pytest.mark.parametrize("covariance", ["classical", "HC1"])
def test_polynomials_many_targets_streams_and_saving(covariance, tmp_path):
    both, x = np.column_stack([Y, Y**2]), X[:, :1]
    pieces = Stream(lambda: [(x[:30], both[:30]), (x[30:], both[30:])])
    accel.save(LinearRegression(degree=2, covariance=covariance).fit(pieces), tmp_path / "model")
    model = accel.load(tmp_path / "model")
    summary, (lower, _) = model.summary(), model.predict_interval(x[:5])
    assert summary.terms == ["intercept", "x_1", "x_1²"] and "y_2" in str(summary)
    for k, y in enumerate(both.T):
        theirs = sm.OLS(y, x ** [0, 1, 2]).fit(
            cov_type=covariance.replace("classical", "nonrobust"), use_t=True
        )
        assert_allclose(summary.p_value[k], theirs.pvalues, rtol=1e-8)
        assert_allclose(lower[:, k], theirs.get_prediction(x[:5] ** [0, 1, 2]).conf_int(True)[:, 0])


@pytest.mark.parametrize(
    ("name", "degree"),
    [("Norris", 1), ("Pontius", 2), ("NoInt1", 1), ("NoInt2", 1), ("Filip", 10), ("Longley", 1)]
    + [(f"Wampler{k}", 5) for k in (3, 4, 5)],
)
def test_nists_standard_errors(reference_data, name, degree):
    text = (reference_data / "nist" / f"{name}.dat").read_text()
    certified = [float(x) for x in re.findall(r"^\s*B\d+\s+\S+\s+(\S+)", text, re.M)]
    table = np.loadtxt(text[text.rindex("Data:") :].splitlines()[1:], comments="-" * 3)
    model = LinearRegression(degree=degree, fit_intercept="NoInt" not in name)
    assert_allclose(model.fit(table[:, 1:], table[:, 0]).summary().stderr, certified, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (LinearRegression(alpha=1.0).fit(X, Y), "penalty"),
        (LinearRegression().fit(X[:4], Y[:4]), "as many coefficients as rows"),
        (
            LinearRegression(solver="gradient", batch_size=40, random_state=0).fit(X, Y),
            "mini-batches",
        ),
        (LogisticRegression().fit(X, Y > 0), r"penalty \(C=1\)"),
    ],
)
def test_it_says_why_there_is_no_interval(model, reason):
    summary = model.summary()
    assert np.isnan(summary.lower).all() and np.isfinite(summary.coef).all()
    assert re.search(reason, str(summary)) and re.search(reason, summary._repr_html_())
    if hasattr(model, "predict_interval"):
        with pytest.raises(accel.InputError, match=reason):
            model.predict_interval(NEW)


def test_a_changed_coefficient_has_no_interval():
    model = LinearRegression().fit(X, Y)
    model.intercept_ = 0
    assert "was changed" in str(model.summary())


def test_what_the_data_do_not_determine():
    twice = np.column_stack([X, 3 * X[:, 0]])
    model, plain = LinearRegression().fit(twice, Y), LinearRegression().fit(X, Y)
    summary = model.summary()
    assert "No interval for x_1, x_4" in str(summary)
    assert_allclose(summary.lower, np.append(plain.summary().lower, np.nan) * [1, np.nan, 1, 1, 1])
    assert_allclose(model.predict_interval(twice[:3]), plain.predict_interval(X[:3]))
    assert np.isinf(model.predict_interval(twice[:3] + np.eye(4)[3])).all()
    logistic = LogisticRegression(C=np.inf).fit(twice, LABELS > 0).summary()
    assert np.isnan(logistic.p_value).tolist() == [False, True, False, False, True]
    lone = LinearRegression(covariance="HC3").fit(np.column_stack([X, np.arange(80) == 5]), Y)
    assert "No HC3 interval for x_4" in str(lone.summary())


def test_names_stay_text_in_a_notebook():
    summary = LinearRegression().fit(pd.DataFrame({"<b>": X[:, 0]}), Y).summary()
    assert "<th>&lt;b&gt;</th>" in summary._repr_html_() and "<b>" in str(summary)
    assert pd.DataFrame(summary.columns()).shape == (2, 7)


def test_bad_arguments():
    model = LinearRegression().fit(X, Y)
    for call, message in [
        (lambda: model.summary(95), "between 0 and 1"),
        (lambda: model.predict_interval(NEW, kind="confidence"), "'prediction', 'mean'"),
        (lambda: model.predict_interval(NEW * np.nan), "NaN"),
        (lambda: LinearRegression(covariance="HC3").partial_fit(X, Y), "Stream"),
        (lambda: LinearRegression().summary(), "not fitted"),
    ]:
        with pytest.raises(accel.InputError, match=message):
            call()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_logistic_equals_statsmodels(solver, intercept, tmp_path):
    model, counts = (
        LogisticRegression(C=np.inf, solver=solver, fit_intercept=intercept),
        W // 50 + 1,
    )
    accel.save(model.fit(X, LABELS > 0, counts), tmp_path / "model")
    summary = accel.load(tmp_path / "model").summary(0.9)
    theirs = sm.GLM(
        LABELS > 0, design(X, intercept), sm.families.Binomial(), freq_weights=counts
    ).fit(tol=1e-13)
    assert_same_table(summary, theirs, 1e-6)
    assert_allclose(summary.odds_ratio_upper, np.exp(theirs.conf_int(0.1)[:, 1]), rtol=1e-6)
    assert_allclose([summary.log_likelihood, summary.aic], [theirs.llf, theirs.aic])


def test_multinomial_equals_statsmodels(xp):
    summary = LogisticRegression(C=np.inf).fit(xp.asarray(X), LABELS).summary(0.9)
    theirs = sm.MNLogit(LABELS, design(X)).fit(disp=False)
    assert_same_table(summary, theirs, 1e-6)
    assert_allclose(
        [summary.pseudo_r2, summary.chi2_p_value], [theirs.prsquared, theirs.llr_pvalue], rtol=1e-5
    )
    assert "2 against 0" in str(summary)


def test_bayesian_errors_with_inverse_variances(xp):
    sigma = RNG.uniform(0.05, 0.2, 80)
    y = X @ [10, 1, 20] + sigma * np.random.default_rng(1).normal(size=80)
    model = BayesianRegression().fit(xp.asarray(X), xp.asarray(y), sigma**-2)
    theirs = sm.WLS(y, design(X), sigma**-2).fit()
    assert_allclose(np.sqrt(xp.numpy(model.sigma_).diagonal()), theirs.bse[1:], rtol=0.01)
    scaled = BayesianRegression().fit(X, y, sigma**-2 / 1e6)
    assert scaled.log_evidence_ == pytest.approx(model.log_evidence_, rel=1e-8)
    lower, upper = map(xp.numpy, model.predict_interval(xp.asarray(NEW), 0.8))
    mean, std = map(xp.numpy, model.predict(xp.asarray(NEW), return_std=True))
    assert_allclose([lower, upper], stats.norm.interval(0.8, mean, std))


def test_bayesian_evidence_with_precisions_is_the_density_of_y():
    model = BayesianRegression(prior_precision=2.0, noise_precision=0.01, fit_intercept=False)
    density = stats.multivariate_normal(cov=X @ X.T / 2 + np.diag(100 / W)).logpdf(Y)
    assert model.fit(X, Y, W).log_evidence_ == pytest.approx(density)


def test_sinusoids_equal_scipys_errors(xp, tmp_path):
    def curve(x, level, slope, a1, phase1, a2, period2, phase2):
        waves = a1 * np.sin(2 * np.pi * x / 12 + phase1) + a2 * np.sin(
            2 * np.pi * x / period2 + phase2
        )
        return level + slope * x + waves

    x, start = np.sort(np.random.default_rng(0).uniform(10, 90, 80)), [3, 0.1, 1, 0.5, 2, 7.3, 1]
    y = curve(x, *start) + np.random.default_rng(1).normal(size=80) / np.sqrt(W)
    best, covariance = optimize.curve_fit(curve, x, y, start, W**-0.5, xtol=1e-14, ftol=1e-14)
    model = SinusoidalRegression(2, 1, periods=[12]).fit(xp.asarray(x), xp.asarray(y), W)
    stderr = np.sqrt(covariance.diagonal())
    assert_allclose(xp.numpy(model.period_stderr_), [0, stderr[5]], rtol=1e-5)
    assert_allclose(xp.numpy(model.amplitude_stderr_), stderr[[2, 4]], rtol=1e-5)
    assert_allclose(xp.numpy(model.phase_stderr_), stderr[[3, 6]], rtol=1e-5)
    new = np.array([0.0, 50, 130])
    jacobian = optimize.approx_fprime(best, lambda p: curve(new, *p))
    half = stats.t.ppf(0.975, 73) * np.sqrt(np.vecdot(jacobian @ covariance, jacobian))
    lower, upper = map(xp.numpy, model.predict_interval(xp.asarray(new), kind="mean"))
    assert_allclose((upper - lower) / 2, half, rtol=1e-5)
    accel.save(model, tmp_path / "model")
    assert_allclose(accel.load(tmp_path / "model").predict_interval(new, kind="mean")[0], lower)


@pytest.mark.parametrize("constant", [np.ones((80, 1)), np.eye(3)[LABELS]])
def test_terms_that_add_up_to_a_constant_are_measured_as_an_intercept(xp, constant):
    design = np.c_[constant, X]
    ours = LinearRegression(fit_intercept=False).fit(design, Y).summary()
    theirs = sm.OLS(Y, design).fit()
    for name, other in MEASURES.items():
        assert_allclose(ours.measures[name], getattr(theirs, other), rtol=1e-8)


def test_a_collinear_pair_in_float32_leaves_the_other_errors(xp):
    design = np.c_[X[:, :2], X[:, 0] / 2.54].astype("float32")
    expected = sm.OLS(Y, sm.add_constant(X[:, :2])).fit().bse[2]
    for stderr in (
        LinearRegression().fit(design, Y).coef_stderr_,
        accel.models.least_squares(design, Y.astype("float32")).stderr,
    ):
        assert_allclose(stderr, [np.inf, expected, np.inf], rtol=1e-3)


def test_a_summary_of_several_classes_makes_one_frame():
    summary = LogisticRegression(C=np.inf).fit(X, LABELS).summary()
    frame = pd.DataFrame(summary.columns()).set_index(["outcome", "term"])
    assert frame.loc[(summary.outcomes[1], "x_2"), "coef"] == summary.coef[1, 2]


def test_intervals_take_traced_weights():
    jax = pytest.importorskip("jax")
    model = LinearRegression().fit(X, Y, sample_weight=W)
    traced = jax.jit(lambda X, w: model.predict_interval(X, sample_weight=w))(NEW, W[:7])
    assert_allclose(traced, model.predict_interval(NEW, sample_weight=W[:7]), rtol=1e-3)


def test_cv_takes_a_list_of_splits():
    from sklearn.model_selection import GroupKFold

    with pytest.raises(ValueError, match=r"pass list\(cv.split"):
        LinearRegression(alpha="auto", cv=GroupKFold(3)).fit(X, Y)
    splits = list(GroupKFold(3).split(X, Y, LABELS))
    listed, labelled = (LinearRegression(alpha="auto", cv=cv).fit(X, Y) for cv in (splits, LABELS))
    assert_allclose(listed.cv_scores_, labelled.cv_scores_)
