"""Least squares with more inputs than rows, solved in the space of the rows."""

from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.models.linear.solution import Solution
from accel.numerics.factor import invert_lower
from accel.numerics.polynomials import MOST_TERMS, Basis, Terms
from accel.numerics.regression import EPS

_FEW_INPUTS = 64  # below this the usual route is as quick


def is_wide(rows: Rows, terms: Terms) -> bool:
    many_inputs = terms.plain and rows.in_memory and rows.width > _FEW_INPUTS
    return many_inputs and rows.count() <= min(rows.width, MOST_TERMS)


class CentredRows:
    """The rows that carry weight, on the host: less their mean if `centred`, and each times the
    root of its weight. Means are `centre + mean`, kept apart so that no digits are lost."""

    def __init__(self, rows: Rows, centred: bool = True) -> None:
        X, Y = rows.sample(rows.count())
        w = np.ones(len(X)) if rows.weights is None else rows.weights[rows.weights > 0]
        self.rows, self.centred, self.weight, self.root = rows, centred, float(w.sum()), np.sqrt(w)
        self.centre, self.target_centre = X[0] * centred, Y[0] * centred  # constants shift to 0
        self.Z, Y, share = X - self.centre, Y - self.target_centre, w / self.weight * centred
        self.mean, self.target_mean = share @ self.Z, share @ Y
        self.Z -= self.mean
        self.Y = (Y - self.target_mean) * self.root[:, None]
        if rows.weights is not None:
            self.Z *= self.root[:, None]
            rows.refuse_non_finite()  # in rows of no weight too
        self.squares = np.vecdot(self.Y.T, self.Y.T)
        if not np.isfinite(self.mean.sum() + self.squares.sum()):
            rows.explain_non_finite()

    def inner_products(self, Z: np.ndarray) -> np.ndarray:
        """`Z @ Z.T`, on the backend."""
        backend = self.rows.backend
        size = backend.block_rows(8 * len(Z), 4096)
        (inner,) = backend.sum_blocks(_inner_products, None, [Z.T], None, rows=size)
        if not np.isfinite(inner.trace()):
            self.rows.explain_non_finite()
        return inner

    def solution(self, coef: np.ndarray) -> Solution:
        reach = np.abs(self.centre + self.mean) + np.abs(self.Z[:8]).max(axis=0) / self.root.min()
        basis = Basis(Terms(len(coef)), self.centre, None, reach)
        offset = self.target_centre + (self.target_mean - self.mean @ coef)
        return Solution.of(basis, coef, offset, np.sqrt(self.squares / self.weight))


def solve_wide(
    rows: Rows, alpha: float, intercept: bool
) -> tuple[Solution, np.ndarray, np.ndarray, int]:
    """The solution, its sums of squared residuals, the targets' sums of squares, and the rank."""
    data = CentredRows(rows, intercept)
    Z, Y, inner = data.Z, data.Y, data.inner_products(data.Z)
    # Centring leaves one direction empty. Filling it changes nothing, for Y has no part in it.
    inner += intercept * inner.trace() / (len(Z) * data.weight) * data.root[:, None] * data.root
    inner.flat[:: len(Z) + 1] += alpha
    coef, rank = _by_cholesky(inner, Z, Y), len(Z) - intercept
    if coef is None:
        level = np.abs(data.centre + data.mean) * np.sqrt(data.weight)
        coef, rank = _by_singular_values(Z, Y, alpha, level)
    return data.solution(coef), ((Y - Z @ coef) ** 2).sum(axis=0), data.squares, rank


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
