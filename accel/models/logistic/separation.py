"""Separation: a direction in which the unpenalised loss falls for ever, with no minimum."""

import math

import numpy as np

from accel.core.rows import ArrayRows
from accel.models.logistic.loss import LogisticLoss
from accel.numerics.optimize.driver import Result
from accel.numerics.optimize.newton import Iterate

_OVERSHOOT = 4  # Newton steps: past a true minimum, the slope has turned by then
_MIN_LOGIT_CHANGE = 0.1  # of some row, for a step to be more than rounding
_FLAT = 1e-11  # a curvature that is lost in the Hessian's rounding
_MIN_SHARE = 0.1  # of the largest standardised weight, for a column to be named


def _lightest_share(loss: LogisticLoss) -> float:
    rows = loss.rows
    weights = rows.weights if isinstance(rows, ArrayRows) else None
    return 1 / rows.count() if weights is None else weights[weights > 0].min() / weights.sum()


def is_completely_separated(loss: LogisticLoss, result: Result) -> bool:
    """Whether the mean loss is less than any one misclassified row would cause."""
    return bool(result.losses[-1] < math.log(2) * _lightest_share(loss))


def separating_direction(
    loss: LogisticLoss, end: Iterate, outlier_mask: np.ndarray
) -> np.ndarray | None:
    """Where Newton's method has ended with only some rows separated, their direction.

    Towards a minimum its steps vanish. Along a separating direction each step adds about 1 to the
    logits of those rows, however little that still gains, until they no longer curve the loss.
    """
    step, evaluate = end.direction, loss.with_hessian()
    assert step is not None
    # Inputs are whitened, so this is the mean squared change that they make in the logits.
    change = np.square(step.reshape(loss.shape)[:, 1:]).sum()
    moves = change >= _MIN_LOGIT_CHANGE**2 * _lightest_share(loss)
    if moves and evaluate(end.position + _OVERSHOOT * step).gradient @ step < 0:
        return step
    hessian = evaluate(end.position).hessian
    assert hessian is not None
    unused = hessian.diagonal() == 0  # an absent intercept, or a constant input
    curvatures, axes = np.linalg.eigh(hessian + np.diag(unused))
    # Whitening flattens the loss along a wild input's usual values too.
    flat = axes.T[curvatures < _FLAT]
    return next(
        (axis for axis in flat if not outlier_mask[leading_columns(loss, axis)].all()), None
    )


def leading_columns(loss: LogisticLoss, direction: np.ndarray) -> np.ndarray:
    """The inputs that weigh most in a direction, heaviest first."""
    weights = np.abs(loss.solution(direction).weights).max(axis=1) * np.sqrt(
        loss.whitening.variance
    )
    order = np.argsort(-weights, kind="stable")
    return order[weights[order] >= _MIN_SHARE * weights.max()]
