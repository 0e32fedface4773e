"""Tails of the t and F distributions.

SciPy has them too, but importing it takes a third as long as a whole `accel fit` of a small table.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

_SETTLED = 1e-15
_MAX_STEPS = 10_000


@np.vectorize(otypes=[float])
def f_tail(f: float, above: float, below: float) -> float:
    """The chance of a larger F, with these degrees of freedom."""
    if not (f >= 0 and above > 0 and below > 0):
        return math.nan
    odds = float(above) * float(f) / float(below)
    if odds in (0, math.inf):
        return float(odds == 0)
    a, b = below / 2, above / 2
    if odds * (a + 1) > b + 1:  # where the continued fraction converges quickly
        return _incomplete_beta(a, b, odds)
    return 1 - _incomplete_beta(b, a, 1 / max(odds, 1e-300))


@np.vectorize(otypes=[float])
def t_tails(t: float, dof: float) -> float:
    """The chance of a t as far from zero to either side. `dof` may be infinite."""
    size = abs(float(t))
    return math.erfc(size / math.sqrt(2)) if dof == math.inf else f_tail.pyfunc(size * size, 1, dof)


@lru_cache
def t_beyond(tails: float, dof: float) -> float:
    """The inverse of `t_tails`, by Newton's method on their logarithms."""
    t = -NormalDist().inv_cdf(tails / 2)
    for _ in range(100 * (dof < math.inf and t > 0)):
        found = float(t_tails.pyfunc(t, dof))
        log_density = -(dof + 1) / 2 * math.log1p(t * t / dof) - _log_beta(dof / 2, 0.5)
        step = math.log(found / tails) * found * math.sqrt(dof) / (2 * t * math.exp(log_density))
        t *= math.exp(step)
        if abs(step) < 1e-9:  # the next would be its square
            break
    return t


def _incomplete_beta(a: float, b: float, odds: float) -> float:
    """The regularised function at `1 / (1 + odds)`, by Lentz's method (DLMF 8.17.22)."""
    x, log_x, log_rest = 1 / (1 + odds), -math.log1p(odds), -math.log1p(1 / odds)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, _MAX_STEPS):
        m = step // 2
        term = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term *= x / ((a + step - 1) * (a + step))
        upper, lower = (1 + term / upper) or 1e-300, 1 / ((1 + term * lower) or 1e-300)
        fraction *= upper * lower
        if step % 2 and abs(upper * lower - 1) < _SETTLED:
            break
    return math.exp(a * log_x + b * log_rest - _log_beta(a, b)) / (a * fraction)


def _log_beta(a: float, b: float) -> float:
    small, large = sorted((a, b))
    if large < 1000:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    # By Stirling's series, since two large logarithms would cancel.
    rise = (large - 0.5) * math.log1p(small / large) + small * (math.log(a + b) - 1)
    return math.lgamma(small) - rise + small / (12 * large * (a + b))
