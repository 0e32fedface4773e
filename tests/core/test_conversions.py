"""What callers hand over keeps its meaning, or is refused with the reason."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import accel
from accel import features, models
from accel.models import LinearRegression, LogisticRegression, NaiveBayes, Stream

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 4))
Y = X @ [1, 2, 3, 4]
LABELS = (Y > 0).astype("int64")


@pytest.mark.parametrize("fitted", ["float32", "float64"])
@pytest.mark.parametrize("asked", ["float32", "float64", "both"])
def test_a_fraction_is_one_category_in_any_precision(xp, fitted, asked):
    values = np.c_[[0.1, 0.1, 0.2, 0.2, 0.1]]
    model = NaiveBayes(discrete=[0]).fit(xp.asarray(values, fitted), [0, 0, 1, 1, 0])
    query = np.float32([[0.2]]).astype("float64") if asked == "both" else np.array([[0.2]], asked)
    assert xp.numpy(model.predict(xp.asarray(query))).tolist() == [1]
    assert model.partial_fit(xp.asarray(values), [0] * 5).categories_[0].tolist() == [0.1, 0.2]


def test_large_categories_stay_apart_in_float32(xp):
    model = NaiveBayes(discrete=[0]).fit([[2**24], [2**24 + 1]], [0, 1])
    assert xp.numpy(model.predict(xp.asarray([[2**24]], "float32"))).tolist() == [0]


def test_text_categories_in_another_spelling():
    model = NaiveBayes(discrete=[0]).fit([["01"], ["02"]], ["p", "q"])
    assert model.predict([[2], [1]]).tolist() == ["q", "p"]
    with pytest.raises(ValueError, match="none of the categories"):
        model.predict([["red"], ["green"]])


@pytest.mark.parametrize("labels", [["a", "b", "c", 3], [2019, 2020, 2021, 2022], [0, 1, 2, 3]])
def test_columns_in_another_order(labels, tmp_path):
    frame = pd.DataFrame(X, columns=labels)
    model = LinearRegression().fit(frame, Y).partial_fit(X, Y)
    accel.save(model, tmp_path / "model")
    for each in (model, accel.load(tmp_path / "model")):
        np.testing.assert_allclose(each.predict(frame), Y)
        with pytest.raises(ValueError, match="same order"):
            each.predict(frame[labels[::-1]])


def test_a_date_beside_numbers_in_polars():
    model = LinearRegression().fit(pl.DataFrame({"a": X[:, 0], "day": X[:, 1]}), Y)
    with pytest.raises(ValueError, match="Date"):
        model.predict(pl.DataFrame({"a": [1.0], "day": [datetime.date(2024, 1, 1)]}))


def test_messages_name_the_cell():
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": pd.array([1, pd.NA, 3], "Int64")})
    with pytest.raises(ValueError, match="NaN at row 1, column 1"):
        LinearRegression().fit(frame, [1, 2, 3])
    assert NaiveBayes().fit(frame.to_numpy(), [0, 1, 1]).class_count_.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"row 2, column 1 \('b'\)"):
        LinearRegression().fit(frame.fillna(2), [1, 2, 3]).predict(frame.assign(b=["1", "2", "x"]))
    with pytest.raises(ValueError, match=r"reshape\(1, -1\)"):
        LinearRegression().fit(X, Y).predict(X[0])


@pytest.mark.parametrize("kind", [LinearRegression, models.MLPClassifier, features.HOG])
def test_messages_name_no_private_class(kind):
    for call in (lambda: kind(nonsense=1), lambda: kind().fit(), lambda: kind().fit(X, nonsense=1)):
        with pytest.raises(TypeError, match=rf"^{kind.__name__}\."):
            call()


def test_integers_that_float64_would_merge():
    steps = np.arange(40)[:, None]
    with pytest.raises(ValueError, match="subtract"):
        LinearRegression().fit(2**60 + steps, Y)
    assert LinearRegression().fit(2**60 + steps * 10**12, steps[:, 0]).r2_ == pytest.approx(1)


@pytest.mark.parametrize("y", [[1, "a"] * 20, [2**63, 2**63 + 1, -1, 0] * 10])
def test_labels_are_never_converted(y):
    with pytest.raises(ValueError, match=r"one kind|as text"):
        LogisticRegression().fit(X, y)


def test_labels_in_unusual_types(xp, tmp_path):
    words = np.where(LABELS, "yes", "no").astype(np.dtypes.StringDType())
    for y in (LABELS.astype(">i4"), (LABELS + 5).astype(">i8"), words):
        model = LogisticRegression().fit(xp.asarray(X), y)
        accel.save(model, tmp_path / "model")
        assert model.score(xp.asarray(X), y) == accel.load(tmp_path / "model").score(X, y) > 0.9


def test_score_refuses_labels_of_another_kind(xp):
    for fitted, given in ((LABELS, LABELS.astype(str)), (LABELS.astype(str), LABELS)):
        with pytest.raises(ValueError, match="one kind"):
            NaiveBayes().fit(xp.asarray(X), fitted).score(xp.asarray(X), given)
    with pytest.raises(ValueError, match="y contains NaN"):
        LinearRegression().fit(X, Y).score(xp.asarray(X), np.r_[np.nan, Y[1:]])


@pytest.mark.filterwarnings("ignore:the fit has not converged")
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (NaiveBayes(), "theta_"),
        (models.PCA(), "components_"),
        (models.MLPRegressor(max_iter=1), "coefs_"),
    ],
)
def test_fitted_attributes_cannot_be_changed_to_no_effect(model, name, tmp_path):
    accel.save(model.fit(X, LABELS), tmp_path / "model")
    for each in (model, accel.load(tmp_path / "model")):
        with pytest.raises(AttributeError, match="result of fit"):
            setattr(each, name, getattr(each, name))
        with pytest.raises((ValueError, TypeError), match=r"read-only|assignment"):
            getattr(each, name)[0] = 0


def test_new_coefficients_take_effect(xp, tmp_path):
    model = LinearRegression(degree=2).fit(xp.asarray(X[:, :2] + 5), Y)
    model.coef_, model.intercept_ = [1, 0, 0, 2], 3
    model.coef_[2] = -1
    assert model.equation() == "y = 3 + 1(x_1) - 1(x_2) + 2(x_2)²"
    accel.save(model, tmp_path / "model")
    for each in (model, accel.load(tmp_path / "model")):
        np.testing.assert_allclose(xp.numpy(each.predict(xp.asarray([[1.0, 2]]))), [10])
    with pytest.raises(ValueError, match=r"need \(4,\)"):
        model.coef_ = [1, 2]
    logistic = LogisticRegression().fit(X, LABELS)
    logistic.coef_ *= 0
    logistic.intercept_ = 0
    assert (logistic.predict_proba(X) == 0.5).all()


@pytest.mark.parametrize("later", [3, 5])
@pytest.mark.parametrize("kind", [NaiveBayes, models.LeastSquaresClassifier, LogisticRegression])
def test_a_stream_that_changes_its_length(kind, later):
    readings = []

    def pieces():
        readings.append(None)
        for k in range(4 if len(readings) == 1 else later):
            yield np.roll(X, k, axis=0), np.roll(LABELS, k)

    with pytest.raises(ValueError, match="other rows"):
        kind().fit(Stream(pieces))


@pytest.mark.parametrize(
    "model", [LinearRegression(degree=3), models.BayesianRegression(degree=3), LinearRegression()]
)
def test_a_prediction_that_overflows_is_refused(model):
    with pytest.raises(ValueError, match=r"row 1 of X.*overflows"):
        model.fit(X, Y).predict([[0, 0, 0, 0], [-1e308, 1e308, -1e308, 1e308]])
