"""How mini-batch descent scales its inputs, how long a step is safe, and how far it has to go."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend, backend_of
from accel.core.rows import ArrayRows
from accel.models.linear.normal import solution_for
from accel.models.linear.solution import Solution
from accel.numerics.basis import Basis
from accel.numerics.columns import describe
from accel.numerics.factor import Factor, System, factorise
from accel.numerics.moments import ratio
from accel.numerics.optimize.quadratic import DescentOptions
from accel.numerics.polynomials import MAX_TERMS, Terms, expand
from accel.numerics.regression import gather
from accel.numerics.scaling import Scaling, middle

# Up to this many terms, decorrelating them costs no more than an epoch, so it is done at once.
# Without it descent crawls on polynomials and near-collinear inputs.
_FEW_TERMS = 128
_RARE = 8  # rows in a batch


class Problem(NamedTuple):
    rows: ArrayRows
    terms: Terms
    alpha: float
    intercept: bool
    options: DescentOptions
    scale: bool
    batch: int

    def factor(self, basis: Basis | None = None) -> Factor:
        stats = gather(self.rows, self.terms, basis=basis, centred=self.intercept)
        return factorise(System(stats, self.alpha, self.intercept), self.rows)


class Plan(NamedTuple):
    basis: Basis
    dtype: str
    weight: float
    mean: np.ndarray  # taken from the terms,
    y_mean: np.ndarray  # and from the targets
    y_spread: np.ndarray
    first_loss: float
    # One over each term's squared scale, or a matrix that decorrelates the terms too.
    preconditioner: np.ndarray
    curvature: float  # the largest eigenvalue of the preconditioned Hessian
    factor: Factor | None = None  # of the Hessian, if the preconditioner is its inverse

    def takes_raw_inputs(self) -> bool:
        """Whether the inputs' offsets are too small to cancel digits, so that a step can skip
        shifting its batch."""
        basis = self.basis
        if not (
            basis.terms.plain and basis.scaling.scale is None and self.preconditioner.ndim == 1
        ):
            return False
        return bool(((self.mean + basis.centre) ** 2 * self.preconditioner <= 100).all())


def make_plan(problem: Problem) -> Plan:
    rows, terms = problem.rows, problem.terms
    if problem.scale and problem.options.learning_rate is None and terms.size <= _FEW_TERMS:
        return decorrelated(problem.factor())
    dtype = "float32" if rows.dtype == "float32" and terms.plain and problem.scale else "float64"
    centred, sample = problem.scale and problem.intercept, rows.sample(512)[0]
    if problem.scale:
        basis = Basis.around(terms, sample[:: len(sample) // 32 + 1], problem.intercept)
    else:
        basis = Basis.raw(terms, np.abs(sample).max(axis=0))
    _, moments, targets, _ = describe(rows, basis, dtype)
    weight, mean = moments.weight, moments.mean * centred

    design = expand(backend_of(sample), terms, sample, basis.scaling)
    penalty = basis.penalty() * (problem.alpha / weight)
    penalty_curvature = penalty if penalty.ndim == 1 else np.abs(penalty).sum(axis=1)
    preconditioner = np.ones(terms.size)
    if problem.scale:
        variance = _steadied(problem, moments.about(centred) / weight, design)
        preconditioner = ratio(1.0, variance + penalty_curvature)
    curvature = _largest_curvature((design - mean) * np.sqrt(preconditioner))
    curvature += (preconditioner * penalty_curvature).max()
    y_mean, y_spread = targets.mean * centred, np.sqrt(targets.variance)
    first_loss = float(targets.about(centred).sum()) / (2 * weight)
    return Plan(basis, dtype, weight, mean, y_mean, y_spread, first_loss, preconditioner, curvature)


def _steadied(problem: Problem, variance: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """A term that is the same in nearly every row gets a scale above its spread, or the few batches
    that hold the other rows would throw its weight about."""
    rare = (sample != middle(sample[::8])).mean(axis=0) * problem.batch < _RARE
    typical = np.median(variance[variance > 0]) if variance.any() else 0.0
    floor = np.minimum(variance * problem.rows.count() * _RARE / problem.batch, typical)
    return np.where(rare, np.maximum(variance, floor), variance)


def decorrelated(factor: Factor) -> Plan:
    system, stats = factor.system, factor.system.stats
    return Plan(
        stats.basis,
        "float64",
        stats.weight,
        system.mean,
        y_mean=stats.targets.mean * system.intercept,
        y_spread=np.sqrt(stats.targets.variance),
        first_loss=float(system.squares.sum()) / (2 * stats.weight),
        preconditioner=factor.solve(np.eye(len(system.mean)) * stats.weight),
        curvature=1.0,
        factor=factor,
    )


class ExcessLoss:
    """How far a descent is from the least loss. The Gram matrix is formed when first needed."""

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan = problem, plan

    @cached_property
    def factor(self) -> Factor | None:
        """In the plan's basis; None if there are too many terms."""
        if self.plan.factor or self.problem.terms.size > MAX_TERMS:
            return self.plan.factor
        return self.problem.factor(self.plan.basis)

    def at(self, solution: Solution) -> float:
        """The loss less its minimum, which for a quadratic is `gradient @ H⁻¹ @ gradient / 2`."""
        if self.factor is None:
            return math.inf
        system, stats = self.factor.system, self.factor.system.stats
        gradient = system.hessian @ solution.weights - system.cross
        along = self.factor.root.T @ (system.unit[:, None] * gradient)
        gap = solution.offset - solution_for(system, solution.weights).offset
        return float(np.vdot(along, along) / stats.weight + gap @ gap) / 2


class _Metric(NamedTuple):
    scaling: Scaling
    mean: Array
    preconditioner: Array


def safe_rate(problem: Problem, plan: Plan, shares: np.ndarray | None, momentum: float) -> float:
    """A rate at which neither the loss's curvature nor the heaviest single row can overshoot."""
    backend, terms = problem.rows.backend, problem.terms
    arrays = (x.astype(plan.dtype) for x in (plan.mean, plan.preconditioner))
    metric = _Metric(plan.basis.scaling.astype(plan.dtype), *arrays)
    lengths = backend.map_blocks(
        _row_lengths, terms, [problem.rows.X], metric, row_bytes=8 * terms.size, min_rows=64
    )
    lengths = backend.to_numpy(lengths) + 1
    heaviest = float((lengths if shares is None else lengths * shares).max())
    # Momentum multiplies the step that a single row causes by 1 / (1 - momentum).
    return 1 / (plan.curvature + 1 + heaviest / (problem.batch * (1 - momentum)))


def _row_lengths(backend: Backend, terms: Terms, X: Array, metric: _Metric) -> Array:
    """The squared length of each scaled row."""
    if terms.plain and metric.scaling.scale is None:
        Z = backend.shifted(X, metric.scaling.centre + metric.mean)
    else:
        Z = expand(backend, terms, X, metric.scaling) - metric.mean
    if metric.preconditioner.ndim == 2:
        return backend.xp.sum((Z @ metric.preconditioner) * Z, axis=1)
    Z *= Z
    return Z @ metric.preconditioner


def _largest_curvature(design: np.ndarray) -> float:
    """The Hessian's largest eigenvalue, by the power method on a sample of scaled rows."""
    vector, value = design[np.argmax(np.vecdot(design, design))], 0.0
    for _ in range(8):
        direction = vector / max(float(np.linalg.norm(vector)), 1e-300)
        vector = design.T @ (design @ direction) / len(design)
        value = float(np.linalg.norm(vector))
    return value
