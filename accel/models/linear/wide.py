"""Least squares with more inputs than rows, solved in the space of the rows."""

from functools import cached_property
from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.core.rows import ArrayRows, Rows
from accel.models.linear.solution import Solution
from accel.numerics.basis import Basis
from accel.numerics.factor import inverse_cholesky
from accel.numerics.moments import Moments
from accel.numerics.polynomials import MAX_TERMS, Terms
from accel.numerics.rank import EPS, Explained, kept_directions, precision_of, resolution
from accel.numerics.scaling import Scaling

_FEW_INPUTS = 64  # for speed: below this the usual route is as quick
_MAX_CONDITION = 1e6  # for accuracy: of the inner products, whose rounding it multiplies


def is_wide(rows: Rows, terms: Terms) -> bool:
    many_inputs = terms.plain and isinstance(rows, ArrayRows) and rows.width > _FEW_INPUTS
    return many_inputs and rows.count() <= min(rows.width, MAX_TERMS)


class CentredRows:
    """The rows that carry weight, as `Z` and `Y` on the host: less their mean if `centred`, and
    each times the root of its weight."""

    def __init__(self, rows: Rows, centred: bool = True) -> None:
        rows = rows.in_memory("a fit to more inputs than rows")
        (X, Y), weights = rows.sample(rows.count()), rows.positive_weights()
        self.rows, self.centred = rows, centred
        self.weight, self.root = float(weights.sum()), np.sqrt(weights)
        self.Z, self.centre, self.offset = self._deviations(X, weights)
        self.Y, centre, offset = self._deviations(Y, weights)
        self.targets = Moments(self.weight, centre, offset, np.vecdot(self.Y.T, self.Y.T))
        if rows.weights is not None:
            rows.refuse_non_finite()  # in rows of no weight too
        if not np.isfinite(self.offset.sum() + self.targets.squares.sum()):
            rows.explain_non_finite()

    def _deviations(self, X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """They, and their mean as `centre + offset`."""
        centre = X[0] * self.centred  # a constant column shifts to 0
        Z = X - centre
        offset = (weights / self.weight * self.centred) @ Z
        Z -= offset
        if self.rows.weights is not None:
            Z *= self.root[:, None]
        return Z, centre, offset

    @cached_property
    def inputs(self) -> Moments:
        return Moments(self.weight, self.centre, self.offset, np.einsum("ij,ij->j", self.Z, self.Z))

    def varies(self) -> np.ndarray:
        return self.inputs.variance > resolution(self.inputs.mean) ** 2

    def inner_products(self, Z: np.ndarray) -> np.ndarray:
        """`Z @ Z.T`, on the backend."""
        (inner,) = self.rows.backend.sum_blocks(
            _inner_products, None, [Z.T], None, row_bytes=8 * len(Z), min_rows=4096
        )
        if not np.isfinite(inner.trace()):
            self.rows.explain_non_finite()
        return inner

    def solution(self, coef: np.ndarray) -> Solution:
        max_abs = (
            np.abs(self.centre + self.offset) + np.abs(self.Z[:8]).max(axis=0) / self.root.min()
        )
        basis = Basis(Terms(len(coef)), Scaling(self.centre), max_abs)
        return Solution.through_means(basis, coef, self.offset, self.targets, self.centred)


def solve_wide(data: CentredRows, alpha: float) -> tuple[Solution, np.ndarray, int]:
    """The solution, its sums of squared residuals, and the rank."""
    Z, Y, inner = data.Z, data.Y, data.inner_products(data.Z)
    if data.centred:  # one direction is empty. Filling it changes nothing, for Y has no part in it
        inner += inner.trace() / (len(Z) * data.weight) * data.root[:, None] * data.root
    inner.flat[:: len(Z) + 1] += alpha
    root = inverse_cholesky(inner)
    if root is not None and np.vdot(root, root) * inner.diagonal().max() < _MAX_CONDITION:
        coef, rank = Z.T @ (root.T @ (root @ Y)), len(Z) - data.centred
    else:
        coef, rank = _by_singular_values(data, alpha)
    return data.solution(coef), ((Y - Z @ coef) ** 2).sum(axis=0), rank


def _inner_products(backend: Backend, spec: Any, columns: Array, weights: Array | None) -> Any:
    return (backend.gram(columns if weights is None else columns * weights[:, None]),)


def _by_singular_values(data: CentredRows, alpha: float) -> tuple[np.ndarray, int]:
    """Judge the rank on scaled columns, then take the least norm in the caller's units."""
    Z, varies = data.Z, data.varies()
    coef = np.zeros((Z.shape[1], data.Y.shape[1]))
    if not varies.any():
        return coef, 0
    # Householder's QR copes with rows of very different size when the largest come first.
    order = np.argsort(-data.inputs.squares * varies)[: varies.sum()]
    length, root_weight = np.sqrt(data.inputs.squares[order]), np.sqrt(data.weight)
    left, singular, right = np.linalg.svd(Z[:, order] / length, full_matrices=False)
    projected_target = left.T @ data.Y

    precision = precision_of(data.rows.dtype)
    noise = precision * np.hypot(1, data.inputs.mean[order] * root_weight / length)
    noise *= np.sqrt(max(len(order) / len(Z), 1))  # each direction gathers it from many columns
    norm, level = np.sqrt(data.targets.squares), np.abs(data.targets.mean) * root_weight
    explained = Explained(projected_target.T, norm, level, len(Z) - data.centred, precision)
    kept = kept_directions(singular, right, EPS * max(Z.shape) * singular[0], noise, explained)

    singular, projected_target = singular[kept, None], projected_target[kept]
    span, triangle = np.linalg.qr(right[kept].T * length[:, None])
    if alpha:
        ridge = np.sqrt(alpha) * np.eye(len(singular))
        q, r = np.linalg.qr(np.vstack([singular * triangle.T, ridge]))
        coef[order] = span @ np.linalg.solve(r, q[: len(singular)].T @ projected_target)
    else:
        coef[order] = span @ np.linalg.solve(triangle.T, projected_target / singular)
    return coef, len(singular)
