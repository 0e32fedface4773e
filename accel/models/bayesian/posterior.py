"""The posterior over a polynomial's weights, and the spread of its predictions."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.models.bayesian.design import Design, decompose
from accel.models.bayesian.evidence import Evidence, Optimum, Precisions
from accel.models.linear.solution import Solution
from accel.numerics.polynomials import Basis, expand
from accel.numerics.regression import EPS, Statistics


@dataclass(frozen=True, eq=False)
class Band:
    """A new target's variance is `noise² * (base + |(basis terms - mean) @ root|²)`.

    With more terms than rows, `root` is what the rows have taught. That square is then taken from
    the prior's, `|(basis terms - mean) * prior|²`.
    """

    basis: Basis
    mean: np.ndarray  # (terms,)
    root: np.ndarray  # (terms, directions)
    base: float  # the noise's share, and the intercept's
    noise: float
    prior: np.ndarray | None = None

    def to_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "basis"}

    @classmethod
    def from_state(cls, state: State, basis: Basis) -> "Band":
        mean, root = state.array("mean", "terms"), state.array("root", "terms _")
        base, noise = state.value("base", float), state.value("noise", float)
        return cls(basis, mean, root, base, noise, state.optional_array("prior", "terms"))

    def std(self, backend: Backend, X: Array) -> Array:
        basis, dtype = self.basis, backend.dtype_of(X)
        out_type = dtype if dtype == "float32" else backend.float64
        centre, mean = basis.centre.astype(backend.float64), self.mean
        if basis.terms.plain:  # with no float64 on offer, keep what the centre lost in rounding
            mean = mean + (basis.centre - centre) / basis.unit
        consts = [centre, basis.unit, mean, self.root, np.array([self.base, self.noise])]
        consts += [] if self.prior is None else [self.prior]
        spec = (basis.terms, basis.scale is not None, out_type)
        known = not np.isnan(self.noise)  # until there are rows enough, NaN is the answer
        row_bytes = 24 * basis.terms.size
        return map_rows(backend, _block_std, spec, X, consts, row_bytes=row_bytes, refuse_nan=known)


def _block_std(backend: Backend, spec: Any, X: Array, *consts: Array) -> Array:
    (terms, scaled, out_type), (centre, scale, mean, root, sizes, *prior) = spec, consts
    Z = expand(backend, terms, X, centre, scale if scaled else None)
    Z -= mean
    reach = Z @ root
    unknown = backend.xp.vecdot(reach, reach)
    if prior:
        Z *= prior[0]
        unknown = backend.xp.maximum(backend.xp.vecdot(Z, Z) - unknown, 0.0)
    variance = sizes[0] + unknown
    return backend.astype(sizes[1] * backend.xp.sqrt(variance), out_type)


class Posterior(NamedTuple):
    solution: Solution
    band: Band
    covariance: np.ndarray  # of the coefficients, in the caller's units
    missed: float  # the sum of squared residuals
    error: float  # relative: what rounding in the Gram matrix could do to the weights


class Hypothesis:
    """One set of terms with its prior, and the precisions that suit them best."""

    def __init__(self, design: Design, on_coef: bool, intercept: bool, given: Precisions) -> None:
        self.design, self.on_coef, self.intercept = design, on_coef, intercept
        self.change = design.raw_terms() if on_coef else design.standardised_terms()
        matrix = design.matrix @ self.change
        if not np.isfinite(np.vdot(matrix, matrix)):
            raise InputError(
                "the powers of X overflow, so no prior can be put on coef_; use "
                "prior='standardized', or divide X by a constant"
            )
        self.left, self.singular, self.right = decompose(matrix, any_units=on_coef)
        self.seen = design.target @ self.left
        freedom, constant = design.weight - intercept, -intercept * np.log(design.weight) / 2
        evidence = Evidence(self.singular, self.seen, design.missed, freedom, constant, given)
        self.optimum: Optimum = evidence.optimum()

    def posterior(self, stats: Statistics) -> Posterior:
        design, basis, ratio = self.design, self.design.basis, self.optimum.ratio
        width, noise = 1 / np.hypot(self.singular, np.sqrt(ratio)), self.optimum.noise**-0.5
        along = (self.seen * (self.singular * width))[:, None]
        root = self._axes() * width
        moved = self.right * width if self.on_coef else basis.to_caller(root)
        weights, coef = root @ along, moved @ along
        offset = stats.target_centre + (stats.target_mean - design.mean @ weights)
        spread = np.sqrt(stats.target_squares / stats.weight)
        solution = replace(Solution.of(basis, weights, offset * self.intercept, spread), coef=coef)
        band = Band(basis, design.mean, root, float(1 + self.intercept / design.weight), noise)
        missed = design.missed + np.sum((self.seen * (ratio * width**2)) ** 2)
        error = EPS * np.sum(design.matrix**2, axis=0) @ np.vecdot(root, root)
        moved = moved * noise
        return Posterior(solution, band, moved @ moved.T, float(missed), float(error))

    def _axes(self) -> np.ndarray:
        """The posterior's principal axes, as weights of the basis."""
        design = self.design
        axes = self.change @ self.right
        if not self.on_coef or design.basis.terms.plain:
            return axes
        # Raw powers of an input far from zero cancel in that product. The same axes follow from
        # what the design makes of them, wherever the design is the better conditioned.
        inverse = np.linalg.pinv(design.matrix, rtol=1e-10)
        wanted = self.left * self.singular
        if np.linalg.matrix_rank(design.matrix, rtol=1e-10) == len(axes):
            return inverse @ wanted
        for _ in range(2):
            axes += inverse @ (wanted - design.matrix @ axes)
        return axes
