"""How far each row moves a least-squares fit."""

from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.cli.fit.job import Data
from accel.models.linear.inference import FULL_LEVERAGE

_EXACT = 1e-20  # a smaller unexplained share is rounding, which has no pattern worth reading


class Influence(NamedTuple):
    fitted: np.ndarray
    residuals: np.ndarray  # studentised
    leverage: np.ndarray
    distance: np.ndarray  # Cook's; NaN for a row that is met exactly, whatever its value


def influence_of(model: Any, data: Data) -> Influence | None:
    """None for a fit with a penalty, or with no noise."""
    if model.covariance != "classical":
        model = type(model)(**model.get_params() | {"covariance": "classical"}).fit(*data)
    try:
        (noise,), _ = model._noise()
    except InputError:
        return None
    if not noise**2 > _EXACT * np.mean(data.y**2):
        return None
    weights = 1 if data.weights is None else data.weights
    fitted = model.predict(data.X)
    leverage = weights * (model._apply(model._curve_std, data.X)[:, 0] / noise) ** 2
    rest = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    residuals = (data.y - fitted) * np.sqrt(weights / rest) / noise
    distance = residuals**2 * leverage / rest / (model.rank_ + model.fit_intercept)
    return Influence(fitted, residuals, leverage, distance)
