"""Many small symmetric systems at once, by elimination with the problems along the last axis.

LAPACK takes a stack one matrix at a time, and its calls cost more than a small matrix does.
"""

from typing import Any, NamedTuple

from accel.backends import Array

# The upper triangle of `[[A, b], [b.T, c]]`: entry `i` holds row `i` from the diagonal on, with the
# shape `(n + 1 - i, problems)`.
Triangle = list[Array]


class Eliminated(NamedTuple):
    """`inverse(A) = U @ diag(inverse_pivots) @ U.T`, for a unit upper triangle `U`."""

    solution: Array  # (n, problems): of `A @ x = b`
    remainder: Array  # `c - b @ x`
    columns: list[Array]  # of U, above the diagonal
    inverse_pivots: list[Array]

    def inverse_diagonal(self, xp: Any) -> Array:
        total = self.columns[0]
        for column, inverse in zip(self.columns, self.inverse_pivots, strict=True):
            total = xp.concat([total + column * column * inverse, inverse[None, ...]])
        return total

    def inverse_form(self, xp: Any, v: Array) -> Array:
        """`v @ inverse(A) @ v`."""
        total = 0.0
        for k, (column, inverse) in enumerate(zip(self.columns, self.inverse_pivots, strict=True)):
            along = v[k, ...] + xp.sum(column * v[:k, ...], axis=0) if k else v[0, ...]
            total = total + along * along * inverse
        return total


def eliminate(xp: Any, triangle: Triangle, used: Array) -> Eliminated:
    """Unknowns that are not `used (n, problems)` are left at zero. A singular problem gives huge or
    non-finite numbers, and spoils no other."""
    rows, n = list(triangle), len(triangle) - 1
    columns, inverse_pivots = [rows[0][:0, ...]] * (n + 1), []
    for k in range(n):
        inverse_pivots.append(xp.where(used[k, ...], 1 / rows[k][0, ...], 0.0))
        factors = rows[k][1:, ...] * -inverse_pivots[k]
        for j in range(k + 1, n + 1):
            factor = factors[j - k - 1 : j - k, ...]
            rows[j] = rows[j] + factor * rows[k][j - k :, ...]
            columns[j] = xp.concat([columns[j] + factor * columns[k], factor]) if k else factor
    return Eliminated(-columns[n], rows[n][0, ...], columns[:n], inverse_pivots)


def diagonal_of(xp: Any, triangle: Triangle) -> Array:
    return xp.stack([row[0, ...] for row in triangle])
