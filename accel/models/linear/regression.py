"""`LinearRegression`: least squares, with the errors of its coefficients and predictions."""

from typing import Annotated, Any, ClassVar

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend
from accel.core import options
from accel.core.rows import Rows
from accel.core.state import Saved, State
from accel.estimator.intervals import IntervalRegressor
from accel.estimator.scores import r_squared
from accel.estimator.summary import INTERCEPT, Summary, undetermined_notes
from accel.models.linear.equation import PolynomialRegressor
from accel.models.linear.estimators import _LeastSquares
from accel.models.linear.inference import Inference
from accel.models.linear.solution import Solution
from accel.numerics.factor import Factor, System, factorise, polished
from accel.numerics.rank import EPS
from accel.numerics.regression import Statistics, geometric_mean

_SMALL_SPREAD = 10_000  # numbers: a larger matrix is saved only with the statistics


class LinearRegression(_LeastSquares, PolynomialRegressor, IntervalRegressor):
    """Least squares or ridge regression, for a line or a polynomial, with one target or many.

    Minimises `sum(sample_weight * (y - prediction)**2) + alpha * |coef_|**2`. Where many fits are
    equally good, `coef_` is the one of least norm.

    Parameters
    ----------
    degree : int or "auto", default=1
        Each input's powers up to this, at most 64. "auto" chooses by cross-validation.
    max_degree : int, default=None
        The highest degree that "auto" tries. None means 10, or less if that makes over 500 terms.
    interactions : bool, default=False
        Add the inputs' products, up to that total degree. With degree 1, the products of pairs.
    alpha : float or "auto", default=0.0
        The ridge penalty, on `coef_` in the units of `X`. "auto" chooses by cross-validation.
    cv : int, array of shape (n_samples,) or splitter, default=5
        The number of folds for "auto", up to 100. For data in memory it may also be each row's
        fold, or a splitter such as scikit-learn's `KFold`.
    covariance : {"classical", "HC1", "HC3"}, default="classical"
        The kind of standard errors. HC1 and HC3 are robust to unequal noise, and HC3 is the safer
        on few rows. They take one more pass, so `partial_fit` refuses them.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    solver : {"normal", "gradient"}, default="normal"
        The normal equation, or gradient descent, which takes the remaining options.
    learning_rate, momentum : float, default=None
        If both are None, the best are chosen for each step. The rate applies to scaled terms.
    scale : bool, default=True
        False descends on the terms as they are.
    batch_size : int, default=None
        Rows in a mini-batch. None uses all rows.
    max_iter : int, default=None
        None means 100,000 steps, or 10,000 epochs of mini-batches.
    tol : float, default=None
        Stop when the loss is within this share of the variance of `y` from its minimum. None means
        1e-20, or 1e-4 with mini-batches.
    random_state : int or numpy.random.Generator, default=None
        Shuffles the mini-batches.

    Attributes
    ----------
    coef_ : array of shape (n_terms,) or (n_targets, n_terms)
        In float64. The order is x1, x1², x2, x2², then products; `terms` names them.
    intercept_ : float or array of shape (n_targets,)
    rank_ : int or None
        The rank of the centred terms. None with a penalty.
    r2_, residual_std_ : float or array of shape (n_targets,)
        On the training rows. Without an intercept, R² is measured about zero.
    coef_stderr_, intercept_stderr_ : shaped like `coef_` and `intercept_`
        Standard errors: infinite for a coefficient that the data do not determine, and NaN if no
        rows are left to estimate the noise. Not set with a penalty, nor for over 64 inputs on
        fewer rows.
    loss_curve_ : list of float
        After descent: the objective over twice the total weight, at each step or epoch.
    n_iter_ : int
    converged_ : bool
        After descent.
    alpha_, degree_ : float, int
        After "auto": the choice, with which all rows are then fitted.
    alphas_, degrees_ : ndarray, list of int
        After "auto": the candidates.
    cv_scores_ : ndarray
        After "auto": R² of all held-out predictions together, averaged over targets. It has an
        axis for `degrees_`, for `alphas_`, or for both in that order.

    Notes
    -----
    A fit may have 16,384 terms. The normal equation also takes any number of plain inputs on at
    most 16,384 rows. Mini-batch descent sets no rank, R² or standard errors.

    Examples
    --------
    >>> from accel.models import LinearRegression
    >>> X, y = np.arange(10.0)[:, None], [8, 10, 6, 4, 6, 5, 7, 9, 12, 13]
    >>> model = LinearRegression(degree=2).fit(X, y)
    >>> print(model.equation())
    y = 9.3091 - 2.1621(x_1) + 0.2955(x_1)²
    >>> model.predict([[10]]).round(2)
    array([17.23])
    """

    r2_: Annotated[Array, Saved("targets?", optional=True)]
    residual_std_: Annotated[Array, Saved("targets?", optional=True)]
    coef_stderr_: Annotated[Array, Saved("targets? terms", optional=True)]
    intercept_stderr_: Annotated[Array, Saved("targets?", optional=True)]
    _inference: Inference | None = None

    _checks: ClassVar = _LeastSquares._checks | {
        "covariance": options.one_of("classical", "HC1", "HC3")
    }

    def __init__(
        self,
        *,
        degree: int | str = 1,
        max_degree: int | None = None,
        interactions: bool = False,
        alpha: float | str = 0.0,
        cv: Any = 5,
        covariance: str = "classical",
        fit_intercept: bool = True,
        solver: str = "normal",
        learning_rate: float | None = None,
        momentum: float | None = None,
        scale: bool = True,
        batch_size: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            degree=degree,
            max_degree=max_degree,
            interactions=interactions,
            alpha=alpha,
            cv=cv,
            fit_intercept=fit_intercept,
            solver=solver,
            learning_rate=learning_rate,
            momentum=momentum,
            scale=scale,
            batch_size=batch_size,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
        )
        self.covariance = covariance

    def summary(self, level: float = 0.95, *, names: Any = None) -> Summary:
        """Tabulate each coefficient's standard error, t test and interval, and measures of fit.

        Parameters
        ----------
        level : float, default=0.95
            The coverage of the intervals.
        names
            As for `terms`.

        Returns
        -------
        `Summary`
        """
        terms, solution, inference = [INTERCEPT, *self.terms(names)], self._solution, self._errors()
        coef = np.column_stack([solution.intercept, solution.coef.T])
        stderr, dof, notes = np.full(coef.shape, np.nan), 1, []
        if reason := self._why_no_errors(inference):
            notes.append(f"No intervals: {reason}.")
        elif inference is not None and inference.stderr is not None:
            stderr, dof = inference.stderr, inference.dof
            notes += undetermined_notes(terms, stderr)
            if lone := [terms[k] for k in np.flatnonzero(np.isnan(stderr).any(axis=0))]:
                notes.append(f"No HC3 interval for {', '.join(lone)}: a single row decides it.")
        measures = inference.measures() if inference and solution is self._fitted_solution else {}
        first = 0 if (inference.intercept if inference else self.fit_intercept) else 1
        rows = 0 if self._flat else slice(None)
        kind = inference.covariance if inference else "classical"
        return Summary.of(
            coef[rows, first:],
            stderr[rows, first:],
            dof,
            level,
            title="Least squares" + ("" if kind == "classical" else f", with {kind} errors"),
            terms=terms[first:],
            measures={name: x[rows] if np.ndim(x) else x for name, x in measures.items()},
            notes=notes,
            outcomes=[] if self._flat else [f"y_{k + 1}" for k in range(len(coef))],
        )

    def _errors(self) -> Inference | None:
        """A model that was saved in format 1 has only the statistics from which they follow."""
        stats = self._statistics
        if self._inference is None and stats is not None and self.rank_ is not None:
            intercept = bool(self.fit_intercept)
            rss = np.atleast_1d(self.residual_std_) ** 2 * (stats.count - self.rank_ - intercept)
            with np.errstate(all="ignore"):
                factor = factorise(System(stats, 0.0, intercept), None)
                inference = Inference.of(factor, rss).with_errors(factor)
            stderr = np.column_stack(
                [np.ravel(self.intercept_stderr_), np.atleast_2d(self.coef_stderr_)]
            )
            self._inference = inference._replace(stderr=stderr, rank=self.rank_)
        return self._inference

    def _why_no_errors(self, inference: Inference | None) -> str | None:
        if self._solution is not self._fitted_solution:
            return "coef_ or intercept_ was changed after the fit"
        if getattr(self, "rank_", 0) is None:
            return "the penalty (alpha) biases the coefficients; fit with alpha=0"
        if inference is not None and inference.dof <= 0:
            return "there are as many coefficients as rows, so none is left to estimate the noise"
        if inference is None or inference.stderr is None:
            return "a fit in mini-batches, or to more inputs than rows, has no standard errors"
        return None

    def _noise(self) -> tuple[np.ndarray, float]:
        inference = self._errors()
        if reason := self._why_no_errors(inference):
            raise InputError(f"this model has no intervals: {reason}")
        assert inference is not None
        if inference.spread is None:
            raise InputError("this model has no intervals: it was saved with resumable=False")
        return inference.noise, inference.dof

    def _typical_weight(self) -> float:
        assert self._inference is not None
        return geometric_mean(self._inference.log_weight, self._inference.rows)

    def _curve_std(self, backend: Backend, X: Array) -> Array:
        assert self._inference is not None and self._inference.spread is not None
        return self._inference.spread.std(backend, X)

    def _gather(self, rows: Rows, earlier: Statistics | None) -> Statistics:
        if self.covariance != "classical":
            raise InputError(
                f"covariance={self.covariance!r} needs each row's final residual, which "
                "partial_fit cannot know; fit a Stream of the pieces"
            )
        return super()._gather(rows, earlier)

    def _quality(
        self, inference: Inference, factor: Factor | None, solution: Solution, rows: Rows | None
    ) -> dict[str, Any]:
        quality = super()._quality(inference, factor, solution, rows)
        quality["r2_"] = r_squared(inference.rss, inference.squares)
        quality["residual_std_"] = inference.noise
        if factor is not None and not self.alpha:
            # Products in float32 leave the errors as many digits as the data have.
            if rows is not None and factor.system.stats.eps == EPS:
                factor = polished(factor, rows)
            inference = inference.with_errors(factor)
            if self.covariance != "classical" and rows is not None:
                inference = inference.robust(self.covariance, factor, solution, rows)
            assert inference.stderr is not None
            quality["intercept_stderr_"] = inference.stderr[:, 0]
            quality["coef_stderr_"] = inference.stderr[:, 1:]
        return quality | {"_inference": inference}

    def _to_record(self, resumable: bool) -> dict[str, Any]:
        record = super()._to_record(resumable)
        if (inference := self._inference) is not None and self._solution is self._fitted_solution:
            large = inference.spread is not None and inference.spread.root.size > _SMALL_SPREAD
            kept = inference._replace(spread=None) if large and not resumable else inference
            record["state"]["inference"] = kept.to_state()
        return record

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        restored = super()._restore(state, resume)
        if "inference" in state:
            basis = restored["_fitted_solution"].basis
            restored["_inference"] = Inference.from_state(state.section("inference"), basis)
        return restored

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
