"""How mini-batch descent scales its inputs, how long a step is safe, and how far it has to go."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.backends.numpy_backend import NUMPY
from accel.core.rows import Rows
from accel.models.linear.descent import DescentOptions
from accel.models.linear.normal import solution_for
from accel.models.linear.solution import Solution
from accel.numerics.columns import column_means
from accel.numerics.factor import Factor, System, factorise
from accel.numerics.polynomials import MOST_TERMS, Basis, Terms, expand, middle
from accel.numerics.regression import gather

# Up to this many terms, decorrelating them costs no more than an epoch, so it is done at once.
# Without it descent crawls on polynomials and near-collinear inputs.
_FEW_TERMS = 128
_RARE = 8  # rows in a batch


class Plan(NamedTuple):
    basis: Basis
    dtype: str
    weight: float
    mean: np.ndarray  # taken from the terms,
    y_mean: np.ndarray  # and from the targets
    y_spread: np.ndarray
    first_loss: float
    # A step is the gradient times `pace`: one over each term's squared scale, or a matrix that
    # decorrelates the terms too.
    pace: np.ndarray
    curvature: float  # the largest eigenvalue of the scaled Hessian
    factor: Factor | None = None  # of the Hessian, if `pace` is its inverse

    def where(self) -> list[np.ndarray | None]:
        """The centre and scale that `expand` takes."""
        return [
            None if x is None else x.astype(self.dtype)
            for x in (self.basis.centre, self.basis.scale)
        ]


def make_plan(
    rows: Rows, terms: Terms, alpha: float, intercept: bool, options: DescentOptions, batch: int
) -> Plan:
    if options.scale and options.learning_rate is None and terms.size <= _FEW_TERMS:
        return decorrelated(
            factorise(System(gather(rows, terms, centred=intercept), alpha, intercept), rows)
        )
    dtype = "float32" if rows.dtype == "float32" and terms.plain and options.scale else "float64"
    centred = options.scale and intercept
    sample, sample_targets = rows.sample(512)
    basis = Basis.unscaled(terms, sample)
    if options.scale:
        basis = Basis.around(terms, sample[:: len(sample) // 32 + 1], intercept)
    y_centre = middle(sample_targets) * centred
    weight, mean, squares, y_mean, y_squares = column_means(rows, basis, dtype, y_centre)
    y_spread = np.sqrt(np.maximum(y_squares - y_mean**2, 0))
    mean, y_mean = mean * centred, y_mean * centred

    design = expand(NUMPY, terms, sample, basis.centre, basis.scale)
    penalty = basis.penalty() * (alpha / weight)
    stiffness = penalty if penalty.ndim == 1 else np.abs(penalty).sum(axis=1)
    pace = np.ones(terms.size)
    if options.scale:
        # A term that is the same in nearly every row gets a scale above its spread, or the few
        # batches that hold the other rows would throw its weight about.
        variance = np.maximum(squares - mean**2, 0)
        rare = (design != middle(design[::8])).mean(axis=0) * batch < _RARE
        typical = np.median(variance[variance > 0]) if variance.any() else 0.0
        floor = rare * np.minimum(variance * rows.count() * _RARE / batch, typical)
        scale = np.maximum(variance, floor) + stiffness
        pace = (scale > 0) / np.where(scale > 0, scale, 1)
    curvature = _largest_curvature((design - mean) * np.sqrt(pace)) + (pace * stiffness).max()
    first_loss = float((y_squares - y_mean**2).sum()) / 2
    return Plan(
        basis, dtype, weight, mean, y_centre + y_mean, y_spread, first_loss, pace, curvature
    )


def decorrelated(factor: Factor) -> Plan:
    system, stats = factor.system, factor.system.stats
    pace = factor.solve(np.eye(len(stats.mean)) * stats.weight)
    y_mean = (stats.target_centre + stats.target_mean) * system.intercept
    y_spread = np.sqrt(stats.target_squares / stats.weight)
    first_loss = float(system.squares.sum()) / (2 * stats.weight)
    return Plan(
        stats.basis,
        "float64",
        stats.weight,
        system.mean,
        y_mean,
        y_spread,
        first_loss,
        pace,
        1.0,
        factor,
    )


class Optimum:
    """How far a descent is from the least loss. The Gram matrix is formed when first needed."""

    def __init__(self, rows: Rows, plan: Plan, alpha: float, intercept: bool) -> None:
        self.rows, self.plan, self.alpha, self.intercept = rows, plan, alpha, intercept

    @cached_property
    def factor(self) -> Factor | None:
        """In the plan's basis; None if there are too many terms."""
        basis = self.plan.basis
        if self.plan.factor or basis.terms.size > MOST_TERMS:
            return self.plan.factor
        stats = gather(self.rows, basis.terms, basis=basis)
        return factorise(System(stats, self.alpha, self.intercept), self.rows)

    def excess(self, solution: Solution) -> float:
        """The loss less its minimum, which for a quadratic is `gradient @ H⁻¹ @ gradient / 2`."""
        if self.factor is None:
            return math.inf
        system, stats = self.factor.system, self.factor.system.stats
        gradient = system.hessian @ solution.weights - system.cross
        along = self.factor.root.T @ (system.unit[:, None] * gradient)
        gap = solution.offset - solution_for(system, solution.weights).offset
        return float(np.vdot(along, along) / stats.weight + gap @ gap) / 2


def safe_rate(
    rows: Rows, plan: Plan, shares: np.ndarray | None, batch: int, momentum: float
) -> float:
    """A rate at which neither the loss's curvature nor the heaviest single row can overshoot."""
    backend, terms = rows.backend, plan.basis.terms
    consts = [*plan.where(), plan.mean.astype(plan.dtype), plan.pace.astype(plan.dtype)]
    consts = [None if x is None else backend.asarray(x) for x in consts]
    size = backend.block_rows(8 * terms.size, 64)
    lengths = (
        backend.to_numpy(backend.map_blocks(_row_lengths, terms, [rows.X], consts, rows=size)) + 1
    )
    heaviest = float((lengths if shares is None else lengths * shares).max())
    # Momentum multiplies the step that a single row causes by 1 / (1 - momentum).
    return 1 / (plan.curvature + 1 + heaviest / (batch * (1 - momentum)))


def _row_lengths(backend: Backend, terms: Terms, X: Array, *consts: Array) -> Array:
    """The squared length of each scaled row."""
    centre, scale, mean, pace = consts
    if terms.plain and scale is None:
        Z = backend.shifted(X, centre + mean)
    else:
        Z = expand(backend, terms, X, centre, scale) - mean
    if pace.ndim == 2:
        return backend.xp.sum((Z @ pace) * Z, axis=1)
    Z *= Z
    return Z @ pace


def _largest_curvature(design: np.ndarray) -> float:
    """The Hessian's largest eigenvalue, by the power method on a sample of scaled rows."""
    vector, value = design[np.argmax(np.vecdot(design, design))], 0.0
    for _ in range(8):
        direction = vector / max(float(np.linalg.norm(vector)), 1e-300)
        vector = design.T @ (design @ direction) / len(design)
        value = float(np.linalg.norm(vector))
    return value
