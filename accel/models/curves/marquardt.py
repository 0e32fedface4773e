"""Levenberg-Marquardt on many curves at once. Arrays have the curves along their last axis.

The model is evaluated on the backend. The systems have a row for each parameter, and are solved on
the host.
"""

from dataclasses import dataclass, fields

import numpy as np

from accel.backends import batch_size
from accel.models.curves.model import Curves
from accel.numerics.elimination import Eliminated, diagonal_of, eliminate
from accel.numerics.rank import EPS

_DIFFERENCE = EPS**0.5  # a finite difference's step, as a share of a parameter's size
_FINEST = 8 * EPS  # and the least that it may be
_LINEAR = 1e-4  # a step that changes the model by a larger share no longer measures its slope
_CALIBRATIONS = 6
# A fit has settled when the next step promises less than this share of one point's variance. That
# step is 1e-4 of a standard error, and is still taken.
_SETTLED = 1e-8
_STALLED = 1e-4  # where no step helps, this is enough
_EXACT = (16 * EPS) ** 2  # a share of the squares of y that is only their rounding
_LEAST_DAMPING, _MOST_DAMPING = 1e-15, 1e12
_EASING = 0.1  # the least factor on the damping, after a step that went as promised
_UNDETERMINED = 1e14  # a variance inflation beyond what finite differences can resolve
# The first damping of each attempt. The second is for curves that the first left unsettled.
_ATTEMPTS = (1e-4, 1e2)
_FAILED, _UNSETTLED, _CONVERGED = -1, 0, 1


@dataclass
class _State:
    place: np.ndarray  # among the curves of the block
    params: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    products: np.ndarray  # see `Curves.products`
    scale: np.ndarray  # the largest squared length that each column of the Jacobian has had
    damping: np.ndarray
    growth: np.ndarray  # of the damping, at the next failure

    def only(self, index: np.ndarray) -> "_State":
        return _State(*(getattr(self, field.name).take(index, axis=-1) for field in fields(self)))


def solve(
    curves: Curves,
    start: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    max_iter: int,
    absolute_sigma: bool,
) -> np.ndarray:
    """The parameters, their errors, the residuals' squares, and a status above 0 if converged."""
    n = len(start)
    table = _attempt(curves, start, lower, upper, max_iter, _ATTEMPTS[0])
    for damping in _ATTEMPTS[1:]:
        undetermined = np.isinf(table[n:-2]).any(axis=0)
        again = np.flatnonzero((table[-1] == _UNSETTLED) | undetermined)
        if len(again):
            limits = start[:, again], lower[:, again], upper[:, again]
            other = _attempt(curves.picked(again), *limits, max_iter, damping)
            better = other[-2] < table[-2, again]
            table[:, again[better]] = other[:, better]
    if not absolute_sigma:
        dof = curves.points - np.count_nonzero(lower < upper, axis=0)
        noise = np.where(dof > 0, np.sqrt(table[-2] / dof), np.nan)
        table[n:-2] = np.where(np.isinf(table[n:-2]), np.inf, table[n:-2] * noise)
    return table


def _attempt(
    curves: Curves,
    start: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    max_iter: int,
    damping: float,
) -> np.ndarray:
    n, count = start.shape
    table = np.full((2 * n + 2, count), np.nan)
    table[-1] = _FAILED
    products = _first_products(curves, start, upper)
    scale = diagonal_of(np, _triangle(products, n))[:n]
    first = np.full(count, damping), np.full(count, 2.0)
    state = _State(np.arange(count), start, lower, upper, products, scale, *first)
    free = np.count_nonzero(lower < upper, axis=0)
    going = np.isfinite(products.sum(axis=0) + start.sum(axis=0)) & (curves.points >= free)
    for iteration in range(max_iter + 1):
        triangle = _triangle(state.products, n)
        lengths, gradient = diagonal_of(np, triangle)[:n], np.stack([x[-1] for x in triangle[:n]])
        # A parameter that is pressed against a bound stays there.
        moves = np.where(gradient > 0, state.params < state.upper, state.params > state.lower)
        moves &= lengths > 0
        newton = _damped(triangle, _LEAST_DAMPING * lengths, moves)
        rss = state.products[-1]
        promise = np.abs(rss - newton.remainder)
        variance, rounding = rss / np.maximum(curves.points - n, 1), _EXACT * curves.size
        settled = promise <= _SETTLED * variance + rounding
        stuck = state.damping > _MOST_DAMPING
        if (ended := going & (settled | stuck | (iteration == max_iter))).any():
            converged = settled | (stuck & (promise <= _STALLED * variance + 1e4 * rounding))
            last = np.where(settled & _is_sound(newton, lengths), newton.solution, 0)
            index = np.flatnonzero(ended)
            table[:, state.place[index]] = _outcome(
                state.only(index), last[:, index], converged[index]
            )
            going &= ~ended
        if not going.any():
            break
        step = _damped(triangle, state.damping * state.scale, moves).solution
        if len(index := _still_needed(curves, going)) < len(going):
            state, curves, going, step = (
                state.only(index),
                curves.picked(index),
                going[index],
                step[:, index],
            )
        _try_step(curves, state, step)
    return table


