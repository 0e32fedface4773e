"""Finding the optimum of logistic regression: choose a method, run it, and verify where it ends."""

from typing import Any, NamedTuple

import numpy as np

from accel._errors import AccuracyWarning, InputError, warn
from accel.backends import linalg
from accel.core.rows import ArrayRows, Rows
from accel.models.logistic.descent import descend
from accel.models.logistic.loss import LogisticLoss
from accel.models.logistic.separation import (
    is_completely_separated,
    leading_columns,
    separating_direction,
)
from accel.models.logistic.whitening import find_whitening, outlier_columns
from accel.numerics.optimize.driver import Result, minimise
from accel.numerics.optimize.newton import LBFGS, Newton, line_search_steps
from accel.numerics.optimize.quadratic import DescentOptions
from accel.numerics.softmax import logit_count

# Speed thresholds. Newton's method needs the fewest passes, but each costs the square of the
# unknowns for every row.
_ALWAYS_NEWTON = 12  # unknowns
_CHEAP_UNKNOWNS = 300
_CHEAP_WORK = 1e8  # multiplications in a pass
_MAX_NEWTON_UNKNOWNS = 4096

_PILOT_SHARE = 16  # one row in so many
_PILOT_ROWS_PER_UNKNOWN = 25
_MIN_PILOTED_ROWS = 20_000
_PILOT_STEPS = 10
_PILOT_TOL = 0.1

_MAX_POLISH_STEPS = 100
_NO_COLUMNS = np.zeros(0, "int64")


class Outcome(NamedTuple):
    loss: LogisticLoss
    result: Result  # its `x` is an `Iterate`, in the coordinates of `loss`
    separating_columns: np.ndarray  # if there are any, no optimum exists


def solve(
    rows: Rows, strength: float, intercept: bool, method: str, options: DescentOptions
) -> Outcome:
    """`strength` is 1 / C. `method` is the estimator's `solver`."""
    with rows.host_algebra(rows.width):
        whitening = find_whitening(rows, strength, intercept)
        if np.count_nonzero(whitening.priors > 1e-14) < 2:
            raise InputError("only 1 class has any weight; a classifier needs two or more")
        outlier_mask = outlier_columns(rows, whitening)
    unknowns = logit_count(rows.targets) * (1 + whitening.transform.shape[-1])
    has_pilot = method == "auto" and strength > 0 and not outlier_mask.any()
    has_pilot = has_pilot and _repays_a_pilot(rows, unknowns)
    method = _chosen(method, rows.count(), unknowns, outlier_mask)
    if method == "newton":
        # Whitening squeezes the usual values of a column with outliers into a speck. Newton's
        # method can tell them apart if the speck stays at zero. The basis is centred on a median,
        # which puts it there, so the mean is not taken off.
        whitening = whitening._replace(mean=np.where(outlier_mask, 0, whitening.mean))
    loss = LogisticLoss(rows, whitening, strength, intercept)

    # Newton's steps double the correct digits, so more of them come almost free.
    tol = 1e-4 * options.tol if method == "newton" else options.tol
    start, earlier = loss.start(), []
    if has_pilot:
        result = _from_pilot(loss, strength, tol, min(options.max_iter, _PILOT_STEPS))
        if result.converged or len(result.losses) >= options.max_iter:
            return Outcome(loss, result, _NO_COLUMNS)
        start, earlier = result.x.position, result.losses
    if method in ("newton", "lbfgs"):
        run = _newton if method == "newton" else _lbfgs
        result = run(loss, start, options.max_iter - len(earlier), tol)
        result = result._replace(losses=earlier + result.losses)
    else:
        result = descend(loss, options)

    unpenalised = strength == 0
    if unpenalised and is_completely_separated(loss, result):
        return _separated(loss, result, result.x.position)
    if method != "newton" and result.converged:
        result = _verified(
            loss, result, options.tol, required=bool(unpenalised or outlier_mask.any())
        )
    if unpenalised and result.converged:
        direction = separating_direction(loss, result.x, outlier_mask)
        if direction is not None:
            return _separated(loss, result, direction)
    return Outcome(loss, result, _NO_COLUMNS)


