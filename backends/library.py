"""An array library on one device: moving data, naming types, and operations beyond the standard."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
DTypeLike: TypeAlias = Any  # numpy.typing takes longer to import than all of this package

_STANDARD_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"
_LARGE_MATRIX = 256  # rows, from which a GPU repays the journey of a matrix to be factored


class Library:
    """The portable form of each operation, which serves any library that follows the standard.

    `resident` says where the caller keeps data: on this device (True), or on the host, so that
    blocks are carried over and results carried back (False).
    """

    name = "array-api"
    is_gpu = False

    def __init__(self, xp: Any, device: Any, resident: bool = True) -> None:
        self.xp = xp
        self.device = device
        self.resident = resident
        self.float64: np.dtype = np.dtype("float64")  # the widest float on offer

    def describe(self) -> str:
        """The device, in words."""
        return str(self.device)

    def shares_device(self, other: "Library") -> bool:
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

    def fetch(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        """Several arrays on the host, as float64 of their own."""
        return [np.array(self.to_numpy(x), "float64") for x in arrays]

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

    # Arithmetic that one library or another does better in its own way.

    def shifted(self, x: Array, shift: Array) -> Array:
        """The matrix `x` less the row `shift`, in the type of `shift`, laid out for products."""
        return self.astype(x, self.dtype_of(shift)) - shift

    def column_sums(self, x: Array) -> Array:
        return self.xp.sum(x, axis=0)

    def product(self, a: Array, b: Array) -> Array:
        """`a @ b`. Use it in a step of `loop`, which CuPy cannot otherwise record, and to sum over
        the rows of a block, which NumPy cannot otherwise do on several threads."""
        return a @ b

    def gram(self, x: Array) -> Array:
        """`x.T @ x`."""
        return self.product(x.T, x)

    def sums_and_products(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The column sums of `x`, and `x.T @ y`."""
        return self.column_sums(x), self.product(x.T, y)

    def thin_forward(self, x: Array, weights: Array) -> Array:
        """`x @ weights.T`, where `weights` has only a few rows."""
        return self.product(x, weights.T)

    def thin_backward(self, errors: Array, x: Array) -> Array:
        """`errors.T @ x`, where `errors` has only a few columns."""
        return self.product(errors.T, x)

    def hypot(self, x: Array, y: Array) -> Array:
        """Rounded as the C library's is."""
        return self.xp.hypot(x, y)

    def amended(self, x: Array, where: Array, fn: Callable[..., Array], *arrays: Array) -> Array:
        """`x`, which may be reused, with an element-wise `fn(*arrays)` at a few places `where`."""
        return self.xp.where(where, fn(*arrays), x)

    def triangles(self, stack: Array) -> Array:
        """The R of each matrix's QR factorisation."""
        return self.xp.linalg.qr(stack)[1]

    def eigh(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`numpy.linalg.eigh` of a finite host matrix."""
        if not self.is_gpu or len(matrix) < _LARGE_MATRIX:
            return np.linalg.eigh(matrix)
        values, vectors = self.fetch(self.xp.linalg.eigh(self.asarray(matrix)))
        return values, vectors

    def take_rows(self, x: Array, index: Array) -> Array:
        """`x[index]`, for an index that is known to be in range."""
        return self.xp.take(x, index, axis=0)

    def every(self, x: Array, step: int) -> Array:
        """`x[::step]`."""
        return x[::step, ...]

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

    def stack(self, arrays: Sequence[Array]) -> Array:
        return self.xp.stack(arrays)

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
