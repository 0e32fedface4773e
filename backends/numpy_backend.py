"""NumPy: blocks sized for the cache, on a thread pool."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from accel.backends.base import Backend, BlockFunction
from accel.backends.blocks import Batches, spans_of
from accel.backends.cores import blas_threads, has_small_matrix_kernels, worker_count
from accel.backends.kernels import Computed, Feature, host
from accel.backends.kernels.elementwise import add_at, update_in_place
from accel.backends.library import Array, DTypeLike, Reduction
from accel.backends.threads import one_ahead, share_out

# Speed thresholds, for OpenBLAS and NumPy's own loops.
_NARROW, _WIDE = 7, 48  # columns
_WIDE_GRAM, _PANEL = 120, 32
_SLAB = 64  # rows
_LONG_SLAB = 256
_UNPACKED = 1_000_000  # multiplications, below which OpenBLAS does not repack its operands
_SMALL_RESULT = 500  # numbers, up to which `@` keeps Python's lock
_WORTH_A_THREAD = 100_000  # bytes in a batch

# On a small array, NumPy's wrappers of these take longer than the reduction does.
_XP = ModuleType("numpy")
vars(_XP).update(
    vars(np),
    sum=partial(np.add.reduce, axis=None),
    max=partial(np.maximum.reduce, axis=None),
    min=partial(np.minimum.reduce, axis=None),
)


class NumpyBackend(Backend):
    name = "numpy"

    def __init__(self) -> None:
        super().__init__(_XP, "cpu")
        # glibc keeps freed memory only up to twice the largest allocation that it has seen freed.
        # Until it sees one like this, never touched, every block's temporaries are new pages.
        np.empty(30 << 20, "uint8")

    def describe(self) -> str:
        return f"cpu ({worker_count()} threads)"

    def _native(self, dtype: DTypeLike) -> Any:
        return dtype

    def asarray(self, x: Any, dtype: DTypeLike | None = None) -> Array:
        return np.asarray(x, dtype)

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def _fetch(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        return [np.asarray(x, "float64") for x in arrays]

    def export(self, x: Array) -> Array:
        return x

    def full(self, shape: tuple[int, ...], value: float, dtype: DTypeLike) -> Array:
        return np.zeros(shape, dtype) if value == 0 else np.full(shape, value, dtype)

    def astype(self, x: Array, dtype: DTypeLike, *, contiguous: bool = False) -> Array:
        return x.astype(dtype, "C" if contiguous else "K", copy=False)

    def shifted(self, x: Array, shift: Array) -> Array:
        # NumPy's inner loops are slow along short rows. So a narrow matrix goes column by column,
        # and one of middling width is taken as fewer, longer rows.
        (count, width), dtype = x.shape, shift.dtype
        if (
            not (_NARROW < width <= 2 * _WIDE and _is_tall(x) and x.flags.c_contiguous)
            or shift.ndim > 1
        ):
            return np.subtract(x, shift, dtype=dtype, order="F" if width <= _NARROW else "K")
        result, whole = np.empty(x.shape, dtype), count // _SLAB * _SLAB
        source, target = (a[:whole].reshape(-1, _SLAB * width) for a in (x, result))
        np.subtract(source, shift[None].repeat(_SLAB, 0).ravel(), out=target, dtype=dtype)
        np.subtract(x[whole:], shift, out=result[whole:], dtype=dtype)
        return result

    def matmul(self, a: Array, b: Array) -> Array:
        if a.size * b.shape[-1] > _UNPACKED and a.ndim == b.ndim == 2:
            if _suits_slabs(a, b.shape[1]):  # a tall matrix times a few columns
                return (_slabs(a) @ b).reshape(len(a), -1)
            if b.shape[1] > 1 and _suits_slabs(b, len(a)):  # a few rows times a tall matrix
                return np.add.reduce(_slabs(a.T).mT @ _slabs(b))
            if len(a) > _SMALL_RESULT:
                return a @ b
        return _dot(a, b)

    def gram(self, x: Array) -> Array:
        count, width = x.shape
        widest = _WIDE_GRAM if x.flags.c_contiguous else _WIDE // 2
        if not (1 < width <= widest and _is_tall(x) and has_small_matrix_kernels()):
            return _dot(x.T, x)
        # BLAS's symmetric product is slow on narrow matrices. Unequal pairs avoid it, and slabs
        # avoid the repacking that `_suits_slabs` describes.
        whole = count // _LONG_SLAB * _LONG_SLAB if x.size * (width - 1) > _UNPACKED else 0
        slabs, rest = x[:whole].reshape(-1, _LONG_SLAB, width), x[whole:]
        result = np.empty((width, width), x.dtype)
        for start in range(0, width - 1, _PANEL):
            panel = slice(start, min(start + _PANEL, width - 1))
            part = _dot(rest.T[panel], rest[:, start:])
            if whole:
                part += np.add.reduce(slabs.mT[:, panel] @ slabs[:, :, start:])
            result[panel, start:], result[panel.stop :, panel] = (
                part,
                part[:, panel.stop - start :].T,
            )
        result[-1, -1] = _dot(x[:, -1], x[:, -1])
        return result

    def clip(self, x: Array, low: float, high: float) -> Array:
        return x.clip(low, high, out=x)

    def apply_where(
        self, x: Array, where: Array, fn: Callable[..., Array], *arrays: Array
    ) -> Array:
        if len(places := np.flatnonzero(where)):
            x.put(places, fn(*(array.take(places) for array in arrays)))
        return x

    def take_rows(self, x: Array, index: Array | slice) -> Array:
        # `take` is quicker, but would first copy a strided `x` whole.
        quick = x.flags.c_contiguous and not isinstance(index, slice)
        return x.take(index, axis=0) if quick else x[index]

    def scatter(self, how: Reduction, target: Array, index: Array, values: Array) -> Array:
        (add_at if how == "add" else np.minimum.at)(target, index, values)
        return target

    def map_images(self, feature: Feature, images: Array, out: Array | None) -> Computed:
        return host.map_images(feature, images, out, self._array_form)

    def update(
        self, fn: Callable[..., Any], state: tuple[Array, ...], fed: Array, *scalars: Array
    ) -> tuple[Array, ...]:
        if update_in_place(fn, state, fed, scalars):
            return state
        return super().update(fn, state, fed, *scalars)

    def _column_sums(self, x: Array) -> Array:
        # Across rows that lie one after another, BLAS is several times quicker than `sum`.
        if x.flags.f_contiguous:
            return np.add.reduce(x)
        if x.shape[1] <= _WIDE and x.flags.c_contiguous and _is_tall(x) and len(x) % _SLAB == 0:
            long = x.reshape(-1, _SLAB * x.shape[1])  # and quicker still across long ones
            return np.add.reduce(np.dot(np.ones(len(long), x.dtype), long).reshape(_SLAB, -1))
        return np.dot(np.ones(len(x), x.dtype), x)

    def _sums_and_products(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self._column_sums(x), _dot(x.T, y)

    def _triangles(self, stack: Array) -> Array:
        return np.linalg.qr(stack, mode="r")

    def _loop_over_batches(
        self, step: BlockFunction, spec: Hashable, state: Any, feed: Batches, consts: Any
    ) -> tuple[Any, Array]:
        index, data, light = feed
        batch_bytes = index.shape[1] * sum(x[:1].nbytes for x in data if x is not None)
        if not light or batch_bytes < _WORTH_A_THREAD or len(index) < 2 or worker_count() < 2:
            return super()._loop_over_batches(step, spec, state, feed, consts)

        # Fetching scattered rows takes as long as a light step, so another core does it.
        def fetch(span: slice) -> list[Any]:
            return [[None] * len(index[span]) if x is None else x[index[span]] for x in data]

        records = []
        with blas_threads(1):
            for group in one_ahead(fetch, spans_of(len(index), self._block_rows(batch_bytes // 2))):
                for batch in zip(*group, strict=True):
                    state, record = step(self, spec, state, batch, consts)
                    records.append(record)
        return state, self._stack(records)

    def _blocks(self, batch: Sequence[Array | None], span: slice, rows: int) -> list[Array | None]:
        return [None if x is None else x[span] for x in batch]

    def _stack(self, records: Any) -> Array:
        return np.array(records)  # for a few scalars, ten times as quick as `stack`

    def _last_arguments(self, consts: Any) -> tuple[Any, ...]:
        return () if consts is None else (consts,)

    def _block_rows(self, row_bytes: int, min_rows: int = 1, count: float = math.inf) -> int:
        rows = self.block_bytes // max(row_bytes, 1)
        if count > rows:
            # Workers take turns at Python's lock between operations, so more need longer ones.
            rows *= min(-(-worker_count() // 4), 4)
        return max(min_rows, rows)

    def _spans(self, count: int, rows: int) -> list[slice]:
        """The same number of blocks for each worker, so that none waits for another."""
        blocks = -(-count // rows)
        if blocks > 1:
            workers = min(worker_count(), blocks)
            even = -(-count // (-(-blocks // workers) * workers))
            rows = min(rows, -(-even // _SLAB) * _SLAB if even >= 8 * _SLAB else even)
        return spans_of(count, rows)

    def _deliver(self, result: Array, count: int) -> Array:
        return np.ascontiguousarray(result)

    def _share_out(self, work: Callable[[Iterable[slice]], Any], spans: list[slice]) -> list[Any]:
        return share_out_in_scope(self, work, spans)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`dot` frees Python's lock even for a small result, but would copy a strided operand."""
    return np.dot(a, b) if b.ndim < 3 and a.flags.forc and b.flags.forc else a @ b


def _slabs(x: np.ndarray) -> np.ndarray:
    return x.reshape(-1, _SLAB, x.shape[1])


def _is_tall(x: np.ndarray) -> bool:
    """Whether there are enough rows to repay a few more calls."""
    return len(x) >= 1000


def _suits_slabs(x: np.ndarray, thin: int) -> bool:
    """OpenBLAS repacks its operands, which doubles the cost of a thin product, unless the product
    takes under a million multiplications. Slabs of rows stay below that."""
    fits = thin > 1 and x.shape[1] * thin * _SLAB <= _UNPACKED < x.size * thin
    return fits and len(x) % _SLAB == 0 and x.flags.c_contiguous


def share_out_in_scope(
    backend: Backend, work: Callable[[Iterable[slice]], Any], spans: list[slice]
) -> list[Any]:
    """Run on the thread pool. A scope belongs to one thread, so each worker enters its own."""
    if len(spans) < 2:
        return [work(spans)]

    def scoped(share: Iterable[slice]) -> Any:
        with backend.scope():
            return work(share)

    return share_out(scoped, spans)


NUMPY = NumpyBackend()
