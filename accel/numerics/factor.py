"""The least-squares system that a set of statistics defines, and its rank-revealing factor.

These matrices have a row for each term and not for each sample. They are factored on the host,
where a failure is an exception on every backend and nothing has to be compiled.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from accel.core.rows import Rows
from accel.numerics.rank import (
    EPS,
    Explained,
    kept_directions,
    linked_terms,
    resolution,
    sparse_null_basis,
)
from accel.numerics.regression import Statistics, transformed_moments

# Refinement settles quickly while the condition number times the products' precision is below this.
_SETTLES = 1e-3
_POLISH_ABOVE = 1e-9  # relative error


@dataclass(eq=False)
class System:
    """Minimise `w @ hessian @ w / 2 - w @ cross` over the weights of the basis."""

    stats: Statistics
    alpha: float
    intercept: bool

    def __post_init__(self) -> None:
        stats, basis = self.stats, self.stats.basis
        terms, targets = stats.terms, stats.targets
        self.hessian, self.squares = terms.about(self.intercept), targets.about(self.intercept)
        self.cross, self.mean = stats.cross, terms.mean
        if not self.intercept:
            self.cross = stats.cross + stats.weight * (terms.mean[:, None] * targets.mean)
            self.mean = np.zeros_like(terms.mean)
        level = terms.mean - basis.at_origin if basis.terms.plain else terms.mean
        self.varies = self.hessian.diagonal() > stats.weight * resolution(level) ** 2
        if self.alpha:
            penalty = self.alpha * basis.penalty()
            self.hessian = self.hessian + (np.diag(penalty) if penalty.ndim == 1 else penalty)
            self.varies |= penalty.ndim == 2  # the penalty ties polynomial terms together
        # Multiplying by `unit` gives the Hessian a diagonal of ones, and zeros for constant terms.
        self.unit = self.varies / np.sqrt(np.where(self.varies, self.hessian.diagonal(), 1))

    def scaled(self) -> np.ndarray:
        scaled = self.hessian * self.unit
        scaled *= self.unit[:, None]
        return scaled


@dataclass(eq=False)
class Factor:
    """`root @ root.T` is the pseudo-inverse of a system's scaled Hessian."""

    system: System
    root: np.ndarray  # (terms, rank)
    null: np.ndarray  # (terms, k): scaled directions in which the fit does not change
    condition: float  # of the scaled Hessian, estimated
    error: float  # relative, of one solve
    slack: float = 0.0  # how far a unit step in `null` may really move the fit
    certain: bool = True  # whether the rank could be established

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.least_norm(self._solve_scaled(gradient))

    def _solve_scaled(self, gradient: np.ndarray) -> np.ndarray:
        unit = self.system.unit[:, None]
        return unit * (self.root @ (self.root.T @ (unit * gradient)))

    def least_norm(self, weights: np.ndarray) -> np.ndarray:
        """Among the weights with the same fit, those of least norm in the caller's units."""
        if self._free is None:
            return weights
        directions, inverse = self._free
        return weights - directions @ (inverse @ self.system.stats.basis.to_caller(weights))

    def free_directions(self) -> np.ndarray:
        """`(terms, k)`: weights of the basis that add nothing to the fit."""
        constants = np.eye(len(self.system.varies))[:, ~self.system.varies]
        null = sparse_null_basis(self.null, self.condition, self.slack)
        return np.hstack([null * self.system.unit[:, None], constants])

    def undetermined(self) -> np.ndarray:
        """Whether the intercept, and then each coefficient, could change with the same fit."""
        system, basis, directions = self.system, self.system.stats.basis, self.free_directions()
        lever = basis.at_origin - system.mean
        moves = np.vstack([basis.to_caller(directions), lever @ directions])
        # A move is real if it is more than what rounding leaves of the terms that cancel in it.
        sizes = np.abs(basis.to_caller(np.eye(len(lever)))) @ np.abs(directions)
        sizes = np.vstack([sizes, (np.abs(lever) + np.abs(system.mean)) @ np.abs(directions)])
        free = (np.abs(moves) > max(1e-9, 100 * self.slack) * sizes).any(axis=1)
        return np.append(free[-1] and system.intercept, free[:-1])

    @cached_property
    def _free(self) -> tuple[np.ndarray, np.ndarray] | None:
        system, basis = self.system, self.system.stats.basis
        directions = self.null
        if directions.size:
            directions = sparse_null_basis(directions, self.condition) * system.unit[:, None]
        if not basis.terms.plain and not system.varies.all():
            directions = np.hstack([directions, np.eye(len(directions))[:, ~system.varies]])
        if not directions.size:
            return None
        moved = basis.to_caller(directions)
        length = np.linalg.norm(moved, axis=0)
        directions, inverse = (
            directions / length,
            np.linalg.pinv(moved / length) * linked_terms(moved),
        )
        # High powers can be dependent only to rounding, and the least norm so far away along them
        # that the fit would be lost. The fit comes first.
        move = directions @ (inverse @ basis.to_caller(self._solve_scaled(system.cross)))
        drift = self.slack * np.sqrt(np.maximum(system.hessian.diagonal(), 0) @ move**2)
        harmless = drift <= max(1e-7, 100 * self.slack) * np.sqrt(system.squares)
        return (directions, inverse) if harmless.all() else None


