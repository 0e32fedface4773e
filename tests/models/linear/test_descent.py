"""Gradient descent on least squares: full-batch and mini-batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel
from accel.models import (
    ConvergenceWarning,
    DivergenceError,
    LeastSquaresClassifier,
    LinearRegression,
)
from tests.models.linear.test_normal import CASES, close, noisy


def descent(**options):
    return LinearRegression(solver="gradient", **options)


def loss(model, X, y, w=None):
    return np.average((accel.to_numpy(model.predict(X)) - y) ** 2, weights=w) / 2


def correlated(seed=0):
    X, y, _ = noisy(300, 12, seed=seed)
    return np.cumsum(X, axis=1), y


@given(st.integers(0, 2**32 - 1), st.sampled_from([1e-2, 1e-6]), st.sampled_from([None, 0.5]))
def test_tol_bounds_the_excess_loss(seed, tol, momentum):
    X, y, _ = noisy(seed=seed)
    model = descent(tol=tol, momentum=momentum).fit(X, y)
    assert model.converged_
    assert loss(model, X, y) - loss(LinearRegression().fit(X, y), X, y) <= tol * y.var()


def test_the_loss_curve_is_the_loss(xp):
    X, y = correlated()
    model = descent().fit(xp.asarray(X), xp.asarray(y))
    assert len(model.loss_curve_) == model.n_iter_ > 5
    assert (np.diff(model.loss_curve_) <= 0).all()
    assert model.loss_curve_[-1] == pytest.approx(loss(model, X, y))


@pytest.mark.parametrize("batch_size", [None, 10])
def test_the_textbook_update(xp, batch_size):
    x, y = np.arange(10.0), np.array([8, 10, 6, 4, 6, 5, 7, 9, 12, 13.0])
    design, theta = np.c_[x**0, x, x**2], np.zeros(3)
    for _ in range(45):
        theta -= 1e-3 * design.T @ (design @ theta - y) / 10
    model = descent(
        degree=2, learning_rate=1e-3, momentum=0, scale=False, max_iter=45, batch_size=batch_size
    )
    with pytest.warns(ConvergenceWarning, match="max_iter=45"):
        model.fit(xp.asarray(x[:, None]), xp.asarray(y))
    assert (model.n_iter_, model.converged_) == (45, False)
    close(np.r_[xp.numpy(model.intercept_), xp.numpy(model.coef_)], theta, rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 5},
        {"learning_rate": 0.01, "scale": False},
        {"learning_rate": 5, "batch_size": 2},
    ],
)
def test_divergence_raises(xp, options):
    X, y, *_ = CASES["hundreds"]
    with pytest.raises(DivergenceError, match="diverges with learning_rate"):
        descent(**options).fit(xp.asarray(X), xp.asarray(y))


def test_the_callback_sees_every_step():
    X, y = correlated()
    seen = []
    model = descent(learning_rate=0.05, tol=1e-3).fit(
        X, y, callback=lambda m: seen.append(loss(m, X, y))
    )
    close(seen, model.loss_curve_, rtol=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_mini_batches_get_the_known_answers(case):
    X, y, degree, (_, *coef) = CASES[case]
    model = descent(degree=degree, batch_size=2, random_state=0).fit(X, y)
    close(model.coef_, coef, rtol=1e-5)


@pytest.mark.parametrize("columns", [5, 150])
def test_mini_batches_level_off_at_the_optimum(columns):
    X, y, w = noisy(2000, columns)
    X[:, 0] += 1e6
    X[7, 1] = 1e4  # an outlier must not throw the steps about
    model = descent(batch_size=64, random_state=0, alpha=0.5).fit(X, y, w)
    assert model.converged_
    assert loss(model, X, y, w) < 1.005 * loss(LinearRegression(alpha=0.5).fit(X, y, w), X, y, w)


@pytest.mark.filterwarnings("ignore:the fit has not converged")
def test_the_same_seed_gives_the_same_model_everywhere(xp, mnist):
    X, y = mnist.train_images[:1100].reshape(1100, -1) / 255, mnist.train_labels[:1100]
    options = {"solver": "gradient", "batch_size": 256, "max_iter": 3, "random_state": 0}
    model = LeastSquaresClassifier(**options).fit(xp.asarray(X), xp.asarray(y))
    with accel.use_backend("numpy"):
        close(
            accel.to_numpy(model.coef_),
            LeastSquaresClassifier(**options).fit(X, y).coef_,
            atol=1e-9,
        )
    assert model.score(X, y) > 0.7
