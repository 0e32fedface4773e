"""The posterior over a polynomial's weights, and the spread of its predictions."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.models.bayesian.design import ReducedDesign, decompose
from accel.models.bayesian.evidence import Evidence, Optimum, Precisions
from accel.models.linear.solution import Solution
from accel.numerics.basis import Basis
from accel.numerics.polynomials import Terms, expand
from accel.numerics.rank import EPS
from accel.numerics.regression import Statistics
from accel.numerics.scaling import Scaling


@dataclass(frozen=True, eq=False)
class PredictiveSpread:
    """A new target's variance is `noise² * (base + |(basis terms - mean) @ root|²)`.

    With more terms than rows, `root` is a downdate: that square is then taken from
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
    def from_state(cls, state: State, basis: Basis) -> "PredictiveSpread":
        mean, root = state.array("mean", "terms"), state.array("root", "terms _")
        base, noise = state.value("base", float), state.value("noise", float)
        return cls(basis, mean, root, base, noise, state.optional_array("prior", "terms"))

    def std(self, backend: Backend, X: Array) -> Array:
        basis, dtype = self.basis, backend.dtype_of(X)
        out_type = dtype if dtype == "float32" else backend.float64
        scaling = basis.scaling.astype(backend.float64)
        consts = _Consts(scaling, self.mean, self.root, self.base, self.noise, self.prior)
        known = not np.isnan(self.noise)  # until there are rows enough, NaN is the answer
        spec, row_bytes = (basis.terms, out_type), 24 * basis.terms.size
        return map_rows(backend, _block_std, spec, X, consts, row_bytes=row_bytes, refuse_nan=known)


class _Consts(NamedTuple):
    scaling: Scaling
    mean: Array
    root: Array
    base: Array
    noise: Array
    prior: Array | None


def _block_std(backend: Backend, spec: tuple[Terms, np.dtype], X: Array, consts: _Consts) -> Array:
    xp, (terms, out_type) = backend.xp, spec
    Z = expand(backend, terms, X, consts.scaling)
    Z -= consts.mean
    projected = Z @ consts.root
    unknown = xp.vecdot(projected, projected)
    if consts.prior is not None:
        Z *= consts.prior
        unknown = xp.maximum(xp.vecdot(Z, Z) - unknown, 0.0)
    return backend.astype(consts.noise * xp.sqrt(consts.base + unknown), out_type)


class Posterior(NamedTuple):
    solution: Solution
    band: PredictiveSpread
    covariance: np.ndarray  # of the coefficients, in the caller's units
    rss: float  # the sum of squared residuals
    error: float  # relative: what rounding in the Gram matrix could do to the weights


class Hypothesis:
    """One set of terms with its prior, and the precisions that suit them best."""

    def __init__(
        self, design: ReducedDesign, on_coef: bool, intercept: bool, given: Precisions
    ) -> None:
        self.design, self.on_coef, self.intercept = design, on_coef, intercept
        self.change = design.raw_terms() if on_coef else design.standardised_terms()
        matrix = design.matrix @ self.change
        if not np.isfinite(np.vdot(matrix, matrix)):
            raise InputError(
                "the powers of X overflow, so no prior can be put on coef_; use "
                "prior='standardized', or divide X by a constant"
            )
        self.left, self.singular, self.right = decompose(matrix, any_units=on_coef)
        self.projected_target = design.target @ self.left
        dof, constant = design.weight - intercept, -intercept * np.log(design.weight) / 2
        evidence = Evidence(self.singular, self.projected_target, design.rss, dof, constant, given)
        self.optimum: Optimum = evidence.optimum()

    def posterior(self, stats: Statistics) -> Posterior:
        design, basis, ratio = self.design, self.design.basis, self.optimum.ratio
        width, noise = 1 / np.hypot(self.singular, np.sqrt(ratio)), self.optimum.noise**-0.5
        along = (self.projected_target * (self.singular * width))[:, None]
        root = self._axes() * width
        moved = self.right * width if self.on_coef else basis.to_caller(root)
        weights, coef = root @ along, moved @ along
        solution = Solution.through_means(
            basis, weights, design.mean, stats.targets, self.intercept
        )
        solution = replace(solution, coef=coef)
        band = PredictiveSpread(
            basis, design.mean, root, float(1 + self.intercept / design.weight), noise
        )
        rss = design.rss + np.sum((self.projected_target * (ratio * width**2)) ** 2)
        error = EPS * np.sum(design.matrix**2, axis=0) @ np.vecdot(root, root)
        moved = moved * noise
        return Posterior(solution, band, moved @ moved.T, float(rss), float(error))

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
