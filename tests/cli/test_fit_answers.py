"""What `accel fit` and `accel predict` report, against statsmodels, scikit-learn and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.dates import ConciseDateFormatter
from numpy.testing import assert_allclose
from PIL import Image
from scipy import optimize
from sklearn import linear_model, metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from accel.core.folds import fold_numbers
from accel.models import LinearRegression
from accel.plots import plot_fit
from accel.tables import table as sizes

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.uniform(1, 9, 90), "w": RNG.uniform(1, 50, 90)})
FRAME["kind"] = RNG.choice([*"abc"], 90)
FRAME["big"] = (FRAME.x + 2 * RNG.normal(size=90) > 5) * 1
FRAME["y"] = 5 + FRAME.x**2 + 4 * (FRAME.kind == "b") + RNG.normal(size=90)


@pytest.fixture
def table(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def assert_table(result, theirs):
    expected = (
        theirs.params,
        theirs.bse,
        theirs.tvalues,
        theirs.pvalues,
        *theirs.conf_int().T.values,
    )
    names = "coef", "stderr", "statistic", "p_value", "lower", "upper"
    for name, values in zip(names, expected, strict=True):
        assert_allclose(result["coefficients"][name], values, 1e-5, 1e-100)


def held_out(estimator, X, y, folds):
    return cross_val_predict(estimator, X, y, cv=PredefinedSplit(fold_numbers(len(y), folds)))


@pytest.mark.parametrize("streamed", [False, True])
def test_robust_weighted_and_logarithmic(fit, table, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(sizes, "LARGE_BYTES", 100)
        monkeypatch.setattr(sizes, "PIECE_BYTES", 1000)
    result = fit(table, "--columns", "x", "--weights", "w", "--log", "x,y", "--robust")
    model = smf.wls("np.log(y) ~ np.log(x)", FRAME, weights=FRAME.w)
    assert_table(result, model.fit(cov_type="HC3", use_t=True))
    assert result["equation"].startswith("log(y) = ") and result["terms"] == ["log(x)"]


def test_odds_ratios_and_held_out_accuracy(fit, table):
    result = fit(table, "--columns", "x", "--target", "big", "--model", "logistic", "--cv", 3)
    assert_table(result, theirs := smf.logit("big ~ x", FRAME).fit(disp=0))
    assert_allclose(result["coefficients"]["odds_ratio"], np.exp(theirs.params), 1e-5)
    guesses = held_out(linear_model.LogisticRegression(C=1e9), FRAME[["x"]], FRAME.big, 3)
    assert result["held_out"] == pytest.approx(np.mean(guesses == FRAME.big))


@pytest.mark.parametrize(
    ("options", "folds"), [("", 5), ("--cv 3", 3), ("--solver gradient --cv 4", 4)]
)
def test_the_held_out_score_is_scikit_learns(fit, table, options, folds):
    result = fit(table, "--columns", "x,w", *options.split())
    guesses = held_out(linear_model.LinearRegression(), FRAME[["x", "w"]], FRAME.y, folds)
    assert result["held_out"] == pytest.approx(metrics.r2_score(FRAME.y, guesses))


def test_an_overfitted_polynomial_shows_as_one(fit, table):
    FRAME[:14].to_csv(table, index=False)
    result = fit(table, "--columns", "w", "--degree", 9)
    assert result["r2"] > 0.5 and result["held_out"] < -1


def test_choices_by_cross_validation(fit, table):
    result = fit(table, "--columns", "x", "--degree", "auto", "--alpha", "auto")
    library = LinearRegression(degree="auto", alpha="auto").fit(FRAME[["x"]], FRAME.y)
    assert (result["degree"], result["alpha"]) == (2, pytest.approx(library.alpha_))


def test_a_fit_to_each_group(fit, cli, refusal, table, tmp_path):
    result = fit(table, "--columns", "x", "--by", "kind")
    for found, (name, rows) in zip(result["groups"], FRAME.groupby("kind"), strict=True):
        assert (found["group"], found["samples"]) == (name, len(rows))
        assert_table(found, smf.ols("y ~ x", rows).fit())
    saving = ["--columns", "x", "--save", tmp_path / "model"]
    assert "--categorical 'kind' --interactions" in refusal("fit", table, *saving, "--by", "kind")
    joint = fit(table, *saving, "--categorical", "kind", "--interactions")
    assert joint["coef"][0] == pytest.approx(result["groups"][0]["coef"][0])
    FRAME.assign(big=FRAME.big * (FRAME.kind != "a")).to_csv(table, index=False)
    text = cli(
        "fit", table, *["--columns", "x", "--by", "kind", "--target", "big", "--model", "logistic"]
    ).stdout
    assert (text.count("Not fitted"), text.count("odds ratio")) == (1, 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--log big", "no numeric input"),
        ("--target big --log big", "has no logarithm"),
        ("--weights kind", "is not a number"),
        ("--weights y --target y", "cannot name the target"),
        ("--robust --alpha 1", "without --alpha"),
        ("--model mlp --alpha auto", "as a number"),
        ("--min-period 3", "does not apply"),
    ],
)
def test_refusals(refusal, table, options, cause):
    assert cause in refusal("fit", table, "--columns", "x", *options.split())


@pytest.mark.parametrize("robust", [[], ["--robust"]])
def test_a_row_that_moves_the_fit_is_named(fit, cli, table, tmp_path, robust):
    frame = FRAME[["x", "y"]].copy()
    frame.loc[7] = 30, 0
    frame.to_csv(table, index=False)
    result = fit(table, "--diagnostics", tmp_path / "checks.png", *robust)
    distance = smf.ols("y ~ x", frame).fit().get_influence().cooks_distance[0][7]
    assert result["influential"] == [{"row": "line 9", "cooks_distance": pytest.approx(distance)}]
    with Image.open(tmp_path / "checks.png") as picture:
        assert picture.width > 1000
    assert "line 9 moves the fit" in cli("fit", table).stdout


def test_intervals_and_the_score_of_predictions(fit, cli, table, tmp_path):
    result = fit(table, "--columns", "x", "--log", "y", "--save", model := tmp_path / "model")
    found = json.loads(cli("predict", model, table, "--interval", "--level", 0.9, "--json").stdout)
    theirs = smf.ols("np.log(y) ~ x", FRAME).fit().get_prediction().summary_frame(0.1)
    for ours, name in (
        ("predictions", "mean"),
        ("lower", "obs_ci_lower"),
        ("upper", "obs_ci_upper"),
    ):
        assert_allclose(found[ours], np.exp(theirs[name]))
    assert found["score"]["r2"] == pytest.approx(result["r2"])
    table.write_text("x,y\n1,unknown\n2,7\n")
    unscored = cli("predict", model, table)
    assert len(unscored.stdout.splitlines()) == 3 and "no score" in unscored.stderr


def test_the_accuracy_of_predictions(fit, cli, refusal, table, tmp_path):
    options = ["--columns", "x", "--target", "big", "--model", "logistic"]
    result = fit(table, *options, "--save", model := tmp_path / "model")
    score = json.loads(cli("predict", model, table, "--json").stdout)["score"]
    assert score == {"rows": 90, "accuracy": pytest.approx(result["accuracy"])}
    assert "gives none" in refusal("predict", model, table, "--interval")


def test_mauna_loa_as_pandas_saves_it(fit, cli, table, tmp_path):
    co2 = sm.datasets.co2.load_pandas().data
    co2.to_csv(table)
    options = ["--model", "sinusoidal", "--trend-degree", 2, "--drop-missing"]
    result = fit(table, *options, "--save", model := tmp_path / "model")
    co2 = co2.dropna()
    t = (co2.index - co2.index[1000]).days.to_numpy()

    def squares(period):
        angle = 2 * np.pi * t / period
        return np.linalg.lstsq(np.c_[np.vander(t / 1e4, 3), np.sin(angle), np.cos(angle)], co2)[1][
            0
        ]

    best = optimize.minimize_scalar(squares, bounds=(364, 367)).x
    assert result["periods"] == [pytest.approx(best, abs=1e-3)] == [pytest.approx(365.25, abs=0.2)]
    assert 150 < fit(table, *options, "--min-period", 150, "--max-period", 200)["periods"][0] < 200
    table.write_text("date\n2002-05-15\n")
    when, *numbers = cli("predict", model, table, "--interval").stdout.splitlines()[1].split(",")
    assert when == "2002-05-15"
    assert 372 < float(numbers[1]) < float(numbers[0]) < float(numbers[2]) < 380


def test_a_figure_has_a_line_for_each_category_over_dates():
    X = pd.DataFrame({"kind": FRAME.kind, "day": pd.date_range("2020", periods=90)})
    model = LinearRegression().fit(X, FRAME.y)
    (axes,) = plot_fit(model, X, FRAME.y).axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [*"abc"]
    assert axes.get_xlabel() == "day"
    assert isinstance(axes.xaxis.get_major_formatter(), ConciseDateFormatter)
    for line, kind in zip(axes.lines, "abc", strict=True):
        new = pd.DataFrame({"kind": kind, "day": pd.to_datetime(line.get_xdata(), unit="D")})
        assert_allclose(line.get_ydata(), model.predict(new))
