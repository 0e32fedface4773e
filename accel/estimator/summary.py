"""A table of coefficients with their tests and intervals, as numbers, text and HTML."""

import html
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from accel.estimator.distributions import t_tails
from accel.estimator.intervals import critical_value

INTERCEPT = "intercept"
_ODDS = {"odds_ratio": "coef", "odds_ratio_lower": "lower", "odds_ratio_upper": "upper"}
_LABELS = {
    "count": "rows",
    "dof": "residual degrees of freedom",
    "r2": "R²",
    "adjusted_r2": "adjusted R²",
    "pseudo_r2": "McFadden's R²",
    "residual_std": "residual std",
    "f_statistic": "F",
    "f_p_value": "p of F",
    "chi2": "likelihood-ratio χ²",
    "chi2_p_value": "p of χ²",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}


def number(value: Any, digits: int = 5) -> str:
    """The one format of every number in a table."""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return "-" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A table of coefficients with their tests and intervals. It prints as text or as HTML.

    Attributes
    ----------
    terms : list of str
        The intercept, if there is one, and then each term.
    coef, stderr, statistic, p_value, lower, upper : ndarray of shape (n_terms,)
        `(n_outcomes, n_terms)` if there are several outcomes. Tests are Student's t for linear
        fits, and normal for logistic ones.
    odds_ratio, odds_ratio_lower, odds_ratio_upper : ndarray
        For logistic fits.
    level : float
        The coverage of the intervals.
    outcomes : list of str
        The targets, or each class against the first. Empty if there is only one.
    measures : dict
        Each is also an attribute: `count`, `log_likelihood`, `aic` and `bic`; for linear fits
        `r2`, `adjusted_r2`, `residual_std`, `dof`, `f_statistic` and `f_p_value`; for logistic
        ones McFadden's `pseudo_r2`, and the likelihood ratio's `chi2` and `chi2_p_value`.
    notes : list of str
        Why an interval is missing.
    """

    title: str
    terms: list[str]
    coef: np.ndarray
    stderr: np.ndarray
    statistic: np.ndarray
    p_value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    level: float
    measures: dict[str, Any]
    notes: list[str]  # why an interval is missing
    outcomes: list[str] = field(default_factory=list)
    logits: bool = False

    @classmethod
    def of(
        cls, coef: np.ndarray, stderr: np.ndarray, dof: float, level: float, **others: Any
    ) -> "Summary":
        """Tests by Student's t, or for infinite `dof` by the normal distribution."""
        with np.errstate(all="ignore"):
            known = np.where(np.isfinite(stderr), stderr, np.nan)
            statistic, half = coef / known, critical_value(level, dof) * known
            p_value = t_tails(statistic, dof)
        found = {
            "statistic": statistic,
            "p_value": p_value,
            "lower": coef - half,
            "upper": coef + half,
        }
        return cls(coef=coef, stderr=stderr, level=float(level), **found, **others)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("measures", ()):
            return self.measures[name]
        if name in _ODDS and vars(self).get("logits"):
            with np.errstate(over="ignore"):
                return np.exp(getattr(self, _ODDS[name]))
        raise AttributeError(f"this summary has no {name}")

    def columns(self) -> dict[str, np.ndarray]:
        """Each column by its name, for `pandas.DataFrame(summary.columns())`."""
        labels = {"outcome": np.repeat(self.outcomes, len(self.terms))} if self.outcomes else {}
        labels["term"] = np.tile(self.terms, len(self.outcomes) or 1)
        return labels | {name: values.ravel() for name, values in self._numbers().items()}

    def _numbers(self) -> dict[str, np.ndarray]:
        names = ["coef", "stderr", "statistic", "p_value", "lower", "upper"]
        return {name: getattr(self, name) for name in [*names, *(_ODDS if self.logits else ())]}

    def _tables(self) -> Iterator[tuple[str, list[list[str]], str]]:
        """For each outcome: its heading, its cells under a row of titles, and its measures."""
        ends = [f"{100 * x:.10g}%" for x in ((1 - self.level) / 2, (1 + self.level) / 2)]
        titles = ["term", "coef", "stderr", "z" if self.logits else "t", "p", *ends]
        titles += ["odds ratio", *ends] if self.logits else []
        columns = [np.atleast_2d(column) for column in self._numbers().values()]
        for k, outcome in enumerate(self.outcomes or [""]):
            rows = [
                [term, *(number(x[k, j]) for x in columns)] for j, term in enumerate(self.terms)
            ]
            measures = (
                (_LABELS[name], x[k] if np.ndim(x) else x) for name, x in self.measures.items()
            )
            shown = "; ".join(f"{label} {number(x)}" for label, x in measures if not math.isnan(x))
            shared = self.logits and k < len(self.outcomes) - 1  # the classes have one fit
            yield outcome, [titles, *rows], "" if shared else shown

    def __repr__(self) -> str:
        lines = [self.title]
        for outcome, cells, measures in self._tables():
            lines += ["", *([outcome] if outcome else []), *aligned(cells)]
            lines += (
                ["", *textwrap.wrap(_unbroken(measures), 100, break_on_hyphens=False)]
                if measures
                else []
            )
        return "\n".join([*lines, *([""] if self.notes else []), *self.notes]).replace("\0", " ")

    def _repr_html_(self) -> str:
        def tagged(tag: str, text: str) -> str:
            return f"<{tag}>{html.escape(text)}</{tag}>" if text else ""

        parts = [tagged("p", self.title)]
        for outcome, (titles, *rows), measures in self._tables():
            head = "".join(tagged("th", title) for title in titles)
            body = (
                "".join([f"<th>{html.escape(term)}</th>", *(tagged("td", x) for x in row)])
                for term, *row in rows
            )
            parts += ["<table>", tagged("caption", outcome), f"<thead><tr>{head}</tr></thead>"]
            parts += ["<tbody>", *(f"<tr>{row}</tr>" for row in body), "</tbody></table>"]
            parts.append(tagged("p", measures))
        return "".join([*parts, *(tagged("p", note) for note in self.notes)])


def _unbroken(measures: str) -> str:
    return "; ".join(measure.replace(" ", "\0") for measure in measures.split("; "))


def aligned(cells: list[list[str]]) -> list[str]:
    """Rows of text, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])])
        for first, *others in cells
    ]


def undetermined_notes(terms: list[str], stderr: np.ndarray) -> list[str]:
    free = [terms[k] for k in np.flatnonzero(np.isinf(np.atleast_2d(stderr)).any(axis=0))]
    if not free:
        return []
    shown = ", ".join(free[:10]) + (f" and {len(free) - 10:,} more" if len(free) > 10 else "")
    return [
        f"No interval for {shown}: not determined by the data, since some terms are constant or "
        "collinear. Leave one of them out."
    ]