def _first_products(curves: Curves, start: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """A parameter's size may say nothing of its scale: it may be nearly zero, or a timestamp."""
    n, sizes = len(start), _DIFFERENCE * np.where(start != 0, np.abs(start), 1)
    for _ in range(_CALIBRATIONS):
        products = curves.products(start, _steps(start, sizes, upper))
        lengths = diagonal_of(np, _triangle(products, n))[:n]
        share = sizes * np.sqrt(lengths / (curves.size + products[-1]))
        larger = np.minimum(1e3 * sizes, 1e-2 * np.maximum(np.abs(start), 1))
        smaller = np.maximum(sizes * _LINEAR / share, _FINEST * np.abs(start))
        better = np.where(share < 100 * EPS, larger, np.where(share > 10 * _LINEAR, smaller, sizes))
        if np.array_equal(better, sizes, equal_nan=True):
            break
        sizes = better
    return products


def _still_needed(curves: Curves, going: np.ndarray) -> np.ndarray:
    """The unfinished curves, with as many others as suit the backend's sizes."""
    size = batch_size(curves.backend, int(going.sum()), len(going))
    return np.argsort(~going, kind="stable")[:size]


def _triangle(products: np.ndarray, n: int) -> list[np.ndarray]:
    starts = [k * (2 * n + 3 - k) // 2 for k in range(n + 1)]
    return [products[start : start + n + 1 - k] for k, start in enumerate(starts)]


def _damped(triangle: list[np.ndarray], damping: np.ndarray, moves: np.ndarray) -> Eliminated:
    rows = [row.copy() for row in triangle]
    for row, added in zip(rows, damping, strict=False):
        row[0] += added
    return eliminate(np, rows, moves)


def _is_sound(newton: Eliminated, lengths: np.ndarray) -> np.ndarray:
    return (np.abs(newton.inverse_diagonal(np)) * lengths).max(axis=0) < 1e10


def _steps(params: np.ndarray, sizes: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Finite differences that stay within the bounds, and that rounding leaves as they are."""
    return (params + np.where(params + sizes > upper, -sizes, sizes)) - params


def _try_step(curves: Curves, state: _State, step: np.ndarray) -> None:
    """Take the step where it helps, and adapt the damping by Nielsen's rule."""
    n, rss = len(step), state.products[-1]
    triangle = _triangle(state.products, n)
    trial = np.minimum(np.maximum(state.params + step, state.lower), state.upper)
    step, promised = trial - state.params, 0.0
    for k, row in enumerate(triangle[:n]):
        across = (row[1:-1] * step[k + 1 :]).sum(axis=0)
        promised = promised + step[k] * (2 * (row[-1] - across) - row[0] * step[k])
    sizes = _difference_sizes(curves, state, trial)
    products = curves.products(trial, _steps(trial, sizes, state.upper))
    helped = (products[-1] < rss) & np.isfinite(products.sum(axis=0))
    gain = (rss - products[-1]) / promised
    eased = np.fmax(_EASING, 1 - (2 * np.clip(gain, 0, 1) - 1) ** 3)
    state.damping = np.maximum(
        state.damping * np.where(helped, eased, state.growth), _LEAST_DAMPING
    )
    state.growth = np.where(helped, 2, 2 * state.growth)
    state.params = np.where(helped, trial, state.params)
    state.products = np.where(helped, products, state.products)
    state.scale = np.maximum(state.scale, diagonal_of(np, _triangle(state.products, n))[:n])


def _difference_sizes(curves: Curves, state: _State, params: np.ndarray) -> np.ndarray:
    n, rss, size = len(params), state.products[-1], np.abs(params)
    squares, scale = curves.size + rss, np.where(state.scale > 0, state.scale, np.inf)
    # A difference must show above the rounding of the model, also where its parameter is near zero.
    felt = np.sqrt(squares / scale)
    # Where a large offset in y makes that rounding coarse, it is traded against the curvature.
    traded = np.maximum(_DIFFERENCE * np.sqrt(felt * size), 1e-3 * np.sqrt(rss / scale))
    least = np.clip(traded, 1e3 * EPS * felt, 1e-2 * _DIFFERENCE * felt)
    linear = _LINEAR * np.sqrt(squares / diagonal_of(np, _triangle(state.products, n))[:n])
    sizes = np.fmin(np.maximum(_DIFFERENCE * size, least), np.maximum(linear, _FINEST * size))
    return np.where(sizes > 0, sizes, _DIFFERENCE)


def _outcome(state: _State, last_step: np.ndarray, converged: np.ndarray) -> np.ndarray:
    """With the errors for a noise of one."""
    n, free = len(last_step), state.lower < state.upper
    triangle = _triangle(state.products, n)
    lengths = diagonal_of(np, triangle)[:n]
    variances = _damped(triangle, _LEAST_DAMPING * lengths, free & (lengths > 0)).inverse_diagonal(
        np
    )
    determined = (variances > 0) & (variances * lengths < _UNDETERMINED)
    errors = np.where(determined, np.sqrt(variances), np.where(free, np.inf, 0))
    params = np.clip(state.params + last_step, state.lower, state.upper)
    return np.vstack(
        [params, errors, state.products[-1], np.where(converged, _CONVERGED, _UNSETTLED)]
    )
