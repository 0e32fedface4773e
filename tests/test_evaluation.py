import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare, hypergeom
from sklearn import metrics

from accel import evaluation


def test_on_every_backend(xp):
    actual, predicted = xp.asarray([0, 0, 1, 2]), xp.asarray([0, 1, 1, 1])
    table = xp.asarray([[0.8, 0.2, 0], [0.4, 0.6, 0], [0, 1, 0], [0.3, 0.5, 0.2]])
    assert evaluation.confusion_matrix(actual, predicted).tolist() == [
        [1, 1, 0],
        [0, 1, 0],
        [0, 1, 0],
    ]
    assert evaluation.accuracy(actual, predicted) == 0.5
    assert evaluation.certainty(actual, table) == pytest.approx(0.6)
    assert_allclose(
        evaluation.information_gain(actual, predicted), np.log([2, 4 / 3, 1]) / np.log(3)
    )
    assert evaluation.subsample(
        actual, predicted, table, draws=9, size=4
    ).certainty == pytest.approx([0.6] * 6)


@given(st.integers(0, 999), st.booleans())
def test_equals_scikit_learn(seed, text):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(list("abcd") if text else [-3, 0, 5, 100])
    actual, predicted = rng.choice(labels, (2, 400))
    for order in (None, labels):
        assert_array_equal(
            evaluation.confusion_matrix(actual, predicted, order),
            metrics.confusion_matrix(actual, predicted, labels=order),
        )
    precision = metrics.precision_score(actual, predicted, labels=labels, average=None)
    share = (actual[:, None] == labels).mean(axis=0)
    gain = evaluation.information_gain(actual, predicted, labels)
    assert_allclose(gain, np.emath.logn(4, precision) - np.emath.logn(4, share), atol=1e-12)


def test_gain_is_finite_without_a_hit():
    assert_allclose(evaluation.information_gain([0, 1], [0, 1]), [1, 1])
    assert_allclose(evaluation.information_gain([0, 1], [1, 0]), [-1, -1])
    assert_allclose(evaluation.information_gain([0, 0], [0, 0], labels=[0, 1]), [0, 0])
    assert_allclose(evaluation.information_gain([0], [0]), [0])


def test_certainty_finds_the_columns():
    table = [[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]]
    assert evaluation.certainty([2, 0], table) == pytest.approx(0.6)
    assert evaluation.certainty(["a", "c"], table, labels=["c", "b", "a"]) == pytest.approx(0.6)
    with pytest.raises(ValueError, match="labels=model"):
        evaluation.certainty(["a", "c"], table)


def test_draws_are_uniform_and_without_replacement():
    # The sum of distinct powers of two names the rows that were drawn.
    means = evaluation.subsample_means([2.0 ** np.arange(20)], draws=20_000, size=2, random_state=0)
    drawn, counts = np.unique(means * 2, return_counts=True)
    assert drawn.tolist() == sorted(2**a + 2**b for a, b in itertools.combinations(range(20), 2))
    assert chisquare(counts).pvalue > 1e-3


def test_the_experiment_follows_the_theory():
    rng = np.random.default_rng(0)
    right, sure = np.arange(10_000) < 9000, rng.beta(5, 1, 10_000)
    table, actual = np.stack([1 - sure, sure], axis=1), np.ones(10_000, int)
    result = evaluation.subsample(actual, right.astype(int), table, random_state=0)
    assert (result.draws, result.size) == (100_000, 1000)
    quartiles = hypergeom(10_000, 9000, 1000).ppf([0.25, 0.5, 0.75]) / 1000
    assert_allclose(result.accuracy[2:5], quartiles)
    assert result.accuracy.mean == pytest.approx(0.9, abs=1e-4)
    error = sure.std(ddof=1) * np.sqrt(0.9 / 1000)
    standard = (np.array(result.certainty) - sure.mean()) / error
    assert_allclose(standard[[0, 2, 3, 4]], [0, -0.6745, 0, 0.6745], atol=0.02)
    assert_allclose(standard[[1, 5]], [-4.4, 4.4], atol=0.8)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (evaluation.accuracy, ([0, 1], [0]), "2 labels but y_pred has 1"),
        (evaluation.accuracy, ([], []), "y_true has shape"),
        (evaluation.accuracy, ([0, 1], ["0", "1"]), "one kind"),
        (evaluation.accuracy, ([0, 1], [0.2, 0.9]), "y_pred must hold classes"),
        (evaluation.confusion_matrix, ([0, 1], [0, 2], [0, 1]), "y_pred has the label 2"),
        (evaluation.confusion_matrix, ([0, 1], [0, 1], ["a"]), "y_true has the label 0"),
        (evaluation.confusion_matrix, ([0], [0], [0, 0]), "twice"),
        (evaluation.confusion_matrix, (np.arange(30_000),) * 2, "the limit is"),
        (evaluation.certainty, ([0], [[2.0, -1.0]]), "outside 0 to 1"),
        (evaluation.certainty, ([0, 1], [0.5, 0.5]), "probabilities has shape"),
        (evaluation.subsample, ([0, 1], [0, 1]), "only 2 rows"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
