"""Checking the options of `accel fit` against its model, and the estimator that they make."""

import math
import sys
import warnings
from typing import Any

import numpy as np

from accel import models
from accel._errors import InputError
from accel.cli._table_options import flag
from accel.cli.fit.specs import DESCENT_OPTIONS, MODELS
from accel.tables.roles import Roles
from accel.tables.samples import Samples
from accel.tables.table import Table, listed

_RENAMED = {"seed": "random_state", "components": "n_components", "hidden": "hidden_layer_sizes"}
_WEAK_C = 10.0  # a prior standard deviation of about 3 in log-odds for each one of an input


def check(model: str, options: dict[str, Any]) -> None:
    """An option that would have no effect is an error."""
    for name in options:
        if name not in MODELS[model].options:
            raise InputError(
                f"{flag(name)} does not apply to the {model} model, which takes "
                f"{', '.join(map(flag, MODELS[model].options))}"
            )
        needs_descent = name in DESCENT_OPTIONS if model == "linear" else name == "learning_rate"
        if needs_descent and model != "mlp" and options.get("solver") != "gradient":
            raise InputError(f"{flag(name)} applies only to the gradient solver; choose that one")
    if model == "linear" and "seed" in options and "batch_size" not in options:
        raise InputError("--seed shuffles mini-batches; it needs --batch-size")
    if model == "linear" and options.get("degree") == "auto":
        raise InputError("--degree auto needs --model bayesian, which chooses by the evidence")
    if model == "logistic" and options.get("solver") == "normal":
        raise InputError("the logistic model has no normal equation; leave out --solver")


def classifies(model: str, options: dict[str, Any], table: Table, roles: Roles) -> bool:
    """Whether the target is classes. Refuses columns that the model cannot take."""
    kinds = [k for k in roles.categorical if k != roles.target]
    if model == "sinusoidal" and (len(roles.inputs) != 1 or kinds):
        found = "categories" if kinds else f"{len(roles.inputs)} inputs"
        raise InputError(
            f"the sinusoidal model takes one numeric input, but {table.source} gives it {found}; "
            "name one with --columns"
        )
    if kinds and "no_intercept" in options:
        raise InputError(
            "--no-intercept cannot go with --categorical: the intercept is the first category's"
        )
    if kinds and options.get("degree") == "auto":
        raise InputError("--degree auto cannot go with --categorical; give the degree as a number")
    if MODELS[model].regressor is None:
        return True
    if MODELS[model].classifier is not None:
        return roles.target in roles.categorical or roles.target in table.text_columns
    if roles.target in roles.categorical:
        raise InputError(
            f"--categorical names the target, {table.title(roles.target)}, but the {model} model "
            "predicts a number; choose another --target, or --model logistic"
        )
    return False


def build(model: str, options: dict[str, Any], samples: Samples) -> Any:
    """The unfitted estimator."""
    recipe, params = samples.recipe, {_RENAMED.get(k, k): v for k, v in options.items()}
    if params.pop("no_intercept", False):
        params["fit_intercept"] = False
    if params.pop("textbook", False):
        params |= {"scale": False, "momentum": 0.0}
    if model == "mlp" or "batch_size" in params:
        params.setdefault("random_state", 0)  # the same command gives the same model
    if recipe.categories:  # the recipe has made the terms
        params = {k: v for k, v in params.items() if k not in ("degree", "interactions")}
    if model == "naive-bayes":
        discrete = [k for k, name in enumerate(recipe.inputs) if name in recipe.categories]
        params["discrete"] = discrete or None
    if model == "mlp":
        params["learning_rate_init"] = params.pop("learning_rate", None)
        params["progress"] = sys.stderr.isatty()
    if model == "logistic":
        params.setdefault("C", math.inf)
    if "periods" in params:
        params.setdefault("n_components", len(params["periods"]))
    name = MODELS[model].regressor if samples.classes is None else MODELS[model].classifier
    return getattr(models, str(name))(**params)


def fit_logistic(model: Any, samples: Samples, X: np.ndarray, y: np.ndarray) -> str | None:
    """Fit by maximum likelihood if that has an optimum. Returns any penalty used, in words."""
    if math.inf > model.C:
        model.fit(X, y)
        return f"L2 with C = {model.C:g}, on the coefficients in the table's units"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    separating = [samples.names[k] for k in model.separating_columns_]
    if model.converged_ or (model.max_iter is not None and not separating):
        for warning in caught:
            warnings.warn(warning.message, stacklevel=1)
        return None
    model.set_params(C=_WEAK_C)._fit_standardised(X, y)
    why = "maximum likelihood reached no optimum"
    if separating:
        why = f"classes are separable by {listed(separating, 5)}, so the likelihood has no maximum"
    return f"weak L2 with C = {_WEAK_C:g}, on standardised inputs; {why}"
