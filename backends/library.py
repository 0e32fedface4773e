"""An array library on one device: moving data, naming types, and operations beyond the standard."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = Any
DTypeLike: TypeAlias = Any  # numpy.typing takes longer to import than all of this package
Reduction: TypeAlias = Literal["add", "minimum"]

_STANDARD_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"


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

    def scope(self) -> AbstractContextManager[Any]:
        """Settings that hold while this thread computes."""
        # In every library, a NaN or an overflow shows in the result and nowhere else.
        return np.errstate(all="ignore")

    # Moving data, making it, and changing its type. Types are always named the NumPy way.

    def dtype_of(self, x: Array) -> np.dtype:
        """The NumPy name of an array's type."""
        if isinstance(x.dtype, np.dtype):
            return x.dtype
        for name in _STANDARD_TYPES.split():
            if x.dtype == self._native(name):
                return np.dtype(name)
        return np.dtype("complex128")

    def asarray(self, x: Any, dtype: DTypeLike | None = None) -> Array:
        """Put `x` on the device."""
        x = self.xp.asarray(x, device=self.device)
        return x if dtype is None else self.astype(x, dtype)

    def to_numpy(self, x: Array) -> np.ndarray:
        """Bring `x` to the host, waiting for it."""
        return x if isinstance(x, np.ndarray) else np.from_dlpack(x)

    def export(self, x: Array) -> Array:
        """Put a result, from the host or the device, where the caller keeps data."""
        return self.asarray(x) if self.resident else self.to_numpy(x)

    def wait(self, x: Array) -> Array:
        """Return `x` once the device has computed it."""
        return x

    def astype(self, x: Array, dtype: DTypeLike, *, contiguous: bool = False) -> Array:
        """`contiguous` asks for row-major order, where the library lets layout show."""
        return self.xp.astype(x, self._native(dtype), copy=False)

    def full(self, shape: tuple[int, ...], value: float, dtype: DTypeLike) -> Array:
        return self.xp.full(shape, value, dtype=self._native(dtype), device=self.device)

    def arange(self, count: int, dtype: DTypeLike) -> Array:
        return self.xp.arange(count, dtype=self._native(dtype), device=self.device)

    # Operations that the standard lacks, or that one library does better in its own way.

    def shifted(self, x: Array, shift: Array) -> Array:
        """The matrix `x` less the row `shift`, in the type of `shift`, laid out for products."""
        return self.astype(x, self.dtype_of(shift)) - shift

    def matmul(self, a: Array, b: Array) -> Array:
        """`a @ b`, by the quickest route for these shapes. Unlike `@`, CuPy can record it in a step
        of `loop`, and NumPy can run it on several threads at once."""
        return a @ b

    def gram(self, x: Array) -> Array:
        """`x.T @ x`."""
        return self.matmul(x.T, x)

    def clip(self, x: Array, low: float, high: float) -> Array:
        """`x`, which may be reused, held within bounds. Unlike CuPy's `xp.clip`, it never waits."""
        return self.xp.minimum(self.xp.maximum(x, low), high)

    def apply_where(
        self, x: Array, where: Array, fn: Callable[..., Array], *arrays: Array
    ) -> Array:
        """`x`, which may be reused, with an element-wise `fn(*arrays)` at a few places `where`."""
        return self.xp.where(where, fn(*arrays), x)

    def take_rows(self, x: Array, index: Array | slice) -> Array:
        """`x[index]`, for an index that is known to be in range."""
        return x[index, ...] if isinstance(index, slice) else self.xp.take(x, index, axis=0)

    def scatter(self, how: Reduction, target: Array, index: Array, values: Array) -> Array:
        """The vector `target`, which may be reused, with `values` combined in at each `index`."""
        # The standard has no scatter, so an unknown library borrows NumPy's.
        result = self.to_numpy(target).copy()
        getattr(np, how).at(result, self.to_numpy(index), self.to_numpy(values))
        return self.asarray(result)

    def pad(self, x: Array, widths: Sequence[tuple[int, int]]) -> Array:
        """Surround `x` with zeros: one (before, after) pair for each axis."""
        shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True))
        padded = self.full(shape, 0, self.dtype_of(x))
        padded[tuple(slice(a, a + n) for n, (a, _) in zip(x.shape, widths, strict=True))] = x
        return padded

    # For the rest of the shim.

    def _shares_device(self, other: "Library") -> bool:
        return self.xp is other.xp and self.device == other.device

    def _can_widen(self, x: Array, always: bool) -> bool:
        """See `needs_widening`."""
        return False

    def _native(self, dtype: DTypeLike) -> Any:
        """The library's own name for a NumPy type."""
        return getattr(self.xp, np.dtype(dtype).name)

    def _offered(self, dtype: DTypeLike) -> np.dtype:
        """The type that an array gets when this one is asked for."""
        return np.dtype(self._native(dtype))

    def _adopt(self, x: Array, dtype: DTypeLike | None) -> Array:
        """`asarray` for an array that the caller will keep, outside any scope."""
        with self.scope():
            return self.asarray(x, dtype)

    def _fetch(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        """Several arrays on the host, as float64 of their own."""
        return [np.array(self.to_numpy(x), "float64") for x in arrays]

    def _column_sums(self, x: Array) -> Array:
        return self.xp.sum(x, axis=0)

    def _sums_and_products(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self._column_sums(x), self.matmul(x.T, y)

    def _triangles(self, stack: Array) -> Array:
        return self.xp.linalg.qr(stack)[1]
