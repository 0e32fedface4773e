"""The terms of a polynomial, and the design matrix that they make."""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.numerics.double_double import DoubleDouble
from accel.numerics.scaling import Scaling

MAX_TERMS = 16_384  # the Gram matrix then takes 2 GiB
MAX_DEGREE = 64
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
        if self.degree > MAX_DEGREE:
            raise InputError(f"degree is {self.degree}; the limit is {MAX_DEGREE}")
        if self.size > MAX_TERMS:
            crossed = " with cross terms" if self.interactions else ""
            raise InputError(
                f"degree {self.degree}{crossed} in {self.inputs:,} inputs makes {self.size:,} "
                f"terms; the limit is {MAX_TERMS:,}. Use a lower degree or fewer inputs"
            )

    def places_in_basis(self) -> np.ndarray:
        """Where the basis has each term of `coef_`."""
        place = {term: k for k, term in enumerate(self.in_basis_order())}
        return np.array([place[term] for term in self.monomials()])

    def in_basis_order(self) -> list[Monomial]:
        return list(itertools.chain(*_levels(self)))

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
def _factors(terms: Terms) -> list[tuple[np.ndarray, np.ndarray]]:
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
    for parents, inputs in _factors(terms):
        levels.append(pick(levels[-1], parents) * pick(z, inputs))
    return levels


def expand(backend: Backend, terms: Terms, X: Array, scaling: Scaling) -> Array:
    """A block of the design matrix: the terms of the scaled inputs."""
    z = scaling.apply(backend, X)
    if terms.plain:
        return z
    z = backend.astype(z.T, backend.dtype_of(z), contiguous=True)
    return backend.xp.concat(_powers(backend, terms, z, lambda x, fn: fn(x)), axis=0).T


def expand_exactly(backend: Backend, terms: Terms, X: Array, scaling: Scaling) -> DoubleDouble:
    """`expand` in extra precision."""
    z = DoubleDouble(backend.astype(X, "float64"), 0.0).plus(-scaling.centre)
    if scaling.scale is not None:
        z = z.each(lambda part: part / scaling.scale)
    if terms.plain:
        return z
    levels = _powers(backend, terms, z.each(lambda part: part.T), DoubleDouble.each)
    return DoubleDouble(
        *(backend.xp.concat(parts, axis=0).T for parts in zip(*levels, strict=True))
    )
