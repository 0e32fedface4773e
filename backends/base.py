"""How a backend runs work: compiled, in loops, and over blocks of a batch."""

from _thread import allocate_lock
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from accel.backends.library import Array, DTypeLike, Library

if TYPE_CHECKING:
    from accel.backends.kernels import KernelFactory, KernelResult

# `fn(backend, spec, *arrays)`. The spec is hashable and holds all that is not an array, so that a
# compiler can key on it. Pass module-level functions: a fresh closure is compiled afresh.
BlockFunction: TypeAlias = Callable[..., Any]


class BackendError(RuntimeError):
    """The backend or device that was asked for cannot run."""


class Backend(Library):
    """A library, with the portable form of each way to run work on it."""

    # Working memory of one block: within the cache, yet long beside handing over Python's lock.
    block_bytes = 4 << 20
    # Steps of an iterative solver between two looks at its state; a look waits for the device.
    steps_per_look = 1

    # Compiling and looping.

    def jit(self, fn: BlockFunction, spec: Hashable) -> Callable[..., Any]:
        """`fn` bound to this backend and `spec`, compiled where the library compiles."""
        return partial(fn, self, spec)

    def loop(
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Array, *consts: Any
    ) -> tuple[Any, Array]:
        """Run `state, record = step(backend, spec, state, feed[i], *consts)` for every `i`.

        Returns the last state and the stacked records. Nothing in it waits for the device. A state
        is nested tuples of arrays, which keep their shapes, types and places from step to step.
        """
        records = []
        for i in range(feed.shape[0]):
            state, record = step(self, spec, state, feed[i, ...], *consts)
            records.append(record)
        return state, self.stack(records)

    def update(
        self, fn: Callable[..., Any], state: tuple[Array, ...], fed: Array, *scalars: Array
    ) -> tuple[Array, ...]:
        """`fn(sqrt, *state, fed, *scalars)`: the next state, element by element.

        `fn` must also work on scalars, so that it can be fused into one pass. It may overwrite
        `state` and `fed`.
        """
        return fn(self.xp.sqrt, *state, fed, *scalars)

    def until_done(self, step: Callable[[Array], tuple[Array, Array]], state: Array) -> Array:
        """Repeat `state, done = step(state)`. Only the flag is read from the device."""
        while True:
            state, done = step(state)
            if bool(done):
                return state

    def loop_over_batches(
        self,
        step: BlockFunction,
        spec: Hashable,
        state: Any,
        index: Array,
        data: Sequence[Array | None],
        *consts: Any,
        light: bool = False,
    ) -> tuple[Any, Array]:
        """`loop`, with each step fed the rows `index[i]` of every array in `data`, as a tuple.

        `light` says that a step does little more than read its batch.
        """
        return self.loop(_with_batch, (step, spec), state, index, tuple(data), *consts)

    # Blocks of a batch.

    def block_rows(self, row_bytes: int, min_rows: int = 1) -> int:
        """Rows in one block, given the working memory that one row needs."""
        return max(min_rows, self.block_bytes // max(row_bytes, 1))

    def map_blocks(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array],
        consts: Sequence[Any] = (),
        *,
        rows: int,
        out: Array | None = None,
    ) -> Array:
        """Join `fn(backend, spec, *block, *consts)` over blocks of `rows` rows of `batch`.

        `fn` returns one array, with a row for each row that it is given. `consts` are on the
        device already. The result is where the caller keeps data.
        """
        run, spans = self.jit(fn, spec), self._spans(batch[0].shape[0], rows)

        def compute(span: slice) -> Array:
            return run(*self._blocks(batch, span, rows), *consts)

        if out is None and len(spans) == 1:
            return self._deliver(compute(spans[0]), spans[0].stop)
        allocating = allocate_lock()

        def fill(share: Iterable[slice]) -> None:
            nonlocal out
            for span in share:
                result = compute(span)
                with allocating:  # the first result tells the shape of the whole
                    if out is None:
                        shape = (batch[0].shape[0], *result.shape[1:])
                        out = self.allocate(shape, self.dtype_of(result))
                self._store(result, out, span)

        self._share_out(fill, spans)
        return out

    def map_factorising(self, *arguments: Any, **options: Any) -> Array:
        """`map_blocks`, for a function that factors or inverts a stack of matrices."""
        return self.map_blocks(*arguments, **options)

    def sum_blocks(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array | None],
        weights: Array | None,
        consts: Sequence[Any] = (),
        *,
        rows: int,
    ) -> tuple[np.ndarray, ...]:
        """Add up `fn(backend, spec, *block, weights, *consts)` over blocks; sums go to the host.

        `fn` returns a tuple of new arrays, to which a row of weight zero must add nothing: a
        backend may pad a block with such rows. No weights (None) means ones. The order of the
        additions is fixed, so a run repeats exactly.
        """
        run = self.jit(fn, spec)
        count = next(x for x in batch if x is not None).shape[0]

        if count <= rows:  # a small fit would spend its time in the steps below
            span = slice(0, count)
            parts = run(
                *self._blocks(batch, span, rows), self._weights(weights, span, rows), *consts
            )
            return tuple(self.fetch(parts))

        def gather(share: Iterable[slice]) -> list[np.ndarray]:
            totals: list[Array] = []
            for span in share:
                blocks = self._blocks(batch, span, rows)
                parts = run(*blocks, self._weights(weights, span, rows), *consts)
                totals = self._accumulate(totals, parts)
            return self.fetch(totals)

        first, *others = self._share_out(gather, self._spans(count, rows))
        for totals in others:
            first = [a + b for a, b in zip(first, totals, strict=True)]
        return tuple(first)

    def run_kernel(
        self, factory: "KernelFactory", spec: Hashable, images: Array, out: Array | None
    ) -> "KernelResult | None":
        """Run a fused kernel over a batch, or return None where the array form should serve.

        The result is where `images` are.
        """
        return None

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """An unfilled array where the caller keeps data."""
        if self.resident:
            return self.xp.empty(shape, dtype=self.native(dtype), device=self.device)
        return np.empty(shape, dtype)

    def _spans(self, count: int, rows: int) -> list[slice]:
        return spans_of(count, rows)

    def _blocks(self, batch: Sequence[Array | None], span: slice, rows: int) -> list[Array | None]:
        return [None if x is None else self.asarray(x[span, ...]) for x in batch]

    def _weights(self, weights: Array | None, span: slice, rows: int) -> Array | None:
        return None if weights is None else self.asarray(weights[span, ...])

    def _deliver(self, result: Array, count: int) -> Array:
        """The result of a batch of one block, made fit to hand to the caller."""
        return result if self.resident else self.to_numpy(result)

    def _store(self, result: Array, out: Array, span: slice) -> None:
        out[span, ...] = (
            result if self.resident else self.to_numpy(result)[: span.stop - span.start]
        )

    def _accumulate(self, totals: list[Array], parts: Sequence[Array]) -> list[Array]:
        if not totals:
            return [self.astype(part, self.float64) for part in parts]
        for i, part in enumerate(parts):
            totals[i] += part
        return totals

    def _share_out(self, work: Callable[[Iterable[slice]], Any], spans: list[slice]) -> list[Any]:
        """Give each worker a run of blocks, and list what they return."""
        return [work(spans)]


def _with_batch(
    backend: Backend, static: Any, state: Any, rows: Array, data: Any, *consts: Any
) -> Any:
    step, spec = static
    batch = tuple(None if x is None else backend.take_rows(x, rows) for x in data)
    return step(backend, spec, state, batch, *consts)


def gpu_block_bytes(available: int) -> int:
    """The working memory of one block, on a GPU that has this much to give."""
    # A power of two, so that a little more or less free memory changes no sum's order.
    return min(2 << 30, 1 << max(available // 8, 1).bit_length() - 1)


def spans_of(count: int, rows: int) -> list[slice]:
    """Cut `count` rows into blocks. An empty batch is one empty block."""
    return [slice(start, min(start + rows, count)) for start in range(0, max(count, 1), rows)]


@cache
def standard_backend(xp: Any, device: Any) -> Backend:
    return Backend(xp, device)
