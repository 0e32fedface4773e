"""The descent loops that all models share. The steps themselves belong to the models."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from accel._errors import ConvergenceWarning, DivergenceError, warn
from accel.backends import Array, Backend, BlockFunction


def full_batch_steps(
    backend: Backend,
    step: BlockFunction,
    spec: Hashable,
    state: Any,
    consts: tuple[Any, ...],
    max_iter: int,
    every_step: bool = False,
) -> Iterator[tuple[Any, np.ndarray]]:
    """Take up to `max_iter` steps, and every so often yield the state and the steps' records.

    The host looks only then, so `step(backend, spec, state, live, *consts)` must leave the state
    alone once it has converged, or when `live` is 0 and not 1.
    """
    stride = 1 if every_step else backend.steps_per_look
    live = backend.full((stride,), 1, "float64")
    for start in range(0, max_iter, stride):
        if start + stride > max_iter:  # the same shape, so the same compiled loop
            live = backend.asarray(np.arange(stride) < max_iter - start, "float64")
        state, records = backend.loop(step, spec, state, live, *consts)
        yield state, backend.to_numpy(records)[: max_iter - start]


def epoch(
    backend: Backend,
    step: BlockFunction,
    spec: Hashable,
    state: Any,
    order: np.ndarray,
    batch_size: int,
    data: Sequence[Array | None],
    *consts: Any,
    light: bool = False,
) -> tuple[Any, float]:
    """One pass in the given order of rows: the new state, and the sum of the steps' records.

    `step(backend, spec, state, batch, *consts)` is handed its rows of each array in `data`, which
    is on the device. For `light`, see `Backend.loop_over_batches`.
    """
    whole = len(order) // batch_size * batch_size
    total: Array = 0.0
    for batches in (order[:whole].reshape(-1, batch_size), order[whole:].reshape(1, -1)):
        if batches.size:
            index = backend.asarray(batches)
            state, records = backend.loop_over_batches(
                step, spec, state, index, data, *consts, light=light
            )
            total = total + backend.xp.sum(backend.astype(records, "float64"))
    return state, float(total)


class Plateau:
    """Watches a noisy loss, and counts the readings since it last fell by a share `tol`."""

    def __init__(self, tol: float, floor: float = 0.0) -> None:
        self.tol, self.floor = tol, floor  # a loss below `floor` is as good as none
        self.best = math.inf
        self.stalled = 0

    def observe(self, loss: float) -> None:
        improved = loss < self.best - self.tol * max(abs(loss), self.floor)
        self.stalled = 0 if improved else self.stalled + 1
        self.best = min(self.best, loss)


def diverged(learning_rate: float, limit: float | None = None) -> DivergenceError:
    advice = "a smaller one" if limit is None else f"one well below {limit:.3g}"
    return DivergenceError(
        f"gradient descent diverges with learning_rate={learning_rate:g}; use {advice}, "
        "or leave the learning rate to its default"
    )


def warn_unconverged(max_iter: int, detail: str, cure: str = "raise max_iter or tol") -> None:
    warn(
        ConvergenceWarning, f"the fit has not converged after max_iter={max_iter}: {detail}; {cure}"
    )
