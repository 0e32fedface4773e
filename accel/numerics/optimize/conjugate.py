"""Preconditioned conjugate gradients on a normal equation that is known only by its products."""

from collections.abc import Callable, Iterator

import numpy as np

from accel.numerics.moments import ratio
from accel.numerics.optimize.driver import Step

Operator = Callable[[np.ndarray], np.ndarray]


def conjugate_gradients(
    times: Operator, precondition: Operator, right: np.ndarray, squares: np.ndarray, tol: float
) -> Iterator[Step]:
    """Solve `times(x) = right` for each column, whose loss at zero is `squares`.

    It is done when a step lowers no column's loss by more than the share `tol`.
    """
    x, residual, loss = np.zeros_like(right), right, squares
    direction = precondition(residual)
    norm = np.vecdot(residual.T, direction.T)
    rounding = np.finfo(float).eps * squares
    while True:
        image = times(direction)
        length = ratio(norm, np.vecdot(direction.T, image.T))
        x, residual = x + length * direction, residual - length * image
        gain = length * norm
        loss = np.maximum(loss - gain, 0)
        yield Step(x, [float(loss.sum())], bool((gain <= tol * loss + rounding).all()))
        preconditioned = precondition(residual)
        before, norm = norm, np.vecdot(residual.T, preconditioned.T)
        direction = preconditioned + ratio(norm, before) * direction
