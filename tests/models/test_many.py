"""`least_squares`, against NumPy's lstsq, exact arithmetic and known answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel.models import (
    AccuracyWarning,
    ConvergenceWarning,
    DivergenceError,
    LinearRegression,
    least_squares,
)

solvers = pytest.mark.parametrize("solver", ["normal", "gradient"])


def stack(count=12, m=20, n=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((count, m, n)) + rng.standard_normal((count, 1, n))
    return X, np.vecdot(X, rng.standard_normal((count, 1, n))) + rng.normal(3, 1, (count, m))


def oracle(X, y, weights=None, fit_intercept=True, alpha=0.0):
    rows = []
    for A, b, w in zip(X, y, np.ones_like(y) if weights is None else weights, strict=True):
        centre, level = (np.average(v, axis=0, weights=w) * fit_intercept for v in (A, b))
        design = np.vstack([(A - centre) * np.sqrt(w)[:, None], alpha**0.5 * np.eye(A.shape[1])])
        values = np.pad((b - level) * np.sqrt(w), (0, A.shape[1]))
        inverse = np.linalg.pinv(design, rtol=1e-11) * (np.abs(design).max() > 1e-11)
        coef = inverse @ values
        rows.append((coef, level - centre @ coef, round(np.trace(inverse @ design))))
    return [np.array(column) for column in zip(*rows, strict=True)]


def with_singular_problems():
    X, y = stack()
    X[1, :, 1] = 10 * X[1, :, 0]
    X[3, :, 2] = 0.1
    X[4] = 0
    X[6, :, 3] = X[6, :, 0] + X[6, :, 1] + 2
    X[8, :, 0] = X[8, :, 1] + 1e-3 * X[8, :, 0]
    y[9] = 7
    return X, y


@solvers
def test_singular_problems_do_not_spoil_the_others(xp, solver):
    X, y = with_singular_problems()
    result = least_squares(xp.asarray(X), xp.asarray(y), solver=solver)
    coef, intercept, rank = oracle(X, y)
    assert_allclose(xp.numpy(result.coef), coef, rtol=1e-7, atol=1e-8)
    assert_allclose(xp.numpy(result.intercept), intercept, rtol=1e-7, atol=1e-8)
    assert_array_equal(xp.numpy(result.rank), rank)
    assert rank.tolist() == [4, 3, 4, 3, 0, 4, 3, 4, 4, 4, 4, 4]


def test_weights_and_ridge_without_intercept(xp):
    X, y = with_singular_problems()
    weights = np.random.default_rng(1).integers(0, 4, y.shape)
    options = {"fit_intercept": False, "alpha": 1e-4}
    result = least_squares(*map(xp.asarray, (X, y, weights)), **options)
    assert_allclose(xp.numpy(result.coef), oracle(X, y, weights, **options)[0], atol=1e-8)
    assert not xp.numpy(result.intercept).any()
    assert result.rank is None


@given(
    m=st.integers(1, 12),
    n=st.integers(1, 7),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    alpha=st.sampled_from([0.0, 0.0, 1e-5, 2.0]),
    seed=st.integers(0, 999),
)
@solvers
def test_any_shape_equals_the_pseudo_inverse(solver, m, n, weighted, fit_intercept, alpha, seed):
    X, y = stack(5, m, n, seed)
    X[0, :, -1] = 3 * X[0, :, 0]
    weights = (
        np.random.default_rng(seed).integers(0, 3, y.shape) + np.eye(1, m) if weighted else None
    )
    options = {"fit_intercept": fit_intercept, "alpha": alpha}
    result = least_squares(X, y, weights, solver=solver, **options)
    coef, intercept, rank = oracle(X, y, weights, **options)
    assert_allclose(result.coef, coef, rtol=1e-6, atol=1e-6)
    assert_allclose(result.intercept, intercept, rtol=1e-6, atol=1e-6)
    assert alpha or result.rank.tolist() == rank.tolist()


YEARS, FOUR = np.arange(2000.0, 2021), np.arange(1.0, 5)
KNOWN = {
    "years and their squares": ([YEARS, YEARS**2], (YEARS - 2010) ** 2, [-4020, 1], 4040100),
    "scales": ([[0, 1e7, 0, 1e7], [0, 0, 1, 1]], [0, 1, 1, 2], [1e-7, 1], 0),
    "shifted copy": ([FOUR, FOUR + 2], 2 * FOUR, [1, 1], -2),
    "scaled copy": ([FOUR, 10 * FOUR], 2 * FOUR, [2 / 101, 20 / 101], 0),
    "hundreds": ([100 * FOUR], 200 * FOUR + 1, [2], 1),
    "offset": ([1e8 + np.arange(3)], [0, 1, 2], [1], -1e8),
    "column of y": ([FOUR], 2 * FOUR[:, None], [2], 0),
    "copies beside a tiny input": (
        [1e10 * FOUR, 1e10 * FOUR, 1e-10 * FOUR**2],
        FOUR + FOUR**2,
        [5e-11, 5e-11, 1e10],
        0,
    ),
    "squares overflow": ([1e200 * FOUR], 2e200 * FOUR, [2], None),
    "squares underflow": ([1e-200 * FOUR], 2e-200 * FOUR, [2], 0),
}


@solvers
@pytest.mark.parametrize("case", KNOWN)
def test_known_answers(solver, case):
    columns, y, coef, intercept = KNOWN[case]
    result = least_squares(np.transpose(columns), y, solver=solver)
    assert_allclose(result.coef, coef, rtol=1e-9)
    assert intercept is None or result.intercept == pytest.approx(intercept, rel=1e-9, abs=1e-9)


TABLES = {  # one variable to a line, y last
    "-15,-12,-11,-5,-1,0,3 / 8,9,7,5,0,1,-2": [0.4634, -0.6038],
    "-10,-10,-9,-8,-7,-6,-5,-4,-4,-3,-2,-1,0,0,1,2,3,4,5 / "
    "26,28,22,22,14,15,11,12,10,9,6,3,-1,1,0,-5,-4,-10,-10": [0.9542, -2.4235],
    "-6,0,1,2,4,5,7,11,8,12,9 / 6,5,3,4,2,-1,-4,-4,-7,-6,-10 / 12,4,7,3,-2,-4,-6,-5,-4,-6,-10": [
        3.0034,
        -0.7261,
        0.4626,
    ],
    "0,1,2,3,4,5,6,7,8,9 / 0,1,4,9,16,25,36,49,64,81 / 8,10,6,4,6,5,7,9,12,13": [
        9.3091,
        -2.1621,
        0.2955,
    ],
}


@solvers
def test_tables_with_known_fits(solver):
    for text, expected in TABLES.items():
        table = np.loadtxt(text.split("/"), delimiter=",")
        result = least_squares(table[:-1].T, table[-1], solver=solver)
        assert_allclose([result.intercept, *result.coef], expected, atol=5e-5)


@solvers
def test_dependent_inputs_of_very_different_scales(solver):
    X = np.transpose([FOUR, 1e9 * FOUR, 1e-9 * FOUR**2, 2e-9 * FOUR**2])
    result = least_squares([X, X], [2 * FOUR + FOUR**2, FOUR - FOUR**2], solver=solver)
    expected = [[2e-18, 2e-9, 2e8, 4e8], [1e-18, 1e-9, -2e8, -4e8]]
    assert_allclose(result.coef, expected, rtol=1e-9, atol=1e-15)
    assert result.rank.tolist() == [2, 2]


def test_offsets_and_scales_cost_no_digits(xp):
    X, y = stack()
    X, scale = np.round(X * 1024) / 1024, 2.0 ** np.array([-40, 0, 10, 60])
    result = least_squares(xp.asarray((X + 2.0**30) * scale), xp.asarray(y))
    assert_allclose(xp.numpy(result.coef) * scale, oracle(X, y)[0], rtol=1e-11)


@pytest.mark.parametrize("gap", [1e-1, 2e-2, 1e-2, 1e-4, 1e-6])
def test_near_collinearity_keeps_the_digits_of_an_orthogonal_solve(gap):
    X, coef = np.round(stack(50)[0] * 64), np.array([1.0, -2, 3, 4])
    X[..., 0] += X[..., 1] * round(1 / gap)
    result = least_squares(X, X @ coef + 5)  # whole numbers, so this is the exact answer
    error = (result.coef - coef) * X.std(axis=1) / (X @ coef).std(axis=1, keepdims=True)
    assert np.abs(error).max() < max(1e-11, 1e-14 / gap)


def test_a_dependency_that_float32_has_rounded_is_exact():
    X, y = stack()
    X[..., 3] = X[..., 0] + X[..., 1]
    result = least_squares(X.astype("float32"), y)
    assert (result.rank == 3).all()
    assert_allclose(result.coef, oracle(X, y)[0], atol=1e-5)


@solvers
def test_leading_axes_broadcast_and_may_be_empty(solver):
    X, y = stack(6)
    result = least_squares(X[:2, None], y[:3], np.ones(20), solver=solver)
    assert result.coef.shape == (2, 3, 4)
    assert result.intercept.shape == result.rank.shape == (2, 3)
    assert_allclose(result.coef[1, 2], oracle(X[1:2], y[2:3])[0][0], atol=1e-9)
    assert least_squares(X[:0], y[:0], solver=solver).coef.shape == (0, 4)


def test_many_blocks():
    X, y = stack(500, 200, 5)
    X[::7, :, 0] = X[::7, :, 1]
    assert_allclose(least_squares(X, y).coef, oracle(X, y)[0], atol=1e-12)


@pytest.mark.parametrize("momentum", [None, 0.0, 0.5])
def test_descent_takes_the_steps_of_linear_regression(momentum):
    X, y = stack(3)
    options = {"solver": "gradient", "learning_rate": 0.1, "momentum": momentum, "max_iter": 5}
    with pytest.warns(ConvergenceWarning, match="3 of 3 problems"):
        result = least_squares(X, y, **options)
    with pytest.warns(ConvergenceWarning):
        model = LinearRegression(**options).fit(X[2], y[2])
    assert_allclose(result.coef[2], model.coef_, rtol=1e-10)
    assert_allclose(result.intercept[2], model.intercept_, rtol=1e-10)


def test_descent_says_when_it_cannot_succeed():
    X, y = stack()
    with pytest.raises(DivergenceError, match="learning_rate=5"):
        least_squares(X, y, solver="gradient", learning_rate=5)
    X[2, :, 0] = X[2, :, 1] + 1e-6 * X[2, :, 0]
    with pytest.warns(AccuracyWarning, match="1 of 12 problems"):
        least_squares(X, y, solver="gradient")


@solvers
def test_a_nan_is_located(xp, solver):
    X, y = stack()
    X[7, 3, 1] = np.nan
    with pytest.raises(ValueError, match=r"X contains NaN at \[7, 3, 1\]"):
        least_squares(xp.asarray(X), xp.asarray(y), solver=solver)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones(20)}, r"X has shape \(20,\)"),
        ({"X": np.ones((12, 0, 4))}, r"X has shape \(12, 0, 4\)"),
        ({"y": np.ones((12, 19))}, r"y has shape \(12, 19\); need \(12, 20\)"),
        ({"y": np.ones((5, 20))}, r"y has shape \(5, 20\)"),
        ({"y": np.full((12, 20), np.inf)}, r"y contains infinity at \[0, 0\]"),
        ({"sample_weight": -np.eye(12, 20, 2)}, r"sample_weight\[0, 2\] is -1"),
        ({"sample_weight": np.eye(12, 20, -1)}, r"sample_weight\[0\] is zero for every row"),
        ({"sample_weight": np.ones(12)}, r"sample_weight has shape \(12,\)"),
        ({"alpha": -1}, "alpha is -1"),
        ({"solver": "qr"}, "solver is 'qr'"),
        ({"solver": "gradient", "max_iter": 0}, "max_iter is 0"),
        ({"X": np.ones((1, 20_000)), "y": [1], "alpha": 1}, "the limit is 16,384"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        least_squares(**dict(zip("Xy", stack(), strict=True)) | change)


def test_many_blocks_of_singular_problems_from_several_threads(xp):
    """Stacked factorisations that overlap can hang JAX's CPU runtime."""
    X = np.random.default_rng(0).normal(size=(1500, 200, 3))
    X[..., 2] = X[..., 0]

    def fit(_):
        with accel.use_backend(*xp.selection):
            return least_squares(X, 2 * X[..., 0]).coef

    if xp.resident:
        pytest.skip("host data is what goes through the thread pool")
    with ThreadPoolExecutor(2) as pool:
        for coef in pool.map(fit, range(2)):
            assert_allclose(coef, np.tile([1, 0, 1], (1500, 1)), atol=1e-10)
