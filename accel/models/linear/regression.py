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
    """Least squares, for a line or a polynomial, with one target or many.

    Minimises `sum(sample_weight * (y - prediction)**2) + alpha * |coef_|**2`. Where many fits are
    equally good, `coef_` is the one of least norm.

    Options:
        degree, interactions: each input's powers up to `degree`, and on request their products.
        alpha, degree: "auto" chooses by cross-validation, with degrees up to `max_degree`.
        cv: the number of folds, each row's fold, or a splitter such as scikit-learn's `KFold`.
        covariance: "classical", or for errors that allow for unequal noise, "HC1" or "HC3".
        solver: "normal" (the normal equation) or "gradient" (gradient descent), which takes:
        learning_rate, momentum: by default the best for each step. The rate is on scaled inputs.
        scale: False descends on the inputs as they are.
        batch_size: rows in a mini-batch, shuffled by `random_state`; None uses all rows.
        max_iter: most steps (100,000), or epochs of mini-batches (10,000).
        tol: stop when the loss is within this share of the variance of y from its minimum
            (1e-20; with mini-batches, 1e-4).

    After `fit`: `coef_` (x1, x1², x2, x2², then cross terms), `intercept_`, `rank_`, `r2_`,
    `residual_std_`, `coef_stderr_` and `intercept_stderr_`; after descent, also `loss_curve_`,
    `n_iter_` and `converged_`; after a choice, `alpha_`, `degree_`, and the `cv_scores_` of the
    `degrees_` and `alphas_` that were tried.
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
        """Each coefficient's standard error, t test and interval, and the measures of fit."""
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
