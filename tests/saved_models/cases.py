"""The models that the saved files hold, and their data: the same numbers under any NumPy."""

import numpy as np
import pandas as pd

import accel
from accel import features, models
from accel.digits import DigitClassifier

X = np.sin(np.arange(1.0, 181) ** 2).reshape(60, 3) + np.array([0, 5, 100])
X[:, 0] = np.round(X[:, 0])
Y = X @ [1, -2, 0.5] + np.cos(np.arange(60.0) ** 2) / 10
LABELS = np.array(["a", "b", "é"])[np.argsort(np.argsort(Y)) // 20]
IMAGES = np.sin(np.arange(60 * 64.0) ** 2).reshape(60, 8, 8) ** 2
WIDE = np.sin(np.arange(6 * 70.0) ** 2).reshape(6, 70)
FRAME = pd.DataFrame({"size": X[:, 1], "mass": X[:, 2], "colour": np.array([*"rgb"] * 20, object)})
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
MORE = {
    "wide": (models.LinearRegression(), WIDE, Y[:6]),
    "wide_bayesian": (models.BayesianRegression(), WIDE, WIDE[:, :9].sum(axis=1)),
    "wide_pca": (models.PCA(2), np.tile(WIDE, 4), None),
    "polynomial": (models.LinearRegression(degree=5), X[:, 2:], Y),
    "no_intercept": (models.LinearRegression(fit_intercept=False), FRAME[["size", "mass"]], Y),
    "many_targets": (models.LinearRegression(), X.astype("float32"), np.c_[Y, Y**2, -Y]),
    "mini_batch": (
        models.LinearRegression(solver="gradient", batch_size=16, random_state=0),
        X,
        Y,
    ),
    "binned": (
        models.NaiveBayes(discrete=["colour"], bins={"size": [4, 4.5, 5.5, 6]}, prior="flat"),
        FRAME,
        LABELS.astype(object),
    ),
    "two_classes": (models.LogisticRegression(class_weight={True: 2.0}), X, Y > 40),
    "trend": (models.SinusoidalRegression(2, 1, periods=[0.5]), X[:, 1:2], np.sin(9 * X[:, 1])),
    "early_stopping": (
        models.MLPRegressor((3, 2), "tanh", max_iter=3, early_stopping=True, random_state=0),
        X,
        np.c_[Y, -Y],
    ),
    "unfitted": (models.LogisticRegression(C=float("inf")), None, None),
}


def answers(model, inputs):
    if isinstance(model, models.BayesianRegression) and len(inputs):
        return np.array(model.predict(inputs, return_std=True))
    if isinstance(model, DigitClassifier):
        return model.decision_function(inputs)
    methods = ("predict_proba", "decision_function", "transform", "predict")
    return accel.to_numpy(next(getattr(model, m) for m in methods if hasattr(model, m))(inputs))


def continued(model, inputs, y):
    """The answers after a `partial_fit` on the first rows again."""
    return answers(model.partial_fit(inputs[:20], None if y is None else y[:20]), inputs[:3])
