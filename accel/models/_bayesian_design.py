"""The rows of a regression reduced to one for each term, and the priors on those terms."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from accel.models._factor import System, factorise
from accel.models._normal import solve_normal
from accel.models._rows import Rows
from accel.models._statistics import EPS, Statistics, gather
from accel.models._terms import Basis, Terms

_POLISH_ABOVE = 1e-9  # relative error of the factor
# A term of standardised inputs with less spread than this is constant, as the square of ±1 is.
_CONSTANT = 1e-6
_GRADED = 1e6  # a spread of singular values that costs the usual SVD too many digits


@dataclass(frozen=True, eq=False)
class Design:
    """Weights `w` of the basis miss by `missed + |target - matrix @ w|²` in sum of squares."""

    basis: Basis
    matrix: np.ndarray  # (rank, terms)
    target: np.ndarray  # (rank,)
    missed: float
    mean: np.ndarray  # of each term; zeros with no intercept
    weight: float

    @classmethod
    def of(cls, stats: Statistics, intercept: bool, rows: Rows | None) -> "Design":
        """With `rows` to read again, nothing is lost to the Gram matrix's squared condition."""
        system = System(stats, 0.0, intercept)
        factor = factorise(system, rows)
        solution, missed = solve_normal(factor, rows)
        length = np.linalg.norm(factor.root, axis=0)
        size = np.sqrt(np.maximum(system.hessian.diagonal(), 0)) * system.varies
        matrix = np.linalg.pinv(factor.root / length) / length[:, None] * size
        if rows is not None and factor.error > _POLISH_ABOVE:
            turn = system.unit[:, None] * factor.root
            again = gather(rows, stats.basis.terms, basis=stats.basis, turn=turn, about=system.mean)
            values, axes = np.linalg.eigh(System(again, 0.0, intercept).hessian)
            matrix = (axes * np.sqrt(np.maximum(values, 0))).T @ matrix
        weights = solution.weights[:, 0]
        least = _rounding_squares(system, size * weights, exact=rows is not None)
        left = max(float(missed[0]), least)
        return cls(stats.basis, matrix, matrix @ weights, left, system.mean, stats.weight)

    def only(self, terms: Terms) -> "Design":
        """The design of a polynomial whose terms are among this one's, with a triangular matrix."""
        basis = replace(self.basis, terms=terms)
        place = {term: k for k, term in enumerate(self.basis.terms.monomials())}
        wanted = [place[term] for term in terms.monomials()]
        columns = np.empty(terms.size, "intp")
        columns[_places_in_basis(terms)] = _places_in_basis(self.basis.terms)[wanted]
        both = np.linalg.qr(np.column_stack([self.matrix[:, columns], self.target]), mode="r")
        both = np.pad(both, ((0, terms.size + 1 - len(both)), (0, 0)))
        missed = self.missed + both[-1, -1] ** 2
        return Design(basis, both[:-1, :-1], both[:-1, -1], missed, self.mean[columns], self.weight)

    @cached_property
    def standardised_terms(self) -> np.ndarray:
        """Column k, in the basis: term k of the standardised inputs, itself standardised."""
        terms, root = self.basis.terms, np.sqrt(self.weight)
        spread = np.linalg.norm(self.matrix[:, : terms.inputs], axis=0) / root
        centre = self.mean[: terms.inputs]
        change = _multiplied_out(Basis(terms, centre, np.where(spread > 0, spread, 1)))
        spread = np.linalg.norm(self.matrix @ change, axis=0) / root
        return change * (spread > _CONSTANT) / np.maximum(spread, _CONSTANT)

    @cached_property
    def raw_terms(self) -> np.ndarray:
        """Column k, in the basis: the term that `coef_[k]` multiplies."""
        terms, unit = self.basis.terms, self.basis.unit
        change = _multiplied_out(Basis(terms, -self.basis.centre / unit, 1 / unit))
        return change[:, _places_in_basis(terms)]


def _rounding_squares(system: System, parts: np.ndarray, exact: bool) -> float:
    """The sum of squared residuals that rounding alone would leave: no fit is taken for closer."""
    stats = system.stats
    size = float(parts @ parts + system.squares[0])
    level = float(stats.weight * (stats.target_centre + stats.target_mean)[0] ** 2)
    least = (4 * EPS) ** 2 * (size + level) + (0 if exact else 16 * EPS * size)
    return least or stats.weight * EPS**2


def _places_in_basis(terms: Terms) -> np.ndarray:
    """Where the basis has each term of `coef_`."""
    order = np.arange(terms.size, dtype="float64")[:, None]
    return Basis(terms, np.zeros(terms.inputs), None).to_caller(order)[:, 0].astype("intp")


def _multiplied_out(basis: Basis) -> np.ndarray:
    """Column k is the basis's term k, less its constant, in the same terms of its inputs."""
    change = np.empty((basis.terms.size,) * 2)
    change[_places_in_basis(basis.terms)] = basis.to_caller(np.eye(basis.terms.size))
    return change


def decompose(matrix: np.ndarray, any_units: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`left, singular, right` with `matrix @ right = left * singular`, for a square matrix.

    With `any_units`, the columns may differ hugely in size, and tiny singular values are real.
    """
    left, singular, right = np.linalg.svd(matrix)
    if not any_units:
        return left, singular * (singular > 8 * EPS * singular[0]), right.T
    if singular[-1] * _GRADED >= singular[0]:
        return left, singular, right.T
    from scipy.linalg.lapack import dgejsv  # Jacobi's SVD, which keeps each value's own digits

    scaled, left, right, work, _, failed = dgejsv(matrix, joba=2, jobu=1, jobv=0, jobr=0, jobp=1)
    if failed:
        raise np.linalg.LinAlgError("SVD did not converge")
    return left, scaled * (work[0] / work[1]), right
