"""What a least-squares fit says of its own errors: classical, or robust to unequal noise."""

import math
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.core.state import State
from accel.estimator.distributions import f_tail
from accel.estimator.scores import r_squared
from accel.models.linear.solution import Solution
from accel.models.linear.spread import Spread
from accel.numerics.basis import Basis
from accel.numerics.factor import Factor
from accel.numerics.polynomials import Terms, expand
from accel.numerics.scaling import Scaling

FULL_LEVERAGE = 1 - 1e-10  # such a row is met exactly, and tells nothing of its own noise


class Inference(NamedTuple):
    rows: int
    rank: int
    intercept: bool
    log_weight: float  # the sum of the weights' logarithms; NaN if unknown
    rss: np.ndarray  # each target's sum of squared residuals
    squares: np.ndarray  # and its own sum of squares
    # The rest is only for a fit with no penalty.
    stderr: np.ndarray | None = None  # (targets, 1 + terms), with the intercept's first
    spread: Spread | None = None
    covariance: str = "classical"
    wald: np.ndarray | None = None  # the robust test that all coefficients are zero
    implicit_intercept: bool = False  # the terms add up to a constant, as all indicators do

    @classmethod
    def of(cls, factor: Factor, rss: np.ndarray) -> "Inference":
        system, stats = factor.system, factor.system.stats
        may_be = not (system.intercept or system.alpha) and factor.rank < stats.count
        implicit = may_be and _spans_constant(factor)
        squares = stats.targets.about(True) if implicit else system.squares
        found = cls(stats.count, factor.rank, system.intercept, stats.log_weight, rss, squares)
        return found._replace(implicit_intercept=True) if implicit else found

    @property
    def dof(self) -> int:
        return self.rows - self.rank - self.intercept

    @property
    def noise(self) -> np.ndarray:
        return np.sqrt(self.rss / self.dof) if self.dof > 0 else np.full(len(self.rss), np.nan)

    def with_errors(self, factor: Factor) -> "Inference":
        """The classical errors, for noise whose variance is inverse to the weights."""
        system, noise = factor.system, self.noise
        basis, base = system.stats.basis, system.intercept / system.stats.weight
        root = factor.least_norm(system.unit[:, None] * factor.root)
        moved, lever = basis.to_caller(root), (basis.at_origin - system.mean) @ root
        unit = np.sqrt(np.concatenate([[lever @ lever + base], np.vecdot(moved, moved)]))
        unit[0] *= system.intercept
        stderr, free, typical = noise[:, None] * unit, None, None
        if self.rank < len(root):
            stderr[:, factor.undetermined()] = np.inf
            terms = system.stats.terms
            free, typical = (
                factor.free_directions(),
                np.sqrt(terms.variance) + 1e-9 * np.abs(terms.mean),
            )
        spread = Spread(basis, system.mean, root, base, noise, free=free, typical=typical)
        return self._replace(stderr=stderr, spread=spread)

    def robust(self, kind: str, factor: Factor, solution: Solution, rows: Rows) -> "Inference":
        """The sandwich estimate, from one more pass. It starts from the classical errors."""
        spread, system = self.spread, factor.system
        assert spread is not None and self.stderr is not None
        if self.dof <= 0:
            return self._replace(covariance=kind)
        # In these coordinates, the intercept's and then the whitened terms', the bread is one.
        basis, corner = spread.basis, math.sqrt(spread.base)
        root = np.column_stack([np.zeros(len(spread.root)), spread.root])
        shift = np.concatenate([[corner], np.zeros(self.rank)])
        offset = solution.offset + spread.mean @ solution.weights
        consts = _Consts(basis.scaling, spread.mean, root, shift, solution.weights, offset)
        size = basis.terms.size
        pinned, *meats = rows.total(
            _meat, (basis.terms, kind), consts, row_bytes=32 * size, min_rows=min(4 * size, 4096)
        )
        to_caller = np.vstack(
            [(basis.at_origin - spread.mean) @ root + shift, basis.to_caller(root)]
        )
        to_caller[0] *= self.intercept
        halves = [_half(meat * (self.rows / self.dof if kind == "HC1" else 1)) for meat in meats]
        stderr = np.array([np.linalg.norm(to_caller @ half, axis=1) for half in halves])
        on_one_row = np.vecdot(to_caller @ pinned, to_caller) > 1e-8 * np.vecdot(
            to_caller, to_caller
        )
        stderr[:, on_one_row] = np.nan
        stderr[np.isinf(self.stderr)] = np.inf
        whitened, joined = (spread.root.T @ system.cross).T, np.hstack(halves)
        wald = [
            np.sum(np.linalg.lstsq(half[1:], each)[0] ** 2) / max(self.rank, 1)
            for half, each in zip(halves, whitened, strict=True)
        ]
        ones = np.ones(len(halves))
        spread = spread._replace(root=root @ joined, shift=shift @ joined, base=0.0, scale=ones)
        return self._replace(stderr=stderr, spread=spread, covariance=kind, wald=np.array(wald))

    def measures(self) -> dict[str, Any]:
        """Each with a value for every target, or one for all."""
        r2, count, dof = r_squared(self.rss, self.squares), self.rows, self.dof
        found = {"count": count, "r2": r2}
        if self.stderr is None or dof <= 0:
            return found
        slopes = self.rank - self.implicit_intercept
        with np.errstate(all="ignore"):
            f = np.maximum(self.squares - self.rss, 0) / slopes / self.noise**2
            if self.wald is not None:  # it would test an implicit intercept along with the slopes
                f = self.wald * (np.nan if self.implicit_intercept else 1)
            f_p_value = f_tail(f, slopes, dof)
            log_likelihood = (
                self.log_weight - count * (np.log(math.tau * self.rss / count) + 1)
            ) / 2
        unknowns = count - dof
        return found | {
            "adjusted_r2": 1 - (1 - r2) * (dof + slopes) / dof,
            "residual_std": self.noise,
            "dof": dof,
            "f_statistic": f,
            "f_p_value": f_p_value,
            "log_likelihood": log_likelihood,
            "aic": 2 * unknowns - 2 * log_likelihood,
            "bic": math.log(count) * unknowns - 2 * log_likelihood,
        }

    def to_state(self) -> dict[str, Any]:
        return self._asdict() | {"spread": self.spread and self.spread.to_state()}

    @classmethod
    def from_state(cls, state: State, basis: Basis) -> "Inference":
        spread = Spread.from_state(state.section("spread"), basis) if "spread" in state else None
        return cls(
            state.value("rows", int),
            state.value("rank", int),
            state.value("intercept", bool),
            state.value("log_weight", float),
            state.array("rss", "targets"),
            state.array("squares", "targets"),
            state.optional_array("stderr", f"targets {basis.terms.size + 1}"),
            spread,
            state.value("covariance", str),
            state.optional_array("wald", "targets"),
            state.value("implicit_intercept", bool),
        )


