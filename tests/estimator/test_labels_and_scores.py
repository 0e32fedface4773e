"""Labels of every kind give the model that plain codes give, and `score` equals scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from accel.models import LinearRegression, NaiveBayes

RNG = np.random.default_rng(0)
X = RNG.standard_normal((9001, 2))
CODES = (X[:, 0] > 0).astype("uint8")


def assert_class_means(model, labels):
    assert_array_equal(model.classes_, np.unique(labels))
    assert_allclose(model.theta_, [X[labels == c].mean(axis=0) for c in model.classes_], atol=1e-12)


@given(
    st.lists(
        st.integers(-3, 5) | st.integers(-(2**62), 2**62), min_size=2, max_size=4, unique=True
    ),
    st.integers(0, len(X) - 1),
)
def test_whole_number_labels_with_one_that_is_rare(values, row):
    labels = np.resize(values[1:], len(X))
    labels[row] = values[0]
    assert_class_means(NaiveBayes().fit(X, labels), labels)


@pytest.mark.parametrize("labels", [CODES, CODES > 0, CODES + 1], ids=["codes", "bool", "from 1"])
def test_labels_in_every_place(xp, labels):
    model = NaiveBayes().fit(xp.asarray(X), xp.asarray(labels))
    assert_allclose(xp.numpy(model.theta_), [X[k == CODES].mean(axis=0) for k in (0, 1)])


def test_a_mask_whose_true_is_stored_as_255():
    assert_class_means(NaiveBayes().fit(X, (CODES * 255).view(bool)), CODES > 0)


def test_classes_given_as_objects():
    model = NaiveBayes().partial_fit(X, CODES, classes=np.array([1, 0], object))
    assert_class_means(model, CODES)


def test_huge_neighbouring_categories_are_refused():
    with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
        NaiveBayes(discrete=[0]).fit(np.array([[2**64 - 1], [2**64 - 2]], "uint64"), [0, 1])


@pytest.mark.parametrize("heaviest", [None, 3.0, 1e20])
def test_r_squared(xp, heaviest):
    y, weights = 100 + X + np.sin(X[::-1]), np.ones(len(X))
    weights[3] = heaviest or 1
    weights = None if heaviest is None else weights
    model = LinearRegression().fit(X, y)
    expected = r2_score(y, model.predict(X), sample_weight=weights)
    assert model.score(xp.asarray(X), xp.asarray(y), weights) == pytest.approx(expected, rel=1e-9)