def _chosen(method: str, count: int, unknowns: int, outlier_mask: np.ndarray) -> str:
    if method == "newton" and unknowns > _MAX_NEWTON_UNKNOWNS:
        raise InputError(
            f"solver='newton' would have {unknowns:,} unknowns; the limit is "
            f"{_MAX_NEWTON_UNKNOWNS:,}. Use solver='lbfgs'"
        )
    if method == "auto":
        cheap = unknowns <= _CHEAP_UNKNOWNS and count * unknowns**2 <= _CHEAP_WORK
        suits = unknowns <= (_MAX_NEWTON_UNKNOWNS if outlier_mask.any() else _ALWAYS_NEWTON)
        method = "newton" if cheap or suits else "lbfgs"
    if method != "newton" and outlier_mask.any():
        warn(
            AccuracyWarning,
            f"column {outlier_mask.argmax()} of X has a few values so far from the rest that the "
            "fit may stop short of its optimum; drop or clip them, or use solver='newton'",
        )
    return method


def _newton(loss: LogisticLoss, start: np.ndarray, max_iter: int, tol: float) -> Result:
    if not loss.penalty.any():  # only so near the end does a step show whether an optimum exists
        tol = min(tol, 1e-10)
    with loss.rows.host_algebra(len(start)):
        steps = line_search_steps(loss.with_hessian(), start, Newton(), tol, noise=1e-15)
        return minimise(steps, max_iter)


def _lbfgs(
    loss: LogisticLoss, start: np.ndarray, max_iter: int, tol: float, guess: Any = None
) -> Result:
    method, noise = LBFGS(guess or loss.rough_inverse), float(np.finfo(loss.whitening.dtype).eps)
    with linalg.light_host_algebra():
        return minimise(line_search_steps(loss.with_gradient, start, method, tol, noise), max_iter)


def _repays_a_pilot(rows: Rows, unknowns: int) -> bool:
    least = max(_PILOT_ROWS_PER_UNKNOWN * unknowns * _PILOT_SHARE, _MIN_PILOTED_ROWS)
    return isinstance(rows, ArrayRows) and unknowns <= _CHEAP_UNKNOWNS and rows.count() >= least


def _from_pilot(loss: LogisticLoss, strength: float, tol: float, max_iter: int) -> Result:
    """Start at the optimum of a sample of the rows, and take its Hessian for that of all.

    A sample's curvature is at most `_PILOT_SHARE` times the whole's in any direction, so it cannot
    hide a flat one, and an end that is reached in a few steps needs no other check.
    """
    rows, whitening = loss.rows.in_memory("a pilot fit"), loss.whitening
    some = rows.drawn(rows.count() // _PILOT_SHARE)
    weight = float(some.positive_weights().sum())
    pilot = LogisticLoss(
        some,
        whitening._replace(weight=weight),
        strength * weight / whitening.weight,
        bool(loss.intercept),
    )
    start = _lbfgs(pilot, pilot.start(), _PILOT_STEPS, _PILOT_TOL).x.position
    with linalg.light_host_algebra():
        hessian = pilot.with_hessian()(start).hessian
        assert hessian is not None
        # As much as one row adds: what the sample lacks, the other rows may have.
        inverse = np.linalg.inv(hessian + np.eye(len(start)) / rows.count())
    return _lbfgs(loss, start, max_iter, tol, lambda point, steps: inverse.dot)


def _verified(loss: LogisticLoss, result: Result, tol: float, required: bool) -> Result:
    """A first-order method can stop early where the loss is flat. Newton's method has the last
    word where that is `required`, or costs little."""
    unknowns = len(result.x.position)
    work = unknowns**2 * (loss.rows.count() + unknowns)
    # A Hessian costs about one gradient for each unknown, which a long run has spent already.
    cheap = work <= _CHEAP_WORK or unknowns <= len(result.losses)
    if (cheap or required) and unknowns <= _MAX_NEWTON_UNKNOWNS:
        polished = _newton(loss, result.x.position, _MAX_POLISH_STEPS, tol)
        # Its last step only confirms the one before, so it is not counted.
        return polished._replace(losses=result.losses + polished.losses[:-1])
    if required:
        return result.failed(
            f"with {unknowns:,} unknowns its optimum cannot be verified; use a finite C, and drop "
            "or clip any values far from the rest"
        )
    return result


def _separated(loss: LogisticLoss, result: Result, direction: np.ndarray) -> Outcome:
    columns, names = leading_columns(loss, direction), loss.rows.input_names
    shown = [f"column {k}" if names is None else f"column {k} ({names[k]!r})" for k in columns[:5]]
    warning = (
        f"some classes are separable, by {', '.join(shown)} of X, so with C=inf the coefficients "
        "have no finite optimum and their size means nothing; use a finite C"
    )
    return Outcome(loss, result._replace(converged=False, warning=warning), columns)
