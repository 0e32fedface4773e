"""The linear model that a trained network should at least match."""

import warnings

import numpy as np

from accel.backends import use_backend
from accel.models.linear.regression import LinearRegression
from accel.models.logistic.estimator import LogisticRegression


def linear_baseline(
    Z: np.ndarray, Y: np.ndarray, weights: np.ndarray | None, classify: bool
) -> tuple[float, float]:
    """Its mean loss, raised by what its freedom to fit noise gains it; and its weights' norm."""
    rows, inputs = Z.shape
    if rows < 4 * (inputs + 1) or (classify and not np.ptp(Y)):
        return np.inf, 0.0
    with use_backend("numpy"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if classify:
            logistic = LogisticRegression(max_iter=30, tol=1e-3).fit(Z, Y, weights)
            coef = logistic.coef_
            loss = logistic.loss_curve_[-1] + coef.size / rows
        else:
            linear = LinearRegression().fit(Z, Y, weights)
            coef = linear.coef_
            squares = np.average(((linear.predict(Z) - Y) ** 2).sum(axis=1), weights=weights)
            loss = squares / 2 * (rows + inputs) / (rows - inputs)
    return float(loss), float(np.linalg.norm(coef))
