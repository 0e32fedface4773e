"""Running a method's steps on the device, with few looks from the host."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from accel.backends import Array, Backend, Batches, BlockFunction, as_arguments


def full_batch_steps(
    backend: Backend,
    step: BlockFunction,
    spec: Hashable,
    state: Any,
    consts: Any,
    max_iter: int,
    every_step: bool = False,
) -> Iterator[tuple[Any, np.ndarray]]:
    """Take up to `max_iter` steps, and every so often yield the state and the steps' records.

    The host looks only then, so `step(backend, spec, state, live, consts)` must leave the state
    alone once it has converged, or when `live` is 0 and not 1. A record's first entry is 0 once it
    has converged, and no later record is yielded.
    """
    stride = 1 if every_step else backend.steps_per_look
    state, live, consts = as_arguments(backend, (state, np.ones(stride), consts))
    for start in range(0, max_iter, stride):
        if start + stride > max_iter:  # the same shape, so the same compiled loop
            live = backend.asarray(np.arange(stride) < max_iter - start, "float64")
        state, records = backend.loop(step, spec, state, live, consts)
        records = backend.to_numpy(records)[: max_iter - start]
        yield state, records if records[-1, 0] else records[: records[:, 0].argmin() + 1]


def epoch(
    backend: Backend,
    step: BlockFunction,
    spec: Hashable,
    state: Any,
    order: np.ndarray,
    batch_size: int,
    data: Sequence[Array | None],
    consts: Any,
    light: bool = False,
) -> tuple[Any, float]:
    """One pass in the given order of rows: the new state, and the sum of the steps' records.

    `step(backend, spec, state, batch, consts)` is handed its rows of each array in `data`, which
    is on the device. For `light`, see `Batches`.
    """
    full = len(order) // batch_size * batch_size
    total: Array = 0.0
    for batches in (order[:full].reshape(-1, batch_size), order[full:].reshape(1, -1)):
        if batches.size:
            feed = Batches(backend.asarray(batches), tuple(data), light)
            state, records = backend.loop(step, spec, state, feed, consts)
            total = total + backend.xp.sum(backend.astype(records, "float64"))
    return state, float(total)
