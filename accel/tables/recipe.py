"""How the columns of a table become the inputs of a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from accel._errors import InputError
from accel.core.encoding import SINCE_EPOCH, Encoding
from accel.core.state import State
from accel.numerics.polynomials import MAX_TERMS, Terms
from accel.tables.formats import Format

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, kw_only=True)
class Recipe(Encoding):
    """The columns that a model was fitted on.

    With `coded`, an input in `categories` becomes the category's number. `degree` and
    `interactions` are set only where there are indicators, and the terms are then made here.
    """

    target: str
    named: bool  # the names came from the table
    places: list[int]  # of the inputs among the table's variables
    width: int  # how many variables the table had
    gaps: list[str]
    coded: bool = False
    degree: int = 1
    interactions: bool = False
    layout: str = "samples"
    decimal: str | None = None  # the mark of a text table, if it had any
    formats: dict[str, Format] = field(default_factory=dict)  # by name, the target's included
    units: dict[str, str] = field(default_factory=dict)  # as a row under the header gave them
    logs: list[str] = field(default_factory=list)  # the model has these columns' logarithms
    weights: str | None = None  # the column that weighted the rows

    def to_state(self) -> dict[str, Any]:
        formats = {name: form._asdict() for name, form in self.formats.items()}
        return super().to_state() | {"formats": formats}

    @classmethod
    def from_state(cls, state: State) -> "Recipe":
        encoding = cls.fields_from(state)
        inputs = encoding["inputs"]
        places, width = state.items("places", int), state.value("width", int)
        state.require(len(places) == len(inputs) and all(0 <= k < width for k in places), "places")
        state.require(state.value("degree", int) >= 1, "degree")
        state.require(state.values.get("decimal") in (None, ".", ","), "decimal")
        formats, units = state.section("formats"), state.section("units")
        return cls(
            **encoding,
            formats={name: Format.from_state(formats.section(name)) for name in formats.values},
            units={name: units.value(name, str) for name in units.values},
            logs=state.items("logs", str),
            weights=state.value("weights", str) if "weights" in state else None,
            target=state.value("target", str),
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

    def format(self, name: str) -> Format:
        return self.formats.get(name, Format(self.times.get(name)))

    def label(self, name: str, in_equation: bool = False) -> str:
        """A column as the model has it."""
        if in_equation and self.format(name).is_date:
            return name + SINCE_EPOCH
        return f"log({name})" if name in self.logs else name

    def names(self, columns: Sequence[str] | None = None) -> list[str]:
        return super().names(columns or [self.label(name) for name in self.inputs])

    def equation_style(self) -> dict[str, Any]:
        names = self.names([self.label(name, True) for name in self.inputs])
        return {"names": names, "target": self.label(self.target, True)}

    def on_own_scale(self, predictions: np.ndarray) -> np.ndarray:
        return np.exp(predictions) if self.target in self.logs else predictions

    def levels(self, name: str) -> Sequence[int | None]:
        return [None] if self.coded else super().levels(name)

    @cached_property
    def terms(self) -> list[tuple[tuple[int, int | None], ...]]:
        levels = [self.levels(name) for name in self.inputs]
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
        return self.expanded(values, X)


def codes(labels: "pl.Series", categories: list[str]) -> "pl.Series":
    """Each label's place among the categories; null if it has none."""
    return labels.replace_strict(categories, range(len(categories)), default=None)
