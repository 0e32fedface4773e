"""`rolling_least_squares`: a fit to each window of rows."""

from functools import partial
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, on_host
from accel.core import options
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

_STRETCH = 16  # rows whose running sums are one small product, which is quicker than a scan


def rolling_least_squares(
    X: Any,
    y: Any,
    window: int,
    sample_weight: Any = None,
    *,
    fit_intercept: bool = True,
    alpha: float = 0.0,
) -> Fits:
    """Fit a line to the window of rows that ends at each row.

    Parameters
    ----------
    X : array of shape (n_samples, n_features) or (n_samples,), or data frame
    y : array of shape (n_samples,)
    window : int
        The number of rows in a window.
    sample_weight : array of shape (n_samples,), default=None
    fit_intercept, alpha
        As for `least_squares`.

    Returns
    -------
    `Fits`
        A row for each sample. Before the first full window the results are NaN, and `count` is 0.

    Examples
    --------
    >>> from accel.models import rolling_least_squares
    >>> x = np.arange(5.0)
    >>> rolling_least_squares(x, x**2, 3).coef[:, 0]
    array([nan, nan,  2.,  4.,  6.])
    """
    window = options.integer("window", window)
    with checked_table(X, y, sample_weight, fit_intercept, alpha) as (rows, model):
        backend, count = rows.backend, rows.X.shape[0]
        if window > count:
            raise InputError(f"window is {window:,}, but X has only {count:,} rows")
        table = np.empty((table_width(rows.width), count)).T
        table[: window - 1], table[: window - 1, -1] = np.nan, 0
        by_start, arrays = table[window - 1 :], [rows.X, rows.Y]
        if rows.weights is not None:
            arrays.append(rows.weights[:, None])
        whole = len(by_start) // window * window
        if whole:
            _fit_chunks(backend, model, window, arrays, by_start[:whole])
        if whole < len(by_start):  # the last chunk is filled with copies of the last row
            index = np.minimum(whole + np.arange(2 * window - 1), count - 1)
            last = np.empty((window, table.shape[1]))
            _fit_chunks(backend, model, window, [picked(backend, x, index) for x in arrays], last)
            by_start[whole:] = last[: len(by_start) - whole]

        def members(starts: np.ndarray) -> tuple[np.ndarray, None]:
            return starts[:, None] + np.arange(window), None

        refit(rows, model, by_start, doubtful(rows, by_start), window, members)
        return as_fits(rows, table)


def _fit_chunks(
    backend: Backend, model: Model, window: int, arrays: list[Array], table: np.ndarray
) -> None:
    """The windows that start in one chunk of `window` rows all hold its last row. Each is a suffix
    of the chunk and a prefix of what follows, so no sum is ever taken from another."""
    batch = []
    for x in arrays:
        xp = np if on_host(x) else backend.xp
        for start in (0, window - 1):
            batch.append(xp.reshape(x[start : start + len(table), :], (-1, window, x.shape[1])))
    out = table.reshape(-1, window, table.shape[1])
    row_bytes = 4 * window * (arrays[0].shape[1] + 2) ** 2
    if all(map(on_host, arrays)):
        backend.map_blocks(_chunk_fits, model, batch, row_bytes=row_bytes, out=out)
    else:
        out[...] = backend.to_numpy(
            backend.map_blocks(_chunk_fits, model, batch, row_bytes=row_bytes)
        )


def _chunk_fits(
    backend: Backend, model: Model, X: Array, X_on: Array, Y: Array, Y_on: Array, *weights: Array
) -> Array:
    """`X_on` and `Y_on` start at the last row of each chunk. That row is the centre."""
    xp, (_, window, n) = backend.xp, X.shape
    centre = xp.stack(columns(backend, X_on[:, :1, :], Y_on[:, :1, :]))
    stretch = min(window, _STRETCH)
    padding = (0, -window % stretch)

    def padded(x: Array) -> Array:
        return backend.pad(x, [(0, 0)] * (x.ndim - 1) + [padding]) if padding[1] else x

    own = padded(xp.stack(columns(backend, X, Y)) - centre)
    on = padded(xp.stack(columns(backend, X_on, Y_on)) - centre)
    windows = partial(_window_sums, backend, stretch)
    count = weight = backend.full(own.shape[1:], window, "float64")
    weighted_own, weighted_on = own, on
    if weights:
        w_own = padded(weights[0][..., 0])
        w_on = padded(backend.pad(weights[1][:, 1:, 0], ((0, 0), (1, 0))))  # the centre counts once
        weight, count = windows(w_own, w_on), windows(xp.sign(w_own), xp.sign(w_on))
        weighted_own, weighted_on = own * w_own, on * w_on
    second = [
        windows(weighted_own[k, ...] * own[k:, ...], weighted_on[k, ...] * on[k:, ...])
        for k in range(n + 1)
    ]
    sums = Sums(centre, count, weight, windows(weighted_own, weighted_on), second)
    return xp.permute_dims(fitted(backend, model, sums)[..., :window], (1, 2, 0))


def _window_sums(backend: Backend, stretch: int, own: Array, on: Array) -> Array:
    """Along the last axis: the sum of `own` from each place on, and of `on` up to that place."""
    xp, places = backend.xp, backend.arange(stretch, "int32")
    up_to = backend.astype(places[:, None] <= places, "float64")
    stretches = (-1, own.shape[-1] // stretch, stretch)
    suffixes = xp.reshape(xp.reshape(own, (-1, stretch)) @ up_to.T, stretches)
    prefixes = xp.reshape(xp.reshape(on, (-1, stretch)) @ up_to, stretches)

    def before(totals: Array) -> Array:
        return xp.cumulative_sum(backend.pad(totals[:, :-1], ((0, 0), (1, 0))), axis=1)

    whole = before(prefixes[..., -1]) + xp.flip(before(xp.flip(suffixes[..., 0], axis=1)), axis=1)
    suffixes += prefixes
    suffixes += whole[..., None]
    return xp.reshape(suffixes, own.shape)
