"""Newton's method and L-BFGS, for a smooth, convex, positive loss of a vector on the host."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

NEGLIGIBLE = 1e-13  # a loss can fall for ever, but not by less than this
_MEMORY = 30
_WINDOW = 10  # steps over which the loss must have levelled off
# A step's own forecast of what is left to gain is hopeful, so it must beat `tol` by this factor.
_MARGIN = 1e-3
_SHORT = 1e-2  # a last step this short is taken without another look at the loss


class Point(NamedTuple):
    x: np.ndarray
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray | None = None


class Minimum(NamedTuple):
    x: np.ndarray
    losses: list[float]  # after each step
    converged: bool
    last_step: np.ndarray | None = None  # the one proposed from the last point that was evaluated


class Method(Protocol):
    def direction(self, point: Point) -> np.ndarray:
        """The step to try from `point`, which is where the last one ended."""


class Newton:
    def direction(self, point: Point) -> np.ndarray:
        assert point.hessian is not None
        damping = np.diag(1e-13 * np.abs(point.hessian.diagonal()) + 1e-30)  # above its rounding
        return -np.linalg.solve(point.hessian + damping, point.gradient)


class LBFGS:
    """`guess(point, steps)` gives a function that applies a rough inverse of the Hessian there, or
    None to keep the last one."""

    def __init__(self, guess: Callable[[Point, int], Callable[[np.ndarray], np.ndarray] | None]):
        self.guess, self.steps = guess, 0
        self.solve: Callable[[np.ndarray], np.ndarray] = np.positive
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self.last: Point | None = None

    def direction(self, point: Point) -> np.ndarray:
        if self.last is not None:
            step, change = point.x - self.last.x, point.gradient - self.last.gradient
            if (bend := float(step @ change)) > 0:
                self.pairs.append((step, change, bend))
        self.solve = self.guess(point, self.steps) or self.solve
        self.last, self.steps = point, self.steps + 1

        move, shares = -point.gradient, []
        for step, change, bend in reversed(self.pairs):
            shares.append(step @ move / bend)
            move -= shares[-1] * change
        move = self.solve(move)
        if self.pairs:
            _, change, bend = self.pairs[-1]
            move *= bend / (change @ self.solve(change))
        for (step, change, bend), share in zip(self.pairs, reversed(shares), strict=True):
            move += (share - change @ move / bend) * step
        return move


def minimise(
    evaluate: Callable[[np.ndarray], Point],
    start: np.ndarray,
    method: Method,
    max_iter: int,
    tol: float,
    noise: float,
) -> Minimum:
    """Step until the loss is within about a share `tol` of its least value.

    `noise` is the relative rounding error of a loss.
    """
    point = evaluate(start)
    losses: list[float] = []
    while len(losses) < max_iter:
        move = method.direction(point)
        gain, enough = -float(point.gradient @ move) / 2, tol * point.loss + NEGLIGIBLE
        if abs(gain) <= _MARGIN * tol * point.loss + NEGLIGIBLE:
            x = point.x + move if np.abs(move).max() < _SHORT else point.x
            return Minimum(x, [*losses, max(point.loss - gain, 0.0)], True, move)
        found = _search(evaluate, point, move, noise * point.loss)
        if found is None:
            return Minimum(point.x, losses or [point.loss], abs(gain) <= enough, move)
        point = found
        losses.append(point.loss)
        window = max(_WINDOW, len(losses) // _WINDOW)  # the slower a run, the more it has left
        if len(losses) > window and max(losses[-1 - window] - point.loss, gain) <= enough:
            return Minimum(point.x, losses, True, move)
    return Minimum(point.x, losses, False)


def _search(
    evaluate: Callable[[np.ndarray], Point], point: Point, move: np.ndarray, slack: float
) -> Point | None:
    """Shorten `move` until it lowers the loss enough, or give up."""
    slope, length = float(point.gradient @ move), 1.0
    for _ in range(40 if slope < 0 else 0):
        trial = evaluate(point.x + length * move)
        if trial.loss <= point.loss + 1e-4 * length * slope + slack:
            return trial
        # To the bottom of the parabola through what is known, within bounds.
        bottom = -slope * length / (2 * (trial.loss - point.loss - slope * length))
        length *= min(bottom, 0.5) if bottom > 0.1 else 0.1
    return None
