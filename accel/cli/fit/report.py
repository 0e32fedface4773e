"""What `accel fit` says about a fit: unrounded for JSON, and as text."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from accel.cli.fit.specs import MODELS
from accel.models.linear.equation import term_names
from accel.numerics.polynomials import Terms
from accel.tables.samples import Samples
from accel.tables.table import counted, in_words, listed

_MAX_ROWS = 200  # of a printed table; JSON has them all


def summarise(
    kind: str,
    model: Any,
    samples: Samples,
    arrays: tuple[np.ndarray, np.ndarray] | None,
    precision: int,
) -> dict[str, Any]:
    recipe = samples.recipe
    result: dict[str, Any] = {
        "model": kind,
        "layout": samples.table.layout,
        "read_as": samples.table.describe(),
        "target": recipe.target,
        "inputs": recipe.inputs,
        "categories": recipe.categories,
        "samples": samples.count,
        "dropped": samples.dropped,
        "passed_over": dict(samples.passed_over),
        "row_names": [samples.table.names[k] for k in samples.roles.identifiers],
    }
    names = list(MODELS[kind].reported)
    names += ["n_iter", "converged"] if hasattr(model, "converged_") else []
    result |= {name: getattr(model, f"{name}_") for name in names if hasattr(model, f"{name}_")}
    if "coef" in result:
        degree = getattr(model, "degree_", getattr(model, "degree", 1))
        terms = Terms(len(samples.names), degree, getattr(model, "interactions", False))
        result["terms"] = term_names(terms, samples.names)
    if kind == "bayesian":
        result["coef_stderr"] = np.sqrt(np.diagonal(model.sigma_))
    if hasattr(model, "equation"):
        result["equation"] = model.equation(precision, names=samples.names, target=recipe.target)
    if samples.classes is not None:
        pieces = [arrays] if arrays else samples.pieces()
        result["accuracy"] = sum(int((model.predict(X) == y).sum()) for X, y in pieces)
        result["accuracy"] /= samples.count
    elif "r2" not in result and arrays:
        result["r2"] = model.score(*arrays)
    if result.get("rank") is not None and result["rank"] < len(result["terms"]):
        _warn_of_rank(result["rank"], len(result["terms"]), samples.count)
    return result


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


def report(result: dict[str, Any], samples: Samples, precision: int) -> str:
    blocks = [_reading(samples), [result["equation"]] if "equation" in result else []]
    if "penalty" in result:
        blocks[0].append(f"penalty: {result['penalty'] or 'none (maximum likelihood)'}")
    blocks += [_table(_parameters(result), precision), _quality(result, precision)]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _reading(samples: Samples) -> list[str]:
    table, roles, recipe = samples.table, samples.roles, samples.recipe
    inputs = listed(recipe.inputs) if table.named else ", ".join(recipe.inputs[:20])
    inputs += ", ..." * (not table.named and len(recipe.inputs) > 20)
    lines = [
        f"{table.source}: {table.describe()}",
        f"target:  {table.title(roles.target)}",
        f"inputs:  {inputs}",
        f"samples: {samples.count:,}",
    ]
    if samples.dropped:
        lines[-1] += f", after leaving out {samples.dropped:,} with gaps"
    if samples.missing:
        lines[-1] += f", with {counted(samples.missing, 'gap')} taken as unknown"
    passed = in_words(table.passed_over)
    if samples.totals:
        rows = ", ".join(map(table.row_title, samples.totals[:5]))
        more = f" and {len(samples.totals) - 5:,} more" if len(samples.totals) > 5 else ""
        passed.append(f"totals in {rows}{more}, left out unless --keep-totals is given")
    if passed:
        lines.append(f"passed over: {', '.join(passed)}")
    if roles.identifiers:
        names = listed([table.names[k] for k in roles.identifiers])
        lines.append(f"row names: {names}, left out unless named in --columns")
    if not recipe.coded:
        lines += [
            f"{name}: each category is compared with {labels[0]!r}"
            for name, labels in recipe.categories.items()
        ]
    return lines


def _parameters(result: dict[str, Any]) -> dict[str, Sequence[Any]]:
    """The columns of the table of parameters, by title."""
    if result["model"] == "sinusoidal":
        return {"wave": range(1, len(result["periods"]) + 1)} | {
            name: result[f"{name}s"] for name in ("period", "amplitude", "phase")
        }
    if result["model"] == "naive-bayes":
        return {"class": result["classes"], "prior": result["class_prior"]}
    if "coef" not in result:
        return {}
    columns: dict[str, Sequence[Any]] = {"term": ["intercept", *result["terms"]]}
    if result["model"] == "logistic":
        classes, weights = result["classes"], zip(result["intercept"], result["coef"], strict=True)
        titles = (
            [f"log-odds of {classes[1]}"] if len(classes) == 2 else [f"for {c}" for c in classes]
        )
        return columns | {t: [b, *w] for t, (b, w) in zip(titles, weights, strict=True)}
    columns["coefficient"] = [result["intercept"], *result["coef"]]
    if "coef_stderr" in result:
        columns["std. error"] = [result.get("intercept_stderr", np.nan), *result["coef_stderr"]]
    return columns


def _number(value: Any, precision: int) -> str:
    """With `precision` decimals, unless that would show a small number as 0."""
    if not np.isfinite(value):
        return "-"
    plain = value == 0 or 10.0 ** (1 - precision) <= abs(value) < 1e12 or 1 <= abs(value) < 1e12
    return f"{value + 0.0:.{precision}f}" if plain else f"{value:.{max(precision - 1, 1)}e}"


def _table(columns: dict[str, Sequence[Any]], precision: int) -> list[str]:
    padded = []
    for k, (title, values) in enumerate(columns.items()):
        cells = [title, *(_number(v, precision) if k else str(v) for v in values[:_MAX_ROWS])]
        width = max(map(len, cells))
        padded.append([cell.rjust(width) if k else cell.ljust(width) for cell in cells])
    lines = ["  ".join(row) for row in zip(*padded, strict=True)]
    more = max(map(len, columns.values()), default=0) - _MAX_ROWS
    return lines + [f"and {more:,} more; --json lists all"] * (more > 0)


def _quality(result: dict[str, Any], precision: int) -> list[str]:
    titles = {"r2": "R²", "residual_std": "residual std. error", "log_evidence": "log evidence"}
    facts = [
        f"{title} = {_number(result[name], precision)}"
        for name, title in titles.items()
        if np.isfinite(result.get(name, np.nan))
    ]
    if "accuracy" in result:
        classes = f"{len(result['classes']):,} classes"
        facts.append(f"{result['accuracy']:.2%} of these samples correct, in {classes}")
    if "converged" in result:
        steps = counted(int(np.max(result["n_iter"])), "iteration")
        facts.append("converged" if result["converged"] else f"not converged after {steps}")
    return [", ".join(facts)]
