"""A least-squares periodogram of unevenly spaced points, at all frequencies at once.

Each point is spread over a few cells of an even grid by a B-spline; the FFT of the grid, divided
by the spline's own transform, gives the sums of `value * exp(-2πi f x)`. The cost is that of the
points plus that of the frequencies, and not their product.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend

_ORDER = 6  # cells under the spline: sums are then right to 0.14% at the top frequency
_CELLS_PER_CYCLE = 4  # of the top frequency
_SMALL_GRID = 1 << 16
# Frequencies whose window is this strong are sampling rates: the points fall in step with them.
_IN_STEP = 0.7


class Grid(NamedTuple):
    """Frequency `k` of the periodogram is `k / fineness` cycles over the span of the points."""

    size: int
    fineness: int

    @classmethod
    def up_to(cls, cycles: float) -> "Grid":
        cells = max(_CELLS_PER_CYCLE * (cycles + 1), 64)
        fineness = 8 if 8 * cells <= _SMALL_GRID else 3
        # Few sizes, so that little is compiled, and all of them quick to transform.
        cells = min(k << max(0, math.ceil(math.log2(cells / k))) for k in (4, 5, 6))
        return cls(cells * fineness, fineness)

    @property
    def cells(self) -> int:
        return self.size // self.fineness

    @property
    def frequencies(self) -> int:
        return self.size // _CELLS_PER_CYCLE


class Periodogram:
    """For `t` in [-1/2, 1/2], and weights `w` that add up to 1."""

    def __init__(self, backend: Backend, t: Array, w: Array, cycles: float) -> None:
        self.backend, self.grid = backend, Grid.up_to(cycles)
        self.t, self.w = backend.asarray(t), backend.asarray(w)
        self.form, self.window = backend.jit(_quadratic_form, self.grid)(self.t, self.w)

    def sampling_limit(self, start: float) -> float:
        """Half the lowest sampling rate from `2 * start` on. Past it, peaks are aliases."""
        first = int(start * self.grid.fineness)
        window = self.backend.to_numpy(self.window)[first:]
        strong = np.flatnonzero(window > _IN_STEP)
        if not len(strong):
            return math.inf
        top = strong[0] + np.argmax(window[strong[0] : strong[0] + self.grid.fineness])
        return (first + top) / self.grid.fineness

    def peaks(self, residual: Array, low: float, high: float, most: int) -> list[float]:
        """The frequencies that would explain most of a residual whose weighted mean is zero."""
        backend, fineness = self.backend, self.grid.fineness
        values = self.w * backend.asarray(residual)
        gain = backend.jit(_gain, self.grid)(self.t, values, *self.form)
        first, last = math.ceil(low * fineness), math.floor(high * fineness)
        if last < first:
            return [(low + high) / 2]
        gain = np.pad(backend.to_numpy(gain)[first : last + 1], 1)
        # The grid can miss a tenth of a peak, and refitting the other components can add more.
        k = 1 + np.flatnonzero(gain[1:-1] >= 0.6 * gain.max())
        k = k[(gain[k] >= gain[k - 1]) & (gain[k] >= gain[k + 1])]
        slope, curvature = gain[k + 1] - gain[k - 1], 2 * gain[k] - gain[k + 1] - gain[k - 1]
        shift = slope / np.where(curvature > 0, 2 * curvature, np.inf)
        best = np.argsort(-(gain[k] + shift * slope / 4), kind="stable")[:most]
        return np.clip((first + k - 1 + shift)[best] / fineness, low, high).tolist() or [low]


@cache
def _spline() -> np.ndarray:
    """Row j: the share of a point's j-th cell, as a polynomial in its place within the first."""
    pieces = np.zeros((_ORDER, _ORDER))
    for j, power, i in np.ndindex(_ORDER, _ORDER, _ORDER):
        knot = _ORDER - 1 - j - i
        if knot >= 0:
            sign = (-1) ** i * math.comb(_ORDER, i)
            pieces[j, power] += sign * math.comb(_ORDER - 1, power) * knot ** (_ORDER - 1 - power)
    return pieces / math.factorial(_ORDER - 1)


def _places(backend: Backend, grid: Grid, t: Array) -> Array:
    """In cells from the first point. Rounding can leave `t` a little outside its range."""
    return (t - backend.xp.min(t)) * grid.cells


def _sums(backend: Backend, grid: Grid, place: Array, values: Array, cells: int) -> Array:
    """Sums of `values * exp(-2πi k place / size)`, for places in `[0, cells)`.

    They come out delayed by the spline's half width, which is the same for every point.
    """
    xp = backend.xp
    cell = backend.astype(place, "int32")
    within = place - backend.astype(cell, "float64")
    spread = backend.full((cells + _ORDER - 1,), 0, "float64")
    for j, piece in enumerate(_spline().tolist()):
        share = piece[-1] * within
        for factor in piece[-2:0:-1]:
            share += factor
            share *= within
        share += piece[0]
        spread = backend.scatter("add", spread, cell + j, share * values)
    return xp.fft.rfft(spread, n=grid.size)[: grid.frequencies]


def _damping(backend: Backend, grid: Grid) -> tuple[Array, Array]:
    """The spline's transform at each frequency, and a bound on the error that folds back there."""
    share = backend.arange(grid.frequencies, "float64") / grid.size
    square = (math.pi * share) ** 2  # under 0.62, so that a short series gives six digits
    sinc, folded = 1 - square * (1 / 6 - square * (1 / 120 - square / 5040)), share / (1 - share)
    sinc, folded = sinc * sinc, folded * folded
    return sinc * sinc * sinc, folded * folded * folded


def _quadratic_form(backend: Backend, grid: Grid, t: Array, w: Array) -> tuple[tuple, Array]:
    """The inverse covariance of each frequency's cosine and sine; and the window at twice it."""
    xp, delay = backend.xp, _ORDER // 2 - 1
    damping, error = _damping(backend, grid)
    place = _places(backend, grid, t)
    once = _sums(backend, grid, place, w, grid.cells + 1) / damping
    twice = _sums(backend, grid, 2 * place + delay, w, 2 * grid.cells + delay + 1) / damping
    # Where the cosine or the sine is all but constant on the points, errors must not pass for it.
    total = 1 + 1e-10 + 4 * error - xp.real(once * xp.conj(once))
    skew = twice - once * once
    determinant = total * total - xp.real(skew * xp.conj(skew))
    scale = 2 / (xp.where(determinant > 0, determinant, math.inf) * damping * damping)
    return (total * scale, xp.conj(skew) * scale), xp.abs(twice)


def _gain(backend: Backend, grid: Grid, t: Array, values: Array, total: Array, skew: Array) -> Any:
    """What a sinusoid and a constant take off the mean squared residual, at each frequency."""
    xp = backend.xp
    sums = _sums(backend, grid, _places(backend, grid, t), values, grid.cells + 1)
    square = sums * sums
    return total * xp.abs(square) - xp.real(skew * square)
