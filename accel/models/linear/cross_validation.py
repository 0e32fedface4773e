"""Choosing a penalty and a degree by cross-validation, from each fold's statistics."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.core.folds import Folds
from accel.core.rows import ArrayRows, Rows
from accel.models.linear.wide import CentredRows, is_wide
from accel.numerics.factor import System, factorise
from accel.numerics.moments import ratio
from accel.numerics.polynomials import Terms
from accel.numerics.regression import Statistics, gather

# Penalties run from so many decades below the one that halves the weakest term, to so many above
# the one that halves the strongest.
_DECADES_BELOW, _DECADES_ABOVE = 8, 2
_MAX_PENALTIES = 60
_DECADES_PER_FACTOR = 12  # that one decomposition serves, and still keeps ten digits
# A higher degree must lower the held-out squares by this many rows' variance. Chance seldom does.
_CLEAR_GAIN = 8
_EXACT = 1e-12  # a smaller unexplained share is rounding


class Choice(NamedTuple):
    alpha: float
    terms: Terms
    statistics: Statistics | None  # of all the rows, for those terms
    alphas: np.ndarray
    degrees: list[int]
    scores: np.ndarray  # (degrees, alphas): R² of the held-out predictions, over all rows


def cross_validate(
    rows: Rows, top: Terms, any_degree: bool, alpha: float | None, intercept: bool, cv: Any
) -> Choice:
    """Try each degree up to that of `top`, or only that; and `alpha`, or if None a range."""
    folds = Folds.of(cv, rows.X.shape[0] if isinstance(rows, ArrayRows) else None)
    wide = is_wide(rows, top)
    if wide:
        rows = _rotated(rows.in_memory("a fit to more inputs than rows"), intercept)
    stats = gather(rows, Terms(rows.width) if wide else top, centred=intercept, folds=folds)
    held_out, stats.folds = stats.folds, ()
    if len(held_out) < 2:
        raise InputError(
            f"X has {stats.count} sample(s), too few to cross-validate; need two folds"
        )
    training = _all_but_each(held_out)
    candidates = [stats.basis.terms]
    if any_degree:
        candidates = top.lower_degrees(min(each.count for each in training) - intercept)
    alphas = (
        _penalties(stats.only(candidates[-1]), intercept) if alpha is None else np.array([alpha])
    )
    squares = np.zeros((len(candidates), len(alphas), len(stats.targets.mean)))
    for (k, terms), (train, test) in itertools.product(
        enumerate(candidates), zip(training, held_out, strict=True)
    ):
        squares[k] += _held_out_squares(train.only(terms), test.only(terms), alphas, intercept)
    unexplained = ratio(squares, stats.targets.about(intercept)).mean(axis=2)
    by_degree = np.maximum(unexplained.min(axis=1), _EXACT)
    best = int(np.argmax(by_degree <= by_degree.min() * (1 + _CLEAR_GAIN / stats.count)))
    chosen = top if wide else candidates[best]
    return Choice(
        float(alphas[unexplained[best].argmin()]),
        chosen,
        None if wide else stats.only(chosen),
        alphas,
        [terms.degree for terms in candidates],
        1 - unexplained,
    )


def _rotated(rows: ArrayRows, intercept: bool) -> ArrayRows:
    """The same rows in as few inputs as span them. A ridge fit does not change under rotation."""
    data, count = CentredRows(rows, intercept), rows.X.shape[0]
    values, vectors = np.linalg.eigh(data.inner_products(data.Z))
    kept = values >= 1e-13 * values[-1]
    X = np.zeros((count, np.count_nonzero(kept)))
    X[slice(None) if rows.weights is None else rows.weights > 0] = (
        vectors[:, kept] * np.sqrt(np.abs(values[kept])) / data.root[:, None]
    )
    return ArrayRows(rows.backend, X, rows.Y, rows.weights, rows.classes)


def _all_but_each(folds: Sequence[Statistics]) -> list[Statistics]:
    """By merging, since taking a fold from the whole would cancel digits."""
    before = list(itertools.accumulate(folds[:-1], Statistics.merged))
    after = list(itertools.accumulate(folds[:0:-1], Statistics.merged))[::-1]
    return [after[0], *map(Statistics.merged, before[:-1], after[1:]), before[-1]]


def _penalties(stats: Statistics, intercept: bool) -> np.ndarray:
    """Whole powers of the root of 10, or of a larger step if those would be too many."""
    system, penalty = System(stats, 0.0, intercept), stats.basis.penalty()
    halving = system.hessian.diagonal() / (penalty if penalty.ndim == 1 else penalty.diagonal())
    decades = np.log10(halving[system.varies & (halving > 0) & (halving < np.inf)])
    low, high = (decades.min(), decades.max()) if len(decades) else (0, 0)
    low, high = max(round(low) - _DECADES_BELOW, -300), min(round(high) + _DECADES_ABOVE, 300)
    step = np.ceil(2 * (high - low) / _MAX_PENALTIES) / 2
    return 10 ** np.arange(low, high + step / 2, step)


def _held_out_squares(
    train: Statistics, test: Statistics, alphas: np.ndarray, intercept: bool
) -> np.ndarray:
    """`(alphas, targets)`: the squared errors on `test`, of the fits to `train`."""
    band = np.log10(alphas / alphas[0]) // _DECADES_PER_FACTOR if len(alphas) > 1 else np.zeros(1)
    paths = [_path(train, alphas[band == each], intercept) for each in sorted(set(band))]
    weights = np.concatenate(paths)  # (alphas, terms, targets)
    if intercept:
        miss = train.targets.gap_to(test.targets) - train.terms.gap_to(test.terms) @ weights
    else:
        miss = test.targets.mean - test.terms.mean @ weights
    stacked = weights.transpose(1, 0, 2)
    moved = (test.terms.scatter @ stacked.reshape(len(stacked), -1)).reshape(stacked.shape)
    within = (stacked * (moved - 2 * test.cross[:, None, :])).sum(axis=0) + test.targets.squares
    return np.maximum(within, 0) + test.weight * miss**2


def _path(stats: Statistics, alphas: np.ndarray, intercept: bool) -> np.ndarray:
    """The weights for each penalty. Whitened at one of them, the data's share of each direction
    and the penalty's add up to one, so a single decomposition gives all the others."""
    middle = float(alphas[len(alphas) // 2])
    system = System(stats, middle, intercept)
    factor = factorise(system, None)
    if len(alphas) == 1:
        return factor.solve(system.cross)[None]
    root = system.unit[:, None] * factor.root
    moved = stats.basis.to_caller(root)
    shares, axes = np.linalg.eigh(middle * (moved.T @ moved))
    shares, root = np.clip(shares, 0, 1), root @ axes
    shrinking = 1 / (1 - shares + shares * (alphas / middle)[:, None])
    along = shrinking.T[:, :, None] * (root.T @ system.cross)[:, None, :]
    weights = root @ along.reshape(len(along), len(alphas) * system.cross.shape[1])
    return weights.reshape(len(root), len(alphas), -1).transpose(1, 0, 2)
