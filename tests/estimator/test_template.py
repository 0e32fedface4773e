"""What the template gives every model, shown on the k-means of the docs and on accel's own."""

import inspect
import re
import sys
import tracemalloc
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, linear_model
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import accel
from accel import features, models
from accel.digits import DigitClassifier
from accel.estimator.incremental import Incremental
from accel.estimator.transformer import Transformer
from accel.numerics.basis import Basis
from accel.numerics.columns import describe
from accel.numerics.polynomials import Terms

PAGE = Path(__file__).parents[2] / "docs" / "development" / "architecture.md"
SOURCE = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)[1]
example = sys.modules["kmeans_example"] = ModuleType("kmeans_example")
exec(SOURCE, vars(example))

RNG = np.random.default_rng(0)
BLOBS = RNG.normal(size=(300, 2)) + 8 * np.eye(3, 2)[np.arange(300) % 3]
X = RNG.normal(size=(200, 9)) * (RNG.random((200, 9)) < 0.4)
Y = X @ np.arange(9) + RNG.normal(size=200)
LABELS, WEIGHTS = np.digitize(Y, [-3, 3]), RNG.random(200) + 0.1


def test_k_means_is_short():
    assert len(SOURCE.splitlines()) < 50


def test_k_means_runs_everywhere(xp):
    weights = 1 + np.arange(300) % 4
    model = example.KMeans(3).fit(xp.asarray(BLOBS), sample_weight=weights)
    oracle = cluster.KMeans(3, init=model.centres_ + 0.5, tol=0).fit(BLOBS, sample_weight=weights)
    assert_allclose(model.centres_, oracle.cluster_centers_, atol=1e-12)
    assert_array_equal(xp.numpy(model.predict(xp.asarray(BLOBS))), oracle.labels_)


@pytest.mark.parametrize("form", ["stream", "dask", "sparse", "frame"])
def test_k_means_takes_every_form_of_data(form):
    data = {
        "stream": lambda: models.Stream(lambda: iter(np.split(BLOBS, 3))),
        "dask": lambda: pytest.importorskip("dask.array").from_array(BLOBS, chunks=(100, 2)),
        "sparse": lambda: sparse.csc_array(BLOBS),
        "frame": lambda: pd.DataFrame(BLOBS, columns=["a", "b"]),
    }[form]()
    model, expected = example.KMeans(3).fit(data), example.KMeans(3).fit(BLOBS)
    assert_allclose(np.sort(model.centres_, axis=0), np.sort(expected.centres_, axis=0))
    if form != "stream":
        assert_array_equal(accel.to_numpy(model.predict(data)), model.predict(BLOBS))


def test_k_means_refuses_bad_input(xp):
    spoiled = BLOBS.copy()
    spoiled[7, 1] = np.nan
    with pytest.raises(accel.InputError, match="NaN at row 7, column 1"):
        example.KMeans(3).fit(xp.asarray(spoiled))
    with pytest.raises(accel.InputError, match="NaN at row 7, column 1"):
        example.KMeans(3).fit(BLOBS).predict(spoiled)
    with pytest.raises(accel.InputError, match="n_clusters is 0"):
        example.KMeans(0).fit(BLOBS)
    with pytest.raises(models.NotFittedError):
        example.KMeans().predict(BLOBS)


def test_k_means_saves_and_loads(tmp_path):
    model = example.KMeans(3).fit(BLOBS)
    accel.save(model, tmp_path / "k.accel")
    loaded = accel.load(tmp_path / "k.accel")
    assert repr(loaded) == "KMeans(n_clusters=3)"
    assert_array_equal(loaded.predict(BLOBS), model.predict(BLOBS))


BRIEF = {"max_iter": 3, "random_state": 0}
ESTIMATORS = [
    models.LinearRegression(),
    models.LinearRegression(degree=2, solver="gradient"),
    models.LinearRegression(solver="gradient", batch_size=16, **BRIEF),
    models.LeastSquaresClassifier(),
    models.BayesianRegression(),
    models.LogisticRegression(),
    models.LogisticRegression(solver="gradient"),
    models.NaiveBayes(),
    models.MLPRegressor(4, **BRIEF),
    models.PCA(2),
    features.Moments("raw"),
]


def answer(model, X):
    methods = ("predict_proba", "predict", "transform")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X)


@pytest.mark.filterwarnings("ignore:the fit has not converged")
@pytest.mark.parametrize("backend", ["numpy", "jax"])
@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_sparse_input_gives_the_dense_answer(model, backend):
    y = LABELS if sklearn.base.is_classifier(model) else Y
    with accel.use_backend(backend, "cpu"):
        found = answer(clone(model).fit(sparse.csr_matrix(X), y), sparse.coo_array(X))
        assert_allclose(found, answer(clone(model).fit(X, y), X), atol=1e-9)


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(["csr", "csc", "coo", "lil"]),
    st.sampled_from(["bool", "int8", "int64", "float32"]),
)
def test_sparse_categories_in_pieces(seed, form, dtype):
    dense = np.random.default_rng(seed).poisson(0.4, (200, 4)).astype(dtype)
    pieces = [(sparse.csr_array(dense[k::2]).asformat(form), LABELS[k::2]) for k in (0, 1)]
    model = models.NaiveBayes(discrete=[0, 2])
    found = clone(model).fit(models.Stream(lambda: iter(pieces))).predict_proba(dense)
    assert_allclose(found, model.fit(dense, LABELS).predict_proba(dense), atol=1e-9)


