"""Finding the frequencies: one at a time from the periodogram, each time refined all together."""

import math

import numpy as np

from accel.backends import Array
from accel.core.options import generator
from accel.models.sinusoidal.band import NYQUIST_MARGIN, FrequencyBand
from accel.models.sinusoidal.periodogram import Periodogram
from accel.models.sinusoidal.refine import MERGED, Fit, Points, forecast_loss

_PEAKS = 5
_FEW_POINTS = 4096  # long shots are tried on this many
_ROUNDS = 3
_ALIASES = 10  # bands, each as wide as the first, that are searched on nearly even points
_CHEAP_ALIASES = 1 << 16  # cycles
_SIGNIFICANT = 14  # twice the log of the likelihood ratio that an alias needs: about 1,000 to 1
_BETTER = 1 - 1e-7  # a loss must fall below this share of another to count as lower


class Finder:
    """The first frequencies are `fixed`; the others are sought within `band`."""

    def __init__(
        self, points: Points, fixed: np.ndarray, band: FrequencyBand, max_iter: int
    ) -> None:
        self.points, self.fixed, self.max_iter = points, fixed, max_iter
        self.periodogram = Periodogram(points.backend, points.t, points.w, band.high)
        self.aliases: Periodogram | None = None
        self.top = band.high  # of the aliases that are tried
        if band.aliases_from < band.high:
            limit = self.periodogram.sampling_limit(band.aliases_from)
            if limit < band.high:
                self.aliases = self.periodogram
                if band.high < _ALIASES * limit <= _CHEAP_ALIASES:
                    self.top = _ALIASES * limit
                    self.aliases = Periodogram(points.backend, points.t, points.w, self.top)
                band = band._replace(high=limit)
        self.band, self.few, count = band, points, points.t.shape[0]
        if count > _FEW_POINTS:  # drawn at random, for every k-th point would have aliases
            self.few = points.some(generator(0).choice(count, _FEW_POINTS, replace=False))

    def find(self, fit: Fit, count: int) -> Fit:
        """Add `count` frequencies to the fit of the fixed ones."""
        for _ in range(count):
            fit = self._with_one_more(fit)
        if count > 1:
            fit = self._reconsidered(fit)
        # A frequency pressed against the margin below the Nyquist frequency is that frequency.
        at_top = fit.cycles == self.band.nyquist - NYQUIST_MARGIN
        if at_top.any():
            fit = self.points.solve(np.where(at_top, self.band.nyquist, fit.cycles))
            fit = self._refined(self.points, fit, held=at_top)
        return fit

    def _reconsidered(self, fit: Fit) -> Fit:
        """Drop each frequency in turn and search again: the first were chosen among the others'
        side lobes. Many points leave no such doubt, unless the search went badly."""
        if self.few is not self.points and fit.converged:
            return fit
        for _ in range(_ROUNDS):
            before = fit
            for cycles in before.cycles[len(self.fixed) :]:
                if fit.loss <= fit.rounding:
                    return fit
                dropped = len(self.fixed) + np.abs(fit.cycles[len(self.fixed) :] - cycles).argmin()
                rest = self.points.solve(np.delete(fit.cycles, dropped))
                other = self._with_one_more(rest, known=fit.cycles[dropped])
                fit = other if other.loss < _BETTER * fit.loss else fit
            if fit is before:
                break
        return fit

    def _with_one_more(self, fit: Fit, known: float = np.inf) -> Fit:
        """The best of several starts. `known` is one that has been tried."""
        points, band = self.points, self.band
        residual = points.residual(fit)
        peaks = self.periodogram.peaks(residual, band.low, band.high, _PEAKS)
        starts = [np.append(fit.cycles, peak) for peak in peaks]
        if points is not self.few:  # the weaker peaks are too dear to refine on so many
            starts = starts[:2]
        shot = self._long_shot(fit, starts[0])
        starts = [start for start in starts if abs(start[-1] - known) > 0.25] or starts[:1]
        fits = [self._refined(points, points.solve(start)) for start in starts + shot]
        # Of equally good fits, such as aliases, the slowest is taken.
        least = min(each.loss for each in fits)
        equal = [each for each in fits if _BETTER * each.loss <= least + each.rounding]
        best = min(equal, key=lambda each: (not each.converged, each.cycles.sum()))
        return self._better_alias(fit, residual, best) or best

    def _better_alias(self, fit: Fit, residual: Array, rival: Fit) -> Fit | None:
        """Points that are only nearly even can tell a fast wave from its slow alias. It is taken
        if it fits so much better than `rival` that noise cannot be the cause."""
        if self.aliases is None:
            return None
        points = self.points
        dof = max(points.t.shape[0] - len(rival.linear) - len(rival.cycles), 1)
        needed = rival.loss * math.exp(-_SIGNIFICANT / dof) - rival.rounding
        peaks = self.aliases.peaks(residual, self.band.high, self.top, _ALIASES)
        starts = [points.solve(np.append(fit.cycles, peak)) for peak in peaks]
        best = self._refined(points, min(starts, key=forecast_loss))
        return best if best.loss < needed else None

    def _long_shot(self, fit: Fit, rival: np.ndarray) -> list[np.ndarray]:
        """The best start among those that the periodogram underrates, for the fit so far has
        absorbed most of them: a slow wave beside the trend, or one beside another wave."""
        points, band, degree = self.few, self.band, self.points.degree
        slow = np.arange(0.25, 1.3 + degree / 2, 0.25) if degree else np.zeros(0)
        # A hidden wave is most likely by the residual's peak, or in the shadow of a strong one.
        near, strong = np.abs(fit.cycles - rival[-1]).argsort(), np.hypot(*fit.waves).argsort()
        hosts = fit.cycles[np.r_[near[:2], strong[-2:]]]
        beside = [hosts + gap for gap in (-0.75, -0.3, 0.3, 0.75)]
        starts = [
            np.append(fit.cycles, cycles)
            for cycles in np.unique(np.clip(np.concatenate([slow, *beside]), band.low, band.high))
            if np.abs(fit.cycles - cycles).min(initial=1) > 10 * MERGED
        ]
        if not starts:
            return []
        best = min(map(points.solve, starts), key=lambda each: each.loss)
        if points is self.points:
            return [best.cycles]
        best, other = (self._refined(points, each) for each in (best, points.solve(rival)))
        return [best.cycles] if best.loss < _BETTER * other.loss else []

    def _refined(self, points: Points, fit: Fit, held: np.ndarray | bool = False) -> Fit:
        held = held | (np.arange(len(fit.cycles)) < len(self.fixed))
        top = np.where(fit.cycles > self.band.high, self.top, self.band.high)
        low, high = (np.where(held, fit.cycles, x) for x in (self.band.low, top))
        return points.refine(fit, low, high, self.max_iter)
