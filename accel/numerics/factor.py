"""The least-squares system that a set of statistics defines, and its rank-revealing factor.

These matrices have a row for each term and not for each sample. They are factored on the host,
where a failure is an exception on every backend and nothing has to be compiled.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from accel.core.rows import Rows
from accel.numerics.regression import EPS, Statistics, gather

# Refinement settles quickly while the condition number times the products' precision is below this.
_SETTLES = 1e-3
_SIGNIFICANT = 20  # a chi-squared of one degree of freedom passes this once in 100,000 times


@dataclass(eq=False)
class System:
    """Minimise `w @ hessian @ w / 2 - w @ cross` over the weights of the basis."""

    stats: Statistics
    alpha: float
    intercept: bool

    def __post_init__(self) -> None:
        stats, basis = self.stats, self.stats.basis
        centred = (stats.gram, stats.cross, stats.target_squares)
        self.hessian, self.cross, self.squares = centred if self.intercept else stats.about_zero()
        self.mean = stats.mean if self.intercept else np.zeros_like(stats.mean)
        spread = self.hessian.diagonal()
        # A term that varies only in its last bit is constant.
        level = stats.mean - basis.at_origin if basis.terms.plain else stats.mean
        self.varies = spread > stats.weight * (2 * EPS * level) ** 2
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

    def undetermined(self) -> tuple[np.ndarray, bool]:
        """Which coefficients could change, and whether the intercept could, with the same fit."""
        system, basis = self.system, self.system.stats.basis
        constants = np.eye(len(system.varies))[:, ~system.varies]
        null = _sparse_basis(self.null, self.condition) * system.unit[:, None]
        directions = np.hstack([null, constants])
        lever = basis.at_origin - system.mean
        moves = np.vstack([basis.to_caller(directions), lever @ directions])
        # A move is real if it is more than what rounding leaves of the terms that cancel in it.
        sizes = np.abs(basis.to_caller(np.eye(len(lever)))) @ np.abs(directions)
        sizes = np.vstack([sizes, (np.abs(lever) + np.abs(system.mean)) @ np.abs(directions)])
        free = (np.abs(moves) > max(1e-9, 100 * self.slack) * sizes).any(axis=1)
        return free[:-1], bool(free[-1] and system.intercept)

    @cached_property
    def _free(self) -> tuple[np.ndarray, np.ndarray] | None:
        system, basis = self.system, self.system.stats.basis
        directions = self.null
        if directions.size:
            directions = _sparse_basis(directions, self.condition) * system.unit[:, None]
        if not basis.terms.plain and not system.varies.all():
            directions = np.hstack([directions, np.eye(len(directions))[:, ~system.varies]])
        if not directions.size:
            return None
        moved = basis.to_caller(directions)
        length = np.linalg.norm(moved, axis=0)
        directions, inverse = directions / length, np.linalg.pinv(moved / length) * _reach(moved)
        # High powers can be dependent only to rounding, and the least norm so far away along them
        # that the fit would be lost. The fit comes first.
        move = directions @ (inverse @ basis.to_caller(self._solve_scaled(system.cross)))
        drift = self.slack * np.sqrt(np.maximum(system.hessian.diagonal(), 0) @ move**2)
        harmless = drift <= max(1e-7, 100 * self.slack) * np.sqrt(system.squares)
        return (directions, inverse) if harmless.all() else None


def _reach(directions: np.ndarray) -> np.ndarray:
    """For each direction, the terms that are linked to it through shared terms. Elsewhere its
    pseudo-inverse is exactly zero, and rounding there would pick up unrelated coefficients."""
    used = (directions != 0).astype("float32")
    linked = np.sign(used.T @ used)
    for _ in range(len(linked).bit_length()):
        linked = np.sign(linked @ linked)
    return linked @ used.T > 0


def _sparse_basis(null: np.ndarray, condition: float) -> np.ndarray:
    """The same space, with exact zeros for the terms that take no part in a dependency.

    In the caller's units a term may weigh 1e20 times another, and rounding noise on it would then
    decide which solution has the least norm.
    """
    reduced = null.T.copy()
    for k, row in enumerate(reduced):
        pivot = np.argmax(np.abs(row))
        row /= row[pivot]
        factors = reduced[:, pivot].copy()
        factors[k] = 0
        reduced -= factors[:, None] * row
    reduced[np.abs(reduced) < min(1e3 * EPS * np.sqrt(condition), 1e-9)] = 0
    return reduced.T


def invert_lower(lower: np.ndarray) -> np.ndarray:
    """The inverse of a lower-triangular matrix, by halves, which makes it all matrix products."""
    if len(lower) <= 64:
        return np.linalg.inv(lower)
    k, inverse = len(lower) // 2, np.zeros_like(lower)
    inverse[:k, :k], inverse[k:, k:] = invert_lower(lower[:k, :k]), invert_lower(lower[k:, k:])
    inverse[k:, :k] = -inverse[k:, k:] @ (lower[k:, :k] @ inverse[:k, :k])
    return inverse


def cholesky(system: System) -> Factor | None:
    """The quick factor, or None if the system is too near to singular for it."""
    scaled, varies, size = system.scaled(), system.varies, len(system.varies)
    scaled.flat[:: size + 1] = 1  # constant terms stand aside
    try:
        root = invert_lower(np.linalg.cholesky(scaled)).T
    except np.linalg.LinAlgError:
        return None
    # One step of the power method, from the term that the others explain best.
    inflation = np.vecdot(root, root)
    worst = inflation.argmax()
    column = root @ root[worst]
    condition = float(column @ column / inflation[worst])
    error = condition * system.stats.eps * 4
    if not error < _SETTLES or (
        condition > 1e8 and condition * _input_noise(system).max() ** 2 > 0.01
    ):
        return None
    return Factor(
        system, root if varies.all() else root[:, varies], np.empty((size, 0)), condition, error
    )


def factorise(system: System, rows: Rows | None) -> Factor:
    """Cholesky where that is sound; else a factor as exact as an orthogonal one, from one more
    pass over `rows`; else, with no rows to read again, the best that the statistics give."""
    if factor := cholesky(system):
        return factor
    stats, varies = system.stats, system.varies
    values, vectors = np.linalg.eigh(system.scaled()[np.ix_(varies, varies)])
    noise = len(values) * stats.eps * values[-1]
    if rows is None:
        singular, cutoff = np.sqrt(np.maximum(values, 0)), np.sqrt(noise)
    else:
        # Forming the Gram matrix squared the small singular values away. Stretched along its
        # eigenvectors the design is nearly orthonormal, and a second Gram matrix keeps them.
        stretch = np.sqrt(np.maximum(values, noise))
        turn = np.zeros((len(varies), len(values)))
        turn[varies] = system.unit[varies, None] * vectors / stretch
        again = gather(rows, stats.basis.terms, basis=stats.basis, turn=turn, about=system.mean)
        gram = again.gram if system.intercept else again.about_zero()[0]
        if system.alpha:
            moved = stats.basis.to_caller(turn)
            gram = gram + system.alpha * moved.T @ moved
        squares, axes = np.linalg.eigh(gram)
        _, singular, right = np.linalg.svd(
            np.sqrt(np.maximum(squares, 0))[:, None] * axes.T * stretch
        )
        vectors, cutoff = vectors @ right.T, 8 * EPS * np.sqrt(len(values)) * singular[0]
    # A dependency that holds as nearly as the inputs' own rounding allows is exact, unless what
    # is left of it explains the target.
    rounding = np.minimum(np.linalg.norm(vectors.T * _input_noise(system)[varies], axis=1), 1e-4)
    axes = np.zeros((len(varies), len(values)))
    axes[varies] = vectors
    kept = resolved = singular > cutoff
    if not system.alpha and (resolved & (singular <= rounding)).any():
        inverse = resolved / np.where(resolved, singular, 1)
        parts = (axes.T @ (system.unit[:, None] * system.cross) * inverse[:, None]).T
        level = stats.weight * (stats.target_centre + stats.target_mean) ** 2
        floor = (stats.input_eps**2 * level + (EPS * inverse[:, None]) ** 2 * system.squares).T
        floor += stats.input_eps**2 * system.squares[:, None]
        dof = stats.count - system.intercept - resolved.sum()
        useful = explains_target(parts, system.squares[:, None], dof, floor).any(axis=0)
        kept = resolved & ((singular > rounding) | useful)
    condition = float(singular[kept].min()) ** -2
    error = 4 * stats.eps * (condition if rows is None else np.sqrt(condition))
    # Without the rows, a missing direction is certain only when there were too few rows to fill it.
    certain = rows is not None or kept.all() or kept.sum() >= stats.count - system.intercept
    slack = max(float(singular[~kept].max(initial=0)), EPS)
    root = axes[:, kept] / singular[kept]
    return Factor(system, root, axes[:, ~kept], condition, error, slack, bool(certain))


def explains_target(parts: np.ndarray, squares: np.ndarray, dof: Any, floor: Any) -> np.ndarray:
    """Which of some orthonormal directions explain more of a target than chance or rounding would.

    `parts (..., directions)` is the target along each, `squares (..., 1)` its sum of squares, and
    `floor` the square of what rounding can put into a part.
    """
    rss = np.maximum(squares - np.vecdot(parts, parts)[..., None], EPS * squares)
    likelihood_ratio = dof * np.log1p(parts**2 / rss)
    return (likelihood_ratio > _SIGNIFICANT) & (parts**2 > 100 * floor)


def _input_noise(system: System) -> np.ndarray:
    """The rounding error that each term's inputs came with, relative to their spread."""
    stats, basis = system.stats, system.stats.basis
    inputs = slice(basis.terms.inputs)
    level = stats.mean[inputs] + basis.centre / basis.unit
    noise = stats.input_eps * np.hypot(1, level * system.unit[inputs] * np.sqrt(stats.weight))
    return noise if basis.terms.plain else np.full(len(stats.mean), noise.max())