@pytest.mark.filterwarnings("ignore:the fit has not converged")
def test_one_hot_pipelines_never_hold_the_dense_table():
    codes = RNG.integers(100, size=(100_000, 2))
    y = np.sin(codes).sum(axis=1) + RNG.normal(size=len(codes))
    oracle = make_pipeline(OneHotEncoder(), linear_model.Ridge(tol=1e-12)).fit(codes, y)
    tracemalloc.start()
    try:
        ours = make_pipeline(OneHotEncoder(), models.LinearRegression(alpha=1)).fit(codes, y)
        models.LogisticRegression(max_iter=2, tol=1).fit(ours[0].transform(codes), y > 0)
        found, peak = ours.predict(codes), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(found, oracle.predict(codes), atol=1e-7)
    assert peak < 100_000 * 200 * 8 / 2


def test_a_nan_in_sparse_input_is_named():
    spoiled = sparse.lil_array(X)
    spoiled[150, 3] = np.nan
    with pytest.raises(accel.InputError, match="NaN at row 150, column 3"):
        models.LinearRegression().fit(spoiled, Y)


@pytest.mark.parametrize("model", [models.PCA(2), features.ShapeFeatures()], ids=repr)
def test_set_output(model, tmp_path):
    frame = pd.DataFrame(np.abs(X), index=np.arange(200)[::-1], columns=list("abcdefghi"))
    expected = clone(model).fit_transform(frame)
    pipeline = clone(
        make_pipeline(model).set_output(transform="default").set_output(transform="pandas")
    )
    found = pipeline.fit_transform(frame)
    assert found.index.equals(frame.index)
    assert list(found) == list(pipeline.get_feature_names_out())
    assert_array_equal(found, expected)
    accel.save(pipeline[0], tmp_path / "step.accel")
    assert accel.load(tmp_path / "step.accel").transform(frame).equals(found)
    with sklearn.config_context(transform_output="polars"):
        assert isinstance(type(model)().fit_transform(frame), pl.DataFrame)
        assert isinstance(pipeline.transform(frame), pd.DataFrame)  # its own choice comes first
    with pytest.raises(accel.InputError, match="transform is 'arrow'"):
        model.set_output(transform="arrow")


def test_the_global_output_leaves_the_digit_recipe_alone():
    images = RNG.random((30, 8, 8))
    expected = DigitClassifier(n_products=3).fit(images, LABELS[:30]).decision_function(images)
    with sklearn.config_context(transform_output="pandas"):
        found = DigitClassifier(n_products=3).fit(images, LABELS[:30]).decision_function(images)
    assert_array_equal(found, expected, strict=True)


def test_metadata_routing():
    def scores(model):
        model = model.set_fit_request(sample_weight="w").set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        params = {"w": WEIGHTS, "sample_weight": WEIGHTS[::-1]}
        return cross_validate(pipeline, X, Y, params=params, error_score="raise")["test_score"]

    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        models.PCA().set_fit_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(scores(models.LinearRegression()), scores(linear_model.LinearRegression()))
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(models.LinearRegression()).fit(X, Y, sample_weight=WEIGHTS)
        with pytest.raises(TypeError, match="no metadata 'groups'"):
            models.PCA().set_fit_request(groups=True)
        bayesian = models.BayesianRegression().set_predict_request(return_std=True)
        assert len(make_pipeline(bayesian).fit(X, Y).predict(X, return_std=True)) == 2
    assert not hasattr(models.PCA(), "set_score_request")


@pytest.mark.parametrize("model", ESTIMATORS[:-1], ids=repr)
def test_defaults_pass_the_checks_that_they_skip(model):
    for name, parameter in inspect.signature(type(model)).parameters.items():
        if check := model._checks.get(name):
            assert check(name, parameter.default) == parameter.default


class Annotated(models.LinearRegression):
    mask: "OnlyForTypeCheckers"  # noqa: F821
    notes_: "OnlyForTypeCheckers"  # noqa: F821
    rounds_: int

    def fit(self, X, y, **options):
        super().fit(X, y, **options)
        self.rounds_, self.notes_ = 2, np.arange(3)
        return self


def test_a_subclass_keeps_attributes_of_its_own(tmp_path):
    accel.save(Annotated().fit(X, Y), tmp_path / "own.accel")
    loaded = accel.load(tmp_path / "own.accel")
    assert (loaded.rounds_, loaded.notes_.tolist()) == (2, [0, 1, 2])
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(Annotated().set_fit_request(sample_weight=True))
        found = routed.fit(X, Y, sample_weight=WEIGHTS)[0].coef_
    assert_allclose(found, models.LinearRegression().fit(X, Y, WEIGHTS).coef_)


class Centre(Transformer, Incremental):
    """Uses only what the docs list, and plain array code in its hook."""

    def _gather(self, rows, earlier):
        return describe(rows, Basis.raw(Terms(rows.width)), "float64").terms

    def _solve(self, rows, statistics):
        return {"mean_": statistics.mean}

    def _transform(self, backend, X):
        return X[:, :2] * 1 - self.mean_[:2]


def test_a_model_from_statistics_gets_fit_and_partial_fit():
    model = Centre().fit(X[:50]).partial_fit(sparse.csr_array(X[50:]))
    assert_allclose(model.transform(sparse.csr_array(X)), (X - X.mean(axis=0))[:, :2])


def test_dask_blocks_may_be_sparse():
    blocks = pytest.importorskip("dask.array").from_array(X, chunks=(50, 9))
    found = models.LinearRegression().fit(blocks.map_blocks(sparse.csr_matrix), Y).coef_
    assert_allclose(found, models.LinearRegression().fit(X, Y).coef_)
