import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from sklearn import datasets, linear_model

import accel
from accel.core.training import training_rows
from accel.models import (
    AccuracyWarning,
    ConvergenceWarning,
    DivergenceError,
    LogisticRegression,
    Stream,
)
from accel.models.logistic.loss import LogisticLoss
from accel.models.logistic.whitening import find_whitening
from tests.sklearn_checks import run_checks

SOLVERS = ["newton", "lbfgs", "gradient"]


def table(rows=256, width=4, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    logits = X @ rng.standard_normal((width, classes)) * (2 / np.sqrt(width))
    return X, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def oracle(X, y, sample_weight=None, **options):
    model = linear_model.LogisticRegression(solver="newton-cg", tol=1e-11, **options)
    return model.fit(X, y, sample_weight)


def objective(model, X, y, C=1.0):
    coef = accel.to_numpy(model.coef_)
    logits = X.astype("float64") @ coef.T + accel.to_numpy(model.intercept_)
    logits = np.c_[0 * logits, logits] if len(coef) == 1 else logits
    fit = -log_softmax(logits, axis=1)[np.arange(len(y)), y].mean()
    return fit + (coef**2).sum() / (2 * C * len(y))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("solver", SOLVERS)
def test_equals_scikit_learn(xp, solver, classes):
    (X, y), weights = table(classes=classes), np.arange(256) % 4
    model = LogisticRegression(C=0.3, solver=solver).fit(xp.asarray(X), xp.asarray(y), weights)
    expected, atol = oracle(X, y, weights, C=0.3), 1e-8 if solver == "newton" else 1e-3
    np.testing.assert_allclose(xp.numpy(model.coef_), expected.coef_, atol=atol)
    np.testing.assert_allclose(xp.numpy(model.intercept_), expected.intercept_, atol=atol)
    for name in ("predict_proba", "predict_log_proba", "decision_function"):
        result = xp.numpy(getattr(model, name)(xp.asarray(X)))
        np.testing.assert_allclose(result, getattr(expected, name)(X), atol=10 * atol)
    assert (xp.numpy(model.predict(xp.asarray(X))) == expected.predict(X)).mean() > 0.99
    assert model.converged_
    assert model.n_iter_ == len(model.loss_curve_)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", ["wine", "breast_cancer"])
def test_reaches_the_optimum_on_raw_tables(name, solver):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    exact = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    model = LogisticRegression(solver=solver).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(exact, X, y), rel=1e-6)
    assert model.loss_curve_[-1] == pytest.approx(objective(model, X, y), rel=1e-6)


