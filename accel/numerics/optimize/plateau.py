"""When a noisy loss has stopped falling."""

import math
from collections.abc import Callable


def _mean(losses: list[float]) -> float:
    return sum(losses) / len(losses)


class Plateau:
    """Reads the loss once in `window` epochs, and counts the readings since it last fell by a share
    `tol`. A loss below `floor` is as good as none."""

    def __init__(
        self,
        window: int,
        tol: float,
        floor: float,
        summary: Callable[[list[float]], float] | None = None,
    ) -> None:
        self.window, self.tol, self.floor = window, tol, floor
        self.summary = summary or _mean
        self.recent: list[float] = []  # the losses since the last reading
        self.best = math.inf
        self.stalled = 0
        self.damping = 1.0  # for the learning rate: it halves at each stalled reading but the first

    def observe(self, loss: float) -> None:
        self.recent.append(loss)
        if len(self.recent) < self.window:
            return
        reading, self.recent = self.summary(self.recent), []
        improved = reading < self.best - self.tol * max(abs(reading), self.floor)
        self.stalled = 0 if improved else self.stalled + 1
        self.best = min(self.best, reading)
        if self.stalled > 1:
            self.damping /= 2
