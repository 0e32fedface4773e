import numpy as np
import pytest
from sklearn import datasets, linear_model

import accel
from accel.backends.numpy_backend import NUMPY
from accel.core.rows import ArrayRows
from accel.models import ConvergenceWarning, DivergenceError, MLPClassifier, MLPRegressor
from accel.models.mlp.adam import Adam
from accel.models.mlp.network import Architecture, backward, initial_layers
from accel.models.mlp.scaling import standardisers
from accel.models.mlp.training import hold_out
from tests.sklearn_checks import run_checks

short = pytest.mark.filterwarnings("ignore:the fit has not converged")


def table(classes, rows=64):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    if classes:
        return X, (np.abs(X[:, 0] * 2 + X[:, 1]).astype("int32") % classes)
    return X, np.c_[X[:, 0] * X[:, 1], np.abs(X[:, 2])]


def by_hand(np, layers, X, activation="relu"):
    for weights, biases in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        X = X @ weights + biases
        X = np.tanh(X) if activation == "tanh" else np.maximum(X, 0)
    return X @ layers[-2] + layers[-1]


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_backward_pass_equals_jax_grad(activation, classes):
    jax = pytest.importorskip("jax")
    (X, y), rng = table(classes), np.random.default_rng(1)
    layers = initial_layers([3, 5, 4, {0: 2, 2: 1, 3: 3}[classes]], rng)
    factor = rng.random(len(X))

    def loss(layers):
        out = by_hand(jax.numpy, layers, X, activation)
        if not classes:
            return factor @ ((out - y) ** 2).sum(axis=1) / 2
        out = jax.numpy.hstack([0 * out, out]) if classes == 2 else out
        return -factor @ jax.nn.log_softmax(out)[np.arange(len(y)), y]

    with jax.enable_x64(True):
        value, expected = jax.tree.map(np.asarray, jax.jit(jax.value_and_grad(loss))(layers))
    losses, gradients = backward(NUMPY, Architecture(activation, classes), layers, X, y, factor)
    assert factor @ losses == pytest.approx(value, rel=1e-12)
    for ours, theirs in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_steps_equal_the_textbook_adam():
    (X, Y), rng, architecture = table(0), np.random.default_rng(1), Architecture("tanh", 0)
    layers, order = initial_layers([3, 5, 2], rng), rng.integers(64, size=(600, 8))
    adam = Adam(NUMPY, architecture, [w.copy() for w in layers], (X, Y, None), 8)
    for part in np.split(order, [7, 400]):
        adam.run(part.ravel(), np.full(len(part), 0.01), 0.02)
    means, squares = ([0 * w for w in layers] for _ in range(2))
    for t, rows in enumerate(order, 1):
        gradients = backward(NUMPY, architecture, layers, X[rows], Y[rows], 1 / 8)[1]
        for w, m, v, g in zip(layers, means, squares, gradients, strict=True):
            g = g + 0.02 * w * (w.ndim == 2)
            m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w -= 0.01 * m / (1 - 0.9**t) / np.sqrt(v / (1 - 0.999**t))
    for ours, theirs in zip(adam.layers, layers, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("penalty", [0.0, 1e-4])
def test_idle_weights_stay_float32_and_leave_no_denormal_numbers(penalty):
    X, y = table(3)
    X, rng = (X * [1, 1, 0]).astype("float32"), np.random.default_rng(0)
    X[0, 2] = 1  # seen once, and never again
    adam = Adam(NUMPY, Architecture("relu", 3), initial_layers([3, 16, 3], rng), (X, y, None), 8)
    adam.run(np.arange(8), np.full(1, 0.01), penalty)
    for _ in range(10):
        adam.run(rng.integers(1, 64, 8 * 200), np.full(200, 0.01), penalty)
        for x in (x for triple in adam.state for x in triple):
            assert x.dtype == "float32"
            assert (np.abs(x[x != 0]) >= np.finfo("float32").tiny).all()


@short
@pytest.mark.parametrize("classes", [0, 3])
def test_a_seed_gives_the_same_model_on_every_backend(xp, classes):
    (X, y), weights = table(classes), 1 + np.arange(64) % 3
    X = np.c_[X, np.ones(64)]
    kind, method = (MLPClassifier, "predict_proba") if classes else (MLPRegressor, "predict")
    options = {"batch_size": 16, "max_iter": 3, "early_stopping": True, "validation_fraction": 0.25}
    with accel.use_backend("numpy"):
        expected = kind(6, random_state=0, **options).fit(X, y, weights)
        predicted = getattr(expected, method)(X)
    model = kind(6, random_state=0, **options).fit(xp.asarray(X), xp.asarray(y), weights)
    for ours, theirs in zip(model.coefs_, expected.coefs_, strict=True):
        np.testing.assert_allclose(xp.numpy(ours), theirs, atol=1e-9)
    np.testing.assert_allclose(model.loss_curve_, expected.loss_curve_)
    np.testing.assert_allclose(
        xp.numpy(getattr(model, method)(xp.asarray(X))), predicted, atol=1e-9
    )


@short
def test_bytes_train_and_predict_in_float32(xp):
    X, y = table(2)
    X = (X * 30 + 128).astype("uint8")
    model = MLPClassifier(6, "tanh", max_iter=3, random_state=0).fit(xp.asarray(X), y)
    layers = [
        xp.numpy(x) for pair in zip(model.coefs_, model.intercepts_, strict=True) for x in pair
    ]
    logits = xp.numpy(model.decision_function(xp.asarray(X)))
    assert logits.dtype == "float32"
    np.testing.assert_allclose(logits, by_hand(np, layers, X, "tanh")[:, 0], atol=1e-5)


@short
def test_the_fused_update_gives_the_same_bits(monkeypatch):
    X, y = table(3)
    fits = []
    for kernels in ("0", "always"):
        monkeypatch.setenv("ACCEL_KERNELS", kernels)
        fits.append(MLPClassifier(8, max_iter=20, random_state=0).fit(X.astype("float32"), y))
    np.testing.assert_array_equal(fits[0].coefs_[0], fits[1].coefs_[0])


@short
def test_units_and_offsets_change_nothing():
    (X, Y), scale = table(0), np.array([1e-30, 1, 1e9])
    plain = MLPRegressor(8, max_iter=20, random_state=0).fit(X, Y).predict(X)
    X = (X + np.array([0, 1e6, -50])) * scale
    model = MLPRegressor(8, max_iter=20, random_state=0).fit(X, Y * 1e6 + 3e9)
    np.testing.assert_allclose((model.predict(X) - 3e9) / 1e6, plain, atol=1e-6)


def test_rarely_lit_pixels_are_not_magnified(mnist):
    X = mnist.train_images[:2000].reshape(2000, -1)
    scale = standardisers(ArrayRows(NUMPY, X, X[:, :1]))[0].scaling.scale
    assert ((scale > 0) == (np.ptp(X, axis=0) > 0)).all()
    assert (np.ptp(X, axis=0) <= 10 * scale).all()


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_defaults_learn_a_curve_and_exclusive_or(activation):
    x = np.linspace(2000, 2010, 120)[:, None]
    y = 5e4 + 1e3 * np.sin(2 * x[:, 0])
    model = MLPRegressor(activation=activation, random_state=0).fit(x[::2], y[::2])
    assert model.converged_
    assert model.score(x[1:-1:2], y[1:-1:2]) > 0.95
    X, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "yes", "yes", "no"]
    assert MLPClassifier(activation=activation, random_state=0).fit(X, labels).score(X, labels) == 1


