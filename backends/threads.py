"""The CPU thread pool, and the one owner of BLAS's thread count."""

import os
from _thread import allocate_lock  # `threading` takes as long to import as a first small call
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from accel.backends.base import BackendError

T = TypeVar("T")


def worker_count() -> int:
    """`ACCEL_THREADS`, else the cores that this process may use."""
    asked = os.environ.get("ACCEL_THREADS")
    if asked:
        if not asked.isdecimal() or int(asked) < 1:
            raise BackendError(f"ACCEL_THREADS is {asked!r}; it must be a whole number, 1 or more")
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Shared:
    """State that a forked child must not inherit: it has none of the parent's threads."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = allocate_lock()
        self.pool: Any = None
        self.blas_owner = allocate_lock()


_shared = _Shared()
_working = ContextVar("accel_working", default=False)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread.

    The limit is the whole process's. Overlapping limits would never be undone, and only the thread
    that set one can lift it. So the first caller owns it, and the others leave it alone.
    """
    owner = _shared.blas_owner
    if not owner.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        owner.release()


def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    with _shared.lock:
        if _shared.pool is None:
            _shared.pool = ThreadPoolExecutor(max(worker_count(), os.cpu_count() or 1), "accel")
        return _shared.pool


def one_ahead(fetch: Callable[[T], Any], items: Sequence[T]) -> Iterator[Any]:
    """`map(fetch, items)`, with the next result being fetched while the caller uses this one."""
    coming = _pool().submit(fetch, items[0])
    for item in items[1:]:
        current, coming = coming, _pool().submit(fetch, item)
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


def share_out(work: Callable[[Sequence[T]], Any], items: Sequence[T]) -> list[Any]:
    """Call `work` on one run of `items` per worker, and list the results in order."""
    workers = 1 if len(items) < 2 or _working.get() else min(worker_count(), len(items))
    if workers == 1:
        return [work(items)]
    from concurrent.futures import wait

    def run(k: int) -> Any:
        with on_this_thread():
            return work(items[k * len(items) // workers : (k + 1) * len(items) // workers])

    with single_threaded_blas():
        others = [_pool().submit(run, k) for k in range(1, workers)]
        try:
            first = run(0)
        finally:
            wait(others)
        return [first, *(future.result() for future in others)]
