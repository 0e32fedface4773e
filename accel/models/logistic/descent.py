"""Logistic regression by full-batch gradient descent, on a whitened copy of the inputs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.labels import one_hot
from accel.models.logistic.loss import LogisticLoss, weighted, whitened
from accel.numerics.optimize.device import full_batch_steps
from accel.numerics.optimize.driver import Result, Step, diverged, minimise
from accel.numerics.optimize.newton import NEGLIGIBLE, Iterate
from accel.numerics.optimize.quadratic import DescentOptions
from accel.numerics.softmax import cross_entropy

# The excess loss is about |gradient|² over the least curvature, which is seldom below this.
_MIN_CURVATURE = 1e-4


class _State(NamedTuple):
    position: Array
    velocity: Array
    run: Array  # the steps since momentum was last dropped


class _Consts(NamedTuple):
    Z: Array
    Y: Array
    shares: Array
    penalty_hessian: Array
    rate: Array
    momentum: Array
    tol: Array


def descend(loss: LogisticLoss, options: DescentOptions) -> Result:
    """Nesterov's method. Left to itself, momentum builds up and is dropped when it leads uphill."""
    rows = loss.rows.in_memory("solver='gradient'")
    backend, (design_map, penalty_hessian) = rows.backend, loss.design_map()
    Z = backend.map_blocks(
        whitened, None, [rows.X], design_map, row_bytes=16 * rows.width, min_rows=256
    )
    Z, Y = backend.asarray(Z), one_hot(backend, backend.asarray(rows.Y), rows.targets).T
    shares = (np.ones(Z.shape[0]) if rows.weights is None else rows.weights) / loss.whitening.weight
    # A row's loss curves by at most 1/4 in one logit and 1/2 in several; whitened inputs keep that.
    rate = options.learning_rate or (4.0 if rows.targets == 2 else 2.0) / _max_variance(
        loss, Z, shares
    )
    numbers = (shares, penalty_hessian, rate, options.momentum or 0.0, options.tol * _MIN_CURVATURE)
    consts = _Consts(Z, Y, *(np.asarray(x, "float64") for x in numbers))

    def steps() -> Iterator[Step]:
        start = loss.contrasts @ loss.start().reshape(loss.shape)
        first, adaptive = _State(start, 0 * start, np.zeros(())), options.momentum is None
        for state, records in full_batch_steps(
            backend, _step, adaptive, first, consts, options.max_iter
        ):
            yield Step(state.position, records[:, 1].tolist(), done=not records[-1, 0])

    result = minimise(
        steps(), options.max_iter, learning_rate=rate, ceiling=1e4 * math.log(rows.targets)
    )
    # The gradient is bounded, so too long a step flails about and never overflows.
    if result.losses[-1] > result.losses[0]:
        raise diverged(rate)
    return result._replace(x=Iterate((loss.contrasts.T @ backend.to_numpy(result.x)).ravel()))


def _max_variance(loss: LogisticLoss, Z: Array, shares: np.ndarray) -> float:
    """A bound on the design's largest variance in any direction, which whitening makes 1."""
    if loss.whitening.transform.ndim == 2:
        return 1.0
    backend = loss.rows.backend
    Z = Z * backend.asarray(np.sqrt(shares))[:, None]
    gram = backend.to_numpy(backend.gram(Z.T if Z.shape[0] < Z.shape[1] else Z))
    return float(np.linalg.norm(gram)) + 1


def _step(backend: Backend, adaptive: bool, state: _State, live: Array, consts: _Consts) -> Any:
    xp, (position, velocity, run) = backend.xp, state
    logits = backend.matmul(position, consts.Z.T)
    total, errors = weighted(backend, *cross_entropy(backend, logits, consts.Y), consts.shares)
    if consts.penalty_hessian.ndim == 1:
        penalty_gradient = position * consts.penalty_hessian
    else:
        penalty_gradient = backend.matmul(position, consts.penalty_hessian)
    loss = total + xp.sum(penalty_gradient * position) / 2
    gradient = backend.matmul(errors, consts.Z) + penalty_gradient
    steep = xp.sum(gradient * gradient) > consts.tol * loss + NEGLIGIBLE**2
    unfinished = backend.astype(steep & (loss > NEGLIGIBLE), "float64")

    momentum = consts.momentum
    if adaptive:
        run = xp.where(xp.sum(gradient * velocity) > 0, 0.0, run + 1)
        momentum = run / (run + 3)
    velocity = momentum * velocity - consts.rate * gradient
    position = position + (live * unfinished) * (momentum * velocity - consts.rate * gradient)
    return _State(position, velocity, run), (unfinished, loss)
