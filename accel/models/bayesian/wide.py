"""Bayesian regression with more inputs than rows, solved in the space of the rows."""

import numpy as np

from accel.models.bayesian.evidence import Evidence, Observations, Optimum, Precisions
from accel.models.bayesian.posterior import Posterior
from accel.models.linear.solution import Solution
from accel.models.linear.spread import Spread
from accel.models.linear.wide import CentredRows
from accel.numerics.rank import EPS

_MIN_EIGENVALUE_SHARE = (
    1e-8  # the smallest share of the largest eigenvalue that inner products give accurately
)


def wide_posterior(
    data: CentredRows, on_coef: bool, given: Precisions, observations: Observations
) -> tuple[Posterior, Optimum] | None:
    """None if the rows are too ill-conditioned for this route."""
    Z, y, weight, intercept = data.Z, data.Y[:, 0], data.weight, data.centred
    spread, varies = np.sqrt(data.inputs.variance), data.varies()
    if not varies.any() or (
        on_coef and spread[varies].min() ** 2 < _MIN_EIGENVALUE_SHARE * spread.max() ** 2
    ):
        return None
    change = np.ones(len(spread)) if on_coef else varies / np.where(varies, spread, 1)
    Z = Z * change
    values, left = np.linalg.eigh(data.inner_products(Z))
    real = values > len(Z) * EPS * values[-1]
    if values[real][0] < _MIN_EIGENVALUE_SHARE * values[-1]:
        return None
    singular, projected_target = np.sqrt(values[real]), y @ left[:, real]
    level = weight * float(data.targets.mean[0]) ** 2
    rounding = (4 * EPS) ** 2 * (y @ y + level) or weight * EPS**2
    rss = max(float(np.sum((y @ left[:, ~real]) ** 2)), rounding)
    dof, constant = observations.dof_and_constant(intercept, weight)
    optimum = Evidence(singular, projected_target, rss, dof, constant, given).optimum()

    # The posterior is the prior, less a downdate along the rows' own directions.
    ratio, noise = optimum.ratio, optimum.noise**-0.5
    width = 1 / np.hypot(singular, np.sqrt(ratio))
    downdate = change[:, None] * (Z.T @ (left[:, real] * width))
    coef = downdate @ (projected_target * width)[:, None]
    scaled = downdate * (noise / np.sqrt(ratio))
    covariance = scaled @ scaled.T
    np.negative(covariance, out=covariance)
    covariance.flat[:: len(coef) + 1] += (change * noise) ** 2 / ratio
    solution: Solution = data.solution(coef)
    root, base, scale = np.sqrt(1 / ratio), intercept / weight, np.array([noise])
    band = Spread(solution.basis, data.offset, downdate * root, base, scale, prior=change * root)
    rss += float(np.sum((projected_target * (ratio * width**2)) ** 2))
    return Posterior(solution, band, covariance, rss, 0.0), optimum
