"""`curve_fit`, against SciPy and NIST."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

import accel
from accel.backends import namespace_of
from accel.models import ConvergenceWarning, curve_fit

RNG = np.random.default_rng(0)
T = np.linspace(0, 5, 40)
TRUE = RNG.uniform([2, 0.5, -1], [5, 2, 1], (6, 3))
TIGHT = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}


def decay(t, size, rate, level):
    return size * namespace_of(t).exp(-rate * t) + level


Y = decay(T, *TRUE.T[..., None]) + RNG.normal(0, 0.05, (6, 40))


def assert_scipys(params, stderr, x, y, **options):
    best, covariance = optimize.curve_fit(decay, x, y, [1, 1, 0], **TIGHT, **options)
    errors = np.sqrt(covariance.diagonal())
    assert (np.abs(params - best) < 1e-4 * errors).all()
    assert_allclose(stderr, errors, rtol=1e-4)


def test_in_every_place(xp):
    y = Y.reshape(2, 3, 40).copy()
    y[0, 1, ::3] = np.nan
    found = [xp.numpy(part) for part in curve_fit(decay, xp.asarray(T), xp.asarray(y), [1, 1, 0])]
    params, stderr, rss, converged = found
    assert converged.all() and rss.shape == (2, 3)
    for k in [(0, 0), (0, 1), (1, 2)]:
        assert_scipys(params[k], stderr[k], T, y[k], nan_policy="omit")
        assert rss[k] == pytest.approx(np.nansum((y[k] - decay(T, *params[k])) ** 2))


@given(st.integers(0, 999), st.booleans())
def test_own_points_and_errors_for_each_curve(seed, absolute):
    rng = np.random.default_rng(seed)
    x, sigma = rng.uniform(0, 5, (6, 40)), rng.uniform(0.02, 0.1, (6, 40))
    y = decay(x, *TRUE.T[..., None]) + sigma * rng.normal(size=x.shape)
    found = curve_fit(decay, x, y, (y.max(axis=1), 1, 0), sigma=sigma, absolute_sigma=absolute)
    assert_scipys(
        found.params[3], found.stderr[3], x[3], y[3], sigma=sigma[3], absolute_sigma=absolute
    )


def test_bounds():
    seen = []

    def watched(t, size, rate, level):
        seen.append(rate.max())
        return decay(t, size, rate, level)

    bounds = [0, 0, 0], [np.inf, 1.2, np.inf]
    found = curve_fit(watched, T, Y, [1, 1.2, 0], bounds=bounds)
    assert found.converged.all() and max(seen) <= 1.2
    for params, y in zip(found.params, Y, strict=True):
        best = optimize.curve_fit(decay, T, y, [1, 1, 0.1], bounds=bounds, **TIGHT)[0]
        assert_allclose(params, best, atol=1e-6)
    fixed = curve_fit(decay, T, Y[0], [1, 1, 0], bounds=([-9, 1, -9], [9, 1, 9]))
    assert (fixed.params[1], fixed.stderr[1]) == (1, 0)


def test_a_failed_curve_spoils_no_other():
    y, start = Y.copy(), np.tile([1.0, 1, 0], (6, 1))
    y[0], y[1, 2:], y[2, 5], start[3, 1], y[4] = np.nan, np.nan, np.inf, -1e3, 7
    found = curve_fit(decay, T, y, start)
    assert found.converged.tolist() == [False, False, False, False, True, True]
    assert np.isnan(found.params[:4]).all() and np.isinf(found.stderr[4]).any()
    assert_allclose(found.params[5], curve_fit(decay, T, Y[5], [1, 1, 0]).params, rtol=1e-12)


def test_exact_data_small_units_and_several_inputs():
    found = curve_fit(decay, T * 1e-9, decay(T, 3e-12, 2, 0), [1e-12, 1e9, 0])
    assert found.converged
    assert_allclose(found.params, [3e-12, 2e9, 0], rtol=1e-9, atol=1e-22)
    u, v = RNG.normal(size=(2, 30))
    plane = curve_fit(lambda x, a, b: a * x[0] + b * x[1] ** 2, (u, v), 2 * u - v**2, [1, 1])
    assert_allclose(plane.params, [2, -1])
    with pytest.warns(ConvergenceWarning, match="the curve has not converged"):
        assert not curve_fit(decay, T, Y[0], [1, 9, 0], max_iter=1).converged
    assert curve_fit(decay, T, Y[:0], [1, 1, 0]).params.shape == (0, 3)


@pytest.mark.filterwarnings("ignore:the curve has not converged")
def test_nists_sets_from_both_starts(reference_data):
    right = 0
    for path in (reference_data / "nist-nonlinear").glob("*.dat"):
        text = path.read_text()
        y, *inputs = np.loadtxt(text[text.rindex("Data:") :].splitlines()[1:]).T
        if len(inputs) > 1:
            continue
        table = np.array([x.split() for x in re.findall(r"^\s*b\d+\s*=(.*)$", text, re.M)], float)
        formula = re.search(r"^\s*y\s*=(.*?)\+\s*e\s*$", text[text.index("Model:") :], re.S | re.M)[
            1
        ]
        names = ", ".join(f"b{k + 1}" for k in range(len(table)))
        source = " ".join(formula.replace("[", "(").replace("]", ")").split())
        found = curve_fit(
            eval(f"lambda x, {names}: {source}", dict(vars(np))), inputs[0], y, table[:, :2].T
        )
        close = (np.abs(found.params / table[:, 2] - 1) < 1e-4).all(axis=1)
        assert (close == found.converged).all(), path.name
        right += close.sum()
    assert right >= 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bounds": (2, 9)}, r"p0\[0\] is 1, outside its bounds \[2, 9\]"),
        ({"bounds": [(0, 9)] * 3}, r"need \(lower, upper\)"),
        ({"p0": [1, 1]}, "the 2 parameter.s. of p0"),
        ({"p0": np.ones((5, 3))}, r"p0 has shape \(5, 3\)"),
        ({"x": T[1:]}, r"x has shape \(39,\)"),
        ({"sigma": 0}, "above 0"),
        ({"f": lambda t, a, b, c: (a * t)[:, 1:]}, r"need real numbers of shape \(2, 40\)"),
        ({"f": lambda t, a, b, c: math.exp(a) * t}, "not with `math`"),
        ({"f": lambda t, a, b, c: (a * t) / np.sum(a * t)}, "mixes the curves"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(accel.InputError, match=message):
        curve_fit(**{"f": decay, "x": T, "y": Y, "p0": [1, 1, 0]} | change)


@pytest.mark.parametrize(("offset", "level"), [(0, 1e-12), (1e10, 1e10)])
def test_a_step_that_rounding_would_lose_is_made_larger(offset, level):
    plain = curve_fit(decay, T, Y[0], (3, 1, 0))
    found = curve_fit(decay, T, Y[0] + offset, (3, 1, level))
    assert found.converged
    assert_allclose(found.params - [0, 0, offset], plain.params, atol=0.1 * plain.stderr.min())
    assert_allclose(found.stderr, plain.stderr, rtol=0.02)


def test_a_peak_at_a_timestamp_is_found():
    def peak(t, size, centre, width):
        return size * np.exp(-(((t - centre) / width) ** 2))

    y = peak(T, 3, 2, 0.7) + Y[0] - decay(T, *TRUE[0])
    expected = optimize.curve_fit(peak, T, y, (2, 2.3, 1))[0]
    found = curve_fit(peak, T + 1.7e9, y, (2, 1.7e9 + 2.3, 1))
    assert_allclose(found.params - [0, 1.7e9, 0], expected, atol=1e-4)


def test_scipys_habits_that_would_mean_something_else_are_refused():
    with pytest.raises(ValueError, match=r"x\[\.\.\., :1\]"):
        curve_fit(lambda t, a, b: a * np.exp(-b * (t - t[0])), np.stack([T, T]), Y[:2], (3, 1))
    own = curve_fit(lambda t, a: a * np.exp(t[..., :1] - t), np.stack([T, T + 3]), Y[[0, 0]], (3,))
    assert_allclose(own.params[0], own.params[1])
    with pytest.raises(ValueError, match="not a covariance"):
        curve_fit(decay, T, Y[0], (3, 1, 0), sigma=np.eye(len(T)) + 0.1)
    with pytest.raises(ValueError, match=r"pass y\[:, 0\]"):
        curve_fit(decay, T[:, None], Y[0][:, None], (3, 1, 0))
