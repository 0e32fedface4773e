"""`least_squares`: many independent problems in one call."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, computing, spans_of, to_numpy
from accel.estimator.scores import r_squared
from accel.models.linear.regression import LinearRegression
from accel.models.many.descent import descend
from accel.models.many.normal import Standardised, described, solved
from accel.models.many.orthogonal import Factors, factorised
from accel.models.many.problems import Problems
from accel.numerics.polynomials import Terms

_HESSIAN_NUMBERS = 1 << 24  # held by one loop of descent


class _Unpacked(NamedTuple):
    coef: Array  # (..., n)
    intercept: Array  # (...)
    rank: Array | None  # (...): of the inputs, centred if there is an intercept; None with alpha


class LeastSquaresResult(_Unpacked):
    """The result of `least_squares`. It unpacks as `coef, intercept, rank`.

    Attributes
    ----------
    coef : array of shape (..., n_features)
    intercept : array of shape (...)
        Zeros with `fit_intercept=False`.
    rank : array of shape (...), or None
        The rank of the inputs, centred if there is an intercept. None with `alpha`.
    stderr, intercept_stderr : shaped like `coef` and `intercept`
        Infinite if not determined. NaN with `alpha`, or if no rows are left to estimate the noise.
    """

    stderr: Array  # of `coef`; NaN with `alpha`, or where no rows are left to estimate the noise
    intercept_stderr: Array


class Solutions(NamedTuple):
    """On the host, with a row for each problem. The intercept comes after the inputs."""

    coefficients: np.ndarray
    stderr: np.ndarray
    r2: np.ndarray
    rank: np.ndarray


def least_squares(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    fit_intercept: bool = True,
    alpha: float = 0.0,
    solver: str = "normal",
    learning_rate: float | None = None,
    momentum: float | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
) -> LeastSquaresResult:
    """Solve an independent least-squares problem for each index of the leading axes.

    Each answer is that of a `LinearRegression` with these options, in float64. The leading axes of
    `X`, `y` and `sample_weight` broadcast, so one `X` can serve many `y`.

    Parameters
    ----------
    X : array of shape (..., n_samples, n_features)
        Dense. There may be fewer samples than features.
    y : array of shape (..., n_samples)
    sample_weight : array of shape (..., n_samples), default=None
    fit_intercept, solver, learning_rate, momentum, max_iter, tol
        As for `LinearRegression`.
    alpha : float, default=0.0
        The ridge penalty.

    Returns
    -------
    `LeastSquaresResult`

    Examples
    --------
    >>> from accel.models import least_squares
    >>> X = np.random.default_rng(0).normal(size=(1000, 50, 2))
    >>> coef, intercept, rank = least_squares(X, X @ [2.0, -1.0] + 5)
    >>> coef.shape, coef[0].round(6)
    ((1000, 2), array([ 2., -1.]))
    """
    model = LinearRegression(
        fit_intercept=fit_intercept,
        alpha=alpha,
        solver=solver,
        learning_rate=learning_rate,
        momentum=momentum,
        max_iter=max_iter,
        tol=tol,
    )._checked()
    with computing(fitting=True, X=X, y=y, sample_weight=sample_weight) as backend:
        problems = Problems.of(backend, X, y, sample_weight, model.fit_intercept, model.alpha)
        n = problems.size[1]
        if alpha or solver == "gradient":  # these need a matrix of n by n
            Terms(n).check_size()
        table = _empty_table(problems)
        if problems.count and solver == "normal":
            _solve(problems, table)
        elif problems.count:
            for span in spans_of(problems.count, max(1, _HESSIAN_NUMBERS // (n + 1) ** 2)):
                _descend(problems.picked(span), model, table[span])
        found = _with_noise(problems, table)

        def shaped(x: np.ndarray) -> Array:
            return backend.export(np.array(x).reshape(problems.shape + x.shape[1:]))

        rank = None if alpha else shaped(found.rank)
        coef, intercept = found.coefficients[:, :n], found.coefficients[:, n]
        result = LeastSquaresResult(shaped(coef), shaped(intercept), rank)
        result.stderr, result.intercept_stderr = (
            shaped(found.stderr[:, :n]),
            shaped(found.stderr[:, n]),
        )
    return result


def solutions(problems: Problems) -> Solutions:
    """Each problem by the first path that is sound for it."""
    table = _empty_table(problems)
    _solve(problems, table)
    return _with_noise(problems, table)


def _empty_table(problems: Problems) -> np.ndarray:
    return np.empty((problems.count, 2 * problems.size[1] + 5))  # see `solved`


def _with_noise(problems: Problems, table: np.ndarray) -> Solutions:
    m, n = problems.size
    unit_errors, (rss, squares, rank) = table[:, n + 1 : -3], table[:, -3:].T
    weighted = len(problems.data) > 2
    count = np.count_nonzero(to_numpy(problems.data[2]), axis=1) if weighted else m
    dof = count - rank - problems.intercept
    noise = np.where((dof > 0) & (not problems.alpha), np.sqrt(rss / dof), np.nan)[:, None]
    stderr = np.where(np.isinf(unit_errors), noise + np.inf, noise * unit_errors)
    return Solutions(table[:, : n + 1], stderr, r_squared(rss, squares), rank.astype("int64"))


def _surely_singular(problems: Problems) -> bool:
    m, n = problems.size
    return not problems.alpha and m - problems.intercept < n


def _solve(problems: Problems, table: np.ndarray) -> None:
    table[...] = -1 if _surely_singular(problems) else problems.map(solved)
    _solve_carefully(problems, table)


def _solve_carefully(problems: Problems, table: np.ndarray, keep: Any = None) -> None:
    """Fill the rows that have no rank yet. The list `keep` gets their places and factors."""
    if table[:, -1].min() >= 0:
        return
    uneven = np.zeros(len(table), bool)

    def solve(index: np.ndarray, factors: Factors) -> None:
        coef = factors.least_norm(factors.solution())
        coefficients = _with_intercept(coef, factors.means, factors.means[:, -1])
        table[index] = np.column_stack([coefficients, factors.errors(coef), factors.rank])
        uneven[index] = factors.uneven
        if keep is not None:
            keep.append((index, factors))

    factorised(problems, np.flatnonzero(table[:, -1] < 0), solve)
    # Dependent inputs of very different scales need the exact null space that a full fit finds.
    model = LinearRegression(fit_intercept=problems.intercept, alpha=problems.alpha)
    for k in np.flatnonzero(uneven).tolist():
        solution = model.fit(*(x[k, ...] for x in problems.data))._solution
        table[k, : problems.size[1] + 1] = *solution.coef[:, 0], solution.intercept[0]
        table[k, -1] = model.rank_ or 0


def _descend(problems: Problems, model: LinearRegression, table: np.ndarray) -> None:
    options, n = model._descent_options(), problems.size[1]
    table[...], rest = np.hsplit(np.array(problems.map(described)), [table.shape[1]])
    system = Standardised.unpacked(rest, n)
    # The factors take no part in a step. They give the errors, bound the excess loss and pick the
    # least norm.
    careful: list[tuple[np.ndarray, Factors]] = []
    _solve_carefully(problems, table, careful)
    for index, factors in careful:
        for field, part in zip(system, factors.standardised(), strict=True):
            field[index] = part
    w, level = descend(problems.backend, system, options)
    coef, even = w * system.unit, np.ones(len(w), bool)
    for index, factors in careful:
        coef[index], even[index] = factors.least_norm(w[index]), ~factors.uneven
    table[even, : n + 1] = _with_intercept(coef, system.means, level)[even]


def _with_intercept(coef: np.ndarray, means: np.ndarray, level: np.ndarray) -> np.ndarray:
    return np.column_stack([coef, level - np.vecdot(means[:, :-1], coef)])
