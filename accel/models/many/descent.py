"""Gradient descent on many problems in one loop, by the steps that `LinearRegression` takes."""

import numpy as np

from accel._errors import AccuracyWarning, warn
from accel.backends import Backend
from accel.models.linear.descent import DescentOptions, quadratic_step
from accel.models.many.normal import Standardised
from accel.numerics.optimize.driver import diverged, full_batch_steps, warn_unconverged
from accel.numerics.regression import EPS


def descend(
    backend: Backend, system: Standardised, options: DescentOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Each problem's standardised weights, and its prediction at the mean of its inputs."""
    count, y_mean = len(system.cross), system.means[:, -1]
    if doubtful := np.count_nonzero(system.flatness * EPS > 1e-5):
        warn(
            AccuracyWarning,
            f"the inputs of {doubtful:,} of {count:,} problems are too nearly collinear for "
            "descent to find the coefficients; use solver='normal'",
        )
    # The first unknown is the intercept. With none, the means are zeros and it never moves.
    hessian = np.pad(system.hessian, ((0, 0), (1, 0), (1, 0)))
    hessian[:, 0, 0] = 1
    tuned = options.learning_rate is None and options.momentum is None
    start = y_mean if tuned else np.zeros(count)
    # Descent is linear in y, so each problem is brought to a size whose square cannot overflow.
    size = np.maximum(system.spread, 1e-6 * np.abs(y_mean))
    size = np.where(size > 0, size, np.abs(system.cross).max(axis=1) + 1e-300)
    gradient = np.vstack([start - y_mean, -system.cross.T]) / size
    flatness = system.flatness + 1
    steepest = np.minimum(np.abs(hessian).sum(2).max(1), np.linalg.norm(hessian, axis=(1, 2)))
    rate = options.learning_rate or 1 / steepest
    momentum = options.momentum
    if momentum is None:
        momentum = np.maximum(0, 1 - np.sqrt(rate / flatness)) ** 2
    if options.learning_rate is not None:
        _refuse_divergence(hessian, steepest, options.learning_rate, momentum)

    zeros = np.zeros_like(gradient)
    first = tuple(backend.asarray(x) for x in (zeros, gradient, zeros, (gradient**2).sum(axis=0)))
    numbers = (hessian, options.tol / flatness, rate, momentum)
    consts = tuple(backend.asarray(x, "float64") for x in numbers)
    steps = full_batch_steps(backend, quadratic_step, tuned, first, consts, options.max_iter)
    for state, records in steps:
        position, unfinished = state[0], int(records[-1, 2])
        if not unfinished:
            break
    else:
        warn_unconverged(options.max_iter, f"{unfinished:,} of {count:,} problems are unfinished")
    position = backend.to_numpy(position) * size
    return position[1:].T, start + position[0]


def _refuse_divergence(
    hessian: np.ndarray, steepest: np.ndarray, rate: float, momentum: float | np.ndarray
) -> None:
    """A step is stable while `rate * curvature <= 2 * (1 + momentum)`."""
    allowed = np.broadcast_to(2 * (1 + momentum), steepest.shape)
    risky = rate * steepest > allowed  # `steepest` bounds the curvature
    limit = (allowed[risky] / np.linalg.eigvalsh(hessian[risky])[:, -1]).min(initial=np.inf)
    if rate > limit * (1 + 1e-9):
        raise diverged(rate, float(limit))
