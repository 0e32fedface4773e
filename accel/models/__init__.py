"""Estimators, following scikit-learn's conventions, on any backend."""

from typing import TYPE_CHECKING

from accel._errors import AccuracyWarning, ConvergenceWarning, DivergenceError, NotFittedError
from accel._lazy import lazy_names

if TYPE_CHECKING:
    from accel.models._bayesian import BayesianRegression
    from accel.models._linear import LeastSquaresClassifier, LinearRegression
    from accel.models._logistic import LogisticRegression
    from accel.models._many import least_squares
    from accel.models._mlp import MLPClassifier, MLPRegressor
    from accel.models._naive_bayes import NaiveBayes
    from accel.models._pca import PCA
    from accel.models._sinusoidal import SinusoidalRegression
    from accel.models._stream import Stream

__all__ = [
    "PCA",
    "AccuracyWarning",
    "BayesianRegression",
    "ConvergenceWarning",
    "DivergenceError",
    "LeastSquaresClassifier",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "NaiveBayes",
    "NotFittedError",
    "SinusoidalRegression",
    "Stream",
    "least_squares",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "_bayesian": "BayesianRegression",
        "_linear": "LeastSquaresClassifier LinearRegression",
        "_logistic": "LogisticRegression",
        "_many": "least_squares",
        "_mlp": "MLPClassifier MLPRegressor",
        "_naive_bayes": "NaiveBayes",
        "_pca": "PCA",
        "_sinusoidal": "SinusoidalRegression",
        "_stream": "Stream",
    },
)
