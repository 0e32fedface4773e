"""Gradient descent on many problems in one loop, by the steps that `LinearRegression` takes."""

import numpy as np

from accel._errors import AccuracyWarning, warn
from accel.backends import Backend
from accel.models.many.normal import Standardised
from accel.numerics.optimize import quadratic
from accel.numerics.optimize.driver import Result
from accel.numerics.optimize.quadratic import DescentOptions, Quadratic
from accel.numerics.rank import EPS


def descend(
    backend: Backend, system: Standardised, options: DescentOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Each problem's standardised weights, and its prediction at the mean of its inputs."""
    count, y_mean = len(system.cross), system.means[:, -1]
    if doubtful := np.count_nonzero(system.trace_inv_hessian * EPS > 1e-5):
        warn(
            AccuracyWarning,
            f"the inputs of {doubtful:,} of {count:,} problems are too nearly collinear for "
            "descent to find the coefficients; use solver='normal'",
        )
    # The first unknown is the intercept. With none, the means are zeros and it never moves.
    hessian = np.pad(system.hessian, ((0, 0), (1, 0), (1, 0)))
    hessian[:, 0, 0] = 1
    start = y_mean if options.tuned else np.zeros(count)
    # Descent is linear in y, so each problem is brought to a size whose square cannot overflow.
    size = np.maximum(system.spread, 1e-6 * np.abs(y_mean))
    size = np.where(size > 0, size, np.abs(system.cross).max(axis=1) + 1e-300)
    gradient = np.vstack([start - y_mean, -system.cross.T]) / size
    problem = Quadratic(hessian, gradient, system.trace_inv_hessian + 1, variance=1.0)

    def shortfall(result: Result) -> str:
        squared = (backend.to_numpy(result.x.gradient) ** 2).sum(axis=0)
        unfinished = np.count_nonzero(squared > problem.threshold(options.tol))
        return f"{unfinished:,} of {count:,} problems are unfinished"

    result = quadratic.descend(backend, problem, options, shortfall)
    result.warn()
    position = backend.to_numpy(result.x.position) * size
    return position[1:].T, start + position[0]
