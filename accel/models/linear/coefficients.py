"""Models that are a polynomial with `coef_` and `intercept_`, which the caller may change."""

from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, to_numpy
from accel.estimator.base import Estimator
from accel.models.linear.solution import Solution


class PolynomialModel(Estimator):
    """Predictions come from a centred form, which keeps more digits than `coef_` has."""

    coef_: Array
    intercept_: Array
    _assignable = (*Estimator._assignable, "coef_", "intercept_")
    _finds_non_finite = True
    _fitted_solution: Solution

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("coef_", "intercept_"):
            self._require_fit()
            value, shape = np.array(to_numpy(value), "float64"), getattr(self, name).shape
            if value.size != np.prod(shape) or (value.ndim > 1 and value.shape != shape):
                raise InputError(f"{name} has shape {value.shape}; need {shape}")
            value = value.reshape(shape)[()]
        super().__setattr__(name, value)

    @property
    def _solution(self) -> Solution:
        """The fit, or else what `coef_` and `intercept_` have been changed to."""
        fitted = self._fitted_solution
        if _is_same(self.coef_, fitted.coef.T) and _is_same(self.intercept_, fitted.intercept):
            return fitted
        coef, intercept = (np.array(to_numpy(x), "float64") for x in (self.coef_, self.intercept_))
        return fitted.with_coefficients(coef.reshape(fitted.coef.T.shape).T, intercept.ravel())


def _is_same(attribute: Array, fitted: np.ndarray) -> bool:
    """An array that is still on a device has not been assigned, and a look would wait for it."""
    if not isinstance(attribute, np.ndarray | np.generic):
        return True
    return attribute.tobytes() == fitted.astype(attribute.dtype, copy=False).tobytes()
