"""When a program has been asked for often enough to be worth loading or compiling."""

import os
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

# Work is counted in pixels of HOG's array form. This much takes as long as loading LLVM.
_WORTH_LOADING = 2_000_000
CALL_WORK = 40_000  # what an array form could compute in the time that starting it takes


class Demand:
    """For the program `build(*options)`."""

    def __init__(self, build: Callable[..., Any], *options: Hashable) -> None:
        self._build, self._options = build, options
        self._work = 0
        self.native: Any = None

    def function(self, work: int) -> Callable[..., int] | None:
        """Count this much more work. Returns None while the array form should serve."""
        if self.native is not None and self.native.function is not None:
            return self.native.function
        self._work += work
        always = os.environ.get("ACCEL_KERNELS") == "always"
        if not always and self._work < _WORTH_LOADING:
            return None
        if self.native is None:
            from accel.backends.kernels.cache import Native

            self.native = Native(self._build(*self._options))
        return self.native.poll(wait=always)


demand_for = lru_cache(maxsize=1024)(Demand)
