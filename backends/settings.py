"""A setting of the whole process that accel needs one way while it computes."""

import threading
from collections.abc import Callable
from typing import Any


class HeldSetting:
    """A context in which the setting has `value`. The last of overlapping calls restores it."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], Any], value: Any) -> None:
        self._read, self._write, self._value = read, write, value
        self._lock = threading.Lock()
        self._calls = 0
        self._callers_choice = value

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._callers_choice = self._read()
                self._write(self._value)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._write(self._callers_choice)
