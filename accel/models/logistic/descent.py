"""Logistic regression by full-batch gradient descent, on a whitened copy of the inputs."""

from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.core.rows import one_hot
from accel.models.logistic.loss import LogisticLoss, weighted, whitened
from accel.numerics.optimize.driver import diverged, full_batch_steps
from accel.numerics.optimize.newton import NEGLIGIBLE, Minimum
from accel.numerics.softmax import cross_entropy

# The excess loss is about |gradient|² over the least curvature, which is seldom below this.
_FLATTEST = 1e-4


def descend(
    loss: LogisticLoss,
    learning_rate: float | None,
    momentum: float | None,
    max_iter: int,
    tol: float,
) -> Minimum:
    """Nesterov's method. Left to itself, momentum builds up and is dropped when it leads uphill."""
    rows, backend, frame = loss.rows, loss.rows.backend, loss.frame
    where, stiffness = loss.whitening()
    where = [None if x is None else backend.asarray(x) for x in where]
    size = backend.block_rows(16 * rows.width, 256)
    Z = backend.asarray(backend.map_blocks(whitened, frame.basis.terms, [rows.X], where, rows=size))
    Y = one_hot(backend, backend.asarray(rows.Y), rows.targets).T
    shares = (np.ones(Z.shape[0]) if rows.weights is None else rows.weights) / frame.weight
    # A row's loss curves by at most 1/4 in one logit and 1/2 in several; whitened inputs keep that.
    rate = learning_rate or (4.0 if rows.targets == 2 else 2.0) / _stretch(loss, Z, shares)

    start = loss.contrasts @ loss.start().reshape(loss.shape)
    numbers = (shares, stiffness, rate, momentum or 0.0, tol * _FLATTEST)
    consts = (Z, Y, *(backend.asarray(x, "float64") for x in numbers))
    first = tuple(backend.asarray(x, "float64") for x in (start, 0 * start, 0))
    losses: list[float] = []
    for state, records in full_batch_steps(
        backend, _step, momentum is None, first, consts, max_iter
    ):
        position, finished = state[0], np.flatnonzero(records[:, 1] == 0)
        losses += records[: finished[0] + 1 if len(finished) else None, 0].tolist()
        if not losses[-1] <= 1e4 * losses[0]:
            raise diverged(rate)
        if len(finished):
            break
    if losses[-1] > losses[0]:  # the gradient is bounded, so too long a step flails about instead
        raise diverged(rate)
    x = loss.contrasts.T @ backend.to_numpy(position)
    return Minimum(x.ravel(), losses, bool(len(finished)))


def _stretch(loss: LogisticLoss, Z: Array, shares: np.ndarray) -> float:
    """A bound on the design's largest variance in any direction, which whitening makes 1."""
    if loss.frame.turn.ndim == 2:
        return 1.0
    backend = loss.rows.backend
    Z = Z * backend.asarray(np.sqrt(shares))[:, None]
    gram = backend.to_numpy(backend.gram(Z.T if Z.shape[0] < Z.shape[1] else Z))
    return float(np.linalg.norm(gram)) + 1


def _step(backend: Backend, tuned: bool, state: Any, live: Array, *consts: Array) -> Any:
    xp, (Z, Y, shares, stiffness, rate, momentum, tol) = backend.xp, consts
    position, velocity, run = state
    logits = backend.product(position, Z.T)
    total, errors = weighted(backend, *cross_entropy(backend, logits, Y), shares)
    pull = position * stiffness if stiffness.ndim == 1 else backend.product(position, stiffness)
    loss, gradient = total + xp.sum(pull * position) / 2, backend.product(errors, Z) + pull
    unfinished = xp.sum(gradient * gradient) > tol * loss + NEGLIGIBLE**2
    unfinished = backend.astype(unfinished & (loss > NEGLIGIBLE), "float64")
    if tuned:
        run = xp.where(xp.sum(gradient * velocity) > 0, 0.0, run + 1)
        momentum = run / (run + 3)
    velocity = momentum * velocity - rate * gradient
    position = position + (live * unfinished) * (momentum * velocity - rate * gradient)
    return (position, velocity, run), backend.stack((loss, unfinished))
