import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition

import accel
from accel.models import PCA, Stream
from tests.sklearn_checks import run_checks

ARRAYS = "components_ mean_ explained_variance_ explained_variance_ratio_ singular_values_"


def cloud(count=200, width=6, seed=0):
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.standard_normal((width, width)))[0]
    return (rng.standard_normal((count, width)) * np.geomspace(5, 0.2, width)) @ turn + 3


def reference(X, *args, **options):
    return decomposition.PCA(*args, svd_solver="full", **options).fit(X)


@pytest.mark.parametrize("shape", [(200, 6), (20, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize("whiten", [False, True])
def test_equals_scikit_learn(xp, shape, whiten):
    X = cloud(*shape)
    ours, theirs = PCA(4, whiten=whiten), reference(X, 4, whiten=whiten)
    scores = ours.fit_transform(xp.asarray(X))
    for name in ARRAYS.split():
        assert_allclose(xp.numpy(getattr(ours, name)), getattr(theirs, name), atol=1e-10)
    assert ours.noise_variance_ == pytest.approx(theirs.noise_variance_)
    assert_allclose(xp.numpy(scores), theirs.transform(X), atol=1e-10)
    back = theirs.inverse_transform(theirs.transform(X))
    assert_allclose(xp.numpy(ours.inverse_transform(scores)), back, atol=1e-10)


@given(st.integers(2, 30), st.integers(1, 12), st.floats(0.05, 0.99))
def test_a_share_of_the_variance(count, width, share):
    X = cloud(count, width)
    assert PCA(share).fit(X).n_components_ == reference(X, share).n_components_


@pytest.mark.parametrize("shape", [(5, 9), (20, 300), (1, 300), (1, 2)], ids=str)
@pytest.mark.parametrize("copies", [1, 2])
def test_empty_axes_are_orthonormal_and_not_blown_up(shape, copies):
    X = np.tile(cloud(*shape), (copies, 1))
    model = PCA(whiten=True).fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(X.shape)), atol=1e-10)
    scores = model.transform(X)
    assert_allclose(scores[:, shape[0] - 1 :], 0, atol=1e-9)
    assert_allclose(model.inverse_transform(scores), X, atol=1e-9)


@pytest.mark.parametrize("shape", [(200, 6), (20, 300)], ids=["tall", "wide"])
def test_weights_count_rows(shape):
    X, weights = cloud(*shape), np.arange(shape[0]) % 3
    ours, theirs = PCA(4).fit(X, sample_weight=weights), reference(X.repeat(weights, 0), 4)
    for name in ARRAYS.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)
    shares = PCA(4).fit(X, sample_weight=1 / len(X))
    assert_allclose(shares.explained_variance_, reference(X, 4).explained_variance_)


def test_a_large_offset_costs_no_digits(xp):
    X = cloud() + 1e9
    model, theirs = PCA().fit(xp.asarray(X)), reference(X - 1e9)
    assert_allclose(xp.numpy(model.explained_variance_), theirs.explained_variance_, rtol=1e-12)
    assert_allclose(xp.numpy(model.transform(xp.asarray(X))), theirs.transform(X - 1e9), atol=1e-11)


def test_columns_of_very_different_size():
    X = cloud() * [1, 1e9, 1e-3, 1, 1e4, 2]
    model, theirs = PCA(whiten=True).fit(X), reference(X[:, [1, 4, 5, 0, 3, 2]])
    assert_allclose(model.explained_variance_, theirs.explained_variance_, rtol=1e-6)
    assert_allclose(np.cov(model.transform(X).T), np.eye(6), atol=1e-6)


@pytest.mark.parametrize("stretch", [1, 1e4])
def test_float32(stretch):
    X = cloud(600, 256)
    X = (X + stretch * X[:, :1]).astype("float32")
    model = PCA(5).fit(X)
    expected = reference(X.astype("float64"), 5).explained_variance_
    assert_allclose(model.explained_variance_, expected, rtol=1e-5)
    assert model.transform(X).dtype == "float32"


@given(st.integers(0, 999), st.lists(st.integers(1, 199), min_size=1, max_size=6, unique=True))
def test_pieces_equal_one_fit(seed, cuts):
    X = cloud(seed=seed) + 1e9 + np.linspace(0, 40, 200)[:, None]
    model, whole = PCA(3), PCA(3).fit(X)
    for piece in np.split(X, sorted(cuts)):
        model.partial_fit(piece)
    assert_allclose(model.explained_variance_, whole.explained_variance_, rtol=1e-10)
    assert_allclose(model.transform(X), whole.transform(X), atol=1e-9)
    assert model.n_samples_ == 200


def test_pieces_on_every_backend(xp):
    X = cloud(400)
    model = PCA(4).partial_fit(xp.asarray(X[:200])).partial_fit(xp.asarray(X[200:]))
    assert_allclose(xp.numpy(model.components_), reference(X, 4).components_, atol=1e-10)


def test_a_stream_of_short_wide_pieces():
    X = cloud(20, 300)
    model = PCA(4).fit(Stream(lambda: np.split(X, 4)))
    assert_allclose(model.components_, reference(X, 4).components_, atol=1e-10)


def test_a_refused_piece_changes_nothing():
    X = cloud()
    model = PCA(2).partial_fit(X)
    before = model.transform(X)
    for bad in (X * np.nan, X[:, :3]):
        with pytest.raises(ValueError, match=r"NaN|features"):
            model.partial_fit(bad)
    assert_array_equal(model.transform(X), before)


def test_traced_and_saved(tmp_path):
    jax = pytest.importorskip("jax")
    X = cloud()
    accel.save(PCA(3).fit(X), tmp_path / "model")
    scores = jax.jit(accel.load(tmp_path / "model").transform)(X)
    assert_allclose(scores, reference(X, 3).transform(X), atol=1e-4)


def test_bad_input():
    for wanted in (0, 7, 1.0, -1, "mle"):
        with pytest.raises(ValueError, match="from 1 to 6"):
            PCA(wanted).fit(cloud())
    with pytest.raises(ValueError, match="each of the 2 components"):
        PCA(2).fit(cloud()).inverse_transform(cloud())
    with pytest.raises(ValueError, match="NaN at row 0"):
        PCA().fit(cloud(20, 300) * np.nan)
    with pytest.raises(ValueError, match="start a new model"):
        PCA().fit(cloud(20, 300)).partial_fit(cloud(20, 300))
    with pytest.raises(ValueError, match="the limit is"):
        PCA().partial_fit(np.zeros((2, 20_000)))


def test_scikit_learn_conventions():
    run_checks(PCA(1))


def test_a_wide_result_needs_little_memory_beside_itself(monkeypatch):
    monkeypatch.setenv("ACCEL_THREADS", "2")
    model = PCA(40).fit(cloud(300, 200))
    scores = np.ones((30_000, 40))
    tracemalloc.start()
    restored = model.inverse_transform(scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * restored.nbytes
