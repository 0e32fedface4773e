"""Fits to subsets of one table's rows: from each subset's sums, or else from its rows."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, on_host, spans_of
from accel.core import options
from accel.core.encoding import Encoder
from accel.core.rows import ArrayRows, require_one_target
from accel.core.sparse import is_sparse
from accel.core.training import training_rows
from accel.core.validation import as_column
from accel.models.many.interface import solutions
from accel.models.many.problems import Problems
from accel.numerics.elimination import Triangle, diagonal_of, eliminate
from accel.numerics.rank import resolution

# Sums lose as many digits as their condition number has, counted about the centre that they used.
_WELL_CONDITIONED = 3e4
_CLOSE_FIT = 1e-9  # a smaller share of the squares is left to the residuals with under six digits
_TINY = 1e-100  # the squares of a column that is all this small may underflow
_NUMBERS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Fits:
    """The result of `grouped_least_squares` or `rolling_least_squares`, with a row for each fit.

    Attributes
    ----------
    coef, stderr : array of shape (n_fits, n_terms)
        The errors are as in `LeastSquaresResult`.
    intercept, intercept_stderr : array of shape (n_fits,)
    r2 : array of shape (n_fits,)
        With `fit_intercept=False`, it is measured about zero.
    count : array of shape (n_fits,)
        The rows that carry weight. Where it is 0, the rest is NaN.
    terms : list of str
        The name of each column of `coef`.
    groups : ndarray of shape (n_fits,), or None
        The sorted labels of the groups.
    """

    coef: Array
    intercept: Array
    stderr: Array  # of `coef`; NaN with `alpha`, or where no rows are left to estimate the noise
    r2: Array
    count: Array  # of the rows that carry weight
    intercept_stderr: Array
    terms: list[str]  # the name of each column of `coef`
    groups: np.ndarray | None = None  # sorted, and on the host


class Model(NamedTuple):
    intercept: bool
    alpha: float


class Sums(NamedTuple):
    """Weighted sums of deviations from `centre`, over the inputs and then y. Subsets come last."""

    centre: Array
    count: Array
    weight: Array
    first: Array
    second: Triangle


@contextmanager
def checked_table(
    X: Any, y: Any, weights: Any, fit_intercept: Any, alpha: Any
) -> Iterator[tuple[ArrayRows, Model]]:
    """Check the arguments, and enter their backend."""
    model = Model(options.boolean("fit_intercept", fit_intercept), options.number("alpha", alpha))
    if is_sparse(X):
        raise TypeError("X is sparse; need dense data: pass X.toarray()")
    encoder = Encoder(intercept=model.intercept)
    with training_rows(as_column(X), y, weights, "numbers", encoder=encoder) as rows:
        rows.flat = True
        require_one_target(rows)
        yield rows.in_memory("a fit to each group or window"), model


def table_width(inputs: int) -> int:
    return 2 * inputs + 4


def columns(backend: Backend, X: Array, Y: Array) -> list[Array]:
    """Each of the inputs and then y in float64, from `X (..., inputs)` and `Y (..., 1)`."""
    return [backend.astype(x[..., k], "float64") for x in (X, Y) for k in range(x.shape[-1])]


def fitted(backend: Backend, model: Model, sums: Sums) -> Array:
    """`(table_width, subsets)`: `coef`, `intercept`, their errors, `r2`, and `count`, which is -1
    where the sums cannot be trusted."""
    xp, n = backend.xp, len(sums.second) - 1
    offset = sums.first / sums.weight
    mean, raw = sums.centre + offset, diagonal_of(xp, sums.second)
    scatter = [row - sums.first[k, ...] * offset[k:, ...] for k, row in enumerate(sums.second)]
    if not model.intercept:
        scatter = [
            row + sums.weight * mean[k, ...] * mean[k:, ...] for k, row in enumerate(scatter)
        ]
    squares = diagonal_of(xp, scatter)
    raw = raw if model.intercept else raw + squares
    # A constant is told by its raw squares, since the others may be only what rounding left.
    varies = raw > sums.weight * resolution(mean) ** 2
    if model.alpha:
        scatter[:n] = [xp.concat([row[:1, ...] + model.alpha, row[1:, ...]]) for row in scatter[:n]]
    found = eliminate(xp, scatter, varies)
    coef, inverse = found.solution, found.inverse_diagonal(xp)
    rss = found.remainder
    if model.alpha:
        rss = rss - model.alpha * xp.sum(coef * coef, axis=0)
    condition = xp.sum(xp.abs(inverse) * raw[:n, ...], axis=0)
    moves = varies[n, ...]
    sound = (condition < _WELL_CONDITIONED) & ((rss > _CLOSE_FIT * raw[n, ...]) | ~moves)
    sound &= xp.isfinite(condition + raw[n, ...])

    dof = (
        sums.count
        - float(model.intercept)
        - xp.sum(backend.astype(varies[:n, ...], "float64"), axis=0)
    )
    variance = xp.where(dof > (math.inf if model.alpha else 0), xp.abs(rss) / dof, math.nan)
    stderr = xp.where(varies[:n, ...], xp.sqrt(variance * inverse), variance + math.inf)
    intercept, intercept_stderr = xp.zeros_like(rss), 0 * variance
    if model.intercept:
        intercept = mean[n, ...] - xp.sum(coef * mean[:n, ...], axis=0)
        leverage = 1 / sums.weight + found.inverse_form(xp, mean)
        shares_it = xp.any(~varies[:n, ...] & (mean[:n, ...] != 0), axis=0)
        intercept_stderr = xp.where(shares_it, variance + math.inf, xp.sqrt(variance * leverage))
    r2 = xp.where(moves, 1 - rss / squares[n, ...], 1.0)
    last = xp.stack([intercept_stderr, r2, xp.where(sound, sums.count, -1.0)])
    return xp.concat([coef, intercept[None, ...], stderr, last])


def doubtful(rows: ArrayRows, table: np.ndarray) -> np.ndarray:
    """The rows of a table that need `refit`."""
    sizes = np.abs(np.hstack(rows.sample())).max(axis=0)
    found = np.flatnonzero((table[:, -1] < 0) | ((sizes > 0) & (sizes < _TINY)).any())
    if len(found):
        rows.refuse_non_finite()
    return found


def refit(
    rows: ArrayRows,
    model: Model,
    table: np.ndarray,
    subsets: np.ndarray,
    size: int,
    members: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]],
) -> None:
    """Fit some subsets from their rows. `members(subsets)` gives `size` rows for each, and which
    of those are real, or None if all are."""
    backend, n = rows.backend, rows.width
    if not len(subsets):
        return
    for span in spans_of(len(subsets), max(1, _NUMBERS_AT_ONCE // (size * (n + 1)))):
        some = subsets[span]
        index, weights = members(some)
        if rows.weights is not None:
            weights = rows.weights[index] * (1 if weights is None else weights)
        count = np.full(len(some), size) if weights is None else np.count_nonzero(weights, axis=1)
        table[some], table[some, -1] = np.nan, count
        if weights is not None:
            some, index, weights = some[count > 0], index[count > 0], weights[count > 0]
        if len(some):
            X, Y = (picked(backend, x, index) for x in (rows.X, rows.Y))
            found = solutions(Problems.of(backend, X, Y[..., 0], weights, *model))
            table[some, : n + 1], table[some, n + 1 : -2] = found.coefficients, found.stderr
            table[some, -2] = found.r2


def picked(backend: Backend, x: Array, index: np.ndarray) -> Array:
    if on_host(x):
        return x[index]
    picked = backend.take_rows(x, backend.asarray(index.ravel()))
    return backend.xp.reshape(picked, (*index.shape, x.shape[1]))


def as_fits(rows: ArrayRows, table: np.ndarray, groups: np.ndarray | None = None) -> Fits:
    n, export = rows.width, rows.backend.export
    terms = [str(name) for name in rows.input_names or [f"x_{k + 1}" for k in range(n)]]
    return Fits(
        coef=export(table[:, :n]),
        intercept=export(table[:, n]),
        stderr=export(table[:, n + 1 : -3]),
        r2=export(table[:, -2]),
        count=export(table[:, -1].astype("int64")),
        intercept_stderr=export(table[:, -3]),
        terms=terms,
        groups=groups,
    )
