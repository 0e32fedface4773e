"""`grouped_least_squares`: a fit to each group of rows."""

from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.core.labels import factorised
from accel.core.rows import ArrayRows
from accel.models.many.sums import (
    Fits,
    Model,
    Sums,
    as_fits,
    checked_table,
    columns,
    doubtful,
    fitted,
    picked,
    refit,
    table_width,
)

# For speed: with more inputs, a matrix product for each group beats a scatter for each pair.
_FEW_INPUTS = 10
_GLANCE_ROWS = 16  # for each group: nearly every group has a row among so many


def grouped_least_squares(
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any = None,
    *,
    fit_intercept: bool = True,
    alpha: float = 0.0,
) -> Fits:
    """Fit a line to each group of a table's rows.

    Parameters
    ----------
    X : array of shape (n_samples, n_features) or (n_samples,), or data frame
    y : array of shape (n_samples,)
    groups : array of shape (n_samples,)
        Each row's label: a number, text or a date. A missing label is refused.
    sample_weight : array of shape (n_samples,), default=None
    fit_intercept, alpha
        As for `least_squares`.

    Returns
    -------
    `Fits`
        A row for each group, in sorted order.

    Examples
    --------
    >>> from accel.models import grouped_least_squares
    >>> fits = grouped_least_squares([1, 2, 3, 1, 2, 3], [2, 4, 6, 3, 6, 9], list("aaabbb"))
    >>> fits.groups.tolist(), fits.coef[:, 0]
    (['a', 'b'], array([2., 3.]))
    """
    with checked_table(X, y, sample_weight, fit_intercept, alpha) as (rows, model):
        names, codes = factorised("groups", groups, rows.X.shape[0])
        if rows.width <= _FEW_INPUTS:
            table = _from_sums(rows, model, codes, len(names))
        else:
            table = np.full((len(names), table_width(rows.width)), -1.0)
        if len(again := doubtful(rows, table)):
            _from_rows(rows, model, codes, table, again)
        return as_fits(rows, table, names)


def _from_sums(rows: ArrayRows, model: Model, codes: np.ndarray, groups: int) -> np.ndarray:
    backend, n = rows.backend, rows.width
    member = _a_row_of_each(codes, groups)
    centres = np.hstack([backend.to_numpy(picked(backend, x, member)) for x in (rows.X, rows.Y)])
    centres = np.ascontiguousarray(centres.T, "float64")
    count, *others = backend.sum_blocks(
        _group_sums,
        None,
        [rows.X, rows.Y, codes],
        rows.weights,
        centres,
        row_bytes=6 * (n + 2),  # long operations, for workers take turns at Python's lock
        min_rows=2 * groups,  # or adding up the blocks' sums would rival forming them
    )
    by_group = [centres.T, *(x.T for x in (count, *others))]
    table = backend.map_blocks(_group_fits, model, by_group, row_bytes=16 * (n + 2) ** 2)
    return np.array(backend.to_numpy(table))


def _a_row_of_each(codes: np.ndarray, groups: int) -> np.ndarray:
    """Sums about one of a group's own rows lose no digits to its offset."""
    member = np.full(groups, -1)
    step = max(1, len(codes) // (_GLANCE_ROWS * groups))
    for start in range(step):
        member[codes[start::step]] = np.arange(start, len(codes), step)
        if member.min() >= 0:
            break
    return member


def _group_sums(
    backend: Backend, _: None, X: Array, Y: Array, codes: Array, w: Array | None, centres: Array
) -> tuple[Array, ...]:
    xp, groups, codes = backend.xp, centres.shape[1], backend.astype(codes, "int64")
    given = columns(backend, X, Y)
    Z = [x - backend.take_rows(centres[k, :], codes) for k, x in enumerate(given)]
    weighted = Z if w is None else [z * w for z in Z]

    def total(values: Array) -> Array:
        return backend.scatter("add", backend.full((groups,), 0, "float64"), codes, values)

    count = total(backend.full(codes.shape, 1, "float64") if w is None else xp.sign(w))
    first = xp.stack([total(z) for z in weighted])
    second = [xp.stack([total(z * other) for other in Z[k:]]) for k, z in enumerate(weighted)]
    return count, count + 0 if w is None else total(w), first, *second


def _group_fits(backend: Backend, model: Model, *by_group: Array) -> Array:
    centre, count, weight, first, *second = (x.T if x.ndim == 2 else x for x in by_group)
    return fitted(backend, model, Sums(centre, count, weight, first, second)).T


def _from_rows(
    rows: ArrayRows, model: Model, codes: np.ndarray, table: np.ndarray, groups: np.ndarray
) -> None:
    wanted = np.zeros(len(table), bool)
    wanted[groups] = True
    order = np.flatnonzero(wanted[codes])
    order = order[np.argsort(codes[order], kind="stable")]
    sizes = np.bincount(codes[order], minlength=len(table))
    starts = np.cumsum(sizes) - sizes
    # Groups of about one size go together, each filled up with copies of its last row.
    size_class = np.ceil(3 * np.log2(sizes[groups]))
    for alike in (groups[size_class == each] for each in np.unique(size_class)):
        places = np.arange(sizes[alike].max())

        def members(some: np.ndarray, places: np.ndarray = places) -> tuple[np.ndarray, np.ndarray]:
            index = starts[some, None] + np.minimum(places, sizes[some, None] - 1)
            return order[index], places < sizes[some, None]

        refit(rows, model, table, alike, len(places), members)
