"""A fitted trend plus sinusoids: what predicts, and its text."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.estimator.base import map_rows
from accel.models.linear.equation import allowed_shift, polynomial_parts, rounded, signed_sum
from accel.models.linear.solution import Solution
from accel.numerics.scaling import Scaling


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
        curve = _Curve(
            Scaling(trend.basis.centre).astype(backend.float64),
            trend.basis.unit,
            np.concatenate([trend.offset, trend.weights[:, 0]]),
            math.tau / self.periods,
            self.phases,
            self.amplitudes,
        )
        row_bytes = 24 * (1 + len(self.periods))
        return map_rows(backend, _curve, out_type, X, curve, row_bytes=row_bytes)

    def text(self, precision: int, name: str) -> str:
        """`10.5 + 3.1 sin(2π(x)/12 + 1.4)`."""
        trend = self.trend
        parts = polynomial_parts(trend, None, precision, [name])
        shift = allowed_shift(precision, float(trend.spread[0] or abs(trend.intercept[0])))
        max_abs = float(abs(trend.basis.centre[0]) + trend.basis.unit[0])
        waves = (self.periods, self.amplitudes, self.phases_at_zero())
        for period, amplitude, phase in zip(*(x.tolist() for x in waves), strict=True):
            phase_tolerance = min(shift / amplitude, 0.1) if amplitude else 0.1
            # An error in the period moves the phase once for every cycle since x = 0.
            slack = phase_tolerance / math.tau * period * min(period / max_abs, 1)
            angle = f"2π({name})/{rounded(period, precision, slack)}"
            if (start := rounded(phase, precision, phase_tolerance)) != "0":
                angle = signed_sum([(angle, ""), (start, "")])
            parts.append((rounded(amplitude, precision, shift), f" sin({angle})"))
        return signed_sum(parts)


class _Curve(NamedTuple):
    centring: Scaling
    trend_scale: Array
    polynomial: Array  # from the constant up
    rates: Array  # radians in a unit of x
    phases: Array
    amplitudes: Array


def _curve(backend: Backend, out_type: np.dtype, X: Array, curve: _Curve) -> Array:
    x = curve.centring.apply(backend, X)[:, 0]
    z, trend = x / curve.trend_scale, curve.polynomial[-1]
    for k in range(curve.polynomial.shape[0] - 2, -1, -1):
        trend = trend * z + curve.polynomial[k]
    waves = curve.amplitudes @ backend.xp.sin(curve.rates[:, None] * x + curve.phases[:, None])
    return backend.astype(trend + waves, out_type)[:, None]
