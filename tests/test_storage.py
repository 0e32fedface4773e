import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel
from accel import features, models
from accel.digits import DigitClassifier

FIXTURES = Path(__file__).parent / "saved_models"
# The same numbers under any NumPy, so that the saved fixtures can be asked again.
X = np.sin(np.arange(1.0, 181) ** 2).reshape(60, 3) + np.array([0, 5, 100])
X[:, 0] = np.round(X[:, 0])
Y = X @ [1, -2, 0.5] + np.cos(np.arange(60.0) ** 2) / 10
LABELS = np.array(["a", "b", "é"])[np.argsort(np.argsort(Y)) // 20]
IMAGES = np.sin(np.arange(60 * 64.0) ** 2).reshape(60, 8, 8) ** 2
CASES = {
    "linear": (models.LinearRegression(degree=2, interactions=True), X, Y),
    "descent": (models.LinearRegression(solver="gradient", alpha=0.1), X, np.c_[Y, -Y]),
    "least_squares_classifier": (models.LeastSquaresClassifier(), X, LABELS),
    "naive_bayes": (models.NaiveBayes(discrete=[0], bins={1: 3}), X, LABELS),
    "pca": (models.PCA(2, whiten=True), X, None),
    "logistic": (models.LogisticRegression(), X, LABELS),
    "sinusoidal": (models.SinusoidalRegression(), X[:, 1:2], np.sin(9 * X[:, 1]) + Y / 100),
    "bayesian": (models.BayesianRegression(degree="auto"), X, Y),
    "mlp_classifier": (models.MLPClassifier((4,), max_iter=5, random_state=0), X, LABELS),
    "mlp_regressor": (models.MLPRegressor((4,), max_iter=5, random_state=0), X, Y),
    "hog": (features.HOG(4, (4, 4), (2, 2)), IMAGES, None),
    "moments": (features.Moments(), IMAGES, None),
    "shape": (features.ShapeFeatures(), IMAGES, None),
    "digits": (DigitClassifier(n_products=2), IMAGES, LABELS),
}
pytestmark = pytest.mark.filterwarnings("ignore:the fit has not converged")


def answers(model, inputs):
    methods = ("predict_proba", "decision_function", "transform", "predict")
    return accel.to_numpy(next(getattr(model, m) for m in methods if hasattr(model, m))(inputs))


@pytest.mark.parametrize("name", CASES)
def test_every_estimator_comes_back_whole(name, tmp_path):
    model, inputs, y = CASES[name]
    accel.save(model.fit(inputs, y), tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    assert (repr(loaded), vars(loaded).keys()) == (repr(model), vars(model).keys())
    np.testing.assert_allclose(answers(loaded, inputs), answers(model, inputs), rtol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_files_of_version_1_still_give_their_answers(name):
    expected = json.loads((FIXTURES / "version_1" / "answers.json").read_text())[name]
    model = accel.load(FIXTURES / "version_1" / f"{name}.accel")
    np.testing.assert_allclose(answers(model, CASES[name][1][:3]), expected, rtol=1e-4, atol=1e-6)


def test_a_table_model_of_version_1():
    model = accel.load(FIXTURES / "version_1" / "table.accel")  # y = 1 + 2x, and 10 more for "b"
    np.testing.assert_allclose(model.predict({"kind": ["b", "a"], "x": [3, 4]}), [17, 9])


def test_saved_on_one_backend_it_loads_on_any(xp, tmp_path):
    accel.save(models.LinearRegression().fit(xp.asarray(X), xp.asarray(Y)), tmp_path / "model")
    loaded = accel.load(tmp_path / "model")
    assert isinstance(loaded.coef_, np.ndarray)
    np.testing.assert_allclose(xp.numpy(loaded.predict(xp.asarray(X))), Y, atol=0.2)


def test_a_loaded_model_keeps_its_names_and_carries_on(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    accel.save(models.LinearRegression().partial_fit(frame[:30], Y[:30]), tmp_path / "model")
    loaded = accel.load(tmp_path / "model").partial_fit(frame[30:], Y[30:])
    assert loaded.equation() == models.LinearRegression().fit(frame, Y).equation()


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(TypeError, match="cannot be saved"):
        accel.save(models.LinearRegression(alpha=print), tmp_path / "model")
    with pytest.raises(TypeError, match="accel's own models"):
        accel.save(str(tmp_path / "model"), models.LinearRegression())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model", "earlier")]


@given(st.data())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path, data):
    good = (FIXTURES / "version_1" / "linear.accel").read_bytes()
    at = data.draw(st.integers(0, len(good) - 1))
    rest = b"" if data.draw(st.booleans()) else bytes([good[at] ^ 0x55]) + good[at + 1 :]
    (tmp_path / "model").write_bytes(good[:at] + rest)
    try:
        model = accel.load(tmp_path / "model")
    except ValueError as error:
        assert "damaged" in str(error)
    else:  # a date, say
        np.testing.assert_allclose(model.predict(X), Y, atol=0.2)


def test_newer_and_foreign_files(tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([print], object))
    for description, message in (
        ({"version": 2}, "version 2, from a newer accel"),
        ({"version": 1, "model": {"object": ["Popen", {}]}}, "does not know"),
        ({"version": 1, "model": {"array": 0}}, "allow_pickle"),
        ({"version": 1, "model": 5}, "not a saved accel model"),
    ):
        with zipfile.ZipFile(tmp_path / "model", "w") as archive:
            archive.writestr("model.json", json.dumps(description))
            archive.writestr("0.npy", pickled.getvalue())
        with pytest.raises(ValueError, match=message):
            accel.load(tmp_path / "model")
