"""Reaching a Dask cluster, and sending it work a little at a time."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from accel._errors import BackendError

_PATIENCE_SECONDS = 5


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`, which has at least one worker."""
    try:
        from distributed import Client
    except ImportError as error:
        raise BackendError(
            f"a scheduler needs Dask ({error}); install accel with its 'dask' extra"
        ) from error
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BackendError(
            f"no Dask scheduler answers at {address} ({error}); check that `dask scheduler` is "
            "running, and give its address as tcp://HOST:PORT"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError as error:
            raise BackendError(
                f"the scheduler at {address} has no workers; start one with `dask worker {address}`"
            ) from error
        yield client


def map_on_cluster(client: Any, fn: Callable[[Any], Any], pieces: Iterable[Any]) -> Iterator[Any]:
    """`map(fn, pieces)` on the cluster, in order, with only a few pieces under way at once."""
    import dask

    limit = 2 * max(1, len(client.nthreads()))
    waiting: deque[Any] = deque()
    for piece in pieces:
        # A scattered piece would be lost with its worker. As part of its task it stays with the
        # scheduler, which then gives it to another. Pickling copies it, so its source may move on.
        task = partial(_on_pickled, fn, pickle.dumps(piece))
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            waiting.append(client.submit(task, key=f"accel-{uuid4().hex}"))
        if len(waiting) >= limit:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _on_pickled(fn: Callable[[Any], Any], piece: bytes) -> Any:
    return fn(pickle.loads(piece))
