"""What `accel fit` says about a fit, as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from accel.estimator.summary import aligned, number
from accel.tables.samples import Samples
from accel.tables.table import counted, in_words, listed

_MAX_ROWS = 200  # of a printed table; JSON has them all
_TITLES = {
    "term": "term",
    "coef": "coefficient",
    "stderr": "std. error",
    "statistic": "t",
    "p_value": "p",
    "lower": "2.5%",
    "upper": "97.5%",
    "odds_ratio": "odds ratio",
    "odds_ratio_lower": "2.5%",
    "odds_ratio_upper": "97.5%",
}


def report(result: dict[str, Any], samples: Samples, precision: int) -> str:
    blocks, groups = [_reading(samples)], result.get("groups", [])
    if "groups" not in result:
        blocks[0] += _method(result)
        blocks += _answer(result["model"], result, precision)
    for group in groups[:_MAX_ROWS]:
        title = f"{result['by']} = {group['group']}: {counted(group['samples'], 'sample')}"
        blocks.append([title, *_method(group), *(f"Warning: {x}" for x in group["warnings"])])
        failed = [[f"Not fitted: {group['error']}"]] if "error" in group else None
        blocks += failed or _answer(result["model"], group, precision)
    blocks.append(_more(len(groups)))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _more(count: int) -> list[str]:
    return [f"and {count - _MAX_ROWS:,} more; --json lists all"] * (count > _MAX_ROWS)


def _method(result: dict[str, Any]) -> list[str]:
    lines = []
    if "penalty" in result:
        lines.append(f"penalty: {result['penalty'] or 'none (maximum likelihood)'}")
    if result.get("covariance") == "HC3":
        lines.append("errors:  HC3, robust to unequal noise")
    if "covariance" in result:
        chosen = (name for name in ("alpha", "degree") if name in result)
        lines += [f"{name}: {result[name]:.3g}, chosen by cross-validation" for name in chosen]
    return lines


def _answer(model: str, result: dict[str, Any], precision: int) -> list[list[str]]:
    table = _table(_parameters(model, result), precision) + result.get("notes", [])
    quality = _quality(result, precision) + [
        f"{x['row']} moves the fit on its own (Cook's distance {x['cooks_distance']:.3g})"
        for x in result.get("influential", [])[:5]
    ]
    return [[result["equation"]] if "equation" in result else [], table, quality]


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
    if table.flagged:
        lines.append(f"flags: after the last column of {counted(table.flagged, 'row')}, not used")
    if recipe.weights:
        lines.append(f"weights: {recipe.weights!r}")
    lines += [f"{name}: {note}" for name, note in table.format_notes().items()]
    if not recipe.coded:
        lines += [
            f"{name}: each category is compared with {labels[0]!r}"
            for name, labels in recipe.categories.items()
        ]
    return lines


def _parameters(model: str, result: dict[str, Any]) -> list[tuple[str, Sequence[Any]]]:
    """The columns of the table of parameters, with their titles."""
    if model == "sinusoidal":
        columns: list[tuple[str, Sequence[Any]]] = [("wave", range(1, len(result["periods"]) + 1))]
        for name in ("period", "amplitude", "phase"):
            columns.append((name, result[f"{name}s"]))
            columns += [("std. error", result[x]) for x in [f"{name}_stderr"] if x in result]
        return columns
    if model == "naive-bayes":
        return [("class", result["classes"]), ("prior", result["class_prior"])]
    if model == "bayesian":
        return [
            ("term", ["intercept", *result["terms"]]),
            ("coefficient", [result["intercept"], *result["coef"]]),
            ("std. error", [np.nan, *result["coef_stderr"]]),
        ]
    found, titles = dict(result.get("coefficients", {})), _TITLES
    if "outcome" in found:
        found["term"] = [f"{a}: {b}" for a, b in zip(found["outcome"], found["term"], strict=True)]
    if model == "logistic":
        whose = f" of {result['classes'][1]}" * ("outcome" not in found)
        titles = titles | {"coef": f"log-odds{whose}", "statistic": "z"}
    shown = (x for x in titles if x == "term" or not np.isnan(found.get(x, np.nan)).all())
    return [(titles[name], found[name]) for name in shown if found]


def _table(columns: list[tuple[str, Sequence[Any]]], precision: int) -> list[str]:
    if not columns:
        return []
    cells = [
        [title, *(number(x, precision + 1) if k else str(x) for x in values[:_MAX_ROWS])]
        for k, (title, values) in enumerate(columns)
    ]
    return aligned(list(map(list, zip(*cells, strict=True)))) + _more(len(columns[0][1]))


def _quality(result: dict[str, Any], precision: int) -> list[str]:
    titles = {"r2": "R²", "residual_std": "residual std. error", "log_evidence": "log evidence"}
    facts = [
        f"{title} = {number(result[name], precision + 1)}"
        for name, title in titles.items()
        if np.isfinite(result.get(name, np.nan))
    ]
    if "accuracy" in result:
        classes = f"{len(result['classes']):,} classes"
        facts.append(f"{result['accuracy']:.2%} of these samples correct, in {classes}")
    if (score := result["held_out"]) is not None and not np.isnan(score):
        said = f"held-out R² = {number(score, precision + 1)}"
        said = f"{score:.2%} of held-out ones" if "accuracy" in result else said
        facts.insert(1, f"{said} ({result['folds']} folds)")
    if "converged" in result:
        steps = counted(int(np.max(result["n_iter"])), "iteration")
        facts.append("converged" if result["converged"] else f"not converged after {steps}")
    return [", ".join(facts)]
