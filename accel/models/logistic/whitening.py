"""The coordinates in which logistic regression is fitted: inputs centred and whitened."""

from typing import NamedTuple

import numpy as np

from accel._errors import InputError
from accel.core.rows import ArrayRows, Rows, require_variation
from accel.numerics.basis import Basis
from accel.numerics.columns import describe_inputs
from accel.numerics.factor import Factor, System, cholesky, factorise
from accel.numerics.moments import ratio
from accel.numerics.polynomials import Terms
from accel.numerics.rank import EPS
from accel.numerics.regression import gather
from accel.numerics.scaling import middle

# Past this many inputs, or with far fewer rows, decorrelating costs more than the steps it saves.
_MAX_WHITENED = 2048
_FEW_INPUTS = 64
_SAMPLE_PER_INPUT = 2
_MIN_SAMPLE = 2000
_MIN_PIVOT = 0.3
# A standard deviation over a median deviation: from the first, a column has outliers that flatten
# its usual values. Past the second, float64 cannot hold both.
_OUTLIER_RATIO = 1e3
_MAX_OUTLIER_RATIO = 1e10
_CURVATURE = 0.02  # of a row's loss near the optimum: a guess, which weighs data against penalty


class Whitening(NamedTuple):
    """Whitened inputs are `(basis terms - mean) @ transform`. A vector `transform` only scales."""

    basis: Basis
    weight: float
    mean: np.ndarray
    variance: np.ndarray
    transform: np.ndarray
    priors: np.ndarray
    dtype: str  # of the products with X
    direct: bool  # X serves as it is: its offsets are too small to cancel digits
    undetermined: np.ndarray | None = None  # with no penalty: see `Factor.undetermined`


def find_whitening(rows: Rows, strength: float, intercept: bool) -> Whitening:
    """`strength` is 1 / C."""
    alpha, undetermined = strength / _CURVATURE, None
    in_float32 = rows.dtype == "float32" and rows.width > _FEW_INPUTS
    too_wide = rows.width > min(_MAX_WHITENED, max(_FEW_INPUTS, 2 * rows.count()))
    if too_wide or (strength and _is_well_conditioned(rows, intercept)):
        basis, inputs, targets, _ = describe_inputs(rows, intercept)
        variance = inputs.about(intercept) / inputs.weight
        require_variation(rows, variance > 0)
        curvature = variance + basis.penalty() * (alpha / inputs.weight)
        transform = np.sqrt(ratio(variance > 0, curvature))
    else:
        factor = _factor(rows, alpha, intercept, in_float32)
        system, stats = factor.system, factor.system.stats
        basis, inputs, targets = stats.basis, stats.terms, stats.targets
        variance, in_float32 = inputs.variance, stats.eps > EPS
        transform = factor.least_norm(factor.root * (system.unit[:, None] * np.sqrt(stats.weight)))
        if not strength and factor.rank < rows.width:
            undetermined = factor.undetermined()
    mean, unscaled = inputs.mean * intercept, basis.scaling.scale is None
    near_zero = ((basis.centre + mean) ** 2 <= 100 * variance) | (variance == 0)
    direct = unscaled and bool(near_zero.all())
    dtype = "float32" if in_float32 and unscaled else "float64"
    return Whitening(
        basis, inputs.weight, mean, variance, transform, targets.mean, dtype, direct, undetermined
    )


def _is_well_conditioned(rows: Rows, intercept: bool) -> bool:
    """Whether a sample of a large table shows that scaling its inputs is enough."""
    count = max(_SAMPLE_PER_INPUT * rows.width, _MIN_SAMPLE)
    if not isinstance(rows, ArrayRows) or rows.width <= _FEW_INPUTS or rows.count() < 4 * count:
        return False
    dtype = np.result_type(rows.dtype, "float32").name
    try:
        stats = gather(rows.drawn(count), Terms(rows.width), centred=intercept, dtype=dtype)
    except InputError:  # the pass over all the rows will name the right one
        return False
    try:  # each pivot is the share of an input that those before it leave unexplained
        pivots = np.linalg.cholesky(System(stats, 0, intercept).scaled()).diagonal() ** 2
    except np.linalg.LinAlgError:
        return False
    return bool(pivots.min() > _MIN_PIVOT)


def _factor(rows: Rows, alpha: float, intercept: bool, in_float32: bool) -> Factor:
    """From products in float32 if `in_float32`, unless the inputs are too collinear for that."""

    def system(dtype: str) -> System:
        stats = gather(rows, Terms(rows.width), centred=intercept, dtype=dtype)
        found = System(stats, alpha, intercept)
        require_variation(rows, found.varies)
        return found

    return (cholesky(system("float32")) if in_float32 else None) or factorise(
        system("float64"), rows
    )


def outlier_columns(rows: Rows, whitening: Whitening) -> np.ndarray:
    """The inputs whose variance is all due to a few far values, such as a code for "missing"."""
    sample = rows.sample()[0]
    usual = middle(np.abs(sample - middle(sample))) / whitening.basis.unit
    beyond = (usual > 0) & (whitening.variance * rows.count() > (_MAX_OUTLIER_RATIO * usual) ** 2)
    if beyond.any():
        raise InputError(
            f"column {beyond.argmax()} of X has a value some {_MAX_OUTLIER_RATIO:g} times its "
            "usual spread from the rest, or more, which is past what the fit can resolve. If it is "
            "a code for a missing value, drop or fill those rows; else take the column's logarithm"
        )
    return (usual > 0) & (whitening.variance > (_OUTLIER_RATIO * usual) ** 2)
