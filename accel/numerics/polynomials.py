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
_AUTO_DEGREE, _AUTO_TERMS = 10, 500
Monomial = tuple[int, ...]  # the inputs to multiply, sorted: (0, 0, 2) is x1² x3


class Terms(NamedTuple):
    """Each input's powers up to `degree`; with `interactions`, their products too.

    `indicators` has the start and the stop of each run of inputs that stand for one categorical
    column. No term has two factors from one run: it would repeat another term, or be zero.
    """

    inputs: int
    degree: int = 1
    interactions: bool = False
    indicators: tuple[tuple[int, int], ...] = ()

    @property
    def plain(self) -> bool:
        return self.degree == 1 and (not self.interactions or self.inputs == 1)

    @property
    def size(self) -> int:
        runs = [stop - start for start, stop in self.indicators]
        numbers = self.inputs - sum(runs)
        if not self.interactions:
            return numbers * self.degree + sum(runs)
        if self.degree == 1:  # products of two different inputs
            return self.inputs + math.comb(self.inputs, 2) - sum(math.comb(n, 2) for n in runs)
        ways = [1]  # to choose so many indicators
        for run in runs:
            ways = [a + run * b for a, b in zip([*ways, 0], [0, *ways], strict=True)][
                : self.degree + 1
            ]
        return (
            sum(n * math.comb(numbers + self.degree - k, numbers) for k, n in enumerate(ways)) - 1
        )

    def usual_top(self) -> "Terms":
        """The highest degree that degree="auto" tries, unless told another."""
        sizes = (self._replace(degree=k).size for k in range(2, _AUTO_DEGREE + 1))
        return self._replace(degree=1 + sum(size <= _AUTO_TERMS for size in sizes))

    def lower_degrees(self, rows: float) -> list["Terms"]:
        """Each degree up to this. One that could pass through so many `rows` is left out, since it
        leaves nothing to tell the noise by."""
        higher = (self._replace(degree=k) for k in range(2, self.degree + 1))
        return [self._replace(degree=1), *(terms for terms in higher if terms.size < rows)]

    def places_among(self, more: "Terms") -> np.ndarray:
        """Where the basis of a higher degree has each term of this basis."""
        place = {term: k for k, term in enumerate(more.in_basis_order())}
        return np.array([place[term] for term in self.in_basis_order()])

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
    pairs_only = terms.interactions and terms.degree == 1
    following = [i + pairs_only for i in range(terms.inputs)]  # the first input that may follow
    for start, stop in terms.indicators:
        following[start:stop] = [stop] * (stop - start)

    def extensions(last: int) -> range:
        return range(following[last], terms.inputs if terms.interactions else last + 1)

    levels: list[list[Monomial]] = [[(i,) for i in range(terms.inputs)]]
    for _ in range(terms.degree - 1 + pairs_only):
        levels.append([(*term, i) for term in levels[-1] for i in extensions(term[-1])])
    return [level for level in levels if level]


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
        if not (terms.interactions or terms.indicators):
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