@given(st.integers(0, 1000), st.sampled_from(SOLVERS), st.integers(2, 4))
def test_units_and_offsets_change_nothing_without_a_penalty(seed, solver, classes):
    (X, y), rng = table(classes=classes, seed=seed), np.random.default_rng(seed)
    scale = 10.0 ** rng.integers(-20, 20, 4)
    moved = (X + 10.0 ** rng.integers(0, 8, 4)) * scale
    model = LogisticRegression(C=np.inf, solver=solver).fit(moved, y)
    expected = oracle(X, y, C=np.inf)
    np.testing.assert_allclose(model.coef_ * scale, expected.coef_, atol=5e-3)
    np.testing.assert_allclose(model.predict_proba(moved), expected.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("C", [1.0, np.inf])
def test_collinear_columns_share_their_weight_by_least_norm(solver, C):
    X, y = table(width=1, classes=2)
    model = LogisticRegression(C=C, solver=solver).fit(np.c_[X, 10 * X + 2, 0 * X + 7], y)
    total = oracle(X * np.sqrt(101), y, C=C).coef_[0, 0] / np.sqrt(101)
    np.testing.assert_allclose(model.coef_[0], [total, 10 * total, 0], rtol=1e-3, atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(256, 4), (40, 100)], ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_tables_and_no_intercept(solver, shape, intercept):
    X, y = table(*shape)
    X = X + 1
    model = LogisticRegression(solver=solver, fit_intercept=intercept).fit(X, y)
    expected = oracle(X, y, fit_intercept=intercept)
    assert objective(model, X, y) == pytest.approx(objective(expected, X, y), rel=1e-5)
    assert model.intercept_.any() == intercept


@pytest.mark.parametrize("offset", [0, 1000])
def test_float32_inputs_reach_the_optimum_in_float32_products(xp, offset):
    X, y = table(1024, 80)
    X = (X + offset).astype("float32")
    model = LogisticRegression().fit(xp.asarray(X), y)
    centred = X.astype("float64") - offset
    best = objective(oracle(centred, y), centred, y)
    assert objective(model, X, y) == pytest.approx(best, rel=2e-6)
    assert xp.numpy(model.predict_proba(xp.asarray(X))).dtype == "float32"


@pytest.mark.parametrize("far", [1e6, 1e9])
def test_one_far_value_does_not_hide_its_column(far):
    X, y = table(10_000, 40)
    expected = oracle(X[1:], y[1:])
    X[0, 0] = far
    y[0] = expected.predict(X[:1])[0]  # so that this row adds nothing to the loss
    np.testing.assert_allclose(LogisticRegression().fit(X, y).coef_, expected.coef_, atol=1e-6)
    with pytest.warns(AccuracyWarning, match="column 0"):
        LogisticRegression(solver="lbfgs").fit(X, y)


def test_nearly_separable_classes_converge_once_whitened_again():
    X, y = datasets.load_digits(n_class=4, return_X_y=True)
    model = LogisticRegression(solver="lbfgs", C=100.0).fit(X, y)
    best = objective(LogisticRegression(solver="newton", C=100.0).fit(X, y), X, y, 100)
    assert objective(model, X, y, 100) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("weight", ["balanced", {0: 5.0}])
def test_class_weights(weight):
    X, y = table()
    model = LogisticRegression(class_weight=weight).fit(X, y)
    np.testing.assert_allclose(model.coef_, oracle(X, y, class_weight=weight).coef_, atol=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_stay_finite_and_are_reported(solver, classes):
    X, y = np.arange(12.0)[:, None], np.arange(12) * classes // 12
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf, solver=solver, max_iter=300).fit(X, y)
    assert not model.converged_
    assert (model.predict(X) == y).all()
    far = np.array([[-1e100], [1e100]])
    np.testing.assert_array_equal(model.predict_proba(far), np.eye(classes)[[0, -1]])
    assert np.isfinite(model.predict_log_proba(far)).all()


def test_a_fit_that_stops_short_or_diverges_says_so():
    X, y = table()
    for solver in SOLVERS:
        with pytest.warns(ConvergenceWarning, match="max_iter=2"):
            model = LogisticRegression(solver=solver, max_iter=2).fit(X, y)
        assert (model.converged_, model.n_iter_) == (False, 2)
    with pytest.raises(DivergenceError, match="learning_rate=1000"):
        LogisticRegression(solver="gradient", learning_rate=1000, max_iter=200).fit(X, y)


def test_plain_gradient_descent_lowers_the_loss_at_every_step():
    X, y = table()
    model = LogisticRegression(solver="gradient", learning_rate=1.0, momentum=0).fit(X, y)
    assert (np.diff(model.loss_curve_) < 0).all()
    np.testing.assert_allclose(model.coef_, oracle(X, y).coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [[0], [1]], [1, 1], "only 1 class"),
        ({}, [[0], [np.nan]], [0, 1], "NaN at row 1"),
        ({}, np.r_[np.eye(1, 99), np.full((1, 99), np.inf)], [0, 1], "infinity at row 1"),
        ({}, [[3], [3]], [0, 1], "constant"),
        ({"C": 0}, [[0], [1]], [0, 1], "C is 0"),
        ({"solver": "saga"}, [[0], [1]], [0, 1], "solver is 'saga'"),
        ({"class_weight": {7: 2}}, [[0], [1]], [0, 1], "names 7"),
        ({"class_weight": {0: 0}}, [[0], [1], [2]], [0, 1, 1], "only 1 class has any weight"),
        ({"solver": "newton"}, np.eye(2, 5000) + np.arange(2)[:, None] * 2, [0, 1], "limit"),
    ],
)
def test_bad_input(options, X, y, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**options).fit(X, y)


def test_a_stream_gives_the_fit_of_all_its_rows():
    X, y = table()
    stream = Stream(lambda: [(X[:100], y[:100]), (X[100:], y[100:])])
    np.testing.assert_allclose(
        LogisticRegression().fit(stream).coef_, oracle(X, y).coef_, atol=1e-8
    )
    with pytest.raises(ValueError, match="in memory"):
        LogisticRegression(solver="gradient").fit(stream)


def test_rows_kept_on_the_device_give_the_same_loss(xp):
    X, y = table()
    with training_rows(xp.asarray(X), y, np.arange(256) % 4, "labels") as rows:
        kept = rows.for_many_passes()
        losses = [LogisticLoss(r, find_whitening(r, 1.0, True), 1.0, True) for r in (rows, kept)]
        a, b = (loss.with_gradient(np.arange(10) / 10) for loss in losses)
    np.testing.assert_allclose([a.loss, *a.gradient], [b.loss, *b.gradient])


def test_predicts_under_jit_and_after_loading(tmp_path):
    jax = pytest.importorskip("jax")
    X, y = table()
    model = LogisticRegression().fit(X, np.array(["a", "b", "c"])[y])
    accel.save(model, tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    traced = jax.jit(loaded.predict_proba)(X.astype("float32"))
    np.testing.assert_allclose(traced, model.predict_proba(X), atol=1e-5)


def test_scikit_learn_checks():
    run_checks(LogisticRegression())


def test_a_fill_value_past_the_limit_is_refused():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] > 0
    X[y.argmax(), 0] = 1e20
    with pytest.raises(ValueError, match=r"column 0 .* missing value"):
        LogisticRegression().fit(X, y)
