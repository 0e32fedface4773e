"""Which frequencies the spacing of the points can tell apart, in cycles over their span."""

import math
from typing import NamedTuple

import numpy as np

from accel._errors import AccuracyWarning, InputError, warn

_LONGEST = 10  # spans, for a period with no trend beside it
_MAX_CYCLES = 1 << 20  # or one for each point, if that is more
# Uneven points can show a period far below their typical gap. That is sought while it is cheap.
_BEYOND = 4
_CHEAP = 1 << 14
_REPLICATES = 8
_OFF_LATTICE = 0.01  # of a step
# Just below the Nyquist frequency a wave of huge amplitude can mimic an alternating slope.
NYQUIST_MARGIN = 0.02


class FrequencyBand(NamedTuple):
    low: float
    high: float
    nyquist: float  # infinite unless the points lie on an even lattice
    aliases_from: float  # where to begin looking for aliases of points that are nearly even

    @classmethod
    def of(
        cls, x: np.ndarray, degree: int, shortest: float | None, longest: float | None
    ) -> "FrequencyBand":
        """For sorted, distinct `x`, the degree of the trend and the bounds given on the period."""
        span, most = float(x[-1] - x[0]), max(_MAX_CYCLES, len(x))
        x = _without_replicates(x)
        gaps = np.diff(x)
        step, typical = _lattice_step(x, gaps), span / float(np.median(gaps)) / 2
        nyquist = span / step / 2 if step else math.inf
        low = (1 + degree) / _LONGEST if longest is None else span / longest
        if shortest is not None:
            high = span / shortest
            low = min(low, high / 2) if longest is None else low
        elif nyquist <= max(_CHEAP, min(_BEYOND * typical, most)):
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
            raise InputError(
                f"max_period is {longest!r}, but the spacing of X shows only periods above "
                f"{span / high:.6g}; raise it, or give min_period too"
            )
        # On a lattice, the band from one multiple of the Nyquist frequency to the next holds an
        # alias of every frequency. Below the first, these are the lowest.
        if nyquist < math.inf:
            high = min(high, nyquist * (1 if low < nyquist else math.ceil(low / nyquist) + 1))
        if high > most:
            raise InputError(
                f"min_period is {shortest!r}, which makes {high:.3g} cycles over the span of X; "
                f"the limit is {most:,}. Use {span / most:.3g} or more, or give periods"
            )
        if high == nyquist:
            high = max(high - NYQUIST_MARGIN, (low + high) / 2)
        watch = shortest is None and nyquist == math.inf
        return cls(low, high, nyquist, max(0.9 * typical, 2 * low) if watch else math.inf)


def _without_replicates(x: np.ndarray) -> np.ndarray:
    """One point of each few that all but coincide: their tiny gaps are no sampling rate."""
    stride = min(_REPLICATES, max(len(x) // 3, 1))
    near = max(0.05 * np.median(x[stride:] - x[:-stride]) / stride, 1e-10 * (x[-1] - x[0]))
    return x[np.r_[True, np.diff(x) > near]]


def _lattice_step(x: np.ndarray, gaps: np.ndarray) -> float:
    """The step of an even lattice that holds every point, or 0 if there is none."""
    # Rounding in `x` makes the least gap too small, and a long gap would multiply that error.
    steps = np.cumsum(np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean()))
    step = (x[-1] - x[0]) / steps[-1]
    return float(step) if np.abs((x[1:] - x[0]) / step - steps).max() < _OFF_LATTICE else 0
