"""The coordinates in which logistic regression is fitted: inputs centred and whitened."""

from typing import NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core.rows import Rows
from accel.numerics.columns import describe, require_variation
from accel.numerics.factor import Factor, System, cholesky, factorise
from accel.numerics.polynomials import Basis, Terms, middle
from accel.numerics.regression import EPS, gather

# Past this many inputs, or with far fewer rows, decorrelating costs more than the steps it saves.
_MOST_WHITENED = 2048
_FEW_INPUTS = 64
_WILD = 1e3  # standard deviation over median deviation
_WILDEST = 1e10
_CURVATURE = 0.02  # of a row's loss near the optimum: a guess, which weighs data against penalty


class Frame(NamedTuple):
    """Whitened inputs are `(basis terms - mean) @ turn`. A vector `turn` only scales."""

    basis: Basis
    weight: float
    mean: np.ndarray
    variance: np.ndarray
    turn: np.ndarray
    priors: np.ndarray
    dtype: str  # of the products with X
    direct: bool  # X serves as it is: its offsets are too small to cancel digits


def find_frame(rows: Rows, strength: float, intercept: bool) -> Frame:
    """`strength` is 1 / C."""
    alpha = strength / _CURVATURE
    narrow = rows.dtype == "float32" and rows.width > _FEW_INPUTS
    if rows.width > min(_MOST_WHITENED, max(_FEW_INPUTS, 2 * rows.count())):
        basis, weight, mean, variance, _ = describe(rows, intercept)
        require_variation(rows, variance > 0)
        stiffness = variance + basis.penalty() * (alpha / weight)
        turn = (variance > 0) / np.sqrt(np.where(variance > 0, stiffness, 1))
        priors = rows.total(_class_weights, None, row_bytes=8 * rows.width)[0] / weight
    else:
        factor = _factor(rows, alpha, intercept, narrow)
        system, stats = factor.system, factor.system.stats
        narrow = stats.eps > EPS
        basis, weight, mean = stats.basis, stats.weight, system.mean
        variance, priors = stats.gram.diagonal() / weight, stats.target_centre + stats.target_mean
        turn = factor.least_norm(factor.root * (system.unit[:, None] * np.sqrt(weight)))
    near_zero = ((basis.centre + mean) ** 2 <= 100 * variance) | (variance == 0)
    direct = basis.scale is None and bool(near_zero.all())
    dtype = "float32" if narrow and basis.scale is None else "float64"
    return Frame(basis, weight, mean, variance, turn, priors, dtype, direct)


def _factor(rows: Rows, alpha: float, intercept: bool, narrow: bool) -> Factor:
    """From products in float32 if `narrow`, unless the inputs are too collinear for that."""

    def system(dtype: str) -> System:
        found = System(
            gather(rows, Terms(rows.width), centred=intercept, dtype=dtype), alpha, intercept
        )
        require_variation(rows, found.varies)
        return found

    return (cholesky(system("float32")) if narrow else None) or factorise(system("float64"), rows)


def wild_inputs(rows: Rows, frame: Frame) -> np.ndarray:
    """The inputs whose variance is all due to a few far values, such as a code for "missing"."""
    sample = rows.sample()[0]
    usual = middle(np.abs(sample - middle(sample))) / frame.basis.unit
    beyond = (usual > 0) & (frame.variance * rows.count() > (_WILDEST * usual) ** 2)
    if beyond.any():
        raise InputError(
            f"column {beyond.argmax()} of X has a value some {_WILDEST:g} times its usual spread "
            "from the rest, or more, which is past what the fit can resolve. If it is a code for "
            "a missing value, drop or fill those rows; else take the column's logarithm"
        )
    return (usual > 0) & (frame.variance > (_WILD * usual) ** 2)


def _class_weights(backend: Backend, _: None, X: Array, Y: Array, weights: Array) -> tuple[Array]:
    Y = backend.astype(Y, "float64")
    return (backend.xp.sum(Y, axis=0) if weights is None else weights @ Y,)
