"""Least squares by full-batch gradient descent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from accel._errors import AccuracyWarning, warn
from accel.backends import Backend
from accel.models.linear.normal import solution_for
from accel.numerics.factor import Factor
from accel.numerics.optimize import quadratic
from accel.numerics.optimize.driver import Result
from accel.numerics.optimize.quadratic import DescentOptions, Quadratic


def descend(
    backend: Backend,
    factor: Factor,
    options: DescentOptions,
    scale: bool = True,
    callback: Callable[[Result], Any] | None = None,
) -> Result:
    """Minimise `(squared error + alpha * |coef|²) / (2 * total weight)`, summed over targets.

    The result's `x` is a `Solution`. The factor takes no part in a step. It bounds the excess loss,
    and where many solutions are equally good it picks the one of least norm.
    """
    system, stats = factor.system, factor.system.stats
    trusted = factor.condition * stats.eps <= max(1e-5, np.sqrt(options.tol))
    if not trusted:
        warn(
            AccuracyWarning,
            "the terms are too nearly collinear for descent to find the coefficients; "
            "use solver='normal'",
        )
    # The unknowns are the intercept, then the weights divided by `unit`. Times `at_mean`, they
    # give the prediction at the mean of the inputs.
    standardising = system.unit * np.sqrt(stats.weight)
    unit = standardising if scale else np.ones(len(system.unit))
    at_mean = np.concatenate(([float(system.intercept)], 0 * unit if scale else system.mean))
    hessian = at_mean[:, None] * at_mean
    hessian[1:, 1:] += system.hessian * unit * unit[:, None] / stats.weight
    root = factor.root if scale else standardising[:, None] * factor.root
    trace_inv_hessian = np.vdot(root, root) + system.intercept * (
        1 + ((at_mean[1:] @ root) ** 2).sum()
    )

    # Left to choose, start from the mean of the targets; told how to step, start from zero.
    y_mean, variance = stats.targets.mean * system.intercept, system.squares / stats.weight
    start = y_mean if options.tuned else np.zeros_like(y_mean)
    gradient = at_mean[:, None] * (start - y_mean)
    gradient[1:] -= system.cross * unit[:, None] / stats.weight
    problem = Quadratic(
        hessian,
        gradient,
        max(trace_inv_hessian, 1e-300),
        np.maximum(variance, 1e-12 * y_mean**2),
        float((variance + (start - y_mean) ** 2).sum()) / 2,
    )

    def in_callers_terms(result: Result) -> Result:
        position = backend.to_numpy(result.x.position)
        weights = unit[:, None] * position[1:]
        solution = solution_for(system, factor.least_norm(weights) if scale else weights)
        gap = start + at_mean @ position - y_mean  # from the best intercept for these weights
        solution = replace(
            solution, offset=solution.offset + gap, intercept=solution.intercept + gap
        )
        return result._replace(
            x=solution, converged=result.converged and trusted and factor.certain
        )

    def shortfall(result: Result) -> str:
        loss, squared = result.losses[-1], (backend.to_numpy(result.x.gradient) ** 2).sum()
        excess = min(squared * problem.trace_inv_hessian / 2, loss)
        return f"the loss {loss:.6g} may be up to {excess:.3g} above its minimum"

    each_step = None if callback is None else lambda result: callback(in_callers_terms(result))
    return in_callers_terms(quadratic.descend(backend, problem, options, shortfall, each_step))
