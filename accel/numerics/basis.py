"""The centred, scaled basis in which a polynomial is fitted, and the way back to raw units."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from accel.core.state import State
from accel.numerics.double_double import DoubleDouble
from accel.numerics.polynomials import MAX_DEGREE, Monomial, Terms
from accel.numerics.scaling import Scaling, power_of_two

LARGE = 1_000_000  # numbers: from here, a copy of each block takes time that is worth saving


@dataclass(frozen=True, eq=False)
class Basis:
    """Terms of the scaled inputs. Weights in this basis map linearly to the caller's units."""

    terms: Terms
    scaling: Scaling
    max_abs: np.ndarray | None = None  # the largest size seen of each input

    @classmethod
    def around(
        cls, terms: Terms, sample: np.ndarray, centred: bool = True, size: float = 0
    ) -> "Basis":
        """`size` is how many numbers the sample stands for."""
        ordered = np.sort(sample, axis=0)
        centre = ordered[len(sample) // 2].copy() if centred else np.zeros(terms.inputs)
        low, high = ordered[0], ordered[-1]
        scale = power_of_two(np.maximum(high - centre, centre - low))
        # Scaling a plain input only guards against overflow, and costs a pass over each block.
        needless = terms.plain and scale.min() > 1e-12 and scale.max() < 1e12
        # So does a shift, which saves only a bit or two where every mean is within the spread.
        quartiles = ordered[[len(sample) // 4, -1 - len(sample) // 4]]
        if needless and size >= LARGE and (np.abs(centre) <= 1.5 * np.ptp(quartiles, axis=0)).all():
            centre = np.zeros(terms.inputs)
        return cls(terms, Scaling(centre, None if needless else scale), np.maximum(high, -low))

    @classmethod
    def raw(cls, terms: Terms, max_abs: np.ndarray | None = None) -> "Basis":
        """The terms of the inputs as they are."""
        return cls(terms, Scaling(np.zeros(terms.inputs)), max_abs)

    def to_state(self) -> dict[str, Any]:
        scaling = {"centre": self.centre, "scale": self.scaling.scale}
        return self.terms._asdict() | scaling | {"reach": self.max_abs}

    @classmethod
    def from_state(cls, state: State) -> "Basis":
        inputs = state.size("inputs", state.value("inputs", int))
        terms = Terms(inputs, state.value("degree", int), state.value("interactions", bool))
        if "indicators" in state:
            runs = state.items("indicators", tuple)
            ends = [end for run in runs for end in run]
            paired = len(ends) == 2 * len(runs) and all(isinstance(end, int) for end in ends)
            state.require(paired and [0, *ends, inputs] == sorted([0, *ends, inputs]), "indicators")
            terms = terms._replace(indicators=tuple(runs))
        state.require(1 <= terms.degree <= MAX_DEGREE, "degree")
        scaling = Scaling(state.array("centre", "inputs"), state.optional_array("scale", "inputs"))
        return cls(terms, scaling, state.optional_array("reach", "inputs"))

    @property
    def centre(self) -> np.ndarray:
        return self.scaling.centre

    @cached_property
    def unit(self) -> np.ndarray:
        return self.scaling.unit

    def block_scaling(self, given: np.dtype, dtype: Any) -> Scaling | None:
        """The scaling in `dtype`; or None if inputs of the type `given` are the terms already, so
        that a block needs no copy. It must then not be changed."""
        is_idle = self.scaling.scale is None and not self.centre.any()
        return (
            None if is_idle and self.terms.plain and given == dtype else self.scaling.astype(dtype)
        )

    def to_caller(self, weights: np.ndarray) -> np.ndarray:
        """Basis weights `(terms, k)` as coefficients of the raw terms, in the order of `coef_`."""
        if self.terms.plain:
            return weights if self.scaling.scale is None else weights / self.unit[:, None]
        return self._matrix[1:] @ weights

    def from_caller(self, gradient: np.ndarray) -> np.ndarray:
        """The transpose of `to_caller`, which takes a gradient the other way."""
        return self.to_caller(gradient) if self.terms.plain else self._matrix[1:].T @ gradient

    def penalty(self) -> np.ndarray:
        """`P` such that `w @ P @ w` is the squared norm of `to_caller(w)`; a vector if diagonal."""
        return self.unit**-2 if self.terms.plain else self._matrix[1:].T @ self._matrix[1:]

    @cached_property
    def at_origin(self) -> np.ndarray:
        """Each basis term's value where the caller's inputs are zero."""
        return -self.centre / self.unit if self.terms.plain else self._matrix[0]

    def to_caller_exactly(
        self, offset: DoubleDouble, weights: DoubleDouble
    ) -> tuple[np.ndarray, np.ndarray]:
        """Intercept and coefficients by rational arithmetic, which cancels no digits."""
        exact = np.frompyfunc(lambda hi, lo: Fraction(hi) + Fraction(lo), 2, 1)
        values = exact(*weights)
        totals = np.zeros((self.terms.size + 1, values.shape[1]), dtype=object)
        totals[0] = exact(*offset)
        for row, column, factor in self._entries(Fraction):
            totals[row] += values[column] * factor
        return totals[0].astype("float64"), totals[1:].astype("float64")

    @cached_property
    def _matrix(self) -> np.ndarray:
        """Column k is basis term k multiplied out; row 0 is the constant."""
        matrix = np.zeros((self.terms.size + 1, self.terms.size))
        rows, columns, factors = zip(*self._entries(float), strict=True)
        matrix[rows, columns] = factors
        return matrix

    def _entries(self, kind: Callable[[Any], Any]) -> Sequence[tuple[int, int, Any]]:
        slope = [1 / kind(unit) for unit in self.unit]
        start = [-kind(centre) * k for centre, k in zip(self.centre, slope, strict=True)]
        row_of = {term: k for k, term in enumerate([(), *self.terms.monomials()])}
        multiplied: dict[Monomial, dict[Monomial, Any]] = {(): {(): 1}}
        entries = []
        for column, term in enumerate(self.terms.in_basis_order()):
            last = term[-1]
            parts = multiplied[term] = defaultdict(int)
            for monomial, factor in multiplied[term[:-1]].items():
                parts[monomial] += factor * start[last]
                parts[(*monomial, last)] += factor * slope[last]
            entries += [(row_of[monomial], column, factor) for monomial, factor in parts.items()]
        return entries
