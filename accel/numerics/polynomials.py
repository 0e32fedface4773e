"""The terms of a polynomial, and the centred, scaled basis in which they are computed."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core.state import State
from accel.numerics.double_double import Pair

MOST_TERMS = 16_384  # the Gram matrix then takes 2 GiB
MOST_DEGREE = 64
Monomial = tuple[int, ...]  # the inputs to multiply, sorted: (0, 0, 2) is x1² x3


class Terms(NamedTuple):
    """Each input's powers up to `degree`; with `interactions`, their products too."""

    inputs: int
    degree: int = 1
    interactions: bool = False

    @property
    def plain(self) -> bool:
        return self.degree == 1 and (not self.interactions or self.inputs == 1)

    @property
    def size(self) -> int:
        if not self.interactions:
            return self.inputs * self.degree
        if self.degree == 1:  # products of two different inputs
            return self.inputs + math.comb(self.inputs, 2)
        return math.comb(self.inputs + self.degree, self.degree) - 1

    def check_size(self) -> None:
        if self.degree > MOST_DEGREE:
            raise InputError(f"degree is {self.degree}; the limit is {MOST_DEGREE}")
        if self.size > MOST_TERMS:
            crossed = " with cross terms" if self.interactions else ""
            raise InputError(
                f"degree {self.degree}{crossed} in {self.inputs:,} inputs makes {self.size:,} "
                f"terms; the limit is {MOST_TERMS:,}. Use a lower degree or fewer inputs"
            )

    def places_in_basis(self) -> np.ndarray:
        """Where the basis has each term of `coef_`."""
        place = {term: k for k, term in enumerate(itertools.chain(*_levels(self)))}
        return np.array([place[term] for term in self.monomials()])

    def monomials(self) -> list[Monomial]:
        """The terms in the order of `coef_`: x1, x1², x2, x2², then cross terms by degree."""
        terms = [term for level in _levels(self) for term in level]
        pure = sorted(term for term in terms if term[0] == term[-1])
        return pure + [term for term in terms if term[0] != term[-1]]


@lru_cache(maxsize=32)
def _levels(terms: Terms) -> list[list[Monomial]]:
    """The terms of each degree. Joined, they are the order of the basis."""
    inputs = range(terms.inputs)
    if not terms.interactions:
        return [[(i,) * k for i in inputs] for k in range(1, terms.degree + 1)]
    if terms.degree == 1:
        return [[(i,) for i in inputs], list(itertools.combinations(inputs, 2))]
    choose = itertools.combinations_with_replacement
    return [list(choose(inputs, k)) for k in range(1, terms.degree + 1)]


@lru_cache(maxsize=32)
def _recipe(terms: Terms) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each degree above one: the term of the degree before, and the input, to multiply."""
    steps = []
    for before, level in itertools.pairwise(_levels(terms)):
        place = {term: k for k, term in enumerate(before)}
        parents, inputs = [place[term[:-1]] for term in level], [term[-1] for term in level]
        steps.append((np.array(parents, "int32"), np.array(inputs, "int32")))
    return steps


def _powers(backend: Backend, terms: Terms, z: Any, each: Callable[[Any, Any], Any]) -> list[Any]:
    """The terms of each degree, one to a row. `each(z, fn)` applies `fn` to the arrays in `z`."""

    def pick(rows: Any, index: np.ndarray) -> Any:
        if not terms.interactions:
            return rows
        return each(rows, lambda part: backend.take_rows(part, backend.asarray(index)))

    levels = [z]
    for parents, inputs in _recipe(terms):
        levels.append(pick(levels[-1], parents) * pick(z, inputs))
    return levels


def expand(backend: Backend, terms: Terms, X: Array, centre: Array, scale: Array | None) -> Array:
    """A block of the design matrix in the basis of `(X - centre) / scale`."""
    z = backend.shifted(X, centre)
    if scale is not None:
        z *= 1 / scale
    if terms.plain:
        return z
    z = backend.packed(z.T, backend.dtype_of(z))
    return backend.xp.concat(_powers(backend, terms, z, lambda x, fn: fn(x)), axis=0).T


def expand_exactly(
    backend: Backend, terms: Terms, X: Array, centre: Array, scale: Array | None
) -> Pair:
    """`expand` in extra precision."""
    X = backend.astype(X, "float64")
    z = Pair(X, 0.0).plus(-centre)
    if scale is not None:
        z = z.each(lambda part: part / scale)
    if terms.plain:
        return z
    levels = _powers(backend, terms, z.each(lambda part: part.T), Pair.each)
    return Pair(*(backend.xp.concat(parts, axis=0).T for parts in zip(*levels, strict=True)))


def power_of_two(x: np.ndarray) -> np.ndarray:
    """A power of two near `x`, or 1 for 0. Scaling by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(x)[1])


def middle(sample: np.ndarray) -> np.ndarray:
    """A median of each column that is one of its values, so that a constant column shifts to 0."""
    return np.sort(sample, axis=0)[len(sample) // 2]


@dataclass(frozen=True, eq=False)
class Basis:
    """Terms of `(x - centre) / scale`. Weights in this basis map linearly to the caller's units."""

    terms: Terms
    centre: np.ndarray
    scale: np.ndarray | None
    reach: np.ndarray | None = None  # the largest size seen of each input

    @classmethod
    def around(cls, terms: Terms, sample: np.ndarray, centred: bool = True) -> "Basis":
        ordered = np.sort(sample, axis=0)
        centre = ordered[len(sample) // 2] if centred else np.zeros(terms.inputs)
        low, high = ordered[0], ordered[-1]
        scale = power_of_two(np.maximum(high - centre, centre - low))
        # Scaling a plain input only guards against overflow, and costs a pass over each block.
        needless = terms.plain and all(1e-12 < unit < 1e12 for unit in scale.tolist())
        return cls(terms, centre.copy(), None if needless else scale, np.maximum(high, -low))

    @classmethod
    def unscaled(cls, terms: Terms, sample: np.ndarray) -> "Basis":
        return cls(terms, np.zeros(terms.inputs), None, np.abs(sample).max(axis=0))

    def to_state(self) -> dict[str, Any]:
        return self.terms._asdict() | {
            "centre": self.centre,
            "scale": self.scale,
            "reach": self.reach,
        }

    @classmethod
    def from_state(cls, state: State) -> "Basis":
        inputs, degree = (
            state.size("inputs", state.value("inputs", int)),
            state.value("degree", int),
        )
        state.require(1 <= degree <= MOST_DEGREE, "degree")
        centre = state.array("centre", "inputs")
        terms = Terms(inputs, degree, state.value("interactions", bool))
        return cls(terms, centre, *(state.optional_array(k, "inputs") for k in ("scale", "reach")))

    @cached_property
    def unit(self) -> np.ndarray:
        return np.ones(self.terms.inputs) if self.scale is None else self.scale

    def to_caller(self, weights: np.ndarray) -> np.ndarray:
        """Basis weights `(terms, k)` as coefficients of the raw terms, in the order of `coef_`."""
        if self.terms.plain:
            return weights if self.scale is None else weights / self.scale[:, None]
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

    def to_caller_exactly(self, offset: Pair, weights: Pair) -> tuple[np.ndarray, np.ndarray]:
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
        for column, term in enumerate(itertools.chain(*_levels(self.terms))):
            last = term[-1]
            parts = multiplied[term] = defaultdict(int)
            for monomial, factor in multiplied[term[:-1]].items():
                parts[monomial] += factor * start[last]
                parts[(*monomial, last)] += factor * slope[last]
            entries += [(row_of[monomial], column, factor) for monomial, factor in parts.items()]
        return entries
