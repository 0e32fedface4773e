"""The one loop of every iterative fit: its history, its limits, and how it reports failure.

A method is a generator of `Step`s. It knows how to move and when it is done, and nothing else.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from accel._errors import ConvergenceWarning, DivergenceError, warn


class Step(NamedTuple):
    x: Any  # where the method stands, in its own terms
    losses: Sequence[float]  # of each iteration since the last step
    done: bool = False
    failure: str | None = None  # why it is done, yet short of the minimum


class Result(NamedTuple):
    x: Any
    losses: list[float]
    converged: bool
    warning: str | None = None

    def failed(self, why: str) -> "Result":
        return self._replace(converged=False, warning=f"the fit has not converged: {why}")

    def warn(self) -> None:
        """Tell the caller of a failure. A model does this last, since it may know more."""
        if self.warning:
            warn(ConvergenceWarning, self.warning)

    def attributes(self) -> dict[str, Any]:
        return {
            "loss_curve_": self.losses,
            "n_iter_": len(self.losses),
            "converged_": self.converged,
        }


def _still_falling(result: Result) -> str:
    return f"the loss {result.losses[-1]:.6g} has not levelled off"


def minimise(
    steps: Iterable[Step],
    max_iter: int,
    *,
    learning_rate: float | None = None,
    ceiling: float = math.inf,
    callback: Callable[[Result], Any] | None = None,
    shortfall: Callable[[Result], str] = _still_falling,
) -> Result:
    """Take steps until one is done, or `max_iter` losses are in.

    With a `learning_rate`, a loss that is not below `ceiling` is blamed on it. `callback` sees the
    result so far after each step. `shortfall` says how far from done `max_iter` has left it.
    """
    losses: list[float] = []
    for step in steps:
        losses += step.losses
        if learning_rate is not None and not losses[-1] < ceiling:
            raise diverged(learning_rate)
        if callback:
            callback(Result(step.x, losses, step.done and not step.failure))
        if step.done or len(losses) >= max_iter:
            break
    result = Result(step.x, losses, step.done)
    if step.done:
        return result.failed(step.failure) if step.failure else result
    return result._replace(
        warning=f"the fit has not converged after max_iter={max_iter}: {shortfall(result)}; raise "
        "max_iter or tol"
    )


def diverged(learning_rate: float, limit: float | None = None) -> DivergenceError:
    advice = "a smaller one" if limit is None else f"one well below {limit:.3g}"
    return DivergenceError(
        f"gradient descent diverges with learning_rate={learning_rate:g}; use {advice}, "
        "or leave the learning rate to its default"
    )
