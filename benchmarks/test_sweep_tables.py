"""Every estimator on tables that nothing was tuned to, beside its fastest peers."""

import itertools
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import pytest

from accel import models

is_classifier = pytest.importorskip("sklearn.base").is_classifier
linear = pytest.importorskip("sklearn.linear_model")
bayes = pytest.importorskip("sklearn.naive_bayes")
networks = pytest.importorskip("sklearn.neural_network")
decomposition = pytest.importorskip("sklearn.decomposition")

pytestmark = [
    pytest.mark.sweep,
    pytest.mark.filterwarnings("ignore:the fit has not converged"),
    pytest.mark.filterwarnings("ignore:Stochastic Optimizer"),
]
# rows, inputs, type, layout
INPUTS = {
    "20 x 3": (20, 3, "float64", None),
    "2,000 x 12": (2000, 12, "float64", None),
    "20,000,000 x 1": (20_000_000, 1, "float64", None),
    "200,000 x 37": (200_000, 37, "float64", None),
    "200,000 x 37, float32": (200_000, 37, "float32", None),
    "200,000 x 37, strided": (200_000, 37, "float64", "strided"),
    "200,000 x 37, Fortran order": (200_000, 37, "float64", "fortran"),
    "a new count each call, 10,000 to 20,000 x 37": (20_000, 37, "float64", "changing"),
    "10,000 x 1,000": (10_000, 1000, "float64", None),
    "500 x 5,000": (500, 5000, "float64", None),
}


@lru_cache(maxsize=1)
def table(name):
    """Correlated inputs with offsets, a noisy target, and three classes cut from it."""
    rows, inputs, dtype, layout = INPUTS[name]
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, inputs)) + rng.standard_normal((rows, 1)) / 2
    y = X @ rng.standard_normal(inputs) / np.sqrt(inputs) + rng.standard_normal(rows)
    X = (X + rng.uniform(-3, 3, inputs)).astype(dtype)
    if layout == "strided":
        X = np.repeat(X, 2, axis=1)[:, ::2]
    X = np.asfortranarray(X) if layout == "fortran" else X
    return X, y.astype(dtype), np.digitize(y, np.quantile(y, [0.33, 0.67]))


class Lstsq:
    def fit(self, X, y):
        return np.linalg.lstsq(np.column_stack([X, np.ones(len(X), X.dtype)]), y)


NETWORK = {"hidden_layer_sizes": (64,), "max_iter": 3, "batch_size": 200, "random_state": 0}
# Our estimator and its peers. "fit" is timed alone; another method is timed on a fitted model.
WORK = {
    "LinearRegression.fit": (
        models.LinearRegression(),
        {"Ridge": linear.Ridge(), "numpy.linalg.lstsq": Lstsq()},
    ),
    "LinearRegression.predict": (models.LinearRegression(), {"Ridge": linear.Ridge()}),
    "LeastSquaresClassifier.fit": (
        models.LeastSquaresClassifier(alpha=1.0),
        {"RidgeClassifier": linear.RidgeClassifier()},
    ),
    "BayesianRegression.fit": (
        models.BayesianRegression(),
        {"BayesianRidge": linear.BayesianRidge()},
    ),
    "NaiveBayes.fit": (models.NaiveBayes(), {"GaussianNB": bayes.GaussianNB()}),
    "NaiveBayes.predict_proba": (models.NaiveBayes(), {"GaussianNB": bayes.GaussianNB()}),
    "PCA.fit": (models.PCA(1), {"PCA": decomposition.PCA(1)}),
    "LogisticRegression.fit": (
        models.LogisticRegression(),
        {"LogisticRegression": linear.LogisticRegression(max_iter=1000)},
    ),
    "MLPRegressor.fit": (
        models.MLPRegressor(**NETWORK),
        {"MLPRegressor": networks.MLPRegressor(**NETWORK)},
    ),
}
# These share their passes with the work above, so a few of the inputs are enough.
FEW_INPUTS = ("20 x 3", "2,000 x 12", "200,000 x 37", "10,000 x 1,000")
MORE_WORK = {
    "LinearRegression.score": WORK["LinearRegression.predict"],
    "LinearRegression(gradient).fit": (
        models.LinearRegression(solver="gradient"),
        {"Ridge(sparse_cg)": linear.Ridge(solver="sparse_cg", tol=1e-8)},
    ),
    "LeastSquaresClassifier.predict": WORK["LeastSquaresClassifier.fit"],
    "BayesianRegression.predict": WORK["BayesianRegression.fit"],
    "NaiveBayes.score": WORK["NaiveBayes.fit"],
    "PCA.transform": (models.PCA(3), {"PCA": decomposition.PCA(3)}),
    "LogisticRegression.predict_proba": WORK["LogisticRegression.fit"],
    "MLPRegressor.predict": WORK["MLPRegressor.fit"],
    "MLPClassifier.fit": (
        models.MLPClassifier(**NETWORK),
        {"MLPClassifier": networks.MLPClassifier(**NETWORK)},
    ),
}
MORE_WORK["MLPClassifier.predict_proba"] = MORE_WORK["MLPClassifier.fit"]
# Iterative fits to 20 million rows would take the peers many minutes.
CELLS = [
    (name, work)
    for name in INPUTS
    for work in [*WORK, *(MORE_WORK if name in FEW_INPUTS else ())]
    if INPUTS[name][0] < 10**6 or not work.startswith(("MLP", "Logistic"))
]
WORK |= MORE_WORK
if find_spec("sklearnex"):
    from sklearnex import decomposition as intel_decomposition
    from sklearnex import linear_model as intel

    WORK["LinearRegression.fit"][1]["intelex Ridge"] = intel.Ridge()
    WORK["LinearRegression.predict"][1]["intelex Ridge"] = intel.Ridge()
    WORK["PCA.fit"][1]["intelex PCA"] = intel_decomposition.PCA(1)
    WORK["PCA.transform"][1]["intelex PCA"] = intel_decomposition.PCA(3)
    WORK["LogisticRegression.fit"][1]["intelex"] = intel.LogisticRegression(max_iter=1000)


def call(model, name, work):
    """The function to time, and its arguments."""
    X, y, labels = table(name)
    method = work.partition(".")[2]
    y = labels if is_classifier(WORK[work][0]) else y
    fn = model.fit if method == "fit" else getattr(model.fit(X, y), method)
    arrays = (X, y) if method in ("fit", "score") else (X,)
    if INPUTS[name][3] != "changing":
        return fn, arrays
    counts = itertools.cycle(10_000 + np.arange(200) * 3821 % 10_000)

    def on_a_new_count(*arrays):
        count = next(counts)
        return fn(*(x[:count] for x in arrays))

    return on_a_new_count, arrays


@pytest.mark.parametrize(("name", "work"), CELLS)
def test_ours(ours, name, work):
    fn, arrays = call(WORK[work][0], name, work)
    ours(f"{work}: {name}", fn, *arrays)


@pytest.mark.filterwarnings("ignore:Got `batch_size`", "ignore:Sklearnex always uses")
@pytest.mark.parametrize(
    ("name", "work", "rival"), [(*cell, p) for cell in CELLS for p in WORK[cell[1]][1]]
)
def test_peer(peer, name, work, rival):
    fn, arrays = call(WORK[work][1][rival], name, work)
    peer(f"{work}: {name}", rival, lambda: fn(*arrays))
