"""What every backend offers beyond the array API, in its portable form."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from accel.backends.kernel import KernelFactory

Array: TypeAlias = Any
DTypeLike: TypeAlias = Any  # numpy.typing takes longer to import than all of this package
# `fn(backend, spec, *arrays)`. The spec is hashable and holds all that is not an array, so that a
# compiler can key on it. Pass module-level functions: a fresh closure is compiled afresh.
BlockFunction: TypeAlias = Callable[..., Any]

_STANDARD_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"


class BackendError(RuntimeError):
    """The backend or device that was asked for cannot run."""


class Backend:
    """An array library on one device. This class serves any library that follows the standard.

    `resident` says where the caller keeps data: on this device (True), or on the host, so that
    blocks are carried over and results carried back (False).
    """

    name = "array-api"
    is_gpu = False
    # Working memory of one block: about one core's cache.
    block_bytes = 2 << 20
    # Steps of an iterative solver between two looks at its state; a look waits for the device.
    steps_per_look = 1

    def __init__(self, xp: Any, device: Any, resident: bool = True) -> None:
        self.xp = xp
        self.device = device
        self.resident = resident
        self.float64: np.dtype = np.dtype("float64")  # the widest float on offer

    def describe(self) -> str:
        """The device, in words."""
        return str(self.device)

    def shares_device(self, other: "Backend") -> bool:
        return self.xp is other.xp and self.device == other.device

    def can_widen(self, x: Array) -> bool:
        """See `needs_widening`."""
        return False

    def scope(self) -> AbstractContextManager[Any]:
        """Settings that hold while this thread computes."""
        # In every library, a NaN or an overflow shows in the result and nowhere else.
        return np.errstate(all="ignore")

    # Moving data and changing its type. Types are always named the NumPy way.

    def native(self, dtype: DTypeLike) -> Any:
        """The library's own name for a NumPy type."""
        return getattr(self.xp, np.dtype(dtype).name)

    def dtype_of(self, x: Array) -> np.dtype:
        """The NumPy name of an array's type."""
        if isinstance(x.dtype, np.dtype):
            return x.dtype
        for name in _STANDARD_TYPES.split():
            if x.dtype == self.native(name):
                return np.dtype(name)
        return np.dtype("complex128")

    def asarray(self, x: Any, dtype: DTypeLike | None = None) -> Array:
        """Put `x` on the device."""
        x = self.xp.asarray(x, device=self.device)
        return x if dtype is None else self.astype(x, dtype)

    def adopt(self, x: Array, dtype: DTypeLike | None) -> Array:
        """`asarray` for an array that the caller will keep, outside any scope."""
        with self.scope():
            return self.asarray(x, dtype)

    def to_numpy(self, x: Array) -> np.ndarray:
        """Bring `x` to the host, waiting for it."""
        return x if isinstance(x, np.ndarray) else np.from_dlpack(x)

    def export(self, x: Array) -> Array:
        """Put a result, from the host or the device, where the caller keeps data."""
        return self.asarray(x) if self.resident else self.to_numpy(x)

    def wait(self, x: Array) -> Array:
        """Return `x` once the device has computed it."""
        return x

    def astype(self, x: Array, dtype: DTypeLike) -> Array:
        return self.xp.astype(x, self.native(dtype), copy=False)

    def packed(self, x: Array, dtype: DTypeLike) -> Array:
        """`astype`, laid out in row-major order where the library lets layout show."""
        return self.astype(x, dtype)

    def shifted(self, x: Array, shift: Array) -> Array:
        """The matrix `x` less the row `shift`, in the type of `shift`, laid out for products."""
        return self.astype(x, self.dtype_of(shift)) - shift

    def column_sums(self, x: Array) -> Array:
        return self.xp.sum(x, axis=0)

    def gram(self, x: Array) -> Array:
        """`x.T @ x`."""
        return x.T @ x

    def thin_forward(self, x: Array, weights: Array) -> Array:
        """`x @ weights.T`, where `weights` has only a few rows."""
        return x @ weights.T

    def thin_backward(self, errors: Array, x: Array) -> Array:
        """`errors.T @ x`, where `errors` has only a few columns."""
        return errors.T @ x

    def take_rows(self, x: Array, index: Array) -> Array:
        """`x[index]`, for an index that is known to be in range."""
        return self.xp.take(x, index, axis=0)

    def scatter_add(self, target: Array, index: Array, values: Array) -> Array:
        """The vector `target`, which may be reused, with `values` added at each `index`."""
        return self._scatter("add", target, index, values)

    def scatter_min(self, target: Array, index: Array, values: Array) -> Array:
        """As `scatter_add`, keeping the smallest."""
        return self._scatter("minimum", target, index, values)

    def _scatter(self, ufunc: str, target: Array, index: Array, values: Array) -> Array:
        # The standard has no scatter, so an unknown library borrows NumPy's.
        result = self.to_numpy(target).copy()
        getattr(np, ufunc).at(result, self.to_numpy(index), self.to_numpy(values))
        return self.asarray(result)

    def full(self, shape: tuple[int, ...], value: float, dtype: DTypeLike) -> Array:
        return self.xp.full(shape, value, dtype=self.native(dtype), device=self.device)

    def arange(self, count: int, dtype: DTypeLike) -> Array:
        return self.xp.arange(count, dtype=self.native(dtype), device=self.device)

    def pad(self, x: Array, widths: Sequence[tuple[int, int]]) -> Array:
        """Surround `x` with zeros: one (before, after) pair for each axis."""
        shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True))
        padded = self.full(shape, 0, self.dtype_of(x))
        padded[tuple(slice(a, a + n) for n, (a, _) in zip(x.shape, widths, strict=True))] = x
        return padded

    # Compiling and looping.

    def jit(self, fn: BlockFunction, spec: Hashable) -> Callable[..., Any]:
        """`fn` bound to this backend and `spec`, compiled where the library compiles."""
        return partial(fn, self, spec)

    def loop(
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Array, *consts: Any
    ) -> tuple[Any, Array]:
        """Run `state, record = step(backend, spec, state, feed[i], *consts)` for every `i`.

        Returns the last state and the stacked records. Nothing in it waits for the device.
        """
        records = []
        for i in range(feed.shape[0]):
            state, record = step(self, spec, state, feed[i, ...], *consts)
            records.append(record)
        return state, self.xp.stack(records)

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
        run, spans = self.jit(fn, spec), spans_of(batch[0].shape[0], rows)

        def compute(span: slice) -> Array:
            result = run(*self._blocks(batch, span, rows), *consts)
            return self._deliver(result, span.stop - span.start)

        if out is None and len(spans) == 1:
            return self._own(compute(spans[0]))
        allocating = threading.Lock()

        def fill(share: Sequence[slice]) -> None:
            nonlocal out
            for span in share:
                result = compute(span)
                with allocating:  # the first result tells the shape of the whole
                    if out is None:
                        shape = (batch[0].shape[0], *result.shape[1:])
                        out = self.allocate(shape, self.dtype_of(result))
                out[span, ...] = result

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
            return tuple([np.array(self.to_numpy(part), "float64") for part in parts])

        def gather(share: Sequence[slice]) -> list[np.ndarray]:
            totals: list[Array] = []
            for span in share:
                blocks = self._blocks(batch, span, rows)
                parts = run(*blocks, self._weights(weights, span, rows), *consts)
                totals = self._accumulate(totals, parts)
            return [np.require(self.to_numpy(total), requirements="W") for total in totals]

        first, *others = self._share_out(gather, spans_of(count, rows))
        for totals in others:
            first = [a + b for a, b in zip(first, totals, strict=True)]
        return tuple(first)

    def run_kernel(
        self, factory: "KernelFactory", spec: Hashable, images: Array, out: Array | None
    ) -> Array | None:
        """Run a fused kernel over a batch, or return None where the array form should serve.

        The result is where `images` are.
        """
        return None

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """An unfilled array where the caller keeps data."""
        if self.resident:
            return self.xp.empty(shape, dtype=self.native(dtype), device=self.device)
        return np.empty(shape, dtype)

    def _blocks(self, batch: Sequence[Array | None], span: slice, rows: int) -> list[Array | None]:
        return [None if x is None else self.asarray(x[span, ...]) for x in batch]

    def _weights(self, weights: Array | None, span: slice, rows: int) -> Array | None:
        return None if weights is None else self.asarray(weights[span, ...])

    def _deliver(self, result: Array, count: int) -> Array:
        return result if self.resident else self.to_numpy(result)[:count]

    def _own(self, result: Array) -> Array:
        """A block's result, made fit to hand to the caller."""
        return result

    def _accumulate(self, totals: list[Array], parts: Sequence[Array]) -> list[Array]:
        if not totals:
            return [self.astype(part, self.float64) for part in parts]
        for i, part in enumerate(parts):
            totals[i] += part
        return totals

    def _share_out(self, work: Callable[[Sequence[slice]], Any], spans: list[slice]) -> list[Any]:
        """Give each worker a run of blocks, and list what they return."""
        return [work(spans)]


def _with_batch(
    backend: Backend, static: Any, state: Any, rows: Array, data: Any, *consts: Any
) -> Any:
    step, spec = static
    batch = tuple(None if x is None else backend.take_rows(x, rows) for x in data)
    return step(backend, spec, state, batch, *consts)


def spans_of(count: int, rows: int) -> list[slice]:
    """Cut `count` rows into blocks. An empty batch is one empty block."""
    return [slice(start, min(start + rows, count)) for start in range(0, max(count, 1), rows)]


@cache
def standard_backend(xp: Any, device: Any) -> Backend:
    return Backend(xp, device)
