import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.naive_bayes import CategoricalNB
from sklearn.preprocessing import KBinsDiscretizer

import accel
from accel.models import NaiveBayes, NotFittedError, Stream
from tests.sklearn_checks import run_checks

EDGES = [-3.0, -0.5, 0.0, 1.0, 4.0]
MIXED = {"discrete": [2], "bins": {3: EDGES}}


def table(seed=0, count=300):
    """Two Gaussian columns, one of categories and one to bin."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    X = rng.standard_normal((count, 4)) * (1 + y[:, None] / 2) + y[:, None]
    X[:, 2] = np.array([-7, 0.5, 3, 10, 11])[rng.integers(3, size=count) + y]
    return X, y


def textbook(X, y, query, gaussian=(0, 1), discrete=(2,), binned=(3,)):
    """One class and one column at a time."""
    X, query = X.astype("float64"), query.astype("float64")
    for values in (X, query):
        for k in binned:
            values[:, k] = np.digitize(values[:, k], EDGES[1:-1]) + 0 * values[:, k]
    logs = np.zeros((len(query), y.max() + 1)) + np.log(np.bincount(y))
    for c in range(y.max() + 1):
        for k in gaussian:
            own = X[y == c, k]
            logs[:, c] += np.nan_to_num(
                norm.logpdf(query[:, k], np.nanmean(own), np.nanstd(own, ddof=1))
            )
        for k in (*discrete, *binned):
            kinds = range(len(EDGES) - 1) if k in binned else np.unique(X[~np.isnan(X[:, k]), k])
            counts = np.array([(X[y == c, k] == kind).sum() + 1 for kind in kinds])
            logs[:, c] += (query[:, k, None] == np.array(kinds)) @ np.log(counts / counts.sum())
    return softmax(logs, axis=1)


def proba(xp, X, y, query, **options):
    model = NaiveBayes(**options).fit(xp.asarray(X, "float64"), xp.asarray(y))
    return xp.numpy(model.predict_proba(xp.asarray(query, "float64")))


def test_mixed_columns_with_missing_values(xp):
    (X, y), query = table(), table(1)[0]
    for values in (X, query):
        values[100:][np.random.default_rng(2).random((200, 4)) < 0.1] = np.nan
    query[0, 2:] = 99
    expected = textbook(X, y, query)
    model = NaiveBayes(**MIXED).fit(xp.asarray(X), xp.asarray(y))
    assert_allclose(xp.numpy(model.predict_proba(xp.asarray(query))), expected, atol=1e-12)
    assert_array_equal(xp.numpy(model.predict(xp.asarray(query))), expected.argmax(1))
    assert_allclose(xp.numpy(model.theta_)[1], np.nanmean(X[y == 1, :2], axis=0))
    assert_allclose(xp.numpy(model.var_)[1], np.nanvar(X[y == 1, :2], axis=0, ddof=1))
    assert_array_equal(xp.numpy(model.class_count_), [100, 100, 100])


def test_constant_columns_give_the_priors(xp):
    result = proba(xp, np.ones((4, 2)), [0, 0, 0, 1], [[1, 1], [5, -1e9]])
    assert_allclose(result, [[0.75, 0.25]] * 2)


def test_the_floor_comes_from_each_column(xp):
    X = [[0, -1e6], [0.1, 1e6], [1, -1e6], [1.1, 1e6]]
    assert_allclose(proba(xp, X, [0, 0, 1, 1], [[0.05, 0]]), [[1, 0]], atol=1e-9)


def test_an_unseen_category_gives_the_priors(xp):
    assert_allclose(
        proba(xp, [[0], [0], [1], [1]], [0, 0, 0, 1], [[2]], discrete=[0]), [[0.75, 0.25]]
    )


def test_continuous_beside_discrete(xp):
    X, y = np.transpose([[-1, 0, 1, 1, 3], [0, 0, 1, 1, 1]]), [0, 0, 0, 1, 1]
    result = proba(xp, X, y, [[1, 1], [np.nan, 1], [np.nan, np.nan]], discrete=[1])
    assert_allclose(result[:, 0], [0.4684, 0.24 / 0.54, 0.6], atol=5e-5)


def test_a_distant_class_costs_the_others_no_digits(xp):
    X, y = table()
    X = X[:, :2] + 1e9 + np.where(y == 0, 1e8, 0)[:, None] * [1, 0]
    expected = textbook(X - 1e9, y, X - 1e9, discrete=(), binned=())
    assert_allclose(proba(xp, X, y, X), expected, atol=1e-6)
    assert_allclose(NaiveBayes().fit(X, y).var_[0], (X[y == 0] - X[0]).var(0, ddof=1), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_input_types_and_many_blocks(dtype):
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = (rng.integers(200, 250, (3000, 100)) + y[:, None]).astype(dtype)
    expected = textbook(X, y, X, range(1, 100), [0], ())
    assert_allclose(NaiveBayes(discrete=[0]).fit(X, y).predict_proba(X), expected, atol=1e-10)


@given(st.integers(0, 999), st.integers(1, 40), st.floats(0.1, 3))
def test_categories_equal_scikit_learn(seed, kinds, alpha):
    rng = np.random.default_rng(seed)
    X = np.stack([rng.permutation(60) % k for k in (kinds, 2, 7)], axis=1)
    y, weights = rng.integers(3, size=60), rng.random(60) + 0.1
    ours = NaiveBayes(discrete=[True] * 3, alpha=alpha).fit(X, y, weights)
    theirs = CategoricalNB(alpha=alpha).fit(X, y, weights)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-10)


def test_a_number_of_bins_gives_quantiles():
    X, y = table()
    cutter = KBinsDiscretizer(5, encode="ordinal", quantile_method="averaged_inverted_cdf")
    codes, model = cutter.fit_transform(X[:, :2]), NaiveBayes(bins=5).fit(X[:, :2], y)
    assert_allclose(model.bin_edges_[1], cutter.bin_edges_[1])
    assert_allclose(
        model.predict_proba(X[:, :2]), CategoricalNB().fit(codes, y).predict_proba(codes)
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_dominant_value_gets_its_own_bin(sign):
    X, y = sign * np.append(np.zeros(95), np.arange(1, 6))[:, None], np.arange(100) >= 95
    assert NaiveBayes(bins=4).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [2], [9]], [0, 0, 0, 1]),  # a class of one
        ([[0], [9]], [0, 1]),  # only classes of one
        ([[0], [0], [9], [9]], [0, 0, 1, 1]),  # no spread within a class
        ([[0, np.nan], [1, np.nan], [8, 1], [9, 2]], [0, 0, 1, 1]),  # a class with no values
        ([[0, np.nan], [1, np.nan], [8, np.nan], [9, np.nan]], [0, 0, 1, 1]),
        ([[0], [1e-100], [8e-100], [9e-100]], [0, 0, 1, 1]),
    ],
)
def test_degenerate_classes_are_sound(X, y):
    model = NaiveBayes().fit(X, y)
    result = model.predict_proba(np.vstack([X, np.full(len(X[0]), 1e6)]))
    assert_allclose(result.sum(axis=1), 1)
    assert_array_equal(model.predict(X), y)


def test_priors():
    X, y = np.ones((4, 1)), ["b", "b", "b", "a"]
    for prior, first in (("flat", 0.5), ([1, 4], 0.2), ({"b": 0.1, "a": 0.9}, 0.9), ([0, 1], 0)):
        assert_allclose(NaiveBayes(prior=prior).fit(X, y).predict_proba(X)[0], [first, 1 - first])


def test_weights_count_rows(xp):
    X, y = table()
    weights = np.random.default_rng(0).integers(3, size=300)
    X[weights == 0, 2] = 55
    model = NaiveBayes(**MIXED).fit(xp.asarray(X), xp.asarray(y), xp.asarray(weights))
    expected = textbook(X.repeat(weights, 0), y.repeat(weights), X)
    assert_allclose(xp.numpy(model.predict_proba(xp.asarray(X))), expected, atol=1e-12)


def test_weights_that_sum_to_one():
    X, y = table()
    assert_allclose(NaiveBayes().fit(X, y, np.full(300, 1 / 300)).var_, NaiveBayes().fit(X, y).var_)


@pytest.mark.parametrize("kind", ["list", "objects", "pandas", "nullable", "categorical", "polars"])
def test_text(kind, tmp_path):
    def build(size, colour):
        if kind in ("list", "objects"):
            rows = [list(row) for row in zip(size, colour, strict=True)]
            return rows if kind == "list" else np.array(rows, dtype=object)
        library = pytest.importorskip("polars") if kind == "polars" else pd
        frame = library.DataFrame({"size": size, "colour": colour})
        if kind == "categorical":
            return frame.astype({"colour": "category"})
        return frame.convert_dtypes() if kind == "nullable" else frame

    X = build([-1.0, 0.0, 1.0, 1.0, 3.0], ["red", "red", "blue", "blue", "blue"])
    model = NaiveBayes(discrete=[1 if kind in ("list", "objects") else "colour"])
    accel.save(model.fit(X, list("nnnyy")), tmp_path / "model")
    query = build([1.0, None, None, None], ["blue", "blue", "green", None])
    for fitted in (model, accel.load(tmp_path / "model")):
        assert_allclose(fitted.predict_proba(query)[:, 0], [0.4684, 4 / 9, 0.6, 0.6], atol=5e-5)
        assert fitted.predict(query).tolist() == list("yynn")
        assert fitted.categories_[1].tolist() == ["blue", "red"]


def test_numbers_are_not_taken_for_the_codes_of_text():
    model = NaiveBayes(discrete=[0]).fit([["7"], ["7"], ["x"], ["x"]], [0, 0, 1, 1])
    assert_allclose(model.predict_proba(np.array([[1.0], [7.0]]))[:, 0], [0.5, 0.75])


@given(st.integers(0, 999), st.lists(st.integers(1, 299), min_size=1, max_size=6, unique=True))
def test_pieces_equal_one_fit(seed, cuts):
    X, y = table(seed)
    X[:, 0] += 1e9 + np.linspace(0, 50, 300)
    X[::7, 1] = np.nan
    order = np.argsort(y, kind="stable") if seed % 2 else np.arange(300)
    model, whole = NaiveBayes(**MIXED), NaiveBayes(**MIXED).fit(X, y)
    for piece in np.split(order, sorted(cuts)):
        model.partial_fit(X[piece], y[piece], classes=[0, 1, 2])
    assert_allclose(model.var_, whole.var_, rtol=1e-11)
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-9)


def test_pieces_on_every_backend(xp):
    X, y = table(count=600)
    model = NaiveBayes(**MIXED)
    for piece in (slice(300), slice(300, None)):
        model.partial_fit(xp.asarray(X[piece]), xp.asarray(y[piece]))
    result = xp.numpy(model.predict_proba(xp.asarray(X[:300])))
    assert_allclose(result, textbook(X, y, X[:300]), atol=1e-12)


def test_a_stream_equals_one_fit():
    X, y = table()
    stream = Stream(lambda: ((X[y == c], y[y == c]) for c in range(3)))
    assert_allclose(NaiveBayes(**MIXED).fit(stream).predict_proba(X), textbook(X, y, X), atol=1e-12)
    with pytest.raises(ValueError, match="give their edges"):
        NaiveBayes(bins=4).fit(stream)


def test_pieces_bring_new_text():
    X, y = [["m"], ["z"], ["a"], ["m"], ["a"]], [0, 0, 1, 1, 1]
    model = NaiveBayes(discrete=0).partial_fit(X[:2], y[:2], [0, 1]).partial_fit(X[2:], y[2:])
    assert_allclose(model.predict_proba(X), NaiveBayes(discrete=0).fit(X, y).predict_proba(X))


def test_a_refused_piece_changes_nothing():
    X, y = table()
    model = NaiveBayes(**MIXED).partial_fit(X, y)
    before = model.predict_proba(X)
    for bad, labels in ((X * [np.inf, 1, 1, 1], y), (X, y + 1), (X[:, :3], y)):
        with pytest.raises(ValueError, match=r"infinity|not among|features"):
            model.partial_fit(bad, labels)
    with pytest.raises(ValueError, match="cannot change"):
        model.set_params(bins=None).partial_fit(X, y)
    assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(ValueError, match="give their edges"):
        NaiveBayes(bins=4).partial_fit(X, y)


def test_traced_in_float32():
    jax = pytest.importorskip("jax")
    X, y = table()
    X = (X * [1, 1e-24, 1, 1] + [1e5, 0, 0, 0]).astype("float32")
    X[5, 0] = np.nan
    model = NaiveBayes(**MIXED).fit(jax.numpy.asarray(X), y)
    assert_allclose(jax.jit(model.predict_proba)(X), textbook(X, y, X), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discrete": [4]}, "discrete has 4"),
        ({"discrete": [True]}, "mask of 1"),
        ({"bins": {0: 1}}, "bins has 1"),
        ({"bins": {0: [2, 1, 0]}}, "rising edges"),
        ({"bins": {2: 3}, "discrete": [2]}, "only one"),
        ({"prior": "uniform"}, "prior is 'uniform'"),
        ({"prior": [1, 1]}, "each of the classes"),
        ({"prior": {0: 1}}, "each of the classes"),
        ({"alpha": 0}, "alpha is 0"),
        ({"variance_floor": -1}, "variance_floor is -1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        NaiveBayes(**options).fit(*table())


def test_bad_data():
    X, y = table()
    with pytest.raises(NotFittedError):
        NaiveBayes().predict(X)
    with pytest.raises(ValueError, match=r"column 1 of X holds text.*discrete"):
        NaiveBayes().fit([[1, "a"], [2, "b"]], [0, 1])
    with pytest.raises(ValueError, match="as text"):
        NaiveBayes(discrete=[0]).fit([[2**60], [2**60 + 1]], [0, 1])
    for bad in (np.inf, -np.inf, 1e200):
        with pytest.raises(ValueError, match="row 1 of X contains infinity"):
            NaiveBayes().fit(X, y).predict([[0, 0, 0, np.nan], [0, bad, 0, 0]])


def test_scikit_learn_conventions():
    run_checks(NaiveBayes())
