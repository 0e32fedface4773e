"""What counts as constant, and what as collinear. These are numerical tolerances, never tuned for
speed, and every solver takes them from here."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array

EPS = float(np.finfo("float64").eps)
_EPS_32 = float(np.finfo("float32").eps)
_MAX_ROUNDING = 1e-4  # a larger singular value is never put down to the inputs' rounding
_SIGNIFICANT = 20  # a chi-squared of one degree of freedom passes this once in 100,000 times


def precision_of(dtype: Any) -> float:
    """The relative rounding of values that came, or were computed, in this type."""
    return _EPS_32 if dtype == "float32" else EPS


def resolution(mean: Array) -> Array:
    """The standard deviation up to which a column is constant: it varies only in its last bit."""
    return 2 * EPS * abs(mean)


class Explained(NamedTuple):
    """What a design's singular directions explain of its targets. Leading axes are problems."""

    projections: np.ndarray  # (..., targets, directions): of the centred targets
    norm: np.ndarray  # (..., targets): of the centred targets
    level: np.ndarray  # (..., targets): the norm of their means
    dof: int  # the rows, less one for an intercept
    precision: float  # of the data


def kept_directions(
    singular: np.ndarray, right: np.ndarray, cutoff: Any, noise: np.ndarray, explained: Explained
) -> np.ndarray:
    """Which singular values of a design with columns of unit length count towards its rank.

    Those below `cutoff` are lost in the arithmetic. A dependency that holds as nearly as the
    columns' own rounding `noise` allows is exact too, unless what is left of it explains a target.
    `right` has the singular vectors as rows.
    """
    resolved = singular > cutoff
    rounding = np.linalg.norm(right * noise[..., None, :], axis=-1)
    doubtful = resolved & (singular <= np.minimum(rounding, _MAX_ROUNDING))
    if not doubtful.any():
        return resolved
    return resolved & (~doubtful | _explains_a_target(singular, resolved, explained))


def _explains_a_target(singular: np.ndarray, resolved: np.ndarray, explained: Explained) -> Any:
    """Whether each direction explains more of some target than chance or rounding would."""
    singular, resolved = singular[..., None, :], resolved[..., None, :]
    norm = np.where(explained.norm > 0, explained.norm, 1)[..., None]
    shares = (explained.projections * resolved / norm) ** 2
    unexplained = np.maximum(1 - shares.sum(axis=-1, keepdims=True), EPS)
    dof = explained.dof - resolved.sum(axis=-1, keepdims=True)
    likelihood_ratio = dof * np.log1p(shares / unexplained)
    in_the_data = explained.precision**2 * (1 + (explained.level[..., None] / norm) ** 2)
    in_the_arithmetic = (EPS / np.where(resolved, singular, 1)) ** 2
    above_rounding = shares > 100 * (in_the_data + in_the_arithmetic)
    return ((likelihood_ratio > _SIGNIFICANT) & above_rounding).any(axis=-2)


def null_noise(condition: Any, slack: Any = 0.0) -> Any:
    """Up to this size, an entry of a null vector is rounding, for a design of this condition.

    `slack` is how far the dependency is from exact, as when the data are float32.
    """
    return np.maximum(np.minimum(1e3 * EPS * condition, 1e-9), np.minimum(slack * condition, 1e-4))


def linked_terms(directions: np.ndarray) -> np.ndarray:
    """For each direction, the terms that are linked to it through shared terms. Elsewhere its
    pseudo-inverse is exactly zero, and rounding there would pick up unrelated coefficients."""
    used = (directions != 0).astype("float32")
    linked = np.sign(used.T @ used)
    for _ in range(len(linked).bit_length()):
        linked = np.sign(linked @ linked)
    return linked @ used.T > 0


def sparse_null_basis(null: np.ndarray, condition: float, slack: float = 0.0) -> np.ndarray:
    """The same space, with exact zeros for the terms that take no part in a dependency.

    In the caller's units a term may weigh 1e20 times another, and rounding noise on it would then
    decide which solution has the least norm.
    """
    reduced = null.T.copy()
    for k, row in enumerate(reduced):
        pivot = np.argmax(np.abs(row))
        row /= row[pivot]
        factors = reduced[:, pivot].copy()
        factors[k] = 0
        reduced -= factors[:, None] * row
    reduced[np.abs(reduced) < null_noise(np.sqrt(condition), slack)] = 0
    return reduced.T
