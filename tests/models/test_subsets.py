"""Fits to each group and each window, and the errors of `least_squares`, against separate fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import accel
from accel.models import (
    LinearRegression,
    grouped_least_squares,
    least_squares,
    rolling_least_squares,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = X @ [2, -1] + RNG.normal(size=200)
W = RNG.uniform(0.5, 2, 200)
NAMES = RNG.choice(["pear", "fig", "apple"], 200, p=[0.7, 0.2, 0.1])
FIELDS = ("coef", "intercept", "stderr", "intercept_stderr", "r2")


def assert_separate_fit(found, k, inputs, y, w, **options):
    w = np.ones(len(y)) if w is None else w
    assert found.count[k] == np.count_nonzero(w)
    if not w.any():
        assert np.isnan(found.coef[k]).all()
        return
    model = LinearRegression(**options).fit(inputs, y, w)
    stderr = [getattr(model, f"{name}_stderr_", np.nan) for name in ("coef", "intercept")]
    # As a vector, since a coefficient may happen to be near zero.
    size = np.abs(model.coef_).max()
    slack = [size, size * np.abs(inputs).max() + np.abs(y).max(), 0, 0, 1]
    for name, expected, scale in zip(
        FIELDS, [model.coef_, model.intercept_, *stderr, model.r2_], slack, strict=True
    ):
        if "stderr" not in name or found.count[k] > inputs.shape[1] + 1:
            assert_allclose(
                getattr(found, name)[k], expected, 1e-9, 1e-9 * scale, err_msg=f"{name} {k}"
            )


def test_groups_in_every_place(xp):
    found = grouped_least_squares(xp.asarray(X), xp.asarray(Y), NAMES, W)
    assert found.groups.tolist() == ["apple", "fig", "pear"]
    for k, rows in enumerate(found.groups[:, None] == NAMES):
        theirs = sm.WLS(Y[rows], sm.add_constant(X[rows]), W[rows]).fit()
        expected = (
            theirs.params[1:],
            theirs.params[0],
            theirs.bse[1:],
            theirs.bse[0],
            theirs.rsquared,
        )
        for name, values in zip(FIELDS, expected, strict=True):
            assert_allclose(xp.numpy(getattr(found, name))[k], values, rtol=1e-10)


def test_windows_in_every_place(xp):
    inputs = X.copy()
    inputs[50:90, 1] = inputs[50:90, 0]  # so that some windows take the careful path
    found = rolling_least_squares(xp.asarray(inputs), xp.asarray(Y), 30, W)
    coef, count = xp.numpy(found.coef), xp.numpy(found.count)
    assert np.isnan(coef[:29]).all() and count.tolist() == [0] * 29 + [30] * 171
    for end in (30, 31, 60, 85, 179, 200):
        rows = slice(end - 30, end)
        assert_allclose(coef[end - 1], LinearRegression().fit(inputs[rows], Y[rows], W[rows]).coef_)


@st.composite
def awkward_tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    width = draw(st.sampled_from([1, 2, 4, 12]))
    inputs = rng.normal(size=(70, width))
    y = inputs.sum(axis=1) + rng.normal(size=70)
    kind = draw(
        st.sampled_from(["offset", "outlier", "y outlier", "dummy", "twin", "tiny", "plain"])
    )
    if kind == "offset":
        inputs, y = inputs + 1e9, y - 1e9
    elif kind.endswith("outlier"):
        (y if kind[0] == "y" else inputs[:, 0])[rng.integers(30)] = 1e12
    elif kind == "dummy":
        inputs[:, 0] = np.arange(70) > 45
    elif kind == "twin":
        inputs[:40, -1] = 2 * inputs[:40, 0]
    elif kind == "tiny":
        inputs *= 1e-140
    w = rng.integers(0, 4, 70) * (np.arange(70) < 55) / 3 if draw(st.booleans()) else None
    options = {
        "alpha": draw(st.sampled_from([0, 0, 0.5 * (kind != "tiny")])),
        "fit_intercept": kind != "plain",
    }
    return inputs, y, w, options, rng


@settings(max_examples=60)
@given(awkward_tables())
def test_groups_equal_separate_fits(table):
    inputs, y, w, options, rng = table
    groups = (
        np.sort(rng.geometric(0.5, 70))[rng.permutation(70) if rng.random() < 0.5 else ...] * -7
    )
    found = grouped_least_squares(inputs, y, groups, w, **options)
    assert found.groups.tolist() == sorted(set(groups))
    for k, rows in enumerate(found.groups[:, None] == groups):
        assert_separate_fit(
            found, k, inputs[rows], y[rows], None if w is None else w[rows], **options
        )


@settings(max_examples=60)
@given(awkward_tables(), st.sampled_from([1, 9, 20, 36, 70]))
def test_windows_equal_separate_fits(table, window):
    inputs, y, w, options, _ = table
    found = rolling_least_squares(inputs, y, window, w, **options)
    for end in range(window, 71, 5):
        rows = slice(end - window, end)
        assert_separate_fit(
            found, end - 1, inputs[rows], y[rows], None if w is None else w[rows], **options
        )


def test_frames_series_and_other_kinds_of_group():
    frame = pd.DataFrame({"x": X[:, 0], "kind": NAMES, "day": pd.date_range("2024", periods=200)})
    assert rolling_least_squares(frame, Y, 50).terms == ["x", "kind=fig", "kind=pear", "day"]
    expected = grouped_least_squares(X[:, :1], Y, NAMES).coef
    codes = np.unique(NAMES, return_inverse=True)[1]
    for groups in (
        frame.kind,
        frame.kind.astype("category"),
        codes / 2,
        codes.astype("M8[D]"),
        codes * 10**15,
    ):
        assert_allclose(grouped_least_squares(frame.x, Y, groups).coef, expected)


@pytest.mark.parametrize("solver", ["normal", "gradient"])
def test_least_squares_has_errors_and_unpacks_as_three(xp, solver):
    stack, y, w = X.reshape(4, 50, 2).copy(), Y.reshape(4, 50), (W * (W > 0.8)).reshape(4, 50)
    stack[1, :, 1] = stack[1, :, 0] + 1e-4 * stack[1, :, 1]
    stack[2, :, 1] = 3
    found = least_squares(xp.asarray(stack), xp.asarray(y), w, solver=solver)
    assert len(tuple(found)) == 3
    for k in range(4):
        model = LinearRegression().fit(stack[k], y[k], w[k])
        assert_allclose(xp.numpy(found.stderr)[k], model.coef_stderr_, rtol=1e-9)
        assert_allclose(xp.numpy(found.intercept_stderr)[k], model.intercept_stderr_, rtol=1e-9)


def test_bad_input():
    spoiled = np.where(np.arange(200) == 77, np.nan, Y)
    for call, message in [
        (lambda: rolling_least_squares(X, Y, 201), "window is 201, but X has only 200 rows"),
        (lambda: rolling_least_squares(X, Y, 0), "1 or more"),
        (lambda: rolling_least_squares(X, spoiled, 9), "y contains NaN at row 77"),
        (lambda: grouped_least_squares(X, spoiled, NAMES), "y contains NaN at row 77"),
        (lambda: grouped_least_squares(X, Y, spoiled), "groups is missing at row 77"),
        (lambda: grouped_least_squares(X, Y, [None, "a"] * 100), "groups is missing at row 0"),
        (lambda: grouped_least_squares(X, Y, NAMES[1:]), r"groups has shape \(199,\)"),
        (lambda: grouped_least_squares(X, X, NAMES), "2 columns"),
    ]:
        with pytest.raises(accel.InputError, match=message):
            call()