def _spans_constant(factor: Factor) -> bool:
    """Whether the best fit to a column of ones does not vary, but for rounding."""
    stats = factor.system.stats
    mean, scatter = stats.terms.mean, stats.terms.about(True)
    weights = factor.solve(stats.weight * mean[:, None])[:, 0]
    rounding = 100 * stats.eps * (np.abs(weights) @ np.abs(scatter) @ np.abs(weights))
    allowed = rounding + stats.weight * max(factor.error, 1e-12) ** 2
    return bool(mean @ weights > 0.5 and weights @ scatter @ weights <= allowed)


def _half(matrix: np.ndarray) -> np.ndarray:
    """`half @ half.T` is the matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))


class _Consts(NamedTuple):
    scaling: Scaling
    mean: Array
    root: Array
    shift: Array
    weights: Array
    offset: Array


def _meat(
    backend: Backend, spec: tuple[Terms, str], X: Array, Y: Array, w: Array | None, consts: _Consts
) -> tuple[Array, ...]:
    """The scatter of the rows with full leverage, then that of each target's scores."""
    xp, (terms, kind) = backend.xp, spec
    Z = expand(backend, terms, X, consts.scaling) - consts.mean
    residuals = backend.shifted(Y, consts.offset) - backend.matmul(Z, consts.weights)
    U = backend.matmul(Z, consts.root) + consts.shift
    if w is not None:
        root = xp.sqrt(w)[:, None]
        U, residuals = U * root, residuals * root
    pinned = backend.full((U.shape[1],) * 2, 0, "float64")
    if kind == "HC3":
        leverage = xp.vecdot(U, U)[:, None]
        full = leverage > FULL_LEVERAGE
        residuals = xp.where(full, 0.0, residuals / (1 - leverage))
        pinned = backend.gram(xp.where(full, U, 0.0))
    return pinned, *(backend.gram(U * residuals[:, k : k + 1]) for k in range(Y.shape[1]))
