"""Kernel regression and classification."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn import datasets
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import accel
from accel.models import ConvergenceWarning, KernelClassifier, KernelRegression, Stream
from accel.models.kernel import centres, estimators
from tests.sklearn_checks import run_checks


@pytest.fixture(autouse=True)
def _small_thresholds(monkeypatch):
    """So that small problems take the routes of large ones."""
    monkeypatch.setattr(estimators, "_SEARCH_ROWS", 200)
    monkeypatch.setattr(centres, "_DIRECT_CENTRES", 30)


def problem(count, width, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, width))
    Y = np.column_stack([np.sin(X[:, 0]), X[:, 0] * X[:, -1]]) + random.normal(0, 0.1, (count, 2))
    return X, Y + 5, random.integers(0, 4, count).astype(float)


def nystroem(model, X, Y, weights, queries):
    """The same minimum, by a QR factorisation."""
    C, mean = accel.to_numpy(model.centres_).astype(float), np.average(Y, 0, weights)
    root = linalg.sqrtm(rbf_kernel(C, gamma=model.gamma)).real
    A = np.vstack(
        [weights[:, None] ** 0.5 * rbf_kernel(X, C, model.gamma), model.alpha**0.5 * root]
    )
    B = np.vstack([weights[:, None] ** 0.5 * (Y - mean), np.zeros((len(C), Y.shape[1]))])
    return mean + rbf_kernel(queries, C, model.gamma) @ linalg.lstsq(A, B)[0]


def test_every_row_a_centre_is_kernel_ridge(xp):
    X, Y, weights = problem(80, 3)
    model = KernelRegression(gamma=0.4, alpha=0.1).fit(xp.asarray(X), xp.asarray(Y), weights)
    mean = np.average(Y, 0, weights)
    oracle = KernelRidge(0.1, kernel="rbf", gamma=0.4).fit(X, Y - mean, weights + 1e-30)
    assert_allclose(xp.numpy(model.predict(xp.asarray(X + 0.1))), mean + oracle.predict(X + 0.1))
    kernel = rbf_kernel(X, xp.numpy(model.centres_), 0.4)
    by_attributes = xp.numpy(model.intercept_) + kernel @ xp.numpy(model.dual_coef_).T
    assert_allclose(by_attributes, mean + oracle.predict(X))


@pytest.mark.parametrize(("count", "max_memory"), [(20, 1e9), (60, 1e9), (60, 5e4)])
def test_some_centres_reach_the_minimum(xp, count, max_memory):
    X, Y, weights = problem(600, 3)
    model = KernelRegression(
        gamma=0.5, alpha=0.1, n_centres=count, max_memory=max_memory, tol=1e-12
    )
    model.fit(xp.asarray(X), xp.asarray(Y), weights)
    assert (model.n_iter_ > 1) == (count > 30)
    found = xp.numpy(model.predict(xp.asarray(X[:50] + 0.1)))
    assert_allclose(found, nystroem(model, X, Y, weights, X[:50] + 0.1), atol=2e-4)


def test_many_inputs_take_float32_and_lose_nothing():
    X, Y, weights = problem(900, 30)
    model = KernelRegression(gamma=0.02, alpha=0.1, n_centres=80, max_memory=0, tol=1e-9)
    model.fit(X + 1e6, Y, weights)
    assert model.dual_coef_.dtype == "float32"
    model_centres = model.centres_ - 1e6
    assert {tuple(x) for x in model_centres.round(6)} <= {tuple(x) for x in X[weights > 0].round(6)}
    plain = KernelRegression(**model.get_params()).fit(X, Y, weights)
    assert_allclose(plain.predict(X), nystroem(plain, X, Y, weights, X), atol=1e-4)
    assert_allclose(model.predict(X + 1e6), plain.predict(X), atol=1e-4)


def test_the_penalty_has_the_least_leave_one_out_error():
    X, Y, _ = problem(40, 2)
    y, chosen = Y[:, 0] - Y[:, 0].mean(), KernelRegression(gamma=0.5).fit(X, Y[:, 0]).alpha_

    def error(alpha):
        oracle, rows = KernelRidge(alpha, kernel="rbf", gamma=0.5), np.arange(40)
        fits = (oracle.fit(X[rows != k], y[rows != k]).predict(X[[k]])[0] for k in rows)
        return np.sum((np.fromiter(fits, float) - y) ** 2)

    assert error(chosen) < min(error(chosen / 10), error(chosen * 10))


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (lambda: datasets.make_friedman1(900, noise=0.5, random_state=0), 0.93),  # idle inputs
        (lambda: datasets.make_friedman2(900, random_state=0), 0.999),  # units far apart
        (lambda: datasets.load_diabetes(return_X_y=True), 0.4),
    ],
)
def test_regression_needs_no_tuning(make, least):
    X, y = make()
    assert KernelRegression().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > least


def test_fine_detail_in_many_rows():
    x = np.random.default_rng(0).uniform(1.7e9, 1.7e9 + 1e4, (6000, 1))
    y = np.sin(x[:, 0] / 100)
    model = KernelRegression().fit(x[:5000], y[:5000])
    assert_allclose(model.predict(x[5000:]), y[5000:], atol=0.01)


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_digits])
def test_classification_needs_no_tuning(xp, load):
    X, y = load(return_X_y=True)
    model = KernelClassifier(n_centres=300).fit(xp.asarray(X[::2]), xp.asarray(y[::2]))
    assert np.mean(xp.numpy(model.predict(xp.asarray(X[1::2]))) == y[1::2]) > 0.95


@given(st.integers(2, 30), st.integers(1, 4), st.integers(0, 99))
def test_a_weight_counts_as_that_many_rows(count, width, seed):
    X, Y, weights = problem(count, width, seed)
    copies = weights.astype(int) + 1
    weighted = KernelRegression().fit(X, Y, copies)
    repeated = KernelRegression().fit(X.repeat(copies, 0), Y.repeat(copies, 0))
    assert_allclose(weighted.predict(X + 0.3), repeated.predict(X + 0.3), atol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 50, 500])
def test_constant_data_gives_the_mean(count):
    X, y = np.ones((count, 2)), np.arange(count) % 2
    assert KernelRegression(n_centres=40).fit(X, y).predict([[1, 1], [5, 5]]) == pytest.approx(
        y.mean(), abs=1e-6
    )
    assert_allclose(
        KernelRegression(n_centres=40).fit(problem(count, 2)[0], 0 * y + 3).predict(X), 3
    )


def test_near_twins_do_not_mislead_the_search():
    X, Y, _ = problem(400, 3)
    twins = np.vstack([X[:90], X[:90].round(3)])
    model = KernelRegression().fit(twins, np.tile(Y[:90, 0], 2))
    assert model.score(X[90:], Y[90:, 0]) > 0.9


def test_one_targets_units_leave_the_others_alone():
    X, Y, _ = problem(100, 3)
    plain, scaled = (KernelRegression().fit(X, Y * [1, unit]).predict(X) for unit in (1, 1e5))
    assert_allclose(scaled[:, 0], plain[:, 0], atol=1e-6)


def test_an_outlier_spoils_only_itself():
    X, Y, _ = problem(900, 3)
    X[7, 1] = 1e12
    assert KernelRegression(n_centres=200).fit(X, Y).score(X[10:], Y[10:]) > 0.85


def test_frames_and_sparse_matrices():
    X, Y, _ = problem(400, 2)
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", "other")
    assert KernelClassifier().fit(frame[:300], y[:300]).score(frame[300:], y[300:]) > 0.93
    dense, thin = (KernelRegression(n_centres=50).fit(x, Y) for x in (X, sparse.csr_array(X)))
    assert_allclose(thin.predict(sparse.csr_array(X)), dense.predict(X), atol=1e-6)


def test_jax_arrays_of_32_bits_are_predicted_in_64():
    jax = pytest.importorskip("jax")
    x = np.linspace(0, 6, 150, dtype="float32")[:, None]
    model = KernelRegression().fit(
        x, np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 1e-3, 150)
    )
    assert_allclose(model.predict(jax.numpy.asarray(x)), model.predict(x), atol=1e-6)


@pytest.mark.parametrize("kind", [KernelRegression, KernelClassifier])
def test_saving(kind, tmp_path):
    X, Y, _ = problem(300, 3)
    model = kind(n_centres=50).fit(X, np.rint(Y[:, 0]))
    accel.save(model, tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X))
    for name in ("centres_", "dual_coef_", "intercept_", "gamma_", "alpha_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)


@pytest.mark.parametrize("kind", [KernelRegression, KernelClassifier])
def test_scikit_learns_checks(kind):
    run_checks(kind())


def test_problems_are_reported():
    X, Y, _ = problem(600, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not KernelRegression(n_centres=60, max_iter=1).fit(X, Y).converged_
    with pytest.raises(ValueError, match="all rows in memory"):
        KernelRegression().fit(Stream(lambda: [(X, Y)]))
    for options in ({"gamma": 0}, {"n_centres": 10**6}, {"alpha": "best"}, {"max_memory": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            KernelRegression(**options).fit(X, Y)


def test_the_command(cli, tmp_path):
    X, Y, _ = problem(150, 2)
    table = pd.DataFrame({"a": X[:, 0], "b": 1000 * X[:, 1], "y": Y[:, 1]})
    table.to_csv(tmp_path / "t.csv", index=False)
    options = "--model", "kernel", "--cv", 3, "--save", tmp_path / "m", "--json"
    assert json.loads(cli("fit", tmp_path / "t.csv", *options).stdout)["held_out"] > 0.9
    predicted = json.loads(cli("predict", tmp_path / "m", tmp_path / "t.csv", "--json").stdout)
    assert_allclose(predicted["predictions"], Y[:, 1], atol=0.4)
