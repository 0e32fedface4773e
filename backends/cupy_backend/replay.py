"""Loops of small steps, recorded once as CUDA graphs and then replayed.

Python takes ten times as long to launch a small operation as the GPU takes to run it. CuPy cannot
record cuBLAS, so a recording is a chain of graphs with the matrix products between them.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy

from accel.backends.library import Array

# A recording holds all of a step's temporaries at once. Past this many bytes it would gain little.
_LARGEST_STEP = 256 << 20
_thread = threading.local()


class _Recording:
    def __init__(self) -> None:
        self.caller, self.allocate = cupy.cuda.get_current_stream(), cupy.cuda.get_allocator()
        self.stream = cupy.cuda.Stream(non_blocking=True)  # the default stream cannot record
        self.actions: list[Callable[[], Any]] = []
        self.held: list[Any] = []

    def record(self, work: Callable[[], None]) -> None:
        with self.stream, cupy.cuda.using_allocator(self._hold):
            self.stream.begin_capture()
            _thread.recording = self
            try:
                work()
            finally:
                _thread.recording = None
                self._end_graph()

    def replay(self) -> None:
        for action in self.actions:
            action()

    def between_graphs(self, action: Callable[[], Any]) -> None:
        self._end_graph()
        self.actions.append(action)
        self.stream.begin_capture()

    def _end_graph(self) -> None:
        self.actions.append(partial(self.stream.end_capture().launch, self.caller))

    def _hold(self, size: int) -> Any:
        with self.caller:  # the memory pool must know on which stream this will be used
            self.held.append(self.allocate(size))
        return self.held[-1]


def product(a: Array, b: Array) -> Array:
    """`a @ b`, now or at each replay."""
    recording = getattr(_thread, "recording", None)
    if recording is None:
        return a @ b
    out = cupy.empty(a.shape[:-1] + b.shape[-1:] * (b.ndim > 1), cupy.result_type(a, b))
    recording.between_graphs(partial(cupy.dot if b.ndim < 3 else cupy.matmul, a, b, out=out))
    return out


def unrecorded(work: Callable[..., Array], *arguments: Any) -> Array:
    """Make a constant now, even while a step is being recorded."""
    recording = getattr(_thread, "recording", None)
    if recording is None:
        return work(*arguments)
    with recording.caller:
        return work(*arguments)


def replayed(step: Callable[[Any, Array], Any], state: Any, feed: Array) -> tuple[Any, Array]:
    """`Backend.loop`. The first step runs as usual: it compiles, and shows a step's size."""
    sizes, allocate = [], cupy.cuda.get_allocator()

    def counted(size: int) -> Any:
        sizes.append(size)
        return allocate(size)

    with cupy.cuda.using_allocator(counted):
        state, record = step(state, feed[0, ...])
    records = cupy.empty((len(feed), *record.shape), record.dtype)
    records[0] = record
    if sum(sizes) > _LARGEST_STEP:
        for i in range(1, len(feed)):
            state, records[i] = step(state, feed[i, ...])
        return state, records
    state, at = _copied(state), cupy.ones(1, "int32")

    def advance() -> None:
        after, records[at] = step(state, feed.take(at, axis=0)[0, ...])
        for old, new in zip(_arrays(state), _arrays(after), strict=True):
            if new is not old:
                old[...] = new
        cupy.add(at, 1, out=at)

    recording = _Recording()
    recording.record(advance)
    for _ in range(1, len(feed)):
        recording.replay()
    return state, records


def _copied(state: Any) -> Any:
    if not isinstance(state, tuple):
        return state.copy()
    return getattr(state, "_make", tuple)(map(_copied, state))


def _arrays(state: Any) -> Iterator[Array]:
    if isinstance(state, tuple):
        for part in state:
            yield from _arrays(part)
    else:
        yield state
