"""A fitted trend plus sinusoids: what predicts, and its text."""

import math
from dataclasses import dataclass

import numpy as np

from accel.backends import Array, Backend
from accel.estimator.base import map_rows
from accel.models.linear.equation import allowed_shift, polynomial_parts, rounded, signed_sum
from accel.models.linear.solution import Solution


@dataclass(frozen=True, eq=False)
class Waves:
    """`trend + amplitudes @ sin(2π (x - centre) / periods + phases)`, about the trend's centre."""

    trend: Solution
    periods: np.ndarray
    amplitudes: np.ndarray
    phases: np.ndarray

    def phases_at_zero(self) -> np.ndarray:
        """In [-π, π). The remainder is exact, however many cycles lie before the centre."""
        before = np.fmod(self.trend.basis.centre, self.periods) / self.periods
        return (self.phases - math.tau * before + math.pi) % math.tau - math.pi

    def predict(self, backend: Backend, X: Array) -> Array:
        trend, dtype = self.trend, backend.dtype_of(X)
        out_type = dtype if dtype == "float32" else backend.float64
        # With no float64 on offer, the centre goes in two parts so that none of it is lost.
        centre = trend.basis.centre.astype(backend.float64)
        place = np.concatenate([centre, trend.basis.centre - centre, trend.basis.unit])
        polynomial = np.concatenate([trend.offset, trend.weights[:, 0]])
        consts = [place, polynomial, math.tau / self.periods, self.phases, self.amplitudes]
        row_bytes = 24 * (1 + len(self.periods))
        return map_rows(backend, _curve, out_type, X, consts, row_bytes=row_bytes)

    def text(self, precision: int, name: str) -> str:
        """`10.5 + 3.1 sin(2π(x)/12 + 1.4)`."""
        trend = self.trend
        parts = polynomial_parts(trend, None, precision, [name])
        shift = allowed_shift(precision, float(trend.spread[0] or abs(trend.intercept[0])))
        reach = float(abs(trend.basis.centre[0]) + trend.basis.unit[0])
        waves = (self.periods, self.amplitudes, self.phases_at_zero())
        for period, amplitude, phase in zip(*(x.tolist() for x in waves), strict=True):
            turn = min(shift / amplitude, 0.1) if amplitude else 0.1  # how far the phase may move
            # An error in the period moves the phase once for every cycle since x = 0.
            slack = turn / math.tau * period * min(period / reach, 1)
            angle = f"2π({name})/{rounded(period, precision, slack)}"
            if (start := rounded(phase, precision, turn)) != "0":
                angle = signed_sum([(angle, ""), (start, "")])
            parts.append((rounded(amplitude, precision, shift), f" sin({angle})"))
        return signed_sum(parts)


def _curve(backend: Backend, out_type: np.dtype, X: Array, *consts: Array) -> Array:
    place, polynomial, rates, phases, amplitudes = consts
    x = backend.shifted(X, place[:1])[:, 0] - place[1]
    z, trend = x / place[2], polynomial[-1]
    for k in range(polynomial.shape[0] - 2, -1, -1):
        trend = trend * z + polynomial[k]
    waves = amplitudes @ backend.xp.sin(rates[:, None] * x + phases[:, None])
    return backend.astype(trend + waves, out_type)
