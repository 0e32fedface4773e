"""Data frames with text, truth values, categories and times."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

import accel
from accel import models, plots
from accel.models import LinearRegression, NaiveBayes, Stream
from accel.numerics.polynomials import Terms

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "area": RNG.uniform(30, 90, 60),
        "town": RNG.choice(["Ely", "Ayr", "Rye"], 60),
        "lift": RNG.random(60) < 0.5,
        "size": pd.Categorical(
            RNG.choice(["S", "M", "L"], 60), ["S", "M", "L", "XL"], ordered=True
        ),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 900, 60), "D"),
        "wait": pd.to_timedelta(RNG.integers(0, 900, 60), "h"),
    }
)
NUMBERS = FRAME.assign(
    size=FRAME["size"].cat.remove_unused_categories(),
    sold=(FRAME.sold - pd.Timestamp(0)).dt.days,
    wait=FRAME.wait.dt.total_seconds() / 86400,
)
Y = (
    FRAME.area.to_numpy()
    + 5 * (FRAME.town == "Rye").to_numpy()
    + NUMBERS.sold.to_numpy() / 50
    + RNG.normal(size=60)
)
TERMS = ["area", "town=Ely", "town=Rye", "lift=True", "size=M", "size=L", "sold", "wait"]
FORMULA = "y ~ area + town + lift + size + sold + wait"
ORDER = [6, 1, 2, 3, 4, 5, 7, 8]  # patsy puts categories first
SIZES = pl.Enum(["S", "M", "L", "XL"])
FORMS = {
    "pandas": lambda frame: frame,
    "pandas in seconds": lambda frame: frame.astype(
        {"sold": "M8[s]", "wait": "m8[s]", "town": object}
    ),
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": lambda frame: pl.from_pandas(frame).cast({"size": SIZES, "sold": pl.Date}),
    "arrow": lambda frame: pa.table(frame),
    "objects": lambda frame: frame.to_numpy(),
    "rows": lambda frame: frame.to_numpy().tolist(),
}


@pytest.mark.parametrize("query", FORMS)
@pytest.mark.parametrize("training", ["pandas", "nullable", "polars"])
def test_any_library_gives_statsmodels_fit(training, query):
    model = LinearRegression().fit(FORMS[training](FRAME), Y)
    theirs = smf.ols(FORMULA, NUMBERS.assign(y=Y)).fit()
    assert (model.terms(), model.n_features_in_) == (TERMS, 6)
    assert_allclose(model.coef_, theirs.params.iloc[ORDER], rtol=1e-8)
    assert_allclose(model.predict(FORMS[query](FRAME[5:8])), theirs.fittedvalues[5:8])


@pytest.mark.filterwarnings("ignore:the fit has not converged")
@pytest.mark.parametrize(
    "model",
    [
        models.BayesianRegression(degree=2),
        models.LeastSquaresClassifier(alpha="auto"),
        models.LogisticRegression(),
        models.MLPRegressor(3, max_iter=3, random_state=0),
        models.NaiveBayes(),
        models.PCA(2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_model_saves_its_encoding(model, cli, tmp_path):
    y = np.median(Y) < Y if hasattr(model, "_class_scores") else Y
    accel.save(model.fit(FRAME.drop(columns=["sold", "wait"]), y), tmp_path / "model")
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    assert len(cli("predict", tmp_path / "model", tmp_path / "new.csv").stdout.splitlines()) == 61
    accel.save(model.fit(FRAME, y), tmp_path / "model")
    loaded, method = (
        accel.load(tmp_path / "model"),
        "predict" if hasattr(model, "predict") else "transform",
    )
    assert_allclose(getattr(loaded, method)(FORMS["polars"](FRAME)), getattr(model, method)(FRAME))
    if method == "predict":
        assert plots.plot_fit(loaded, FRAME, y).axes


def test_naive_bayes_counts_categories():
    labels = np.median(Y) < Y
    model = NaiveBayes().fit(FRAME, labels)
    assert (list(model.categories_), model.gaussian_columns_.tolist()) == ([1, 2, 3], [0, 4, 5])
    alike = NaiveBayes(discrete=[1, 2, 3]).fit(NUMBERS.to_numpy(), labels)
    assert_allclose(model.predict_proba(pa.table(FRAME)), alike.predict_proba(NUMBERS.to_numpy()))
    with pytest.raises(accel.InputError, match=r"'sold'.* holds numbers, but fit saw dates"):
        model.predict(FRAME.assign(sold=1.0))


def test_indicators_are_neither_squared_nor_multiplied_together():
    frame = FRAME[["area", "town"]]
    model = LinearRegression(degree=2, interactions=True).fit(frame, Y)
    assert model.terms() == [
        "area",
        "area²",
        "town=Ely",
        "town=Rye",
        "area·town=Ely",
        "area·town=Rye",
    ]
    theirs = smf.ols("y ~ area * town + I(area**2)", frame.assign(y=Y)).fit()
    assert_allclose(model.predict_interval(frame)[0], theirs.get_prediction().conf_int(True)[:, 0])
    assert LinearRegression(degree="auto").fit(frame, Y).degree_ == 1


@given(st.integers(1, 4), st.booleans(), st.sampled_from([(), ((0, 2),), ((1, 2), (2, 5))]))
def test_the_terms_are_counted_rightly(degree, interactions, runs):
    terms = Terms(5, degree, interactions, runs)
    powers = PolynomialFeatures(
        max(degree, 1 + interactions), interaction_only=degree == 1, include_bias=False
    )
    expected = [
        p
        for p in powers.fit(np.eye(5)).powers_
        if all(p[a:b].sum() < 2 for a, b in runs) and (interactions or np.count_nonzero(p) == 1)
    ]
    assert terms.size == len(terms.monomials()) == len(expected)


def test_with_no_intercept_one_column_keeps_every_category():
    model = LinearRegression(fit_intercept=False).fit(FRAME[["town"]], Y)
    assert_allclose(model.coef_, pd.Series(Y).groupby(FRAME.town).mean())


def test_streams_and_partial_fit():
    ordered, expected = FRAME.assign(y=Y).sort_values("town"), LinearRegression().fit(FRAME, Y)
    pieces = [(part.drop(columns="y"), part.y) for part in (ordered[:15], ordered[15:])]
    assert_allclose(LinearRegression().fit(Stream(lambda: pieces)).coef_, expected.coef_)
    model = LinearRegression(alpha=1e-9).partial_fit(*pieces[0])
    with pytest.raises(accel.InputError, match=r"'town' of X is 'Ely', which fit never saw"):
        model.partial_fit(*pieces[1])
    model, towns = (
        LinearRegression(alpha=1e-6),
        {"town": pd.CategoricalDtype(["Ayr", "Ely", "Rye"])},
    )
    for inputs, y in pieces:
        model.partial_fit(inputs.astype(towns), y)
    assert_allclose(model.predict(FRAME), expected.predict(FRAME), rtol=1e-6)


def test_periods_are_in_days():
    times = pd.Series(pd.date_range("2024-03-01", periods=300, freq="5h", tz="Europe/London"))
    y = np.sin(2 * np.pi * np.arange(300) * 5 / 24 / 7)
    naive = times.dt.tz_convert(None).to_numpy()
    for x in (
        times,
        pl.from_pandas(times),
        naive,
        naive.astype("M8[h]"),
        naive.astype("M8[us]").tolist(),
    ):
        model = models.SinusoidalRegression().fit(x, y)
        assert_allclose(model.periods_, 7)
        assert_allclose(model.predict(x), y, atol=1e-8)
    zoned = models.SinusoidalRegression().fit(times, y)
    assert_allclose(zoned.predict(times.dt.tz_convert("Asia/Tokyo")), y, atol=1e-8)
    with pytest.raises(accel.InputError, match="dates with no time zone, but fit saw dates with a"):
        zoned.predict(naive)
    months = np.arange("2020-01", "2021-01", dtype="M8[M]")[:, None]
    assert_allclose(
        LinearRegression().fit(months, months[:, 0].astype("M8[D]").astype(int)).coef_, 1
    )


def test_what_would_fit_wrongly_is_refused():
    model, digits = LinearRegression().fit(FRAME, Y), [str(k % 30) for k in range(59)]
    for call, message in [
        (lambda: model.predict(FRAME.assign(town="Oz")), "'Oz', which fit never saw"),
        (lambda: model.predict(FRAME.assign(town=None)), "missing value at row 0, column 'town'"),
        (lambda: model.predict(NUMBERS), "'sold' of X holds numbers"),
        (lambda: model.predict(FRAME[FRAME.columns[::-1]]), "same order"),
        (lambda: model.predict(np.ones((2, 8))), "need rows of area, town"),
        (lambda: model.fit(FRAME.assign(sold=FRAME.sold.shift()), Y), "row 0, column 'sold'"),
        (
            lambda: model.fit(FRAME.assign(name=[f"n{k}" for k in range(60)]), Y),
            "60 different values",
        ),
        (lambda: model.fit(FRAME.assign(power=[*digits, "?"]), Y), r"apart from '\?'"),
        (
            lambda: model.fit(FRAME.assign(odd=[datetime.date.min, "x"] * 30), Y),
            "'odd'.* date and str",
        ),
    ]:
        with pytest.raises(accel.InputError, match=message):
            call()
    assert model.fit(pd.DataFrame({"x": ["1.5", "2", "4"]}), [3, 4, 8]).coef_ == pytest.approx(2)
