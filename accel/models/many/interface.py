"""`least_squares`: many independent problems in one call."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, computing, spans_of
from accel.models.linear.estimators import LinearRegression
from accel.models.many.descent import descend
from accel.models.many.normal import Standardised, described, solved
from accel.models.many.orthogonal import Factors, factorised
from accel.models.many.problems import Problems
from accel.numerics.polynomials import Terms

_HESSIAN_NUMBERS = 1 << 24  # held by one loop of descent


class LeastSquaresResult(NamedTuple):
    coef: Array  # (..., n)
    intercept: Array  # (...)
    rank: Array | None  # (...): of the inputs, centred if there is an intercept; None with alpha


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
    """Fit `y (..., m)` to `X (..., m, n)`, separately for each index of the leading axes.

    Each answer is that of a `LinearRegression` with these options: where many fit equally well,
    the one of least norm. The leading axes of `X`, `y` and `sample_weight (..., m)` broadcast.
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
        # A row for each problem: the coefficients, the intercept and the rank.
        table = np.empty((problems.count, n + 2))
        if problems.count and solver == "normal":
            _solve(problems, model, table)
        elif problems.count:
            for span in spans_of(problems.count, max(1, _HESSIAN_NUMBERS // (n + 1) ** 2)):
                _descend(problems.picked(span), model, table[span])
        table = table.reshape(*problems.shape, n + 2)
        coef, intercept, rank = (
            backend.export(np.array(x))
            for x in (table[..., :n], table[..., n], table[..., -1].astype("int64"))
        )
    return LeastSquaresResult(coef, intercept, None if alpha else rank)


def _surely_singular(problems: Problems) -> bool:
    m, n = problems.size
    return not problems.alpha and m - problems.intercept < n


def _solve(problems: Problems, model: LinearRegression, table: np.ndarray) -> None:
    table[...] = -1 if _surely_singular(problems) else problems.map(solved)
    if table[:, -1].min() >= 0:
        return
    uneven = np.zeros(len(table), bool)

    def solve(index: np.ndarray, factors: Factors) -> None:
        coef = factors.least_norm(factors.solution())
        table[index] = _rows(coef, factors.means, factors.means[:, -1], factors.rank)
        uneven[index] = factors.uneven

    factorised(problems, np.flatnonzero(table[:, -1] < 0), solve)
    _fit_singly(problems, model, np.flatnonzero(uneven), table)


def _descend(problems: Problems, model: LinearRegression, table: np.ndarray) -> None:
    options = model._descent_options()
    system = Standardised.unpacked(np.array(problems.map(described)), problems.size[1])
    # The factors take no part in a step. They bound the excess loss and pick the least norm.
    careful: list[tuple[np.ndarray, Factors]] = []
    factorised(problems, np.flatnonzero(system.rank < 0), lambda *found: careful.append(found))
    for index, factors in careful:
        for field, part in zip(system, factors.standardised(), strict=True):
            field[index] = part
    w, level = descend(problems.backend, system, options)
    coef = w * system.unit
    for index, factors in careful:
        coef[index] = factors.least_norm(w[index])
    table[...] = _rows(coef, system.means, level, system.rank)
    for index, factors in careful:
        _fit_singly(problems, model, index[factors.uneven], table)


def _rows(coef: np.ndarray, means: np.ndarray, level: np.ndarray, rank: np.ndarray) -> np.ndarray:
    return np.column_stack([coef, level - np.vecdot(means[:, :-1], coef), rank])


def _fit_singly(
    problems: Problems, model: LinearRegression, index: np.ndarray, table: np.ndarray
) -> None:
    """Dependent inputs of very different scales need the exact null space that a full fit finds."""
    for k in index.tolist():
        model.fit(*(x[k, ...] for x in problems.data))
        table[k, :-1] = *model._solution.coef[:, 0], model._solution.intercept[0]
        table[k, -1] = model.rank_ or 0
