"""How the columns of a table become the inputs of a model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from accel._errors import InputError
from accel.core.state import State
from accel.numerics.polynomials import MAX_TERMS, Terms

if TYPE_CHECKING:
    import polars as pl

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Recipe:
    """The columns that a model was fitted on.

    An input in `categories` becomes one 0/1 indicator for each category but the first; with
    `coded`, it becomes the category's number. `degree` and `interactions` are set only where
    there are indicators: the model would square them, so the terms are made here.
    """

    inputs: list[str]
    target: str
    categories: dict[str, list[str]]
    named: bool  # the names came from the table
    places: list[int]  # of the inputs among the table's variables
    width: int  # how many variables the table had
    gaps: list[str]
    coded: bool = False
    degree: int = 1
    interactions: bool = False
    layout: str = "samples"
    decimal: str | None = None  # the mark of a text table, if it had any

    def to_state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> "Recipe":
        inputs, categories = state.items("inputs", str), state.section("categories")
        places, width = state.items("places", int), state.value("width", int)
        state.require(len(places) == len(inputs) and all(0 <= k < width for k in places), "places")
        state.require(categories.values.keys() <= set(inputs), "categories")
        state.require(state.value("degree", int) >= 1, "degree")
        state.require(state.values.get("decimal") in (None, ".", ","), "decimal")
        return cls(
            inputs=inputs,
            target=state.value("target", str),
            categories={name: categories.items(name, str) for name in categories.values},
            named=state.value("named", bool),
            places=places,
            width=width,
            gaps=state.items("gaps", str),
            coded=state.value("coded", bool),
            degree=state.value("degree", int),
            interactions=state.value("interactions", bool),
            layout=state.value("layout", str),
            decimal=state.values.get("decimal"),
        )

    def names(self) -> list[str]:
        """What each of the model's inputs is called."""
        return [
            "·".join(self._power(k, level, n) for (k, level), n in Counter(term).items())
            for term in self._terms()
        ]

    def _power(self, column: int, level: int | None, power: int) -> str:
        name = self.inputs[column]
        if level is not None:
            return f"{name}={self.categories[name][level]}"
        return name + str(power).translate(_RAISED) * (power > 1)

    def _terms(self) -> list[tuple[tuple[int, int | None], ...]]:
        """Each term's factors: an input, and for an indicator which category."""
        levels = [
            range(1, len(self.categories[name]))
            if name in self.categories and not self.coded
            else [None]
            for name in self.inputs
        ]
        polynomial = Terms(len(self.inputs), self.degree, self.interactions)
        if not polynomial.plain:
            polynomial.check_size()
        kept = [
            term
            for term in polynomial.monomials()
            if all(term.count(k) == 1 or self.inputs[k] not in self.categories for k in term)
        ]
        size = sum(math.prod(len(levels[k]) for k in term) for term in kept)
        if size > MAX_TERMS and self.categories:
            raise InputError(
                f"these inputs and their categories make {size:,} terms; the limit is "
                f"{MAX_TERMS:,}. Use fewer inputs, a lower degree or no --interactions"
            )
        return [
            tuple(zip(term, chosen, strict=True))
            for term in kept
            for chosen in product(*(levels[k] for k in term))
        ]

    def matrix(self, columns: Sequence["pl.Series"], X: np.ndarray | None = None) -> np.ndarray:
        """The model's inputs, written into `X` if given. A gap or an unknown category is NaN."""
        values = [
            (codes(column, self.categories[name]) if name in self.categories else column).to_numpy()
            for name, column in zip(self.inputs, columns, strict=True)
        ]
        terms = self._terms()
        X = np.empty((len(values[0]), len(terms)), order="F") if X is None else X
        for out, term in zip(X.T, terms, strict=True):
            factors = (values[k] if level is None else values[k] == level for k, level in term)
            out[:] = next(factors)
            for factor in factors:
                out *= factor
        return X


def codes(labels: "pl.Series", categories: list[str]) -> "pl.Series":
    """Each label's place among the categories; null if it has none."""
    return labels.replace_strict(categories, range(len(categories)), default=None)