def inverse_cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """The inverse of a matrix's lower Cholesky factor; None if it is not positive definite."""
    try:
        return _invert_lower(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return None


def _invert_lower(lower: np.ndarray) -> np.ndarray:
    """By halves, which makes it all matrix products."""
    if len(lower) <= 64:
        return np.linalg.inv(lower)
    k, inverse = len(lower) // 2, np.zeros_like(lower)
    inverse[:k, :k], inverse[k:, k:] = _invert_lower(lower[:k, :k]), _invert_lower(lower[k:, k:])
    inverse[k:, :k] = -inverse[k:, k:] @ (lower[k:, :k] @ inverse[:k, :k])
    return inverse


def cholesky(system: System) -> Factor | None:
    """The quick factor, or None if the system is too near to singular for it."""
    scaled, varies, size = system.scaled(), system.varies, len(system.varies)
    scaled.flat[:: size + 1] = 1  # constant terms stand aside
    if (inverse := inverse_cholesky(scaled)) is None:
        return None
    root = inverse.T
    # One step of the power method, from the term that the others explain best.
    inflation = np.vecdot(root, root)
    worst = inflation.argmax()
    column = root @ root[worst]
    condition = float(column @ column / inflation[worst])
    error = condition * system.stats.eps * 4
    near_input_noise = condition > 1e8 and condition * _input_noise(system).max() ** 2 > 0.01
    if near_input_noise or not error < _SETTLES:
        return None
    root = root if varies.all() else root[:, varies]
    return Factor(system, root, np.empty((size, 0)), condition, error)


def factorise(system: System, rows: Rows | None) -> Factor:
    """Cholesky where that is sound; else a factor as exact as an orthogonal one, from one more
    pass over `rows`; else, with no rows to read again, the best that the statistics give."""
    if factor := cholesky(system):
        return factor
    stats, varies = system.stats, system.varies
    values, vectors = np.linalg.eigh(system.scaled()[np.ix_(varies, varies)])
    noise = len(values) * stats.eps * values[-1]
    axes = np.zeros((len(varies), len(values)))
    axes[varies] = vectors
    if rows is None:
        singular, cutoff = np.sqrt(np.maximum(values, 0)), np.sqrt(noise)
    else:
        singular, axes = _recovered_svd(system, rows, axes, np.sqrt(np.maximum(values, noise)))
        cutoff = 8 * EPS * np.sqrt(len(values)) * singular[0]
    kept = singular > cutoff
    if not system.alpha:
        projections = (system.unit[:, None] * system.cross).T @ axes / np.where(kept, singular, 1)
        level = np.sqrt(stats.weight) * np.abs(stats.targets.mean)
        dof = stats.count - system.intercept
        explained = Explained(projections, np.sqrt(system.squares), level, dof, stats.input_eps)
        kept = kept_directions(singular, axes.T, cutoff, _input_noise(system), explained)
    condition = float(singular[kept].min()) ** -2
    error = 4 * stats.eps * (condition if rows is None else np.sqrt(condition))
    # Without the rows, a missing direction is certain only when there were too few rows to fill it.
    certain = rows is not None or kept.all() or kept.sum() >= stats.count - system.intercept
    slack = max(float(singular[~kept].max(initial=0)), EPS)
    root = axes[:, kept] / singular[kept]
    return Factor(system, root, axes[:, ~kept], condition, error, slack, bool(certain))


def polished(factor: Factor, rows: Rows) -> Factor:
    """The factor of a system with no penalty, to nine digits or more. If it has fewer, one more
    pass shows how far the design that it whitens is from orthonormal."""
    system = factor.system
    if factor.error <= _POLISH_ABOVE:
        return factor
    transform = system.unit[:, None] * factor.root
    gram = transformed_moments(rows, system.stats, system.mean, transform).about(system.intercept)
    correction = inverse_cholesky(gram)
    return factor if correction is None else replace(factor, root=factor.root @ correction.T)


def _recovered_svd(
    system: System, rows: Rows, axes: np.ndarray, stretch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scaled design's singular values and vectors, from rough ones.

    Forming the Gram matrix squared the small values away. Stretched along its eigenvectors the
    design is nearly orthonormal, and a second Gram matrix keeps them.
    """
    transform = system.unit[:, None] * axes / stretch
    gram = transformed_moments(rows, system.stats, system.mean, transform).about(system.intercept)
    if system.alpha:
        moved = system.stats.basis.to_caller(transform)
        gram = gram + system.alpha * moved.T @ moved
    squares, vectors = np.linalg.eigh(gram)
    _, singular, right = np.linalg.svd(
        np.sqrt(np.maximum(squares, 0))[:, None] * vectors.T * stretch
    )
    return singular, axes @ right.T


def _input_noise(system: System) -> np.ndarray:
    """The rounding error that each term's inputs came with, relative to their spread."""
    stats, basis = system.stats, system.stats.basis
    inputs = slice(basis.terms.inputs)
    level = stats.terms.mean[inputs] + basis.centre / basis.unit
    noise = stats.input_eps * np.hypot(1, level * system.unit[inputs] * np.sqrt(stats.weight))
    return noise if basis.terms.plain else np.full(basis.terms.size, noise.max())
