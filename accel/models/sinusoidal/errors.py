"""The errors of a sinusoidal fit, from its Jacobian, as for any nonlinear least squares."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.models.sinusoidal.refine import Fit, linear_terms
from accel.numerics.scaling import Scaling

_NEGLIGIBLE = 1e-15  # an eigenvalue of the normal matrix, scaled to a diagonal of ones


@dataclass(frozen=True, eq=False)
class Errors:
    """`root @ root.T` is the covariance of the linear weights and then the frequencies, in the
    solver's units. Those of x are `(x - centre) / span`."""

    root: np.ndarray
    cycles: np.ndarray
    waves: np.ndarray  # the weights of the cosines and of the sines
    centre: float
    span: float
    size: float  # the unit of y
    noise: float  # at a weight of 1
    weight: float  # the rows' mean
    dof: int

    @classmethod
    def of(cls, fit: Fit, known: int, dof: int, **units: float) -> "Errors":
        """The first `known` frequencies were given, and have no error."""
        shared, own = fit.jacobian_products
        normal, size = np.block([[fit.gram, shared], [shared.T, own]]), len(fit.linear)
        fitted = np.r_[:size, size + known : len(normal)]
        unit = np.maximum(normal.diagonal()[fitted], 1e-300) ** -0.5
        values, axes = np.linalg.eigh(normal[np.ix_(fitted, fitted)] * unit * unit[:, None])
        root = np.zeros((len(normal), len(fitted)))
        root[fitted] = unit[:, None] * axes / np.sqrt(np.maximum(values, _NEGLIGIBLE))
        root *= math.sqrt(fit.loss / dof) if dof else math.nan
        return cls(root, fit.cycles, fit.waves, dof=dof, **units)

    def of_waves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The standard errors of the periods, the amplitudes, and the phases at x = 0."""
        cos, sin, frequency = self.root[len(self.root) - 3 * len(self.cycles) :].reshape(
            3, len(self.cycles), -1
        )
        (a, b), amplitude = self.waves[..., None], np.hypot(*self.waves)[:, None]
        period = frequency * (self.span / self.cycles**2)[:, None]
        along = np.where(amplitude > 0, (a * cos + b * sin) / amplitude, cos)
        phase = (b * cos - a * sin) / amplitude**2 - math.tau * self.centre / self.span * frequency
        phase = np.where(amplitude > 0, phase, np.inf)
        return tuple(np.linalg.norm(x, axis=1) for x in (period, along * self.size, phase))

    def std(self, backend: Backend, X: Array) -> Array:
        """`(rows, 1)`: the standard error of the curve."""
        dtype, degree = backend.dtype_of(X), len(self.root) - 3 * len(self.cycles) - 1
        spec = degree, dtype if dtype == "float32" else backend.float64
        scaling = Scaling(np.array([self.centre]), np.array([self.span])).astype(backend.float64)
        consts = _Consts(scaling, self.cycles, self.waves, self.root.T * self.size)
        return map_rows(backend, _block_std, spec, X, consts, row_bytes=32 * len(self.root))

    @classmethod
    def from_state(cls, state: State) -> "Errors":
        root, cycles = state.array("root", "_ _"), state.array("cycles", "waves")
        state.require(len(root) > 3 * len(cycles), "root")
        units = {
            key: state.value(key, float) for key in ("centre", "span", "size", "noise", "weight")
        }
        return cls(
            root, cycles, state.array("waves", "2 waves"), **units, dof=state.value("dof", int)
        )


class _Consts(NamedTuple):
    scaling: Scaling
    cycles: Array
    waves: Array
    root: Array


def _block_std(backend: Backend, spec: Any, X: Array, consts: _Consts) -> Array:
    xp, (degree, out_type), count = backend.xp, spec, consts.cycles.shape[0]
    t = consts.scaling.apply(backend, X)[:, 0]
    terms = linear_terms(backend, degree, t, consts.cycles)
    cos, sin = terms[degree + 1 : degree + 1 + count, :], terms[degree + 1 + count :, :]
    slopes = (consts.waves[1, :, None] * cos - consts.waves[0, :, None] * sin) * (math.tau * t)
    projected = consts.root @ xp.concat([terms, slopes], axis=0)
    return backend.astype(xp.sqrt(xp.sum(projected * projected, axis=0)), out_type)[:, None]
