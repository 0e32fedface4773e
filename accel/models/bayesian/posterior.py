"""The posterior over a polynomial's weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from accel._errors import InputError
from accel.models.bayesian.design import ReducedDesign, decompose
from accel.models.bayesian.evidence import Evidence, Observations, Optimum, Precisions
from accel.models.linear.solution import Solution
from accel.models.linear.spread import Spread
from accel.numerics.rank import EPS
from accel.numerics.regression import Statistics


class Posterior(NamedTuple):
    solution: Solution
    band: Spread
    covariance: np.ndarray  # of the coefficients, in the caller's units
    rss: float  # the sum of squared residuals
    error: float  # relative: what rounding in the Gram matrix could do to the weights


class Hypothesis:
    """One set of terms with its prior, and the precisions that suit them best."""

    def __init__(
        self,
        design: ReducedDesign,
        on_coef: bool,
        intercept: bool,
        given: Precisions,
        observations: Observations,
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
        dof, constant = observations.dof_and_constant(intercept, design.weight)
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
        band = Spread(basis, design.mean, root, self.intercept / design.weight, np.array([noise]))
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
