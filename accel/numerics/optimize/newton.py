"""Newton's method and L-BFGS, for a smooth, convex, positive loss of a vector on the host."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from accel.numerics.optimize.driver import Step

NEGLIGIBLE = 1e-13  # a loss can fall for ever, but not by less than this
_MEMORY = 30
_WINDOW = 10  # steps over which the loss must have levelled off
# A step's own forecast of what is left to gain is hopeful, so it must beat `tol` by this factor.
_MARGIN = 1e-3
_SHORT = 1e-2  # a last step this short is taken without another look at the loss
_STALLED = "rounding stalled it at a loss of {:.6g}; raise tol or the penalty, or pass X as float64"


class Point(NamedTuple):
    x: np.ndarray
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray | None = None


class Iterate(NamedTuple):
    position: np.ndarray
    direction: np.ndarray | None = None  # the one proposed at the last point that was evaluated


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
            if (curvature := float(step @ change)) > 0:
                self.pairs.append((step, change, curvature))
        self.solve = self.guess(point, self.steps) or self.solve
        self.last, self.steps = point, self.steps + 1

        move, shares = -point.gradient, []
        for step, change, curvature in reversed(self.pairs):
            shares.append(step @ move / curvature)
            move -= shares[-1] * change
        move = self.solve(move)
        if self.pairs:
            _, change, curvature = self.pairs[-1]
            move *= curvature / (change @ self.solve(change))
        for (step, change, curvature), share in zip(self.pairs, reversed(shares), strict=True):
            move += (share - change @ move / curvature) * step
        return move


def line_search_steps(
    evaluate: Callable[[np.ndarray], Point],
    start: np.ndarray,
    method: Method,
    tol: float,
    noise: float,
) -> Iterator[Step]:
    """Steps to `Iterate`s, until the loss is within about a share `tol` of its minimum.

    `noise` is the relative rounding error of a loss.
    """
    point = evaluate(start)
    losses: list[float] = []
    while True:
        move = method.direction(point)
        gain, allowed = -float(point.gradient @ move) / 2, tol * point.loss + NEGLIGIBLE
        if abs(gain) <= _MARGIN * tol * point.loss + NEGLIGIBLE:
            x = point.x + move if np.abs(move).max() < _SHORT else point.x
            yield Step(Iterate(x, move), [max(point.loss - gain, 0.0)], done=True)
            return
        found = _search(evaluate, point, move, noise * point.loss)
        if found is None:
            failure = None if abs(gain) <= allowed else _STALLED.format(point.loss)
            yield Step(Iterate(point.x, move), [] if losses else [point.loss], True, failure)
            return
        point = found
        losses.append(point.loss)
        window = max(_WINDOW, len(losses) // _WINDOW)  # the slower a run, the more it has left
        done = len(losses) > window and max(losses[-1 - window] - point.loss, gain) <= allowed
        yield Step(Iterate(point.x, move), [point.loss], done)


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