def test_defaults_do_not_overfit_a_noisy_table():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    ours, line = (
        m.fit(X[1::2], y[1::2]) for m in (MLPRegressor(random_state=0), linear_model.Ridge())
    )
    assert ours.score(X[::2], y[::2]) > line.score(X[::2], y[::2]) - 0.05


def test_weights_decide_between_conflicting_rows():
    X, y = np.tile([[0.0], [1.0]], (3, 1)), np.array([0, 10, 4, 14, 1e6, 1e6])
    model = MLPRegressor(8, alpha=0, random_state=0).fit(X, y, [3, 1, 1, 3, 0, 0])
    np.testing.assert_allclose(model.predict(X[:2]), [1, 13], atol=0.05)


def test_early_stopping_restores_the_best_weights():
    X, y = datasets.make_classification(200, flip_y=0.4, random_state=0)
    model = MLPClassifier(early_stopping=True, validation_fraction=0.3, random_state=0).fit(X, y)
    curve = model.validation_loss_curve_
    assert model.best_iter_ == np.argmin(curve) + 1 < model.n_iter_ == len(curve)
    held = hold_out(np.arange(200), y, 0.3, np.random.default_rng(0))[1]
    assert len(held) == 60
    assert -model.predict_log_proba(X)[held, y[held]].mean() == pytest.approx(min(curve))


def test_holding_out_leaves_every_class_a_training_row():
    labels = np.r_[np.arange(10), np.full(90, 10)]
    kept, held = hold_out(np.arange(100), labels, 0.5, np.random.default_rng(0))
    assert set(labels[kept]) == set(labels)
    assert sorted([*kept, *held]) == list(range(100))


def test_stopping_short_warns_and_progress_goes_to_standard_error(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = MLPClassifier(4, max_iter=2, progress=True).fit(*table(3))
    assert (model.converged_, model.n_iter_) == (False, 2)
    out, err = capsys.readouterr()
    assert not out
    assert "2/2" in err


def test_too_large_a_rate_is_an_error():
    with pytest.raises(DivergenceError, match="learning_rate=1000"):
        MLPRegressor(learning_rate_init=1000, max_iter=20, random_state=0).fit(*table(0))


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (MLPClassifier(), [[0], [1]], [1, 1], "only 1 class"),
        (MLPClassifier(), [[0], [np.nan]], [0, 1], "X contains NaN at row 1"),
        (MLPRegressor(), [[0], [1]], [0, np.inf], "y contains infinity at row 1"),
        (MLPRegressor(), [[3], [3]], [0, 1], "constant"),
        (MLPRegressor((4, 0)), [[0], [1]], [0, 1], "hidden_layer_sizes is"),
        (MLPRegressor((10**6, 10**6)), [[0], [1]], [0, 1], "limit"),
        (MLPRegressor(activation="elu"), [[0], [1]], [0, 1], "activation is 'elu'"),
        (MLPRegressor(early_stopping=True), [[0], [1]], [0, 1], "holds out none"),
    ],
)
def test_bad_input(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@short
def test_an_infinity_in_a_query_is_refused_though_tanh_would_hide_it():
    model = MLPRegressor(4, "tanh", max_iter=1).fit(*table(0))
    with pytest.raises(ValueError, match="infinity"):
        model.predict([[0, np.inf, 0]])


@short
def test_predicts_under_jit_and_after_loading(tmp_path):
    jax = pytest.importorskip("jax")
    X, y = table(3)
    model = MLPClassifier((5, 4), max_iter=5, random_state=0).fit(X, y)
    accel.save(model, tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    traced = jax.jit(loaded.predict_proba)(X.astype("float32"))
    np.testing.assert_allclose(traced, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_scikit_learn_checks(kind):
    reason = "repeating a row changes the batches and the default penalty; weighting it does not"
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    run_checks(kind(16, max_iter=100), dict.fromkeys(names, reason))
