"""How many cores accel may use, and holding BLAS to that or to fewer."""

import math
import os
import sys
from _thread import RLock  # `threading` takes as long to import as a first small call
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

from accel._errors import BackendError

_CGROUP = "/sys/fs/cgroup"
# A container's CPU time and the period in which it is allowed, by version of control groups.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
_MACHINE_CORES = os.cpu_count() or 1
_blas_owner = RLock()


def worker_count() -> int:
    """`ACCEL_THREADS`; else the least of the process's cores, its quota and `OMP_NUM_THREADS`."""
    asked = os.environ.get("ACCEL_THREADS")
    if asked:
        if not asked.isdecimal() or int(asked) < 1:
            raise BackendError(f"ACCEL_THREADS is {asked!r}; it must be a whole number, 1 or more")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _MACHINE_CORES
    return min(cores, _allowance())


@cache
def _allowance() -> int:
    """Read once, as OpenMP reads it. joblib, Dask and batch schedulers set it for each worker."""
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(int(share), _cpu_quota()) if share.isdecimal() and int(share) else _cpu_quota()


def _cpu_quota() -> int:
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or "max" for no quota
            words = []
            for name in names:
                with open(f"{_CGROUP}/{name}", "rb") as file:
                    words += file.read().split()
            quota, period = map(int, words)
            if quota > 0:
                return math.ceil(quota / period)
    return _MACHINE_CORES


@cache
def _blas_libraries(with_scipy: bool) -> list[Any]:
    """SciPy brings a BLAS of its own, so the search is repeated once that has loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def has_small_matrix_kernels() -> bool:
    """Whether BLAS multiplies small matrices without repacking them: OpenBLAS on AVX-512."""
    names = {getattr(library, "architecture", None) for library in _blas_libraries(False)}
    return bool(names & {"SkylakeX", "Cooperlake", "SapphireRapids"})


@contextmanager
def blas_threads(limit: int, spare_scipy: bool = False) -> Iterator[None]:
    """Hold every BLAS to at most `limit` threads; on request, all but the one of SciPy's wheel.

    The limit is the whole process's. Overlapping limits would never be undone, and only the thread
    that set one can lift it. So the first thread to come owns it, and the others leave it alone.
    """
    owner, lowered = _blas_owner, []
    if not owner.acquire(blocking=False):
        yield
        return
    try:
        for library in _blas_libraries("scipy.linalg" in sys.modules):
            spared = spare_scipy and "scipy.libs" in library.filepath
            if not spared and (before := library.num_threads) > limit:
                lowered.append((library, before))
                library.set_num_threads(limit)
        yield
    finally:
        for library, before in lowered:
            library.set_num_threads(before)
        owner.release()


def within_core_limit() -> AbstractContextManager[None]:
    """Hold BLAS to `worker_count()`. Left alone, it takes every core of the machine."""
    limit = worker_count()
    return blas_threads(limit) if limit < _MACHINE_CORES else nullcontext()


def _after_fork() -> None:
    global _blas_owner
    _blas_owner = RLock()  # the thread that held it may be gone
    _allowance.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
