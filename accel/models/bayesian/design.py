"""The rows of a regression reduced to one for each term, and the priors on those terms."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accel.backends import linalg
from accel.core.rows import Rows
from accel.models.linear.normal import solve_normal
from accel.numerics.basis import Basis
from accel.numerics.factor import System, factorise, polished
from accel.numerics.polynomials import Terms
from accel.numerics.rank import EPS
from accel.numerics.regression import Statistics
from accel.numerics.scaling import Scaling

# A term of standardised inputs with less spread than this is constant, as the square of ±1 is.
_CONSTANT = 1e-6
_LOST = 1e-10  # a term this much smaller than its parts is mostly rounding, and is not scaled up
_LARGE = 256  # terms
_WELL_CONDITIONED = 1e-4  # the least squared singular value over the greatest
_GRADED = 1e6  # a spread of singular values that costs the usual SVD too many digits


@dataclass(frozen=True, eq=False)
class ReducedDesign:
    """Weights `w` of the basis miss by `rss + |target - matrix @ w|²` in sum of squares."""

    basis: Basis
    matrix: np.ndarray  # (rank, terms)
    target: np.ndarray  # (rank,)
    rss: float
    mean: np.ndarray  # of each term; zeros with no intercept
    weight: float

    @classmethod
    def of(cls, stats: Statistics, intercept: bool, rows: Rows | None) -> "ReducedDesign":
        """With `rows` to read again, nothing is lost to the Gram matrix's squared condition."""
        system = System(stats, 0.0, intercept)
        factor = factorise(system, rows)
        # Any least-squares solution serves; the prior will choose among them.
        solution, rss = solve_normal(replace(factor, null=factor.null[:, :0]), rows)
        factor = factor if rows is None else polished(factor, rows)
        length = np.linalg.norm(factor.root, axis=0)
        size = np.sqrt(np.maximum(system.hessian.diagonal(), 0)) * system.varies
        invert: Any = np.linalg.inv if factor.rank == len(size) else np.linalg.pinv
        matrix = invert(factor.root / length) / length[:, None] * size
        weights = solution.weights[:, 0]
        least = _rounding_squares(system, size * weights, exact=rows is not None)
        left = max(float(rss[0]), least)
        return cls(stats.basis, matrix, matrix @ weights, left, system.mean, stats.weight)

    def only(self, terms: Terms) -> "ReducedDesign":
        """The design of a polynomial whose terms are among this one's, with a triangular matrix."""
        basis = replace(self.basis, terms=terms)
        columns = terms.places_among(self.basis.terms)
        both = np.column_stack([self.matrix[:, columns], self.target])
        both = np.asarray(np.linalg.qr(both, mode="r"))
        both = np.pad(both, ((0, terms.size + 1 - len(both)), (0, 0)))
        rss = self.rss + both[-1, -1] ** 2
        return ReducedDesign(
            basis, both[:-1, :-1], both[:-1, -1], rss, self.mean[columns], self.weight
        )

    def standardised_terms(self) -> np.ndarray:
        """One column for each term, in the basis: a Chebyshev polynomial of the inputs over twice
        their spread, scaled to a spread of one over its degree.

        Powers would not do: a plain wave needs large weights on them that cancel, and a few noisy
        points are then better explained by a flat line.
        """
        terms, root = self.basis.terms, np.sqrt(self.weight)
        sizes = np.linalg.norm(self.matrix, axis=0) / root
        if terms.plain:
            return np.diag((sizes > 0) / np.where(sizes > 0, sizes, 1))
        varies, centre = sizes[: terms.inputs] > 0, self.mean[: terms.inputs]
        inputs = Basis(terms, Scaling(centre, np.where(varies, 2 * sizes[: terms.inputs], 1)))
        change = _multiplied_out(inputs) @ _chebyshev(terms)
        spread = np.linalg.norm(self.matrix @ change, axis=0) / root
        share = np.array([varies[list(term)].all() / len(term) for term in terms.monomials()])
        least = np.maximum(_CONSTANT, _LOST * (sizes @ np.abs(change)))
        return change * (share * (spread > _CONSTANT) / np.maximum(spread, least))

    def raw_terms(self) -> np.ndarray:
        """Column k, in the basis: the term that `coef_[k]` multiplies."""
        terms, unit = self.basis.terms, self.basis.unit
        change = _multiplied_out(Basis(terms, Scaling(-self.basis.centre / unit, 1 / unit)))
        return change[:, terms.places_in_basis()]


def _rounding_squares(system: System, parts: np.ndarray, exact: bool) -> float:
    """The sum of squared residuals that rounding alone would leave: no fit is taken for closer."""
    stats = system.stats
    size = float(parts @ parts + system.squares[0])
    level = float(stats.weight * stats.targets.mean[0] ** 2)
    least = (4 * EPS) ** 2 * (size + level) + (0 if exact else 16 * EPS * size)
    return least or stats.weight * EPS**2


def _multiplied_out(basis: Basis) -> np.ndarray:
    """Column k is the basis's term k, less its constant, in the same terms of its inputs."""
    change = np.empty((basis.terms.size,) * 2)
    change[basis.terms.places_in_basis()] = basis.to_caller(np.eye(basis.terms.size))
    return change


def _chebyshev(terms: Terms) -> np.ndarray:
    """Column k, less its constant: the term of `coef_[k]` with T_p(x) for each power x^p."""
    monomials = terms.monomials()
    place = dict(zip(monomials, terms.places_in_basis(), strict=True))
    series = [np.polynomial.chebyshev.cheb2poly(row) for row in np.eye(terms.degree + 1)]
    matrix = np.zeros((terms.size,) * 2)
    for column, term in enumerate(monomials):
        factors = (
            [((k,) * lower, series[power][lower]) for lower in range(power, -1, -2)]
            for k, power in Counter(term).items()
        )
        for parts in itertools.product(*factors):
            if monomial := sum((inputs for inputs, _ in parts), ()):
                matrix[place[monomial], column] = math.prod(factor for _, factor in parts)
    return matrix


def decompose(matrix: np.ndarray, any_units: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`left, singular, right` with `matrix @ right = left * singular`, for a square matrix.

    With `any_units`, the columns may differ hugely in size, and tiny singular values are real.
    """
    if len(matrix) >= _LARGE:  # eigenvectors are several times quicker, and square the condition
        squares, vectors = np.linalg.eigh(matrix.T @ matrix)
        if squares[0] > _WELL_CONDITIONED * squares[-1]:
            singular, vectors = np.sqrt(squares[::-1]), np.ascontiguousarray(vectors[:, ::-1])
            return matrix @ vectors / singular, singular, vectors
    left, singular, right = np.linalg.svd(matrix)
    if not any_units:
        return left, singular * (singular > 8 * EPS * singular[0]), right.T
    if singular[-1] * _GRADED >= singular[0]:
        return left, singular, right.T
    return linalg.jacobi_svd(matrix)
