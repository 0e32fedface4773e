"""Libraries whose threads do not survive a fork, so that a child would wait for them for ever."""

import os

from accel._errors import BackendError

_first_used_in: dict[str, int] = {}


def refuse_after_fork(library: str) -> None:
    """Call this before each use of `library`."""
    process = os.getpid()
    if _first_used_in.setdefault(library, process) != process:
        raise BackendError(
            f"this process was forked after its parent had used {library}, which would hang here. "
            "Start workers with multiprocessing.get_context('spawn'), or fork before the first call"
        )
