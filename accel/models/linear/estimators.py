"""What the least-squares estimators share: options, choice of solver, fitted attributes."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from accel._errors import AccuracyWarning, InputError, warn
from accel.backends import Array, Backend
from accel.core import options
from accel.core.rows import Rows
from accel.core.state import Saved, State
from accel.estimator.classifier import IncrementalClassifier, ScoreClassifier
from accel.estimator.incremental import Incremental
from accel.models.linear.coefficients import PolynomialModel
from accel.models.linear.cross_validation import cross_validate
from accel.models.linear.descent import descend
from accel.models.linear.inference import Inference
from accel.models.linear.minibatch import descend_in_batches
from accel.models.linear.minibatch_plan import Problem
from accel.models.linear.normal import residual_squares, solve_normal
from accel.models.linear.solution import Solution
from accel.models.linear.wide import CentredRows, is_wide, solve_wide
from accel.numerics.basis import LARGE, Basis
from accel.numerics.factor import Factor, System, cholesky, factorise
from accel.numerics.optimize.driver import Result
from accel.numerics.optimize.quadratic import DescentOptions
from accel.numerics.polynomials import Terms
from accel.numerics.regression import Statistics, gather, gather_more, terms_of

# From this many float32 inputs, products in float32 and a refinement beat products in float64.
_MANY_INPUTS = 256
_SOME_INPUTS = 16  # in a large table
_FLOAT32_TOL = 1e-6  # descent cannot refine those products, so a finer `tol` needs float64
_MINI_BATCH_DEFAULTS = DescentOptions(max_iter=10_000, tol=1e-4)


class _LeastSquares(PolynomialModel, Incremental):
    coef_: Annotated[Array, Saved("targets? terms")]
    intercept_: Annotated[Array, Saved("targets?")]
    rank_: Annotated[int | None, Saved(optional=True)]
    loss_curve_: Annotated[list[float], Saved(optional=True)]
    n_iter_: int
    converged_: Annotated[bool, Saved(optional=True)]
    alpha_: Annotated[float, Saved(optional=True)]
    degree_: Annotated[int, Saved(optional=True)]
    alphas_: Annotated[np.ndarray, Saved("_", optional=True)]
    degrees_: Annotated[list[int], Saved(optional=True)]
    cv_scores_: Annotated[np.ndarray, Saved(optional=True)]

    alpha: Any  # this and the degree are numbers by the time that a solver sees them
    degree: Any
    _checks: ClassVar = {
        "degree": options.or_auto(options.integer),
        "max_degree": options.optional(options.integer),
        "interactions": options.boolean,
        "alpha": options.or_auto(options.number),
        "fit_intercept": options.boolean,
        "solver": options.one_of("normal", "gradient"),
        "learning_rate": options.optional(options.positive),
        "momentum": options.optional(options.fraction),
        "scale": options.boolean,
        "batch_size": options.optional(options.integer),
        "max_iter": options.optional(options.integer),
        "tol": options.optional(options.number),
    }

    def __init__(
        self,
        *,
        degree: int | str = 1,
        max_degree: int | None = None,
        interactions: bool = False,
        alpha: float | str = 0.0,
        cv: Any = 5,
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
        self.degree = degree
        self.max_degree = max_degree
        self.interactions = interactions
        self.alpha = alpha
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.scale = scale
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _own_losses(self) -> list[float]:
        """A model from a callback copies its part of the descent's losses only if asked for it."""
        if (losses := vars(self).pop("_losses_", None)) is None:
            raise AttributeError("loss_curve_ is set by a fit with solver='gradient'")
        return losses[: self.n_iter_]

    loss_curve_ = cached_property(_own_losses)  # type: ignore[assignment, no-redef]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """Fit the model, replacing any earlier fit.

        Parameters
        ----------
        X : array of shape (n_samples, n_features), or Stream
        y : array of shape (n_samples,) or (n_samples, n_targets), default=None
            Targets or labels. None if `X` is a `Stream`.
        sample_weight : array of shape (n_samples,), default=None
        callback : callable, default=None
            With `solver="gradient"`, `callback(model)` is called after each step or epoch, with a
            model that is fitted as far as descent has come.

        Returns
        -------
        self
        """
        return self._train(partial(type(self)._fit, callback=callback), X, y, sample_weight)

    def _fit_and_validate(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`fit`, and from the same pass `cv_scores_`, even where there is nothing to choose."""
        return self._train(partial(type(self)._fit, validate=True), X, y, sample_weight)

    def _fit(
        self, rows: Rows, callback: Callable[[Self], Any] | None = None, validate: bool = False
    ) -> dict[str, Any]:
        terms = self._terms(rows)
        if not (validate or self._chooses()):
            return self._fit_terms(rows, terms, None, callback)
        open_degree, open_alpha = self.degree == "auto", self.alpha == "auto"
        with rows.host_algebra(terms.size):
            alpha = None if open_alpha else self.alpha
            choice = cross_validate(rows, terms, open_degree, alpha, self.fit_intercept, self.cv)
        self.alpha, self.degree = choice.alpha, choice.terms.degree
        return self._fit_terms(rows, choice.terms, choice.statistics, callback) | {
            "alpha_": self.alpha,
            "degree_": self.degree,
            "alphas_": choice.alphas,
            "degrees_": choice.degrees,
            "cv_scores_": choice.scores[
                slice(None) if open_degree else 0, slice(None) if open_alpha else 0
            ],
        }

    def _chooses(self) -> bool:
        return "auto" in (self.alpha, self.degree)

    def _fit_terms(
        self, rows: Rows, terms: Terms, stats: Statistics | None, callback: Any
    ) -> dict[str, Any]:
        """`stats` are those of the rows, if they have been gathered."""
        each_step = None if callback is None else partial(self._call_back, rows, callback)
        if self.solver == "gradient" and self.batch_size is not None:
            return self._from_descent(self._mini_batches(rows, terms, each_step))
        with rows.host_algebra(terms.size):
            if self.solver == "gradient":
                settings = self._descent_options()
                factor = self._factor(rows, terms, stats, self.scale, settings.tol > _FLOAT32_TOL)
                result = descend(rows.backend, factor, settings, self.scale, each_step)
                return self._from_descent(result, factor, rows)
            if is_wide(rows, terms):
                data = CentredRows(rows, self.fit_intercept)
                solution, rss, rank = solve_wide(data, self.alpha)
                squares = data.targets.squares
                inference = Inference(rows.count(), rank, self.fit_intercept, np.nan, rss, squares)
                return _coefficients(solution) | self._quality(inference, None, solution, rows)
            factor = self._factor(rows, terms, stats)
            return self._from_factor(factor, *solve_normal(factor, rows), rows)

    def _gather(self, rows: Rows, earlier: Statistics | None) -> Statistics:
        if self._chooses():
            raise InputError(
                "partial_fit cannot choose alpha or degree; fit a Stream of the pieces, or set "
                "them to numbers, such as the alpha_ and degree_ of an earlier fit"
            )
        return gather_more(rows, earlier, self._terms(rows), self.fit_intercept)

    def _solve(self, rows: Rows, statistics: Statistics) -> dict[str, Any]:
        factor = factorise(System(statistics, self.alpha, self.fit_intercept), None)
        # Products in float32 have an error of their own, which is no sign of collinearity.
        imprecise = factor.error > max(1e-6, 2e3 * statistics.eps)
        if not factor.certain or (imprecise and statistics.count > 2 * statistics.basis.terms.size):
            warn(
                AccuracyWarning,
                "the rows so far are collinear or nearly so, and partial_fit cannot read them "
                "again to settle the coefficients; call fit on all the rows, or set alpha",
            )
        if self.solver == "normal":
            return self._from_factor(factor, *solve_normal(factor, None))
        if self.batch_size is not None:
            # The statistics have no rows to draw batches from, and a rate or a limit that was meant
            # for epochs would not suit full-batch steps.
            return self._from_descent(descend(rows.backend, factor, DescentOptions()), factor)
        result = descend(rows.backend, factor, self._descent_options(), self.scale)
        return self._from_descent(result, factor)

    def _state(self) -> dict[str, Any]:
        return {"polynomial": self._solution.to_state()}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        if "classes" in state.sizes:
            state.size("targets", state.sizes["classes"])
        state.sizes.setdefault("targets", 1)  # `coef_` has no such axis if y was a vector
        return {
            "_fitted_solution": Solution.from_state(state.section("polynomial")),
            "_statistics": resume and Statistics.from_state(resume),
            "_inference": None,
        }

    def _terms(self, rows: Rows) -> Terms:
        degree = self.max_degree if self.degree == "auto" else self.degree
        terms = terms_of(rows, degree, self.interactions)
        if not terms.plain:
            terms.check_size()
        return terms

    def _descent_options(self) -> DescentOptions:
        usual = DescentOptions() if self.batch_size is None else _MINI_BATCH_DEFAULTS
        tol = usual.tol if self.tol is None else self.tol
        return DescentOptions(
            self.learning_rate, self.momentum, self.max_iter or usual.max_iter, tol
        )

    def _factor(
        self,
        rows: Rows,
        terms: Terms,
        stats: Statistics | None,
        scale: bool = True,
        allow_float32: bool = True,
    ) -> Factor:
        """`allow_float32`: the solver can refine away the error of float32 products, or bear it."""

        def system(**how: Any) -> System:
            stats = gather(rows, terms, centred=self.fit_intercept, **how)
            return System(stats, self.alpha, self.fit_intercept)

        if not scale:
            raw = Basis.raw(terms, np.abs(rows.sample()[0]).max(axis=0))
            return factorise(system(basis=raw), rows)
        if stats is not None:
            return factorise(System(stats, self.alpha, self.fit_intercept), rows)
        many = terms.plain and rows.width >= (_SOME_INPUTS if rows.size >= LARGE else _MANY_INPUTS)
        try_float32 = many and rows.dtype == "float32" and allow_float32
        quick = cholesky(system(dtype="float32")) if try_float32 else None
        return quick or factorise(system(), rows)

    def _mini_batches(self, rows: Rows, terms: Terms, each_step: Any) -> Result:
        rows = rows.in_memory("descent in mini-batches")
        batch, settings = min(self.batch_size or 1, rows.X.shape[0]), self._descent_options()
        problem = Problem(rows, terms, self.alpha, self.fit_intercept, settings, self.scale, batch)
        return descend_in_batches(problem, options.generator(self.random_state), each_step)

    def _call_back(self, rows: Rows, callback: Callable[[Self], Any], result: Result) -> None:
        so_far, attributes = type(self)(**self.get_params()), self._from_descent(result)
        so_far._keep(rows, attributes | {"_losses_": result.losses})
        del so_far.loss_curve_  # a copy for every step would be quadratic: see `_own_losses`
        callback(so_far)

    # From what a solver returns to the fitted attributes.

    def _from_descent(
        self, result: Result, factor: Factor | None = None, rows: Rows | None = None
    ) -> dict[str, Any]:
        result.warn()
        if factor is None:
            return _coefficients(result.x) | result.attributes()
        rss = residual_squares(factor.system, result.x)
        return self._from_factor(factor, result.x, rss, rows) | result.attributes()

    def _from_factor(
        self, factor: Factor, solution: Solution, rss: np.ndarray, rows: Rows | None = None
    ) -> dict[str, Any]:
        quality = self._quality(Inference.of(factor, rss), factor, solution, rows)
        return _coefficients(solution) | quality | {"_statistics": factor.system.stats}

    def _quality(
        self, inference: Inference, factor: Factor | None, solution: Solution, rows: Rows | None
    ) -> dict[str, Any]:
        return {"rank_": None if self.alpha else inference.rank}


