"""Which frequencies the spacing of the points can tell apart, in cycles over their span."""

import math
from typing import NamedTuple

import numpy as np

from accel.models._errors import AccuracyWarning, warn

_LONGEST = 10  # spans, for a period with no trend beside it
_MOST_CYCLES = 1 << 20  # or one for each point, if that is more
# Uneven points can show a period far below their typical gap. That is sought while it is cheap.
_BEYOND = 4
_CHEAP = 1 << 14
_OFF_LATTICE = 0.01  # of a step
# Just below the Nyquist frequency a wave of huge amplitude can mimic an alternating slope.
NYQUIST_MARGIN = 0.02


class Band(NamedTuple):
    low: float
    high: float
    nyquist: float  # infinite unless the points lie on an even lattice
    aliases_from: float  # where to begin looking for aliases of points that are nearly even

    @classmethod
    def of(
        cls, x: np.ndarray, degree: int, shortest: float | None, longest: float | None
    ) -> "Band":
        """For sorted, distinct `x`, the degree of the trend and the bounds given on the period."""
        span, gaps = float(x[-1] - x[0]), np.diff(x)
        nyquist, typical = _lattice_steps(x, gaps) / 2, span / float(np.median(gaps)) / 2
        most = max(_MOST_CYCLES, len(x))
        low = (1 + degree) / _LONGEST if longest is None else span / longest
        if shortest is not None:
            high = span / shortest
            low = min(low, high / 2) if longest is None else low
        elif nyquist <= max(_CHEAP, _BEYOND * typical):
            high = nyquist
        else:
            high = max(typical, min(_BEYOND * typical, _CHEAP))
        if shortest is None and high > most:
            high = most
            warn(
                AccuracyWarning,
                f"X has gaps so long that periods below {span / most:.6g} were not searched, "
                "though its points lie closer; fit each stretch alone, or give periods",
            )
        if not low < high:
            raise ValueError(
                f"max_period is {longest!r}, but the spacing of X shows only periods above "
                f"{span / high:.6g}; raise it, or give min_period too"
            )
        # On a lattice, the band from one multiple of the Nyquist frequency to the next holds an
        # alias of every frequency. Below the first, these are the lowest.
        if nyquist < math.inf:
            high = min(high, nyquist * (1 if low < nyquist else math.ceil(low / nyquist) + 1))
        if high > most:
            raise ValueError(
                f"min_period is {shortest!r}, which makes {high:.3g} cycles over the span of X; "
                f"the limit is {most:,}. Use {span / most:.3g} or more, or give periods"
            )
        if high == nyquist:
            high = max(high - NYQUIST_MARGIN, (low + high) / 2)
        watch = shortest is None and nyquist == math.inf
        return cls(low, high, nyquist, max(0.9 * typical, 2 * low) if watch else math.inf)


def _lattice_steps(x: np.ndarray, gaps: np.ndarray) -> float:
    """The steps from first to last of an even lattice that holds every point, else infinity."""
    span, least = x[-1] - x[0], gaps.min()
    if span > least * 1e9:
        return math.inf
    # Rounding in `x` makes the least gap too small, and a long gap would multiply that error.
    counts = np.rint(gaps / gaps[gaps < 1.5 * least].mean())
    steps = np.cumsum(counts)
    off = (x[1:] - x[0]) / span * steps[-1] - steps
    return float(steps[-1]) if np.abs(off).max() < _OFF_LATTICE else math.inf
