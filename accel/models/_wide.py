"""Least squares with more inputs than rows, solved in the space of the rows."""

from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.models._factor import invert_lower
from accel.models._rows import Rows
from accel.models._solution import Solution
from accel.models._statistics import EPS
from accel.models._terms import MOST_TERMS, Basis, Terms

_FEW_INPUTS = 64  # below this the usual route is as quick


def is_wide(rows: Rows, terms: Terms) -> bool:
    many_inputs = terms.plain and rows.in_memory and rows.width > _FEW_INPUTS
    return many_inputs and rows.count() <= min(rows.width, MOST_TERMS)


def solve_wide(
    rows: Rows, alpha: float, intercept: bool
) -> tuple[Solution, np.ndarray, np.ndarray, int]:
    """The solution, its sums of squared residuals, the targets' sums of squares, and the rank."""
    X, Y = rows.sample(rows.count())
    w = np.ones(len(X)) if rows.weights is None else rows.weights[rows.weights > 0]
    root, share = np.sqrt(w)[:, None], w / w.sum() * intercept
    centre, target_centre = X[0] * intercept, Y[0] * intercept  # constant columns shift to zero
    Z, Y = X - centre, Y - target_centre
    mean, target_mean = share @ Z, share @ Y
    Z -= mean
    Y = (Y - target_mean) * root
    if rows.weights is not None:
        Z *= root
    backend = rows.backend
    (inner,) = backend.sum_blocks(
        _inner_products, None, [Z.T], None, rows=backend.block_rows(8 * len(Z), 4096)
    )
    if not np.isfinite(inner.trace() + np.vdot(Y, Y)) or len(Z) < rows.X.shape[0]:
        rows.refuse_non_finite()
    # Centring leaves one direction empty. Filling it changes nothing, for Y has no part in it.
    inner += alpha * np.eye(len(Z)) + intercept * inner.trace() / (len(Z) * w.sum()) * root * root.T
    coef, rank = _by_cholesky(inner, Z, Y), len(Z) - intercept
    if coef is None:
        coef, rank = _by_singular_values(Z, Y, alpha, np.abs(centre + mean) * np.sqrt(w.sum()))
    squares = np.vecdot(Y.T, Y.T)
    basis = Basis(Terms(rows.width), centre, None)
    solution = Solution.of(
        basis, coef, target_centre + (target_mean - mean @ coef), np.sqrt(squares / w.sum())
    )
    return solution, ((Y - Z @ coef) ** 2).sum(axis=0), squares, rank


def _inner_products(backend: Backend, spec: Any, columns: Array, weights: Array | None) -> Any:
    return (backend.gram(columns if weights is None else columns * weights[:, None]),)


def _by_cholesky(inner: np.ndarray, Z: np.ndarray, Y: np.ndarray) -> np.ndarray | None:
    try:
        root = invert_lower(np.linalg.cholesky(inner))
    except np.linalg.LinAlgError:
        return None
    if not np.vdot(root, root) * inner.diagonal().max() < 1e6:
        return None
    return Z.T @ (root.T @ (root @ Y))


def _by_singular_values(
    Z: np.ndarray, Y: np.ndarray, alpha: float, level: np.ndarray
) -> tuple[np.ndarray, int]:
    """Judge the rank on scaled columns, then take the least norm in the caller's units."""
    length = np.linalg.norm(Z, axis=0)
    varies = length > 2 * EPS * level
    coef = np.zeros((Z.shape[1], Y.shape[1]))
    if not varies.any():
        return coef, 0
    # Householder's QR copes with rows of very different size when the largest come first.
    order = np.argsort(-length * varies)[: varies.sum()]
    left, singular, right = np.linalg.svd(Z[:, order] / length[order], full_matrices=False)
    rounding = EPS * np.linalg.norm(level[order] / length[order])
    rank = int((singular > max(EPS * max(Z.shape) * singular[0], min(rounding, 1e-4))).sum())
    span, triangle = np.linalg.qr(right[:rank].T * length[order, None])
    seen = left[:, :rank].T @ Y
    if alpha:
        q, r = np.linalg.qr(
            np.vstack([singular[:rank, None] * triangle.T, np.sqrt(alpha) * np.eye(rank)])
        )
        coef[order] = span @ np.linalg.solve(r, q[:rank].T @ seen)
    else:
        coef[order] = span @ np.linalg.solve(triangle.T, seen / singular[:rank, None])
    return coef, rank
