"""Least squares by the normal equation, and the cases that both solvers must get right."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.preprocessing import PolynomialFeatures

from accel.models import LeastSquaresClassifier, LinearRegression, NotFittedError
from tests.sklearn_checks import run_checks

close = np.testing.assert_allclose
YEARS, FOUR = np.arange(2000.0, 2021), np.arange(1.0, 5)
CASES = {
    "years": (YEARS[:, None], (YEARS - 2010) ** 2, 2, [4040100, -4020, 1]),
    "years, given columns": (np.c_[YEARS, YEARS**2], (YEARS - 2010) ** 2, 1, [4040100, -4020, 1]),
    "scales": ([[0, 0], [1e7, 0], [0, 1], [1e7, 1]], [0, 1, 1, 2], 1, [0, 1e-7, 1]),
    "shifted twin": (np.c_[FOUR, FOUR + 2], 2 * FOUR, 1, [-2, 1, 1]),
    "scaled twin": (np.c_[FOUR, 10 * FOUR], 2 * FOUR, 1, [0, 2 / 101, 20 / 101]),
    "hundreds": (100 * FOUR[:, None], 200 * FOUR + 1, 1, [1, 2]),
    "offset": (1e8 + FOUR[:, None], FOUR, 1, [-1e8, 1]),
    "constant column": (np.c_[FOUR, np.full(4, 0.1)], 2 * FOUR, 1, [0, 2, 0]),
}
NIST = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1}
NIST |= {f"Wampler{k}": 5 for k in range(1, 6)}


def noisy(rows=200, columns=5, targets=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.1, 10, columns) + rng.normal(size=columns)
    y = X @ rng.normal(size=(columns, *targets)) + rng.normal(size=(rows, *targets))
    return X, y, rng.uniform(0, 3, rows)


def least_norm(X, y):
    return np.linalg.pinv(X - X.mean(axis=0), rtol=1e-11) @ (y - y.mean())


@pytest.mark.parametrize("solver", ["normal", "gradient"])
@pytest.mark.parametrize("case", CASES)
def test_known_answers(xp, case, solver):
    X, y, degree, (intercept, *coef) = CASES[case]
    model = LinearRegression(degree=degree, solver=solver).fit(xp.asarray(X), xp.asarray(y))
    close(xp.numpy(model.coef_), coef, rtol=1e-8)
    close(xp.numpy(model.intercept_), intercept, rtol=1e-8, atol=1e-8)
    close(xp.numpy(model.predict(xp.asarray(X))), y, atol=1e-6)


@pytest.mark.parametrize("name", NIST)
def test_nist_to_ten_digits_in_any_order(xp, name, reference_data):
    lines = (reference_data / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        re.findall(r"^ *B\d+ +(\S+) +(\S+) *$", "\n".join(lines[:60]), re.M), float
    )
    data = np.array([line.split() for line in lines[60:] if line.strip()], float)
    model = LinearRegression(degree=NIST[name], fit_intercept="NoInt" not in name)
    for seed in range(4):
        rows = np.random.default_rng(seed).permutation(data)
        model.fit(xp.asarray(rows[:, 1:]), xp.asarray(rows[:, 0]))
        values = np.r_[xp.numpy(model.intercept_), xp.numpy(model.coef_)]
        errors = np.r_[xp.numpy(model.intercept_stderr_), xp.numpy(model.coef_stderr_)]
        close(values[-len(certified) :], certified[:, 0], rtol=1e-10)
        close(errors[-len(certified) :], certified[:, 1], rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("solver", ["normal", "gradient"])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_weights_and_many_targets(xp, solver, intercept):
    X, y, w = noisy(targets=(3,))
    options = {"alpha": 40.0, "fit_intercept": intercept}
    ours = LinearRegression(solver=solver, **options).fit(*map(xp.asarray, (X, y, w)))
    theirs = linear_model.Ridge(**options).fit(X, y, w)
    close(xp.numpy(ours.coef_), theirs.coef_, rtol=1e-7)
    close(xp.numpy(ours.predict(xp.asarray(X))), theirs.predict(X), rtol=1e-7, atol=1e-8)
    assert ours.score(xp.asarray(X), xp.asarray(y), w) == pytest.approx(theirs.score(X, y, w))


@pytest.mark.parametrize("intercept", [True, False])
def test_fit_statistics_match_statsmodels(intercept):
    X, y, w = noisy()
    ours = LinearRegression(fit_intercept=intercept).fit(X, y, w)
    theirs = sm.WLS(y, sm.add_constant(X) if intercept else X, w).fit()
    close([ours.r2_, ours.residual_std_], [theirs.rsquared, theirs.scale**0.5], rtol=1e-10)
    close(np.r_[ours.intercept_stderr_, ours.coef_stderr_][1 - intercept :], theirs.bse, rtol=1e-10)


@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_cross_terms(xp, alpha):
    X, y, _ = noisy(columns=2)
    ours = LinearRegression(degree=3, interactions=True, alpha=alpha).fit(
        xp.asarray(X), xp.asarray(y)
    )
    assert ours.terms(["a", "b"]) == ["a", "a²", "a³", "b", "b²", "b³", "a·b", "a²·b", "a·b²"]
    design = PolynomialFeatures(3).fit_transform(X)[:, [1, 3, 6, 2, 5, 9, 4, 7, 8]]
    theirs = linear_model.Ridge(alpha, solver="svd").fit(design, y)
    close(xp.numpy(ours.coef_), theirs.coef_, rtol=1e-7)
    close(xp.numpy(ours.predict(xp.asarray(X))), theirs.predict(design), rtol=1e-7)


@given(st.integers(1, 30), st.integers(1, 90), st.integers(1, 8), st.integers(0, 2**32 - 1))
def test_any_rank_gives_the_pseudo_inverse(rows, columns, rank, seed):
    rng = np.random.default_rng(seed)
    X = (
        rng.integers(-9, 9, (rows, rank))
        @ rng.integers(-9, 9, (rank, columns))
        * 2.0 ** rng.integers(-4, 4, columns)
    )
    y = rng.normal(size=rows)
    model, expected = LinearRegression().fit(X, y), least_norm(X, y)
    close(model.coef_, expected, atol=1e-8 * np.abs(expected).max(initial=1e-9))
    assert model.rank_ == np.linalg.matrix_rank(X - X[0])


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_more_inputs_than_rows(xp, alpha):
    X, y, w = noisy(20, 300)
    X[3], w[5] = X[4], 0
    for rows in (slice(None), slice(4, None)):  # with and without a repeated row
        data = X[rows], y[rows], w[rows]
        theirs = (
            linear_model.Ridge(alpha) if alpha else linear_model.LinearRegression(tol=1e-12)
        ).fit(*data)
        ours = LinearRegression(alpha=alpha).fit(*map(xp.asarray, data))
        close(xp.numpy(ours.coef_), theirs.coef_, atol=1e-10)
        close(xp.numpy(ours.intercept_), theirs.intercept_, atol=1e-9)


def test_a_dependency_beside_columns_of_very_different_scale():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    model = LinearRegression().fit(np.c_[1e7 * a, 2e7 * a, 1e-7 * b], a + b)
    close(model.coef_, [2e-8, 4e-8, 1e7], rtol=1e-9)


@pytest.mark.parametrize(("dtype", "level"), [("float64", 1e4), ("float32", 20)])
def test_a_dependency_that_rounding_has_blurred(dtype, level):
    celsius = np.random.default_rng(0).normal(level, 1, 1000)
    model = LinearRegression().fit(np.c_[celsius, 1.8 * celsius + 32].astype(dtype), celsius)
    assert model.rank_ == 1
    close(model.coef_, np.array([1, 1.8]) / 4.24, rtol=1e-5)


def test_near_collinearity_is_resolved():
    a, b = np.random.default_rng(0).integers(-1000, 1000, (2, 500)).astype(float)
    model = LinearRegression().fit(np.c_[a, a + b * 2.0**-32], a + b)
    close(model.coef_, [1 - 2.0**32, 2.0**32], rtol=1e-9)


@pytest.mark.parametrize("degree", [30, 40, 60])
def test_a_very_high_degree_still_fits(degree):
    x = np.random.default_rng(0).uniform(size=(500, 1))
    y = np.sin(20 * x[:, 0])
    assert LinearRegression(degree=degree).fit(x, y).score(x, y) > 1 - 1e-6


def test_powers_of_an_indicator_share_its_weight():
    x = np.array([0.0, 1, 0, 1, 1])
    close(LinearRegression(degree=3).fit(x[:, None], 6 * x).coef_, [2, 2, 2])


@pytest.mark.parametrize("shape", [(2_000_000, 2), (3000, 300)])
def test_float32_loses_nothing(shape):
    X, y, _ = noisy(*shape)
    X = (X + 1000).astype("float32")
    model = LinearRegression().fit(X, y)
    close(model.coef_, least_norm(X.astype(float), y), atol=1e-5)
    assert model.predict(X).dtype == "float32"
    close(model.predict(X), model.predict(X.astype(float)), atol=1e-4)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_extreme_scales(size):
    close(LinearRegression().fit(FOUR[:, None] * size, FOUR).coef_, [1 / size])


def test_extra_memory_is_under_a_tenth_of_x(monkeypatch):
    monkeypatch.setenv("ACCEL_THREADS", "2")
    X, y, _ = noisy(200_000, 50)
    tracemalloc.start()
    LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10


def test_a_column_of_targets_is_one_target():
    model = LinearRegression().fit(FOUR[:, None], FOUR[:, None])
    assert (model.coef_.shape, model.predict(FOUR[:, None]).shape) == ((1, 1), (4, 1))
    assert model.score(FOUR[:, None], FOUR) == pytest.approx(1)


@pytest.mark.parametrize("solver", ["normal", "gradient"])
def test_classifier(xp, solver):
    X, y, _ = noisy(targets=(3,))
    labels = np.argmax(y - y.mean(axis=0), axis=1) * 10
    ours = LeastSquaresClassifier(alpha=1.0, solver=solver).fit(xp.asarray(X), xp.asarray(labels))
    theirs = linear_model.RidgeClassifier().fit(X, labels)  # on targets of -1 and 1
    np.testing.assert_array_equal(xp.numpy(ours.predict(xp.asarray(X))), theirs.predict(X))
    close(
        xp.numpy(ours.decision_function(xp.asarray(X))) * 2 - 1,
        theirs.decision_function(X),
        atol=1e-8,
    )


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[1.0], [np.nan]], [1, 2], {}, "X contains NaN at row 1, column 0"),
        ([[1.0], [2.0]], [np.inf, 2], {"solver": "gradient"}, "y contains infinity at row 0"),
        (
            [[1.0], [np.nan]],
            [1, 2],
            {"solver": "gradient", "batch_size": 1, "scale": False},
            "X contains NaN",
        ),
        (np.ma.masked_equal([[1], [9]], 9), [1, 2], {}, "X contains NaN"),
        ([[1.0], [2.0]], [1, 2, 3], {}, r"y has shape \(3,\) but X has 2 rows"),
        (np.ones((0, 2)), [], {}, "0 sample"),
        ([1, 2], [1, 2], {}, "Reshape your data"),
        ([["a"], ["b"]], [1, 2], {}, "X must be .* numbers"),
        ([[1], [2]], [1, 2], {"alpha": -1}, "alpha is -1"),
        ([[1], [2]], [1, 2], {"solver": "sgd"}, "solver is 'sgd'.*'normal', 'gradient'"),
        (np.ones((2, 100)), [1, 2], {"degree": 4, "interactions": True}, "4,598,125 terms.*16,384"),
    ],
)
def test_bad_input(X, y, options, message):
    model = LinearRegression(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict([[1.0]])


@pytest.mark.parametrize(
    ("x", "y", "degree", "text"),
    [
        (
            range(10),
            [8, 10, 6, 4, 6, 5, 7, 9, 12, 13],
            2,
            "y = 9.3091 - 2.1621(x_1) + 0.2955(x_1)²",
        ),
        ([0, 1e7, 3e7], [0, 1, 3], 1, "y = 1e-07(x_1)"),
        (YEARS, (YEARS - 2010) ** 2, 2, "y = 4040100 - 4020(x_1) + 1(x_1)²"),
        (FOUR, [-5, -5, -5, -5], 1, "y = -5"),
    ],
)
def test_equation(x, y, degree, text):
    assert LinearRegression(degree=degree).fit(np.c_[x], y).equation() == text


def test_a_rounded_equation_is_still_the_same_curve():
    y = np.sin(YEARS / 4)
    model = LinearRegression(degree=3).fit(pd.DataFrame({"year": YEARS}), y)
    formula = model.equation().removeprefix("y = ").replace("(year)", "*year")
    values = eval(formula.replace("²", "**2").replace("³", "**3"), {"year": YEARS})
    close(values, model.predict(YEARS[:, None]), atol=0.03 * y.std())


def test_an_equation_in_timestamps_is_written_about_their_centre():
    t, y = 1.7e9 + 60 * np.arange(20), np.arange(20) ** 2 + np.arange(20) % 3
    model = LinearRegression(degree=3).fit(t[:, None], y)
    formula = model.equation(names=["t"]).removeprefix("y = ").replace("(t - ", "*(t - ")
    values = eval(formula.replace("²", "**2").replace("³", "**3"), {"t": t})
    close(values, model.predict(t[:, None]), atol=0.03 * y.std())


@pytest.mark.parametrize("model", [LinearRegression, LeastSquaresClassifier])
@pytest.mark.parametrize("solver", ["normal", "gradient"])
def test_scikit_learns_checks(model, solver):
    run_checks(model(solver=solver))
