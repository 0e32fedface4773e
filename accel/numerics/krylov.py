"""The leading eigenpairs of a large positive semidefinite matrix, from its products alone."""

from collections.abc import Callable

import numpy as np

_ROUNDING = 1e-15
_SPARE = 6  # vectors in a block, beyond those that are wanted


def block_size(count: int) -> int:
    return count + _SPARE


def leading_eigenpairs(
    times: Callable[[np.ndarray], np.ndarray], size: int, count: int, tol: float, max_vectors: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Falling eigenvalues, and their vectors as rows, by the block Lanczos method.

    `times(rows)` is `rows @ matrix`. Each pair's residual is within `tol` of its own eigenvalue.
    None if that takes more than `max_vectors` products, or more digits than there are.
    """
    width = block_size(count)
    basis, images = np.empty((2, max_vectors, size))
    projected = np.empty((max_vectors, max_vectors))
    block, due = np.random.default_rng(0).standard_normal((width, size)), 0.0
    for used in range(width, max_vectors + 1, width):
        new, old = slice(used - width, used), basis[: used - width]
        for _ in range(2):  # once leaves rounding errors, which are large if the block was small
            block = np.linalg.qr((block - (block @ old.T) @ old).T)[0].T
        basis[new], images[new] = block, times(block)
        block = images[new]
        if not np.isfinite(block).all():
            return None
        projected[new, :used] = block @ basis[:used].T
        if used < due:  # a look costs the cube of the vectors so far
            continue
        due = 1.15 * used
        values, vectors = np.linalg.eigh(projected[:used, :used])
        values, mix = values[::-1][:count], vectors.T[::-1][:count]
        if not values[-1] * tol > _ROUNDING * values[0]:  # rounding would keep it from ending
            return None
        found = mix @ basis[:used]
        residuals = np.linalg.norm(mix @ images[:used] - values[:, None] * found, axis=1)
        if (residuals <= tol * values).all():
            return values, found
    return None
