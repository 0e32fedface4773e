"""alpha="auto" and degree="auto", against refitting on the same folds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, TimeSeriesSplit

import accel
from accel.models import LeastSquaresClassifier, LinearRegression, Stream, fold_numbers

RNG = np.random.default_rng(0)
X = RNG.normal(size=(83, 30)) * RNG.uniform(0.1, 10, 30) + 50
Y = X[:, :8] @ RNG.normal(size=8) * 0.1 + RNG.normal(size=83)
W = RNG.uniform(0, 2, 83) * (RNG.random(83) > 0.1)


def refitted(model, inputs, y, w=None, folds=None):
    folds, predicted = fold_numbers(len(y)) if folds is None else folds, np.empty(y.shape)
    for held in (folds == k for k in np.unique(folds)):
        model.fit(inputs[~held], y[~held], None if w is None else w[~held])
        predicted[held] = model.predict(inputs[held])
    return r2_score(y, predicted, sample_weight=w)


def test_penalties_in_every_place(xp):
    model = LinearRegression(alpha="auto").fit(xp.asarray(X), xp.asarray(Y), W)
    expected = [refitted(Ridge(alpha), X, Y, W) for alpha in model.alphas_[::4]]
    assert_allclose(model.cv_scores_[::4], expected, atol=1e-9)
    assert (
        model.alphas_[0]
        < model.alpha_
        == model.alphas_[model.cv_scores_.argmax()]
        < model.alphas_[-1]
    )
    assert_allclose(xp.numpy(model.coef_), Ridge(model.alpha_).fit(X, Y, W).coef_, rtol=1e-8)


@given(st.integers(0, 99), st.integers(2, 7), st.sampled_from([3, 100]))
def test_scores_equal_refitting(seed, cv, width):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(40, width)) * 10.0 ** rng.integers(-2, 3, width)
    y, w = rng.normal(size=(40, 2)) + inputs[:, :2] / inputs[:, :2].std(0), rng.uniform(1, 2, 40)
    model = LinearRegression(alpha="auto", cv=cv).fit(inputs, y, w)
    k = rng.integers(len(model.alphas_))
    expected = refitted(Ridge(model.alphas_[k], solver="svd"), inputs, y, w, fold_numbers(40, cv))
    assert model.cv_scores_[k] == pytest.approx(expected, abs=1e-6, rel=1e-6)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_finds_the_degree(degree):
    x = np.linspace(1990, 2020, 300)[:, None]
    y = np.polynomial.Chebyshev.basis(degree, [1990, 2020])(x[:, 0]) + RNG.normal(0, 0.1, 300)
    model = LinearRegression(degree="auto").fit(x, y)
    assert (model.degree_, model.degrees_) == (degree, list(range(1, 11)))
    expected = [refitted(LinearRegression(degree=k), x, y) for k in model.degrees_]
    assert_allclose(model.cv_scores_, expected, atol=1e-8)
    assert model.equation() == LinearRegression(degree=degree).fit(x, y).equation()
    assert LinearRegression(degree="auto").fit(x, x[:, 0] ** 2).degree_ == 2  # with no noise


def test_both_at_once_for_a_classifier(tmp_path):
    inputs = RNG.normal(size=(200, 2))
    labels = np.sort(np.hypot(*inputs.T)) > 1.2
    inputs = inputs[np.argsort(np.hypot(*inputs.T))]  # so that the classes come one after the other
    options = {"degree": "auto", "alpha": "auto", "max_degree": 3, "interactions": True}
    accel.save(LeastSquaresClassifier(**options).fit(inputs, labels), tmp_path / "model")
    model = accel.load(tmp_path / "model")
    assert model.degree_ == 2 and model.cv_scores_.shape == (3, len(model.alphas_))
    for degree, k in [(1, 0), (2, 16), (3, 19)]:
        alike = LinearRegression(degree=degree, alpha=model.alphas_[k], interactions=True)
        assert model.cv_scores_[degree - 1, k] == pytest.approx(
            refitted(alike, inputs, labels * 1.0)
        )


def test_streams_and_dask_have_the_same_folds_and_are_read_once():
    da, reads = pytest.importorskip("dask.array"), []

    def pieces():
        for part in np.split(np.arange(83), [3, 3, 41]):
            reads.append(len(part))
            yield X[part], Y[part]

    expected = LinearRegression(alpha="auto").fit(X, Y).cv_scores_
    assert_allclose(
        LinearRegression(alpha="auto").fit(Stream(pieces)).cv_scores_, expected, atol=1e-9
    )
    assert reads.count(42) <= 2  # the second, if any, refines the chosen fit
    x, y = da.from_array(X, (17, 30)), da.from_array(Y, 17)
    for given_x, given_y in [(x, y), (x[y < 1e9], y[y < 1e9])]:
        found = LinearRegression(alpha="auto").fit(given_x, given_y).cv_scores_
        assert_allclose(found, expected, atol=1e-9)


def test_the_callers_own_folds():
    folds = np.repeat(["a", "b", "c"], [28, 28, 27])
    for cv in (folds, KFold(3)):
        model = LinearRegression(alpha="auto", cv=cv).fit(X, Y)
        assert model.cv_scores_.max() == pytest.approx(
            refitted(Ridge(model.alpha_), X, Y, None, folds)
        )


@given(st.integers(2, 12), st.integers(0, 40))
def test_folds_are_even_and_do_not_depend_on_pieces(cv, first):
    folds = fold_numbers(1200, cv)
    assert np.ptp(np.bincount(folds)) <= 1
    assert len(set(folds[::cv])) == cv  # a period of cv rows is spread too
    assert_array_equal(fold_numbers(50, cv, first), folds[first : first + 50])


def test_bad_input():
    for options, data, message in [
        ({"cv": 1}, (X, Y), "2 or more"),
        ({"cv": TimeSeriesSplit()}, (X, Y), "each row once"),
        ({"cv": [0, 1]}, (X, Y), "cv has shape"),
        ({}, (X[:1], Y[:1]), "too few"),
        ({}, (X * np.nan, Y), "NaN"),
        ({"alpha": "best"}, (X, Y), "or 'auto'"),
    ]:
        with pytest.raises(accel.InputError, match=message):
            LinearRegression(**{"alpha": "auto"} | options).fit(*data)
    with pytest.raises(accel.InputError, match="Stream"):
        LinearRegression(alpha="auto").partial_fit(X, Y)
