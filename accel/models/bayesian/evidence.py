"""The evidence for a Gaussian linear model, and the precisions that maximise it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The evidence may have several maxima, so the best is first sought on a grid of this step.
_GRID_STEP = 0.25
# With a ratio this far above every squared singular value, the weights are as good as zero.
_ALL_SHRUNK = 1e12


class Precisions(NamedTuple):
    """Of the prior on each weight, and of the noise. None stands for one that is to be found."""

    prior: float | None
    noise: float | None


class Observations(NamedTuple):
    """What the rows' weights come to in the likelihood."""

    number: float
    log_weight: float  # the sum of the logarithms of their relative precisions

    def dof_and_constant(self, intercept: bool, weight: float) -> tuple[float, float]:
        """See `Evidence`. `weight` is the total."""
        return self.number - intercept, (self.log_weight - intercept * math.log(weight)) / 2


class Optimum(NamedTuple):
    ratio: float  # the prior's precision over the noise's: a ridge penalty
    prior: float
    noise: float
    log_evidence: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """A design, in coordinates where the prior is isotropic, by its singular values."""

    singular: np.ndarray
    projected_target: np.ndarray  # the target along each left singular vector
    rss: float  # what is left of its sum of squares; above zero
    dof: float  # the rows, less one for an intercept
    constant: float  # what the weights, and integrating out the intercept, add to the log evidence
    given: Precisions

    def optimum(self) -> Optimum:
        prior, noise = self.given
        if prior is not None and noise is not None:
            ratio = prior / noise
        elif noise is None and self.dof <= (prior is None):
            # So few rows cannot tell the noise from the weights.
            return Optimum(1.0, prior or math.nan, math.nan, math.nan)
        else:
            ratio = math.exp(self._best_log_ratio())
        value, _, found = (float(x[0]) for x in self._at(np.array([math.log(ratio)])))
        return Optimum(ratio, prior or ratio * found, noise or found, value)

    def _at(self, log_ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log evidence, its slope and the noise precision, at each ratio."""
        ratio, (prior, noise) = np.exp(log_ratio), self.given
        strength = self.singular**2 / ratio[:, None]
        shrunk = 1 / (1 + strength)
        fitted = strength * shrunk
        squares = self.rss + shrunk @ self.projected_target**2
        if noise is not None:
            precision = np.full(len(ratio), noise)
        else:
            precision = self.dof / squares if prior is None else prior / ratio
        value = (
            self.dof * np.log(precision / math.tau)
            - precision * squares
            - np.log1p(strength).sum(axis=1)
        )
        slope = fitted.sum(axis=1) - precision * ((shrunk * fitted) @ self.projected_target**2)
        if noise is None and prior is not None:
            slope += precision * squares - self.dof
        return value / 2 + self.constant, slope / 2, precision

    def _best_log_ratio(self) -> float:
        grid = np.arange(*self._range(), _GRID_STEP)
        values, slopes, _ = self._at(grid)
        # A maximum is where the slope turns down, or an end of the range that it points to.
        turns = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
        found = [self._turning_point(*grid[k : k + 2]) for k in _highest(turns, values)]
        if slopes[0] <= 0:
            found.append(grid[0])
        if slopes[-1] > 0:
            found.append(grid[-1])
        return float(found[np.argmax(self._at(np.array(found))[0])])

    def _turning_point(self, low: float, high: float) -> float:
        """Where the slope crosses zero. Unlike the top of the curve, that is sharp to rounding."""
        for _ in range(5):
            points = np.linspace(low, high, 33)
            slopes = self._at(points)[1]
            k = min(max(int(np.argmax(slopes <= 0)), 1), 32)
            low, high = points[k - 1], points[k]
        drop = slopes[k - 1] - slopes[k]
        return low + (high - low) * (min(max(slopes[k - 1] / drop, 0), 1) if drop > 0 else 0.5)

    def _range(self) -> tuple[float, float]:
        """Bounds on the logarithm of the best ratio."""
        prior, noise = self.given
        total, rows = self.rss + self.projected_target @ self.projected_target, max(self.dof, 1)
        if prior is not None:  # the noise variance lies between these two shares of a row
            return np.log(prior * self.rss / rows) - 10, np.log(prior * total / rows) + 10
        singular = self.singular[self.singular > 0] if self.singular.any() else np.ones(1)
        least = self.rss / rows if noise is None else 1 / noise
        low = 2 * np.log(singular.min()) + min(np.log(least) - np.log(total), 0)
        return low - 10, 2 * np.log(singular.max()) + np.log(_ALL_SHRUNK)


def _highest(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    return places[np.argsort(-values[places], kind="stable")[:3]]
