"""Checking the options of `accel fit` against its model, and the estimator that they make."""

import math
import sys
import warnings
from typing import Any

from accel import models
from accel._errors import InputError
from accel.cli._table_options import flag
from accel.cli.fit.job import Data, Job
from accel.cli.fit.specs import DESCENT_OPTIONS, MODELS
from accel.models import Stream
from accel.numerics.polynomials import Terms
from accel.tables.roles import Roles
from accel.tables.samples import Samples
from accel.tables.table import Table, listed

_RENAMED = {
    "centres": "n_centres",
    "seed": "random_state",
    "components": "n_components",
    "hidden": "hidden_layer_sizes",
}
_FREE_TERMS = 1000  # with more, solving for each fold costs more than the pass itself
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
    if model == "mlp" and options.get("alpha") == "auto":
        raise InputError("--alpha auto is not for the mlp model; give the penalty as a number")
    if "robust" in options and (options.get("alpha") or "batch_size" in options):
        raise InputError("--robust needs a fit with errors: one without --alpha or --batch-size")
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


def build(job: Job, samples: Samples) -> Any:
    """The unfitted estimator."""
    model, recipe = job.model, samples.recipe
    params = {_RENAMED.get(k, k): v for k, v in job.options.items()}
    if params.pop("robust", False):
        params["covariance"] = "HC3"
    if model == "linear" and job.cv is not None:
        params["cv"] = job.cv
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


def fit(job: Job, model: Any, samples: Samples, data: Data | Stream) -> dict[str, Any]:
    """Returns what there is to say of how it was fitted."""
    if job.model == "logistic":
        assert isinstance(data, Data)
        return {"penalty": _fit_logistic(model, samples, data)}
    arguments, count = (data, len(data.y)) if isinstance(data, Data) else ([data], samples.count)
    (model._fit_and_validate if _validates(job, model, samples, count) else model.fit)(*arguments)
    return {}


def _validates(job: Job, model: Any, samples: Samples, count: int) -> bool:
    """Whether the statistics of folds give a held-out score, so that no fit is repeated."""
    if job.model != "linear" or job.descends or job.chooses:
        return False
    terms = Terms(len(samples.names), model.degree, model.interactions)
    return job.cv is not None or (count >= model.cv and terms.size <= _FREE_TERMS)


def _fit_logistic(model: Any, samples: Samples, data: Data) -> str | None:
    """Fit by maximum likelihood if that has an optimum. Returns any penalty used, in words."""
    if math.inf > model.C:
        model.fit(*data)
        return f"L2 with C = {model.C:g}, on the coefficients in the table's units"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    separating = [samples.names[k] for k in model.separating_columns_]
    if model.converged_ or (model.max_iter is not None and not separating):
        for warning in caught:
            warnings.warn(warning.message, stacklevel=1)
        return None
    model.set_params(C=_WEAK_C)._fit_standardised(*data)
    why = "maximum likelihood reached no optimum"
    if separating:
        why = f"classes are separable by {listed(separating, 5)}, so the likelihood has no maximum"
    return f"weak L2 with C = {_WEAK_C:g}, on standardised inputs; {why}"
