"""The CPU thread pool."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from accel.backends.cores import blas_threads, worker_count

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
_working = ContextVar("accel_working", default=False)


@cache
def _pool(process: int) -> Any:
    """One for each process: a forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(worker_count(), os.cpu_count() or 1), "accel")


def start(work: Callable[..., T], *arguments: Any) -> "Future[T]":
    """Begin `work` on the pool. Python closes every pool when the main thread ends, so a thread
    that outlives it does the work itself, at once."""
    from concurrent.futures import Future

    try:
        return _pool(os.getpid()).submit(work, *arguments)
    except RuntimeError:
        done: Future[T] = Future()
    done.set_result(work(*arguments))
    return done


def one_ahead(fetch: Callable[[T], Any], items: Sequence[T]) -> Iterator[Any]:
    """`map(fetch, items)`, with the next result being fetched while the caller uses this one."""
    coming = start(fetch, items[0])
    for item in items[1:]:
        current, coming = coming, start(fetch, item)
        yield current.result()
    yield coming.result()


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep `share_out` from using the pool."""
    token = _working.set(True)
    try:
        yield
    finally:
        _working.reset(token)


def share_out(work: Callable[[Iterable[T]], Any], items: Sequence[T]) -> list[Any]:
    """Call `work` on one run of `items` per worker, and list the results in order.

    After an error or Ctrl-C in the caller's thread, each run ends at its next item.
    """
    workers = 1 if len(items) < 2 or _working.get() else min(worker_count(), len(items))
    if workers == 1:
        return [work(items)]
    from concurrent.futures import wait

    stopped = False

    def share(k: int) -> Iterator[T]:
        for item in items[k * len(items) // workers : (k + 1) * len(items) // workers]:
            if stopped:
                return
            yield item

    def run(k: int) -> Any:
        with on_this_thread():
            return work(share(k))

    others: list[Future[Any]] = []
    with blas_threads(1):
        try:
            others.extend(start(run, k) for k in range(1, workers))
            return [run(0), *(future.result() for future in others)]
        finally:
            stopped = True
            wait(others)
