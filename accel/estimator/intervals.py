"""`predict_interval`, for a regressor that knows how uncertain its curve is."""

import math
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, backend_of, is_dask, on_host
from accel.core import options, validation
from accel.core.sparse import is_sparse
from accel.estimator.distributions import t_beyond
from accel.estimator.regressor import Regressor


def critical_value(level: Any, dof: float) -> float:
    """The standard errors to each side of an interval, by Student's t; `dof` may be infinite."""
    if not 0 < options.number("level", level) < 1:
        raise InputError(f"level is {level!r}; need a share between 0 and 1, such as 0.95")
    return t_beyond(1 - float(level), float(dof)) if dof > 0 else math.nan


class IntervalRegressor(Regressor):
    def _noise(self) -> tuple[np.ndarray, float]:
        """Each target's noise at a weight of 1, and the degrees of freedom of that estimate.

        If the fit has no intervals, this raises the reason.
        """
        raise NotImplementedError

    def _typical_weight(self) -> float:
        """Of a training row, so that a figure's band is one for rows like those."""
        raise NotImplementedError

    def _curve_std(self, backend: Backend, X: Array) -> Array:
        """`(rows, targets)`: the standard error of the fitted value."""
        raise NotImplementedError

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> tuple[Array, Array]:
        """Compute an interval about each prediction.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        level : float, default=0.95
            The coverage, between 0 and 1.
        kind : {"prediction", "mean"}, default="prediction"
            An interval for a new observation, or for the fitted curve.
        sample_weight : float or array of shape (n_samples,), default=None
            The weights of the new observations. None means 1.

        Returns
        -------
        lower, upper : arrays shaped like the result of `predict`

        Raises
        ------
        InputError
            If the fit has no intervals. The message gives the reason.
        """
        self._require_fit()
        new = options.choice("kind", kind, "prediction", "mean") == "prediction"
        factor = critical_value(level, self._noise()[1])
        if np.ndim(sample_weight) and (is_dask(X) or is_sparse(X)):
            raise InputError("with a Dask array or a sparse X, sample_weight must be one number")
        return self._apply(self._interval, X, factor, new, sample_weight)

    def _interval(
        self, backend: Backend, X: Array, factor: float, new: bool, weights: Any
    ) -> tuple[Array, Array]:
        mean, std = self._predict(backend, X), self._curve_std(backend, X)
        home = backend_of(mean)
        if new:
            dtype = home.dtype_of(std)
            noise = home.asarray(self._noise()[0], dtype)
            if weights is not None:
                if on_host(weights) or weights.shape != X.shape[:1]:  # others may be traced
                    weights = validation.sample_weights(weights, X.shape[0])
                noise = noise / home.xp.sqrt(home.astype(home.asarray(weights), dtype))[:, None]
            std = home.xp.hypot(std, noise)
        half = home.astype(factor * std, home.dtype_of(mean))
        lower, upper = mean - half, mean + half
        return (lower[:, 0], upper[:, 0]) if self._flat else (lower, upper)
