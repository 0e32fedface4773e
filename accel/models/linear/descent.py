"""Full-batch gradient descent on a least-squares loss.

The gradient of that loss is linear in the weights, and the statistics hold the whole map, so a
step costs nothing per row.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from accel._errors import AccuracyWarning, warn
from accel.backends import Array, Backend
from accel.models.linear.normal import solution_for
from accel.models.linear.solution import Solution
from accel.numerics.factor import Factor
from accel.numerics.optimize.driver import diverged, full_batch_steps, warn_unconverged


class DescentOptions(NamedTuple):
    learning_rate: float | None  # None: choose it
    momentum: float | None
    scale: bool
    batch_size: int | None
    max_iter: int
    tol: float


class Progress(NamedTuple):
    solution: Solution
    losses: list[float]
    converged: bool


Watcher = Callable[[Progress], None]


def descend(
    backend: Backend, factor: Factor, options: DescentOptions, watch: Watcher | None
) -> Progress:
    """Minimise `(squared error + alpha * |coef|²) / (2 * total weight)`, summed over targets.

    The factor takes no part in a step. It bounds the excess loss, and where many solutions are
    equally good it picks the one of least norm.
    """
    system, stats = factor.system, factor.system.stats
    trusted = factor.condition * stats.eps <= max(1e-5, np.sqrt(options.tol))
    if not trusted:
        warn(
            AccuracyWarning,
            "the terms are too nearly collinear for descent to find the coefficients; "
            "use solver='normal'",
        )
    # The unknowns are the intercept, then the weights divided by `unit`.
    unit = system.unit * np.sqrt(stats.weight) if options.scale else np.ones(len(system.unit))
    lever = np.concatenate(([float(system.intercept)], 0 * unit if options.scale else system.mean))
    hessian = lever[:, None] * lever
    hessian[1:, 1:] += system.hessian * unit * unit[:, None] / stats.weight
    y_mean = (stats.target_centre + stats.target_mean) * system.intercept
    # Left to choose, start from the mean of the targets; told how to step, start from zero.
    tuned = options.learning_rate is None and options.momentum is None
    start = y_mean if tuned else np.zeros_like(y_mean)
    gradient = lever[:, None] * (start - y_mean)
    gradient[1:] -= system.cross * unit[:, None] / stats.weight
    variance = system.squares / stats.weight
    loss = (variance + (start - y_mean) ** 2).sum() / 2
    # The excess loss is at most |gradient|² / 2 times the trace of the Hessian's inverse.
    root = (
        factor.root if options.scale else system.unit[:, None] * factor.root * np.sqrt(stats.weight)
    )
    flatness = max(
        np.vdot(root, root) + system.intercept * (1 + ((lever[1:] @ root) ** 2).sum()), 1e-300
    )
    enough = options.tol * np.maximum(variance, 1e-12 * y_mean**2) / flatness
    rate = options.learning_rate or 1 / max(
        min(np.abs(hessian).sum(1).max(), np.linalg.norm(hessian)), 1e-300
    )
    momentum = (
        max(0, 1 - np.sqrt(rate / flatness)) ** 2 if options.momentum is None else options.momentum
    )

    def progress(position: np.ndarray, converged: bool) -> Progress:
        weights = unit[:, None] * position[1:]
        level = start + lever @ position  # the prediction at the mean of the inputs
        solution = solution_for(system, factor.least_norm(weights) if options.scale else weights)
        gap = level - y_mean
        solution = replace(
            solution, offset=solution.offset + gap, intercept=solution.intercept + gap
        )
        return Progress(solution, losses, converged and trusted and factor.certain)

    zeros, losses = np.zeros_like(gradient), []
    first = tuple(
        backend.asarray(x) for x in (zeros, gradient, zeros, np.vecdot(gradient.T, gradient.T))
    )
    consts = tuple(backend.asarray(x, "float64") for x in (hessian, enough, rate, momentum))
    for state, records in full_batch_steps(
        backend, quadratic_step, tuned, first, consts, options.max_iter, bool(watch)
    ):
        for change, curvature, unfinished in records:
            # No momentum can tame a step this long in a direction this curved.
            if not tuned and not rate * curvature <= 2 * (1 + momentum) * (1 + 1e-9):
                raise diverged(rate, 2 * (1 + momentum) / curvature)
            loss += change
            losses.append(max(float(loss), 0.0))
            if not unfinished:
                break
        if watch:
            watch(progress(backend.to_numpy(state[0]), not unfinished))
        if not unfinished:
            break
    else:
        excess = min(float((backend.to_numpy(state[1]) ** 2).sum()) * flatness / 2, losses[-1])
        warn_unconverged(
            options.max_iter,
            f"the loss {losses[-1]:.6g} may be up to {excess:.3g} above its minimum",
        )
    return progress(backend.to_numpy(state[0]), not unfinished)


def quadratic_step(
    backend: Backend, tuned: bool, state: Any, live: Array, *consts: Array
) -> tuple[Any, Array]:
    """`velocity = momentum * velocity - gradient`, then `position += rate * velocity`."""
    xp, (hessian, enough, rate, momentum) = backend.xp, consts
    position, gradient, velocity, before = state

    def dot(a: Array, b: Array) -> Array:
        return xp.vecdot(a, b, axis=-a.ndim)

    def ratio(a: Array, b: Array) -> Array:
        return xp.where(b > 0, a / b, 0.0)

    size = dot(gradient, gradient)
    # On a quadratic the best momentum and the best rate have closed forms: conjugate gradients.
    velocity = (ratio(size, before) if tuned else momentum) * velocity - gradient
    if hessian.ndim == 2:
        bent = backend.product(hessian, velocity)
    else:  # each column is a problem with a Hessian of its own
        bent = backend.product(hessian, velocity.T[:, :, None])[:, :, 0].T
    slope, bend = dot(gradient, velocity), dot(velocity, bent)
    rate = xp.where(size > enough, live * (ratio(-slope, bend) if tuned else rate), 0.0)
    gradient = gradient + rate * bent
    record = (
        dot(rate, slope + rate * bend / 2),
        xp.max(xp.where(rate > 0, ratio(bend, dot(velocity, velocity)), 0.0)),
        xp.sum(backend.astype(dot(gradient, gradient) > enough, "float64")),
    )
    velocity = xp.where(rate != 0, velocity, 0.0)
    return (position + rate * velocity, gradient, velocity, size), backend.stack(record)
