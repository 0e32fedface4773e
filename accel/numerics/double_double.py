"""About six more digits than float64, for residuals: a value held as `hi + lo`.

Every rounding that matters here is in a sum, and every product that must be exact is exact, so a
compiler that fuses multiplications with additions (as XLA does) changes nothing.
"""

from typing import Any, NamedTuple

from accel.backends import Array


class DoubleDouble(NamedTuple):
    hi: Array
    lo: Array

    def plus(self, x: Array) -> "DoubleDouble":
        total = self.hi + x
        part = total - self.hi
        return DoubleDouble(total, self.lo + ((self.hi - (total - part)) + (x - part)))

    def __mul__(self, other: "DoubleDouble") -> "DoubleDouble":  # type: ignore[override]
        a, b = self._halved(), other._halved()
        return DoubleDouble(a.hi * b.hi, a.hi * b.lo + a.lo * (b.hi + b.lo))

    def _halved(self) -> "DoubleDouble":
        """The same value with 26 bits in `hi`."""
        big = self.hi * 2.0**27 + self.hi
        hi = big - (big - self.hi)
        return DoubleDouble(hi, (self.hi - hi) + self.lo)

    def on_grid(self, xp: Any, axis: int | None = None) -> "DoubleDouble":
        """The same value with `hi` a multiple of about 2**-20 of the largest along `axis`, so that
        BLAS adds the products of two such without rounding."""
        big = xp.max(xp.abs(self.hi), axis=axis, keepdims=True) * 2.0**33
        hi = (self.hi + big) - big
        return DoubleDouble(hi, (self.hi - hi) + self.lo)

    def __matmul__(self, other: "DoubleDouble") -> "DoubleDouble":
        """The product of two pairs that are on grids."""
        return DoubleDouble(
            self.hi @ other.hi, self.hi @ other.lo + self.lo @ (other.hi + other.lo)
        )

    def each(self, fn: Any) -> "DoubleDouble":
        return DoubleDouble(fn(self.hi), fn(self.lo))
