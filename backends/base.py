"""How a backend runs work: compiled, in loops, and over blocks of a batch."""

import math
from _thread import allocate_lock
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from accel.backends.blocks import Batches, on_device, spans_of
from accel.backends.cores import worker_count
from accel.backends.kernels import Computed, Feature, host
from accel.backends.library import Array, Library
from accel.backends.threads import on_this_thread

# `fn(backend, spec, *arrays)`. The spec is hashable and holds all that is not an array, so that a
# compiler can key on it. Pass module-level functions: a fresh closure is compiled afresh.
BlockFunction: TypeAlias = Callable[..., Any]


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
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Array | Batches, consts: Any
    ) -> tuple[Any, Array]:
        """Run `state, record = step(backend, spec, state, feed[i], consts)` for every `i`.

        Returns the last state and the stacked records, each an array or a tuple of scalars. All is
        on the device, and nothing waits for it. A state is nested tuples of arrays, which keep
        their shapes, types and places from step to step.
        """
        if isinstance(feed, Batches):
            return self._loop_over_batches(step, spec, state, feed, consts)
        return self._loop(step, spec, state, feed, consts)

    def update(
        self, fn: Callable[..., Any], state: tuple[Array, ...], fed: Array, *scalars: Array
    ) -> tuple[Array, ...]:
        """`fn(sqrt, *state, fed, *scalars)`: the next state, element by element.

        `fn` must also work on scalars, so that it can be fused into one pass. It may overwrite
        `state` and `fed`.
        """
        return fn(self.xp.sqrt, *state, fed, *scalars)

    def while_loop(self, step: Callable[[Array], tuple[Array, Array]], state: Array) -> Array:
        """Repeat `state, done = step(state)`. Only the flag is read from the device."""
        while True:
            state, done = step(state)
            if bool(done):
                return state

    # Blocks of a batch. `consts`, the last argument of `fn` unless it is None, is an array or a
    # named tuple of them, on the host or the device. `row_bytes` is one row's working memory.

    def map_blocks(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array],
        consts: Any = None,
        *,
        row_bytes: int,
        min_rows: int = 1,
        out: Array | None = None,
    ) -> Array:
        """Join `fn(backend, spec, *block, consts)` over blocks of the rows of `batch`.

        `fn` returns one array, with a row for each row that it is given. The result is where the
        caller keeps data.
        """
        rows = self._block_rows(row_bytes, min_rows, batch[0].shape[0])
        return self._map(fn, spec, batch, self._last_arguments(consts), rows, out)

    def sum_blocks(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array],
        weights: Array | None,
        consts: Any = None,
        *,
        row_bytes: int,
        min_rows: int = 1,
    ) -> tuple[np.ndarray, ...]:
        """Add up `fn(backend, spec, *block, weights, consts)` over blocks; sums go to the host.

        Any array of `batch` but the first may be None. No weights (None) means ones. `fn` returns a
        tuple of new arrays, to which a row of weight zero must add nothing: a backend may pad a
        block with such rows. The order of the additions is fixed, so a run repeats exactly.
        """
        count, last = batch[0].shape[0], self._last_arguments(consts)
        rows = self._block_rows(row_bytes, min_rows, count)
        # A few huge blocks would leave cores idle; one after another, BLAS spreads each over all.
        if min_rows * row_bytes > 4 * self.block_bytes and 2 * count < rows * worker_count():
            with on_this_thread():
                return self._sum(fn, spec, batch, weights, last, count, rows)
        return self._sum(fn, spec, batch, weights, last, count, rows)

    def map_images(self, feature: Feature, images: Array, out: Array | None) -> Computed:
        """A feature of each image, by its fused kernels where they serve. The result is where
        `images` are, and has for each a flat row or the feature's shape."""
        if not (self.is_gpu or self.resident):
            return host.map_images(feature, images, out, self._array_form)
        launch = self._kernel_launcher(feature, images)
        if launch is None:
            return Computed(self._array_form(feature, images, out))
        if self.resident:
            return Computed(launch(self, feature, images, out))
        size = images[0].nbytes + feature.flat_shape(images)[1] * feature.spec.out_type.itemsize
        spec = launch, feature
        return Computed(self.map_blocks(_launch_block, spec, [images], row_bytes=size, out=out))

    # The steps of those, which a backend may replace.

    def _kernel_launcher(self, feature: Feature, images: Array) -> BlockFunction | None:
        """`launch(backend, feature, images, out)` for such images on the device, or None."""
        return None

    def _array_form(self, feature: Feature, images: Array, out: Array | None = None) -> Array:
        size = feature.bytes_per_pixel * math.prod(images.shape[1:])
        return self.map_blocks(feature.array_form, feature.spec, [images], row_bytes=size, out=out)

    def _loop(
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Array, consts: Any
    ) -> tuple[Any, Array]:
        records = []
        for i in range(feed.shape[0]):
            state, record = step(self, spec, state, feed[i, ...], consts)
            records.append(record)
        return state, self._stack(records)

    def _loop_over_batches(
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Batches, consts: Any
    ) -> tuple[Any, Array]:
        return self._loop(_with_batch, (step, spec), state, feed.index, (feed.data, consts))

    def _stack(self, records: Any) -> Array:
        """One array from an array, or from nested sequences of them."""
        if isinstance(records, list | tuple):
            return self.xp.stack([self._stack(record) for record in records])
        return records

    def _block_rows(self, row_bytes: int, min_rows: int = 1, count: float = math.inf) -> int:
        return max(min_rows, self.block_bytes // max(row_bytes, 1))

    def _last_arguments(self, consts: Any) -> tuple[Any, ...]:
        return () if consts is None else (on_device(self, consts),)

    def _map(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array],
        last: tuple[Any, ...],
        rows: int,
        out: Array | None,
    ) -> Array:
        run, count = self.jit(fn, spec), batch[0].shape[0]
        if out is None and count <= rows:
            return self._deliver(run(*self._blocks(batch, slice(0, count), rows), *last), count)
        allocating = allocate_lock()

        def fill(share: Iterable[slice]) -> None:
            nonlocal out
            for span in share:
                result = run(*self._blocks(batch, span, rows), *last)
                with allocating:  # the first result tells the shape of the whole
                    if out is None:
                        out = self._allocate_like(result, count)
                self._store(result, out, span)

        self._share_out(fill, self._spans(count, rows))
        return out

    def _map_matrices(self, *arguments: Any, **options: Any) -> Array:
        return self.map_blocks(*arguments, **options)

    def _sum(
        self,
        fn: BlockFunction,
        spec: Hashable,
        batch: Sequence[Array | None],
        weights: Array | None,
        last: tuple[Any, ...],
        count: int,
        rows: int,
    ) -> tuple[np.ndarray, ...]:
        run = self.jit(fn, spec)

        def sums(span: slice) -> Sequence[Array]:
            return run(*self._blocks(batch, span, rows), self._weights(weights, span, rows), *last)

        if count <= rows:  # a small fit would spend its time in the steps below
            return tuple(self._fetch(sums(slice(0, count))))

        def gather(share: Iterable[slice]) -> list[np.ndarray]:
            totals: list[Array] = []
            for span in share:
                totals = self._accumulate(totals, sums(span))
            return self._fetch(totals)

        first, *others = self._share_out(gather, self._spans(count, rows))
        for totals in others:
            first = [a + b for a, b in zip(first, totals, strict=True)]
        return tuple(first)

    def _allocate_like(self, result: Array, count: int) -> Array:
        """An unfilled array for `count` rows of a result, where the caller keeps data."""
        shape, dtype = (count, *result.shape[1:]), self.dtype_of(result)
        if self.resident:
            return self.xp.empty(shape, dtype=self._native(dtype), device=self.device)
        return np.empty(shape, dtype)

    def _batch_size(self, needed: int, current: int) -> int:
        return needed if 8 * needed < 7 * current else current  # picking the rows costs a copy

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


def _launch_block(backend: Backend, spec: Any, images: Array) -> Array:
    launch, feature = spec
    return backend.xp.reshape(launch(backend, feature, images, None), (images.shape[0], -1))


def _with_batch(backend: Backend, static: Any, state: Any, rows: Array, arrays: Any) -> Any:
    (step, spec), (data, consts) = static, arrays
    batch = tuple(None if x is None else backend.take_rows(x, rows) for x in data)
    return step(backend, spec, state, batch, consts)


@cache
def standard_backend(xp: Any, device: Any) -> Backend:
    return Backend(xp, device)
