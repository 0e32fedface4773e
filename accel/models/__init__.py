"""Estimators, following scikit-learn's conventions, on any backend."""

from accel.models._errors import (
    AccuracyWarning,
    ConvergenceWarning,
    DivergenceError,
    NotFittedError,
)
from accel.models._linear import LeastSquaresClassifier, LinearRegression

__all__ = [
    "AccuracyWarning",
    "ConvergenceWarning",
    "DivergenceError",
    "LeastSquaresClassifier",
    "LinearRegression",
    "NotFittedError",
]