def _coefficients(solution: Solution) -> dict[str, Any]:
    """What every fit sets. A solver that counts steps or keeps statistics overwrites those."""
    return solution.attributes() | {"n_iter_": 1, "_statistics": None, "_inference": None}


class LeastSquaresClassifier(_LeastSquares, IncrementalClassifier, ScoreClassifier):
    """Least squares on one-hot targets. The class with the highest fitted value wins.

    It needs one pass over the data, and gives no probabilities.

    Parameters
    ----------
    degree, max_degree, interactions, alpha, cv, fit_intercept, solver
        As for `LinearRegression`.
    learning_rate, momentum, scale, batch_size, max_iter, tol, random_state
        As for `LinearRegression`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : array of shape (n_classes, n_terms)
    intercept_ : array of shape (n_classes,)
    rank_, loss_curve_, n_iter_, converged_, alpha_, degree_, alphas_, degrees_, cv_scores_
        As for `LinearRegression`.

    Examples
    --------
    >>> from accel.models import LeastSquaresClassifier
    >>> X, y = [[0, 0], [0, 1], [4, 4], [5, 4]], ["low", "low", "high", "high"]
    >>> LeastSquaresClassifier(alpha=1.0).fit(X, y).predict([[1, 0], [4, 5]]).tolist()
    ['low', 'high']
    """

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        return self._solution.predict(backend, X)
