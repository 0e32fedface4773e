"""Estimators, following scikit-learn's conventions, on any backend.

An *array* is a NumPy, CuPy or JAX array or a tensor. As input, a list will do. An estimator's `X`
may also be a data frame or a SciPy sparse matrix, and for one that need not hold all rows, a
`Stream` or a Dask array. Results are of the input's library and device.

Besides the attributes that it lists, a fitted estimator has `n_features_in_`, and after a fit to a
frame with named columns, `feature_names_in_`.
"""

from typing import TYPE_CHECKING

import lazy_loader

from accel._errors import AccuracyWarning, ConvergenceWarning, DivergenceError, NotFittedError

if TYPE_CHECKING:
    from accel.core.folds import fold_numbers
    from accel.core.streams import Stream
    from accel.models.bayesian.estimator import BayesianRegression
    from accel.models.curves.interface import curve_fit
    from accel.models.kernel.estimators import KernelClassifier, KernelRegression
    from accel.models.linear.estimators import LeastSquaresClassifier
    from accel.models.linear.regression import LinearRegression
    from accel.models.logistic.estimator import LogisticRegression
    from accel.models.many.grouped import grouped_least_squares
    from accel.models.many.interface import least_squares
    from accel.models.many.rolling import rolling_least_squares
    from accel.models.mlp.estimators import MLPClassifier, MLPRegressor
    from accel.models.naive_bayes.estimator import NaiveBayes
    from accel.models.pca.estimator import PCA
    from accel.models.sinusoidal.estimator import SinusoidalRegression

__all__ = [
    "PCA",
    "AccuracyWarning",
    "BayesianRegression",
    "ConvergenceWarning",
    "DivergenceError",
    "KernelClassifier",
    "KernelRegression",
    "LeastSquaresClassifier",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "NaiveBayes",
    "NotFittedError",
    "SinusoidalRegression",
    "Stream",
    "curve_fit",
    "fold_numbers",
    "grouped_least_squares",
    "least_squares",
    "rolling_least_squares",
]
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "bayesian.estimator": ["BayesianRegression"],
        "kernel.estimators": ["KernelClassifier", "KernelRegression"],
        "linear.estimators": ["LeastSquaresClassifier"],
        "linear.regression": ["LinearRegression"],
        "logistic.estimator": ["LogisticRegression"],
        "curves.interface": ["curve_fit"],
        "many.grouped": ["grouped_least_squares"],
        "many.rolling": ["rolling_least_squares"],
        "many.interface": ["least_squares"],
        "mlp.estimators": ["MLPClassifier", "MLPRegressor"],
        "naive_bayes.estimator": ["NaiveBayes"],
        "pca.estimator": ["PCA"],
        "sinusoidal.estimator": ["SinusoidalRegression"],
        "_from_core": ["Stream", "fold_numbers"],
    },
)


def __dir__() -> list[str]:
    return sorted(__all__)
