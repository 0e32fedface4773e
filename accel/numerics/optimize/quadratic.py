"""Full-batch gradient descent on quadratics: for several targets, or for many problems at once.

The gradient is linear in the position, and the Hessian holds the whole map, so a step costs nothing
per row of data.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.numerics.optimize.device import full_batch_steps
from accel.numerics.optimize.driver import Result, Step, diverged, minimise

_TINY = 1e-300


class DescentOptions(NamedTuple):
    learning_rate: float | None = None  # None: choose it
    momentum: float | None = None
    max_iter: int = 100_000
    tol: float = 1e-20

    @property
    def tuned(self) -> bool:
        """Whether each step chooses both, which makes it the method of conjugate gradients."""
        return self.learning_rate is None and self.momentum is None


class Quadratic(NamedTuple):
    """Independent quadratics, one for each column of `gradient`, seen from their origin."""

    hessian: np.ndarray  # (unknowns, unknowns), shared; or (columns, unknowns, unknowns)
    gradient: np.ndarray  # (unknowns, columns)
    trace_inv_hessian: Any  # the excess loss is at most |gradient|² / 2 times this
    variance: Any  # what `tol` is a share of
    loss: float = 0.0  # summed over the columns

    def threshold(self, tol: float) -> np.ndarray:
        """The squared gradient at which each column is finished."""
        return tol * self.variance / self.trace_inv_hessian


class Descent(NamedTuple):
    position: Array
    gradient: Array
    velocity: Array
    previous: Array  # the squared gradient one step earlier


class _Consts(NamedTuple):
    hessian: Array
    threshold: Array
    rate: Array
    momentum: Array


def descend(
    backend: Backend,
    problem: Quadratic,
    options: DescentOptions,
    shortfall: Callable[[Result], str],
    callback: Callable[[Result], Any] | None = None,
) -> Result:
    """The result's `x` is a `Descent`, on the device."""
    steps = _steps(backend, problem, options, every_step=callback is not None)
    return minimise(steps, options.max_iter, callback=callback, shortfall=shortfall)


def _steps(
    backend: Backend, problem: Quadratic, options: DescentOptions, every_step: bool
) -> Iterator[Step]:
    hessian, gradient, loss = problem.hessian, problem.gradient, problem.loss
    rate, momentum = (0.0, 0.0) if options.tuned else _fixed_step(problem, options)
    values = (hessian, problem.threshold(options.tol), rate, momentum)
    consts = _Consts(*(np.asarray(x, "float64") for x in values))
    zeros = np.zeros_like(gradient)
    start = Descent(zeros, gradient, zeros, np.vecdot(gradient.T, gradient.T))
    for state, records in full_batch_steps(
        backend, _step, options.tuned, start, consts, options.max_iter, every_step
    ):
        if not options.tuned and not (instability := records[:, 2].max()) <= 1 + 1e-9:
            raise diverged(np.max(rate), np.max(rate) / instability)
        losses = []
        for change in records[:, 1].tolist():
            loss += change
            losses.append(max(loss, 0.0))
        yield Step(state, losses, done=not records[-1, 0])


def _fixed_step(problem: Quadratic, options: DescentOptions) -> tuple[Any, Any]:
    """The rate and the momentum: as given, or else a safe rate, and the momentum that suits it."""
    row_sums = np.abs(problem.hessian).sum(axis=-1).max(axis=-1)
    max_curvature = np.minimum(row_sums, np.linalg.norm(problem.hessian, axis=(-2, -1)))
    rate = options.learning_rate or 1 / np.maximum(max_curvature, _TINY)
    if options.momentum is not None:
        return rate, options.momentum
    return rate, np.maximum(0, 1 - np.sqrt(rate / problem.trace_inv_hessian)) ** 2


def _step(
    backend: Backend, tuned: bool, state: Descent, live: Array, consts: _Consts
) -> tuple[Descent, tuple[Array, ...]]:
    """`velocity = momentum * velocity - gradient`, then `position += rate * velocity`."""
    xp, hessian, gradient = backend.xp, consts.hessian, state.gradient

    def dot(a: Array, b: Array) -> Array:
        return xp.vecdot(a, b, axis=-a.ndim)

    def ratio(a: Array, b: Array) -> Array:
        return xp.where(b > 0, a / b, 0.0)

    # On a quadratic the best momentum and the best rate have closed forms.
    squared = dot(gradient, gradient)
    momentum = ratio(squared, state.previous) if tuned else consts.momentum
    velocity = momentum * state.velocity - gradient
    if hessian.ndim == 2:
        hessian_times_velocity = backend.matmul(hessian, velocity)
    else:
        hessian_times_velocity = backend.matmul(hessian, velocity.T[:, :, None])[:, :, 0].T
    slope, curvature = dot(gradient, velocity), dot(velocity, hessian_times_velocity)
    rate = ratio(-slope, curvature) if tuned else consts.rate
    rate = xp.where(squared > consts.threshold, live * rate, 0.0)
    gradient = gradient + rate * hessian_times_velocity

    unfinished = xp.sum(backend.astype(dot(gradient, gradient) > consts.threshold, "float64"))
    record: tuple[Array, ...] = (unfinished, dot(rate, slope + rate * curvature / 2))
    if not tuned:  # a step is stable while this is at most 1
        overshoot = rate * ratio(curvature, dot(velocity, velocity)) / (2 + 2 * momentum)
        record = (*record, xp.max(overshoot))
    velocity = xp.where(rate != 0, velocity, 0.0)
    return Descent(state.position + rate * velocity, gradient, velocity, squared), record
