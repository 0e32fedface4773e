"""Logistic regression and the multilayer perceptron."""

import itertools
from functools import cache

import numpy as np
import pytest

import accel
from accel.features import direction_histograms
from accel.models import LogisticRegression, MLPClassifier

# Most runs here are cut short on purpose.
pytestmark = [
    pytest.mark.filterwarnings("ignore:the fit has not converged"),
    pytest.mark.filterwarnings("ignore:lbfgs failed to converge"),
    pytest.mark.filterwarnings("ignore:Stochastic Optimizer"),
]

TO_THEIR_LOSS = "logistic regression, MNIST pixels, to scikit-learn's 100-iteration loss"
BY_DEFAULT = "logistic regression, MNIST pixels, default settings"
TABLE = "logistic regression, badly scaled, {:,} x {}, {} classes"
SAME_EPOCHS = "MLP, 256 units, MNIST pixels, 5 epochs"
TO_THEIR_ACCURACY = "MLP, 256 units, MNIST pixels, to scikit-learn's final accuracy"
ON_PIXELS = "MLP, 256 units, MNIST pixels, 20 epochs"
ON_HISTOGRAMS = "MLP, 256 units, direction histograms, 15 epochs"
tables = pytest.mark.parametrize(
    "shape", [(150, 4, 3), (1_000, 20, 2), (100_000, 30, 5), (1_000_000, 50, 2)], ids=str
)


def their_logistic(**options):
    return pytest.importorskip("sklearn.linear_model").LogisticRegression(**options)


def their_network(**options):
    networks = pytest.importorskip("sklearn.neural_network")
    return networks.MLPClassifier((256,), batch_size=200, random_state=0, **options)


def network(epochs):
    return MLPClassifier((256,), batch_size=200, max_iter=epochs, random_state=0)


@cache
def pixels(part="train"):
    mnist = accel.load_mnist()
    images, labels = getattr(mnist, f"{part}_images"), getattr(mnist, f"{part}_labels")
    return images.reshape(len(images), -1) / np.float32(255), labels


@cache
def table(rows, columns, classes):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1))
    logits = X @ rng.standard_normal((columns, classes)) * (2 / np.sqrt(columns))
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return (X + rng.uniform(0, 20, columns)) * np.logspace(-2, 3, columns), y


def objective(model, X, y):
    """With C = 1, over the number of rows, in float64."""
    coef = accel.to_numpy(model.coef_).astype("float64")
    logits = X @ coef.T + accel.to_numpy(model.intercept_)
    logits = np.c_[0 * logits, logits] if len(coef) == 1 else logits
    fit = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(y)), y]
    return fit.mean() + (coef**2).sum() / (2 * len(y))


@cache
def their_loss():
    return objective(their_logistic().fit(*pixels()), *pixels())


@cache
def steps_to_their_loss():
    curve = LogisticRegression(max_iter=100).fit(*pixels()).loss_curve_
    return 1 + int(np.flatnonzero(np.array(curve) < their_loss() * (1 - 1e-4))[0])


def test_logistic_to_their_loss(ours):
    steps = steps_to_their_loss()
    model = ours(TO_THEIR_LOSS, LogisticRegression(max_iter=steps).fit, *pixels())
    assert objective(model, *pixels()) <= their_loss()


@pytest.mark.large
def test_logistic_by_default(ours):
    model = ours(BY_DEFAULT, LogisticRegression().fit, *pixels())
    assert model.converged_
    assert objective(model, *pixels()) < their_loss()


@pytest.mark.parametrize(
    "workload", [TO_THEIR_LOSS, pytest.param(BY_DEFAULT, marks=pytest.mark.large)]
)
def test_logistic_scikit_learn(peer, workload):
    model = their_logistic()
    peer(workload, "lbfgs, 100 iterations", lambda: model.fit(*pixels()))


@pytest.mark.large
def test_logistic_optimum_on_pixels():
    X, y = (x[:10_000] for x in pixels())
    exact = their_logistic(solver="newton-cg", tol=1e-8, max_iter=1000).fit(X.astype("float64"), y)
    ours = LogisticRegression().fit(X, y)
    assert objective(ours, X, y) == pytest.approx(objective(exact, X, y), rel=3e-6)


@cache
def optimum(shape):
    exact = their_logistic(solver="newton-cholesky", tol=1e-9)
    return objective(exact.fit(*table(*shape)), *table(*shape))


@tables
def test_logistic_table(ours, shape):
    model = ours(TABLE.format(*shape), LogisticRegression().fit, *table(*shape))
    assert objective(model, *table(*shape)) == pytest.approx(optimum(shape), rel=1e-6)


@tables
@pytest.mark.parametrize("solver", ["lbfgs", "newton-cholesky"])
def test_logistic_table_scikit_learn(peer, shape, solver):
    """The default, lbfgs, stops at 100 iterations, short of the optimum."""
    model, (X, y) = their_logistic(solver=solver), table(*shape)
    peer(TABLE.format(*shape), solver, lambda: model.fit(X, y))


@pytest.mark.parametrize("workload", [TO_THEIR_LOSS, BY_DEFAULT])
def test_logistic_intelex(peer, workload):
    model = pytest.importorskip("sklearnex.linear_model").LogisticRegression()
    peer(workload, "intelex, 100 iterations", lambda: model.fit(*pixels()))


def test_mlp_same_epochs(ours):
    assert ours(SAME_EPOCHS, network(5).fit, *pixels()).n_iter_ == 5


def test_mlp_same_epochs_scikit_learn(peer):
    model = their_network(max_iter=5)
    assert peer(SAME_EPOCHS, "MLPClassifier", lambda: model.fit(*pixels())).n_iter_ == 5


@cache
def their_accuracy():
    return their_network().fit(*pixels()).score(*pixels("test"))


@cache
def epochs_to_their_accuracy():
    for epochs in itertools.chain(range(3, 10), range(10, 41, 5)):
        if network(epochs).fit(*pixels()).score(*pixels("test")) >= their_accuracy():
            return epochs
    pytest.fail(f"40 epochs do not reach {their_accuracy():.2%}")


@pytest.mark.large
def test_mlp_to_their_accuracy(ours, benchmark):
    benchmark.extra_info["epochs"] = epochs = epochs_to_their_accuracy()
    model = ours(TO_THEIR_ACCURACY, network(epochs).fit, *pixels())
    # The epochs were counted on NumPy; another backend's rounding moves a few digits either way.
    assert model.score(*pixels("test")) >= their_accuracy() - 0.001


@pytest.mark.large
def test_mlp_to_their_accuracy_scikit_learn(peer):
    model = their_network()
    peer(TO_THEIR_ACCURACY, "MLPClassifier", lambda: model.fit(*pixels()))


@pytest.mark.large
def test_mlp_accuracy_on_pixels(ours):
    assert ours(ON_PIXELS, network(20).fit, *pixels()).score(*pixels("test")) >= 0.982


@pytest.mark.large
def test_mlp_accuracy_on_direction_histograms(ours, mnist):
    train, test = map(direction_histograms, (mnist.train_images, mnist.test_images))
    model = ours(ON_HISTOGRAMS, network(15).fit, train, mnist.train_labels)
    assert model.score(test, mnist.test_labels) >= 0.993
