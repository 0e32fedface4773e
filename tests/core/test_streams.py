"""partial_fit, streams and Dask arrays give what one fit in memory gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel
from accel import features, models
from accel.backends.dask.cluster import connect
from accel.models import AccuracyWarning, LeastSquaresClassifier, LinearRegression, Stream

da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
Client, LocalCluster = distributed.Client, distributed.LocalCluster


def drifting(count=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 3)) * [1, 1e3, 1e-3] + [1e6, -5e4, 0]
    X[:, 0] += np.linspace(0, 50, count)
    return X, X @ [2, 0.003, 900] + rng.normal(size=count), rng.random(count)


def assert_same(model, whole, attribute="coef_"):
    np.testing.assert_allclose(
        accel.to_numpy(getattr(model, attribute)), getattr(whole, attribute), rtol=1e-9
    )


def pieces_of(*arrays, size=97):
    return lambda: (tuple(x[k : k + size] for x in arrays) for k in range(0, len(arrays[0]), size))


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", processes=True, **options) as cluster:
        yield cluster


def test_partial_fit(xp):
    X, y, w = drifting()
    model = LinearRegression()
    for piece in pieces_of(X, y, w, size=200)():
        model.partial_fit(*map(xp.asarray, piece))
    whole = LinearRegression().fit(X, y, w)
    for attribute in ("coef_", "r2_", "coef_stderr_"):
        assert_same(model, whole, attribute)


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 2]))
def test_partial_fit_in_any_order_and_size(seed, degree):
    X, y, _ = drifting()
    rng = np.random.default_rng(seed)
    parts = np.split(np.arange(len(X)), np.sort(rng.choice(np.arange(1, len(X)), 8, replace=False)))
    model = LinearRegression(degree=degree)
    for k in rng.permutation(len(parts)):
        model.partial_fit(X[parts[k]], y[parts[k]])
    whole = LinearRegression(degree=degree).fit(X, y)
    np.testing.assert_allclose(model.predict(X), whole.predict(X), rtol=0, atol=1e-9 * y.std())
    np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-9 if degree == 1 else 1e-6)


def test_a_refused_piece_changes_nothing():
    X, y, _ = drifting()
    model = LinearRegression().partial_fit(X[:300], y[:300])
    for bad in ((X[:5] * np.nan, y[:5]), (X[:5, :2], y[:5]), (X[:5], X[:5])):
        with pytest.raises(ValueError, match=r"NaN|features|targets"):
            model.partial_fit(*bad)
    assert_same(model.partial_fit(X[300:], y[300:]), LinearRegression().fit(X, y))


def test_partial_fit_says_when_statistics_cannot_settle_it():
    x = np.linspace(0, 1, 50)
    with pytest.warns(AccuracyWarning, match="collinear"):
        LinearRegression().partial_fit(np.c_[x, x + 1e-9 * np.sin(9 * x)], x)


def test_partial_fit_of_classes():
    X, y, _ = drifting()
    labels = np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.3, 0.6]))]
    model = LeastSquaresClassifier()
    for piece in pieces_of(X, labels)():
        model.partial_fit(*piece, classes=["top", "mid", "low"])
    assert_same(model, LeastSquaresClassifier().fit(X, labels))
    with pytest.raises(ValueError, match=r"'new'.*not among the classes"):
        model.partial_fit(X[:1], ["new"])


def test_a_stream_is_read_again_to_refine():
    x = np.arange(2000.0)[:, None] / 100
    y = sum(x[:, 0] ** k for k in range(7))
    model = LinearRegression(degree=6).fit(Stream(pieces_of(x, y)))
    assert_same(model, LinearRegression(degree=6).fit(x, y))


def test_bad_streams():
    X, y, _ = drifting()
    once = pieces_of(X, y)()
    with pytest.raises(TypeError, match="afresh"):
        Stream(once)
    with pytest.raises(ValueError, match="afresh"):
        LinearRegression().fit(Stream(lambda: once))
    with pytest.raises(ValueError, match="no rows"):
        LinearRegression().fit(Stream(list))
    with pytest.raises(ValueError, match="in memory"):
        LinearRegression(solver="gradient", batch_size=8).fit(Stream(pieces_of(X, y)))
    X[431, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 431, column 2"):
        LinearRegression().fit(Stream(pieces_of(X, y)))


def test_memory_mapped_rows(tmp_path):
    X, y, _ = drifting(200_000)
    np.save(tmp_path / "X.npy", X)
    model = LinearRegression().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_same(model, LinearRegression().fit(X, y))


@pytest.mark.parametrize(
    ("name", "attribute", "method"),
    [
        ("LinearRegression", "coef_", "predict"),
        ("BayesianRegression", "coef_", "predict"),
        ("LeastSquaresClassifier", "coef_", "predict"),
        ("NaiveBayes", "classes_", "predict_proba"),
        ("PCA", "explained_variance_", "transform"),
    ],
)
def test_estimators_on_a_cluster(cluster, name, attribute, method):
    X, y, w = drifting()
    X[:, 2] *= 1e3
    w[:150] = 0  # a whole block
    if name in ("LeastSquaresClassifier", "NaiveBayes"):
        y = (y > np.median(y)).astype(int)
    make, lazy = getattr(models, name), da.from_array(X, chunks=(37, 2))
    whole = make().fit(X, y, sample_weight=w)
    with Client(cluster) as client:
        model = make().fit(lazy, da.from_array(y, chunks=250), sample_weight=w)
        result = getattr(model, method)(lazy)
        assert isinstance(result, da.Array)
        np.testing.assert_allclose(
            result.compute(), getattr(whole, method)(X), rtol=1e-9, atol=1e-8
        )
        streamed = make().fit(Stream(pieces_of(X, y, w), client))
    assert_same(model, whole, attribute)
    assert_same(streamed, whole, attribute)


def test_each_worker_uses_its_own_backend(cluster):
    def choose(name):
        import os

        os.environ["ACCEL_BACKEND"] = name

    X, y, _ = drifting()
    with Client(cluster) as client:
        client.run(choose, "no-such-backend")
        try:
            with pytest.raises(accel.BackendError, match="no-such-backend"):
                LinearRegression().fit(da.from_array(X, chunks=200), y)
        finally:
            client.run(choose, "numpy")


def test_features_on_a_cluster(cluster, mnist):
    images = mnist.test_images[:40]
    lazy = da.from_array(images, chunks=(16, 14, 28))
    with Client(cluster):
        for feature in (features.hog, features.deskew, features.raw_moments, features.arc_length):
            result = feature(lazy)
            assert isinstance(result, da.Array)
            assert (result.shape, result.dtype) == (feature(images).shape, feature(images).dtype)
            np.testing.assert_allclose(result.compute(), feature(images), rtol=1e-5, atol=1e-4)


def test_dask_colour_and_early_errors():
    images = np.random.default_rng(0).random((5, 3, 24, 24))
    lazy = da.from_array(images, chunks=2)
    np.testing.assert_allclose(
        features.hog(lazy, channel_axis=1), features.hog(images, channel_axis=1)
    )
    with pytest.raises(ValueError, match="block_norm"):
        features.hog(lazy, block_norm="L3")


def test_dask_blocks_of_unknown_size():
    X, y, w = drifting()
    keep = da.from_array(w > 0.5, chunks=100)
    model = LinearRegression().fit(
        da.from_array(X, chunks=100)[keep], da.from_array(y, chunks=100)[keep]
    )
    assert_same(model, LinearRegression().fit(X[w > 0.5], y[w > 0.5]))


def test_connect(cluster):
    with connect(cluster.scheduler_address) as client:
        assert len(client.nthreads()) == 2
    with pytest.raises(accel.BackendError, match="no Dask scheduler"), connect("nonsense://"):
        pass


def test_a_stream_outlasts_a_worker():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 3)), rng.normal(size=1200)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", protocol="tcp", processes=False, **options) as two,
        Client(two) as client,
    ):

        def pieces():
            for k in range(12):
                if k == 6:  # with no chance to hand over what it holds
                    client.sync(
                        two.scheduler.remove_worker, two.workers[0].address, stimulus_id="x"
                    )
                yield X[k::12], y[k::12]

        model = models.LinearRegression().fit(Stream(pieces, client))
    np.testing.assert_allclose(model.coef_, models.LinearRegression().fit(X, y).coef_)
