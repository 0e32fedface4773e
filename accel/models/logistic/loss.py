"""The loss of logistic regression, in coordinates where the inputs are centred and whitened.

A position has a row for each free logit. Its first column is the intercept, and the rest are
weights on the whitened inputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.models.linear.solution import Solution
from accel.models.logistic.whitening import Whitening
from accel.numerics.factor import inverse_cholesky
from accel.numerics.optimize.newton import Point
from accel.numerics.scaling import Scaling
from accel.numerics.softmax import cross_entropy


class _Logits(NamedTuple):
    """A model in the terms of the basis."""

    scaling: Scaling | None  # None: the inputs serve as they are
    weights: Array
    offset: Array


class DesignMap(NamedTuple):
    """The map from inputs to the whitened design, whose first column is the intercept's."""

    scaling: Scaling
    transform: Array
    offset: Array


def _times(left: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return left * transform if transform.ndim == 1 else left @ transform


class LogisticLoss:
    """The mean cross-entropy, plus `|coef|² / (2 C × total weight)`."""

    def __init__(self, rows: Rows, whitening: Whitening, strength: float, intercept: bool) -> None:
        self.rows, self.whitening, self.intercept = rows, whitening, float(intercept)
        self.penalty = whitening.basis.penalty() * (strength / whitening.weight)
        self.contrasts = _contrasts(rows.targets)
        self.shape = (self.contrasts.shape[1], 1 + whitening.transform.shape[-1])
        # How a block is scaled, and the mean of what that gives.
        self.scaling = None if whitening.direct else whitening.basis.scaling.astype(whitening.dtype)
        self.mean = whitening.mean + whitening.basis.centre if whitening.direct else whitening.mean

    def start(self) -> np.ndarray:
        """The best model that ignores X."""
        logs, position = np.log(np.maximum(self.whitening.priors, 1e-12)), np.zeros(self.shape)
        position[:, 0] = (logs[1:] - logs[0] if len(logs) == 2 else logs) @ self.contrasts
        return position.ravel() * self.intercept

    def solution(self, x: np.ndarray) -> Solution:
        weights, level = self._unpack(x)
        offset = level - weights @ self.whitening.mean
        return Solution.of(self.whitening.basis, weights.T, offset, np.ones(len(level)))

    def _unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each logit's weights on the basis terms, and its value at their mean."""
        position = self.contrasts @ x.reshape(self.shape)
        return _times(position[:, 1:], self.whitening.transform.T), position[:, 0] * self.intercept

    def _total(self, fn: Callable[..., tuple], weights: np.ndarray, level: np.ndarray) -> tuple:
        dtype, rows = np.dtype(self.whitening.dtype), self.rows
        offset = level - weights @ self.mean
        model = _Logits(self.scaling, weights.astype(dtype), offset.astype(dtype))
        # A power of two makes a block a whole number of the slabs in which thin products are quick.
        row_bytes = 1 << ((dtype.itemsize * (rows.width + 6 * len(level))).bit_length() - 1)
        sums = rows.total(fn, None, model, row_bytes=row_bytes)
        return tuple(total / self.whitening.weight for total in sums)

    def with_gradient(self, x: np.ndarray) -> Point:
        """One pass over the rows."""
        weights, level = self._unpack(x)
        loss, by_level, by_weight = self._total(_block_gradient, weights, level)
        penalty_gradient = weights * self.penalty
        by_weight = _times(
            by_weight - by_level[:, None] * self.mean + penalty_gradient, self.whitening.transform
        )
        gradient = self.contrasts.T @ np.column_stack((by_level * self.intercept, by_weight))
        return Point(x, float(loss + np.vdot(penalty_gradient, weights) / 2), gradient.ravel())

    def design_map(self) -> tuple[DesignMap, np.ndarray]:
        """What `whitened` takes, and the Hessian of one logit's penalty, a vector if diagonal."""
        basis, transform = self.whitening.basis, self.whitening.transform
        offset = np.concatenate(([self.intercept], _times(-self.whitening.mean, transform)))
        if transform.ndim == 1:
            penalty_hessian = np.concatenate(([0], self.penalty * transform**2))
        else:
            transform = np.column_stack((np.zeros(len(transform)), transform))
            penalty_hessian = (transform.T * self.penalty) @ transform
        return DesignMap(basis.scaling, transform, offset), penalty_hessian

    def with_hessian(self) -> Callable[[np.ndarray], Point]:
        """A function that finds the Hessian too, in the same pass."""
        (design_map, penalty_hessian), contrasts = self.design_map(), self.contrasts
        penalty_hessian = np.diag(penalty_hessian) if penalty_hessian.ndim == 1 else penalty_hessian
        penalty_hessian = np.kron(np.eye(self.shape[0]), penalty_hessian)
        to_logits = np.kron(contrasts, np.eye(self.shape[1]))
        row_bytes = 16 * (len(to_logits) + self.rows.width + 3 * len(contrasts))

        def evaluate(x: np.ndarray) -> Point:
            position = contrasts @ x.reshape(self.shape)
            sums = self.rows.total(
                _block_hessian, None, (position, design_map), row_bytes=row_bytes
            )
            loss, gradient, hessian = (total / self.whitening.weight for total in sums)
            penalty_gradient = penalty_hessian @ x
            return Point(
                x,
                float(loss + x @ penalty_gradient / 2),
                gradient.ravel() @ to_logits + penalty_gradient,
                to_logits.T @ hessian @ to_logits + penalty_hessian,
            )

        return evaluate

    def rough_inverse(self, point: Point, steps: int) -> Callable[[np.ndarray], np.ndarray] | None:
        """Now and then, whiten again, counting each row by how much it curves the loss.

        Near the optimum only the rows close to a boundary do, and they have other correlations.
        """
        transform = self.whitening.transform
        cost = max(8, self.rows.width // 4)  # a few times what this takes, counted in steps
        if transform.ndim == 1 or steps not in (cost, 3 * cost, 9 * cost, 27 * cost):
            return None
        weight, sums, gram = self._total(_block_curvature, *self._unpack(point.x))
        mean = sums / weight * self.intercept
        hessian = gram - weight * mean[:, None] * mean + np.diag(self.penalty)
        hessian = transform.T @ hessian @ transform
        hessian.flat[:: len(hessian) + 1] *= 1 + 1e3 * np.finfo(self.whitening.dtype).eps
        if (root := inverse_cholesky(hessian)) is None:
            return None
        shift = root @ ((mean - self.mean) @ transform)
        root = np.block([[np.full((1, 1), weight**-0.5), 0 * shift], [-shift[:, None], root]])
        inverse = root.T @ root
        return lambda x: (x.reshape(self.shape) @ inverse).ravel()


def _contrasts(classes: int) -> np.ndarray:
    """Orthonormal columns that span the logits. Adding the same to every logit changes no
    probability, so they are kept summing to zero, which is also where the penalty is least."""
    if classes == 2:
        return np.ones((1, 1))
    k = np.arange(1, classes)
    return (np.triu(np.ones((classes, classes - 1))) - np.eye(classes, classes - 1, -1) * k) / (
        np.sqrt(k * (k + 1))
    )


def _forward(backend: Backend, X: Array, Y: Array, model: _Logits) -> tuple[Array, Array, Array]:
    """A block's scaled inputs, its rows' losses, and their gradients in the logits."""
    dtype = backend.dtype_of(model.weights)
    Z = backend.astype(X, dtype) if model.scaling is None else model.scaling.apply(backend, X)
    logits = backend.astype(backend.matmul(Z, model.weights.T).T, dtype, contiguous=True)
    logits += model.offset[:, None]
    return Z, *cross_entropy(backend, logits, Y.T)


def weighted(
    backend: Backend, losses: Array, errors: Array, row_weights: Array
) -> tuple[Array, Array]:
    """The sum of the rows' losses, and their errors, each counted by its share."""
    losses = backend.astype(losses, "float64")
    if row_weights is None:
        return backend.xp.sum(losses), errors
    total = backend.matmul(losses, row_weights)
    return total, errors * backend.astype(row_weights, backend.dtype_of(errors))


def _block_gradient(
    backend: Backend, _: None, X: Array, Y: Array, row_weights: Array, model: _Logits
) -> tuple[Array, ...]:
    Z, losses, errors = _forward(backend, X, Y, model)
    loss, errors = weighted(backend, losses, errors, row_weights)
    by_row = backend.astype(errors.T, backend.dtype_of(Z), contiguous=True)
    by_weight = backend.matmul(by_row.T, Z)
    return loss, backend.xp.sum(errors, axis=1), by_weight


def _block_curvature(
    backend: Backend, _: None, X: Array, Y: Array, row_weights: Array, model: _Logits
) -> tuple[Array, ...]:
    xp, (Z, _losses, errors) = backend.xp, _forward(backend, X, Y, model)
    miss = xp.abs(errors)  # p or 1 - p
    curvature = xp.sum(miss * xp.abs(1 - miss), axis=0) / max(errors.shape[0] - 1, 1) + 1e-20
    if row_weights is not None:
        curvature *= backend.astype(row_weights, backend.dtype_of(Z))
    root = xp.sqrt(curvature)
    Z = Z * root[:, None]
    return root @ root, root @ Z, backend.gram(Z)


def whitened(backend: Backend, _: None, X: Array, design_map: DesignMap) -> Array:
    scaling, transform, offset = design_map
    Z = scaling.apply(backend, X)
    if transform.ndim == 1:
        return backend.pad(Z * transform, [(0, 0), (1, 0)]) + offset
    design = transform.T @ Z.T  # with rows as columns, as `cross_entropy` likes them
    design += offset[:, None]
    return design.T


def _block_hessian(
    backend: Backend,
    _: None,
    X: Array,
    Y: Array,
    row_weights: Array,
    consts: tuple[Array, DesignMap],
) -> tuple[Array, ...]:
    xp, (position, design_map) = backend.xp, consts
    logits, size = position.shape
    Z = whitened(backend, None, X, design_map).T
    losses, errors = cross_entropy(backend, position @ Z, Y.T)
    loss, counted = weighted(backend, losses, errors, row_weights)
    # In the logits the Hessian is p (1 - p) on the diagonal, and -p q elsewhere.
    curvature = xp.abs(counted) * (1 - xp.abs(errors))
    diagonal = backend.matmul(xp.reshape(curvature[:, None, :] * Z, (logits * size, -1)), Z.T)
    gradient = backend.matmul(counted, Z.T)
    if logits == 1:
        return loss, gradient, diagonal
    p = errors + backend.astype(Y.T, "float64")
    p = p if row_weights is None else p * xp.sqrt(row_weights)
    each = xp.reshape(p[:, None, :] * Z, (logits * size, -1))
    place = backend.arange(logits * size, "int32") // size
    hessian = xp.where(
        place[:, None] == place, xp.tile(diagonal, (1, logits)), -backend.gram(each.T)
    )
    return loss, gradient, hessian
