"""The loss of logistic regression, in coordinates where the inputs are centred and whitened.

A position has a row for each free logit. Its first column is the intercept, and the rest are
weights on the whitened inputs.
"""

from collections.abc import Callable

import numpy as np

from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.models.linear.solution import Solution
from accel.models.logistic.whitening import Frame
from accel.numerics.factor import invert_lower
from accel.numerics.optimize.newton import Point
from accel.numerics.polynomials import Terms, expand
from accel.numerics.softmax import cross_entropy


def _times(left: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return left * turn if turn.ndim == 1 else left @ turn


class LogisticLoss:
    """The mean cross-entropy, plus `|coef|² / (2 C × total weight)`."""

    def __init__(self, rows: Rows, frame: Frame, strength: float, intercept: bool) -> None:
        self.rows, self.frame, self.intercept = rows, frame, float(intercept)
        self.penalty = frame.basis.penalty() * (strength / frame.weight)
        self.contrasts = _contrasts(rows.targets)
        self.shape = (self.contrasts.shape[1], 1 + frame.turn.shape[-1])
        # The centre and scale that `expand` takes, and the mean of what it gives.
        self.where = [None, None] if frame.direct else [frame.basis.centre, frame.basis.scale]
        self.mean = frame.mean + frame.basis.centre * frame.direct

    def start(self) -> np.ndarray:
        """The best model that ignores X."""
        logs, position = np.log(np.maximum(self.frame.priors, 1e-12)), np.zeros(self.shape)
        position[:, 0] = (logs[1:] - logs[0] if len(logs) == 2 else logs) @ self.contrasts
        return position.ravel() * self.intercept

    def solution(self, x: np.ndarray) -> Solution:
        weights, level = self._unpack(x)
        offset = level - weights @ self.frame.mean
        return Solution.of(self.frame.basis, weights.T, offset, np.ones(len(level)))

    def _unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each logit's weights on the basis terms, and its value at their mean."""
        position = self.contrasts @ x.reshape(self.shape)
        return _times(position[:, 1:], self.frame.turn.T), position[:, 0] * self.intercept

    def _total(self, fn: Callable[..., tuple], weights: np.ndarray, level: np.ndarray) -> tuple:
        dtype, rows = np.dtype(self.frame.dtype), self.rows
        consts = [*self.where, weights, level - weights @ self.mean]
        consts = [None if const is None else const.astype(dtype) for const in consts]
        # A power of two makes a block a whole number of the slabs in which thin products are quick.
        row_bytes = 1 << (dtype.itemsize * (rows.width + 6 * len(level))).bit_length() - 1
        sums = rows.total(fn, None, consts, row_bytes=row_bytes)
        return tuple(total / self.frame.weight for total in sums)

    def with_gradient(self, x: np.ndarray) -> Point:
        """One pass over the rows."""
        weights, level = self._unpack(x)
        loss, by_level, by_weight = self._total(_block_gradient, weights, level)
        pull = weights * self.penalty
        by_weight = _times(by_weight - by_level[:, None] * self.mean + pull, self.frame.turn)
        gradient = self.contrasts.T @ np.column_stack((by_level * self.intercept, by_weight))
        return Point(x, float(loss + np.vdot(pull, weights) / 2), gradient.ravel())

    def whitening(self) -> tuple[list[np.ndarray | None], np.ndarray]:
        """The constants that `whitened` takes, and one logit's penalty, a vector if diagonal."""
        basis, turn = self.frame.basis, self.frame.turn
        offset = np.concatenate(([self.intercept], _times(-self.frame.mean, turn)))
        if turn.ndim == 1:
            stiffness = np.concatenate(([0], self.penalty * turn**2))
        else:
            turn = np.column_stack((np.zeros(len(turn)), turn))
            stiffness = (turn.T * self.penalty) @ turn
        return [basis.centre, basis.scale, turn, offset], stiffness

    def with_hessian(self) -> Callable[[np.ndarray], Point]:
        """A function that finds the Hessian too, in the same pass."""
        (consts, stiffness), contrasts = self.whitening(), self.contrasts
        stiffness = np.diag(stiffness) if stiffness.ndim == 1 else stiffness
        stiffness = np.kron(np.eye(self.shape[0]), stiffness)
        spread = np.kron(contrasts, np.eye(self.shape[1]))
        row_bytes = 16 * (len(spread) + self.rows.width + 3 * len(contrasts))

        def evaluate(x: np.ndarray) -> Point:
            position = contrasts @ x.reshape(self.shape)
            sums = self.rows.total(_block_hessian, None, [position, *consts], row_bytes=row_bytes)
            loss, gradient, hessian = (total / self.frame.weight for total in sums)
            pull = stiffness @ x
            return Point(
                x,
                float(loss + x @ pull / 2),
                gradient.ravel() @ spread + pull,
                spread.T @ hessian @ spread + stiffness,
            )

        return evaluate

    def rough_inverse(self, point: Point, steps: int) -> Callable[[np.ndarray], np.ndarray] | None:
        """Now and then, whiten again, counting each row by how much it curves the loss.

        Near the optimum only the rows close to a boundary do, and they have other correlations.
        """
        turn = self.frame.turn
        cost = max(8, self.rows.width // 4)  # a few times what this takes, counted in steps
        if turn.ndim == 1 or steps not in (cost, 3 * cost, 9 * cost, 27 * cost):
            return None
        weight, sums, gram = self._total(_block_curvature, *self._unpack(point.x))
        mean = sums / weight * self.intercept
        hessian = gram - weight * mean[:, None] * mean + np.diag(self.penalty)
        hessian = turn.T @ hessian @ turn
        hessian.flat[:: len(hessian) + 1] *= 1 + 1e3 * np.finfo(self.frame.dtype).eps
        try:
            root = invert_lower(np.linalg.cholesky(hessian))
        except np.linalg.LinAlgError:
            return None
        shift = root @ ((mean - self.mean) @ turn)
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


def _forward(backend: Backend, X: Array, Y: Array, *consts: Array) -> tuple[Array, Array, Array]:
    centre, scale, weights, offset = consts
    dtype = backend.dtype_of(weights)
    if centre is None:
        Z = backend.astype(X, dtype)
    else:
        Z = expand(backend, Terms(X.shape[1]), X, centre, scale)
    logits = backend.packed(backend.thin_forward(Z, weights).T, dtype)
    logits += offset[:, None]
    return Z, *cross_entropy(backend, logits, Y.T)


def weighted(backend: Backend, losses: Array, errors: Array, shares: Array) -> tuple[Array, Array]:
    """The sum of the rows' losses, and their errors, each counted by its share."""
    losses = backend.astype(losses, "float64")
    if shares is None:
        return backend.xp.sum(losses), errors
    total = backend.product(losses, shares)
    return total, errors * backend.astype(shares, backend.dtype_of(errors))


def _block_gradient(
    backend: Backend, _: None, X: Array, Y: Array, shares: Array, *consts: Array
) -> tuple[Array, ...]:
    Z, losses, errors = _forward(backend, X, Y, *consts)
    loss, errors = weighted(backend, losses, errors, shares)
    by_weight = backend.thin_backward(backend.packed(errors.T, backend.dtype_of(Z)), Z)
    return loss, backend.xp.sum(errors, axis=1), by_weight


def _block_curvature(
    backend: Backend, _: None, X: Array, Y: Array, shares: Array, *consts: Array
) -> tuple[Array, ...]:
    xp, (Z, _losses, errors) = backend.xp, _forward(backend, X, Y, *consts)
    miss = xp.abs(errors)  # p or 1 - p
    curvature = xp.sum(miss * xp.abs(1 - miss), axis=0) / max(errors.shape[0] - 1, 1) + 1e-20
    if shares is not None:
        curvature *= backend.astype(shares, backend.dtype_of(Z))
    root = xp.sqrt(curvature)
    Z = Z * root[:, None]
    return root @ root, root @ Z, backend.gram(Z)


def whitened(backend: Backend, terms: Terms, X: Array, *consts: Array) -> Array:
    """The design, with the intercept's column first."""
    centre, scale, turn, offset = consts
    Z = expand(backend, terms, X, centre, scale)
    if turn.ndim == 1:
        return backend.pad(Z * turn, [(0, 0), (1, 0)]) + offset
    design = turn.T @ Z.T  # with rows as columns, as `cross_entropy` likes them
    design += offset[:, None]
    return design.T


def _block_hessian(
    backend: Backend, _: None, X: Array, Y: Array, shares: Array, position: Array, *consts: Array
) -> tuple[Array, ...]:
    xp, (logits, size) = backend.xp, position.shape
    Z = whitened(backend, Terms(X.shape[1]), X, *consts).T
    losses, errors = cross_entropy(backend, position @ Z, Y.T)
    loss, counted = weighted(backend, losses, errors, shares)
    # In the logits the Hessian is p (1 - p) on the diagonal, and -p q elsewhere.
    bend = xp.abs(counted) * (1 - xp.abs(errors))
    diagonal = backend.product(xp.reshape(bend[:, None, :] * Z, (logits * size, -1)), Z.T)
    gradient = backend.product(counted, Z.T)
    if logits == 1:
        return loss, gradient, diagonal
    p = errors + backend.astype(Y.T, "float64")
    p = p if shares is None else p * xp.sqrt(shares)
    each = xp.reshape(p[:, None, :] * Z, (logits * size, -1))
    place = backend.arange(logits * size, "int32") // size
    hessian = xp.where(
        place[:, None] == place, xp.tile(diagonal, (1, logits)), -backend.gram(each.T)
    )
    return loss, gradient, hessian
