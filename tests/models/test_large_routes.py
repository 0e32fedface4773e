"""The shortcuts that large, well-conditioned tables take, and the cases that must not take them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn import decomposition, linear_model

from accel.backends import numpy_backend
from accel.models import PCA, BayesianRegression, LinearRegression, LogisticRegression
from accel.models.bayesian import design
from accel.models.logistic import solver
from accel.models.pca import estimator as pca
from accel.numerics.krylov import leading_eigenpairs


def table(rows, width, dtype="float64"):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width)).astype(dtype)
    return X, X @ rng.standard_normal(width) / np.sqrt(width), rng


def lstsq(X, y, weights=1.0):
    root = np.sqrt(weights * np.ones(len(y)))
    return linalg.lstsq(np.c_[X.astype(float), np.ones(len(y))] * root[:, None], y * root)[0][:-1]


@given(st.integers(2, 125), st.sampled_from([1000, 1280, 3001]), st.sampled_from("CF"))
def test_a_gram_matrix_by_panels(monkeypatch, width, rows, order):
    monkeypatch.setattr(numpy_backend, "has_small_matrix_kernels", lambda: True)
    X = np.asarray(table(rows, width)[0], order=order)
    assert_allclose(numpy_backend.NUMPY.gram(X), X.T @ X, atol=1e-10)


@pytest.mark.parametrize(("dtype", "close"), [("float64", 1e-13), ("float32", 1e-7)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_table_near_zero_keeps_its_digits_and_its_values(xp, dtype, close, weighted):
    X, signal, rng = table(50_000, 20, dtype)
    y, weights = (
        signal + rng.standard_normal(len(X)),
        rng.uniform(0, 2, len(X)) if weighted else 1.0,
    )
    given = xp.asarray(X.copy())
    model = LinearRegression().fit(given, xp.asarray(y), weights if weighted else None)
    assert_allclose(xp.numpy(model.coef_), lstsq(X, y, weights), atol=close, rtol=0)
    np.testing.assert_array_equal(xp.numpy(given), X)


def test_a_sample_that_hides_an_offset():
    X, signal, rng = table(50_400, 20)
    X[np.arange(len(X)) % 800 > 0, 0] += 1e6  # all but the rows that the sample takes
    y = signal + rng.standard_normal(len(X))
    assert_allclose(LinearRegression().fit(X, y).coef_, lstsq(X, y), atol=1e-10)


def test_an_exact_float32_fit_has_no_noise_added():
    X, signal, _ = table(50_000, 20, "float32")
    assert LinearRegression().fit(X, signal).residual_std_ < 1e-10


@pytest.mark.parametrize("case", ["plain", "classes", "rare", "collinear", "many inputs"])
def test_logistic_regression_from_a_sample(xp, case, monkeypatch):
    monkeypatch.setattr(solver, "_MIN_PILOTED_ROWS", 0)
    X, signal, rng = table(*((8192, 70) if case == "many inputs" else (4096, 4)))
    y = np.digitize(2 * signal + rng.logistic(size=len(X)), [-1, 1] if case == "classes" else [0])
    if case == "rare":  # an input, and a class, that a sample may lack
        X[:, 0], y[:3] = np.arange(len(X)) < 2, 2
    if case == "collinear":
        X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    oracle = linear_model.LogisticRegression(C=100, solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = LogisticRegression(C=100).fit(xp.asarray(X), xp.asarray(y))
    assert model.converged_
    found = xp.numpy(model.predict_proba(xp.asarray(X)))
    assert_allclose(found, oracle.predict_proba(X), atol=2e-4)


@given(st.integers(1, 5), st.floats(0.5, 0.95))
def test_leading_eigenpairs(count, decay):
    vectors = np.linalg.qr(table(200, 200)[0])[0].T
    values = np.append(1, decay ** np.arange(199))  # the first two are equal
    matrix = vectors.T * values @ vectors
    found, axes = leading_eigenpairs(lambda rows: rows @ matrix, 200, count, 1e-10, 200)
    assert_allclose(found, values[:count])
    assert_allclose(axes @ matrix, found[:, None] * axes, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_pca_by_iteration(xp, dtype, monkeypatch):
    monkeypatch.setattr(pca, "_ITERATION_BLOCKS", 10)
    X, _, rng = table(400, 300)
    X = (X * 0.8 ** np.arange(300) + 50).astype(dtype)
    copies = rng.integers(0, 3, len(X))
    model = PCA(3).fit(xp.asarray(X), None, copies)
    oracle = decomposition.PCA(3, svd_solver="full").fit(X.repeat(copies, 0).astype(float))
    for name in ("components_", "mean_", "explained_variance_", "explained_variance_ratio_"):
        close = 1e-8 if dtype == "float64" else 1e-4
        assert_allclose(xp.numpy(getattr(model, name)), getattr(oracle, name), atol=close)
    with pytest.raises(ValueError, match="kept no statistics"):
        model.partial_fit(X)


def test_pca_of_low_rank_falls_back(monkeypatch):
    monkeypatch.setattr(pca, "_ITERATION_BLOCKS", 10)
    X = table(400, 2)[0] @ table(2, 300)[0]
    expected = decomposition.PCA(3, svd_solver="full").fit(X).explained_variance_
    assert_allclose(PCA(3).fit(X).explained_variance_, expected, atol=1e-9)


def test_bayesian_regression_by_eigenvectors(monkeypatch):
    monkeypatch.setattr(design, "_LARGE", 10)
    X, signal, rng = table(100, 40)
    y = signal + rng.standard_normal(100)
    quick = BayesianRegression().fit(X, y)
    monkeypatch.setattr(design, "_LARGE", 1000)
    assert_allclose(quick.sigma_, BayesianRegression().fit(X, y).sigma_, atol=1e-12)
