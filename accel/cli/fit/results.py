"""What `accel fit` has found, unrounded and ready for JSON."""

import warnings
from typing import Any

import numpy as np

from accel.cli.fit.held_out import held_out_score
from accel.cli.fit.job import Data, Job
from accel.cli.fit.specs import MODELS
from accel.models.linear.equation import term_names
from accel.numerics.polynomials import Terms
from accel.tables.samples import Samples
from accel.tables.table import counted


def of_table(job: Job, samples: Samples) -> dict[str, Any]:
    recipe, table = samples.recipe, samples.table
    return {
        "model": job.model,
        "layout": table.layout,
        "read_as": table.describe(),
        "formats": table.format_notes(),
        "target": recipe.target,
        "inputs": recipe.inputs,
        "categories": recipe.categories,
        "log": recipe.logs,
        "weights": recipe.weights,
        "samples": samples.count,
        "dropped": samples.dropped,
        "passed_over": dict(samples.passed_over),
        "row_names": [table.names[k] for k in samples.roles.identifiers],
    }


def of_fit(
    job: Job, model: Any, samples: Samples, data: Data | None, precision: int
) -> dict[str, Any]:
    names = list(MODELS[job.model].reported)
    names += ["n_iter", "converged"] if hasattr(model, "converged_") else []
    names += [name for name, value in job.options.items() if value == "auto"]
    result = {name: getattr(model, f"{name}_") for name in names if hasattr(model, f"{name}_")}
    count = samples.count if data is None else len(data.y)
    if "coef" in result:
        degree = getattr(model, "degree_", getattr(model, "degree", 1))
        terms = Terms(len(samples.names), degree, getattr(model, "interactions", False))
        result["terms"] = term_names(terms, samples.names)
    if job.model == "bayesian":
        result["coef_stderr"] = np.sqrt(np.diagonal(model.sigma_))
    if hasattr(model, "summary"):
        summary = model.summary(names=samples.names)
        result |= {"coefficients": summary.columns(), "notes": summary.notes}
    if job.model == "linear":
        result["covariance"] = model.covariance
    if hasattr(model, "equation"):
        result["equation"] = model.equation(precision, **samples.recipe.equation_style())
    if samples.classes is not None:
        pieces = [data] if data else samples.pieces()
        result["accuracy"] = sum(int((model.predict(X) == y).sum()) for X, y, *_ in pieces) / count
    elif "r2" not in result and data:
        result["r2"] = model.score(*data)
    if result.get("rank") is not None and result["rank"] < len(result["terms"]):
        _warn_of_rank(result["rank"], len(result["terms"]), count)
    return result | held_out_score(job, model, samples, data)


def _warn_of_rank(rank: int, terms: int, count: int) -> None:
    why = (
        f"with {counted(count, 'sample')} there are too few to tell them apart"
        if count <= terms
        else "some are constant, or can be computed from the others"
    )
    warnings.warn(
        f"the data determine only {rank} of the {counted(terms, 'term')}: {why}. Many equations "
        "fit equally well, and this is the one with the smallest coefficients; do not read "
        "meaning into a single one",
        stacklevel=1,
    )
