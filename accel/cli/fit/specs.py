"""What `accel fit` knows of each model."""

from typing import NamedTuple

DESCENT_OPTIONS = ("learning_rate", "max_iter", "textbook", "batch_size", "seed")


class ModelSpec(NamedTuple):
    regressor: str | None  # its estimators, by their names in `accel.models`
    classifier: str | None
    options: tuple[str, ...]
    reported: tuple[str, ...]  # fitted attributes, without their underscore
    streams: bool = False
    takes_gaps: bool = False


MODELS = {
    "linear": ModelSpec(
        "LinearRegression",
        None,
        ("solver", "degree", "interactions", "no_intercept", "alpha", "robust", *DESCENT_OPTIONS),
        ("intercept", "coef", "intercept_stderr", "coef_stderr", "r2", "residual_std", "rank"),
        streams=True,
    ),
    "logistic": ModelSpec(
        None,
        "LogisticRegression",
        ("solver", "no_intercept", "C", "learning_rate", "max_iter"),
        ("classes", "intercept", "coef", "rank"),
    ),
    "sinusoidal": ModelSpec(
        "SinusoidalRegression",
        None,
        ("components", "periods", "trend_degree", "min_period", "max_period"),
        (
            *("periods", "amplitudes", "phases", "intercept", "trend_coef", "r2", "residual_std"),
            *("period_stderr", "amplitude_stderr", "phase_stderr"),
        ),
    ),
    "bayesian": ModelSpec(
        "BayesianRegression",
        None,
        ("degree", "interactions", "no_intercept"),
        ("intercept", "coef", "r2", "degree", "log_evidence", "prior_precision", "noise_precision"),
        streams=True,
    ),
    "mlp": ModelSpec(
        "MLPRegressor",
        "MLPClassifier",
        ("hidden", "activation", "alpha", "learning_rate", "max_iter", "batch_size", "seed"),
        ("classes",),
    ),
    "kernel": ModelSpec(
        "KernelRegression",
        "KernelClassifier",
        ("alpha", "centres", "seed"),
        ("classes", "alpha", "gamma"),
    ),
    "naive-bayes": ModelSpec(
        None,
        "NaiveBayes",
        ("bins", "prior"),
        ("classes", "class_prior"),
        streams=True,
        takes_gaps=True,
    ),
}
