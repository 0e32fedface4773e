"""Classifying many rows needs little memory, and gives what the scores of all the rows give."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from accel.models import LeastSquaresClassifier, LogisticRegression, NaiveBayes

X = np.random.default_rng(0).standard_normal((60_000, 2))
LABELS = np.array([f"class {k}" for k in range(200)]).repeat(5)


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("ACCEL_THREADS", "1")


@pytest.fixture(scope="module")
def model():
    return LogisticRegression().fit(X[:1000], LABELS)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_the_scores_of_all_rows_are_never_held_beside_the_result(model, method):
    tracemalloc.start()
    result = getattr(model, method)(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < len(X) * 200 * 8 / 4


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        lambda x: pd.DataFrame(x, index=-np.arange(len(x))),
        lambda x: pytest.importorskip("polars").DataFrame(x),
    ],
    ids=["array", "pandas", "polars"],
)
def test_labels_are_those_of_the_highest_scores(model, form):
    expected = model.classes_[(X @ model.coef_.T + model.intercept_).argmax(axis=1)]
    assert_array_equal(model.predict(form(X)), expected)


@pytest.mark.parametrize("kind", [LeastSquaresClassifier, NaiveBayes])
def test_a_late_bad_row_is_named_by_its_place_in_the_whole(kind):
    spoiled = X[:20_000].copy()
    spoiled[19_001, 1] = np.inf
    with pytest.raises(ValueError, match="row 19001"):
        kind().fit(X[:1000], LABELS).predict(spoiled)
