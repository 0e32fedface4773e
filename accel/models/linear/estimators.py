"""`LinearRegression` and `LeastSquaresClassifier`: options, choice of solver, fitted attributes."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from accel._errors import AccuracyWarning, warn
from accel.backends import Array, Backend, computing
from accel.core import validation
from accel.core.rows import Rows, per_target, require_two_classes, training_rows
from accel.core.state import Saved, State
from accel.estimator.classifier import Classifier
from accel.estimator.scores import r_squared
from accel.models.linear.coefficients import PolynomialModel
from accel.models.linear.descent import DescentOptions, Progress, descend
from accel.models.linear.equation import PolynomialRegressor
from accel.models.linear.minibatch import descend_in_batches
from accel.models.linear.normal import residual_squares, solve_normal, unit_errors
from accel.models.linear.solution import Solution
from accel.models.linear.wide import is_wide, solve_wide
from accel.numerics.factor import Factor, System, cholesky, factorise
from accel.numerics.polynomials import Basis, Terms
from accel.numerics.regression import Statistics, extended, gather

# From this many float32 inputs, products in float32 and a refinement beat products in float64.
_MANY_INPUTS = 256
_FULL_BATCH_LIMITS, _MINI_BATCH_LIMITS = (100_000, 1e-20), (10_000, 1e-4)  # max_iter and tol


class _LeastSquares(PolynomialModel):
    coef_: Annotated[Array, Saved("targets? terms")]
    intercept_: Annotated[Array, Saved("targets?")]
    rank_: Annotated[int | None, Saved(optional=True)]
    loss_curve_: Annotated[list[float], Saved(optional=True)]
    n_iter_: int
    converged_: Annotated[bool, Saved(optional=True)]
    _target: str
    _statistics: Statistics | None
    _flat: bool

    def __init__(
        self,
        *,
        degree: int = 1,
        interactions: bool = False,
        alpha: float = 0.0,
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
        self.interactions = interactions
        self.alpha = alpha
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
        if "_losses" not in vars(self):
            raise AttributeError("loss_curve_ is set by a fit with solver='gradient'")
        return vars(self).pop("_losses")[: self.n_iter_]

    loss_curve_ = cached_property(_own_losses)  # type: ignore[assignment, no-redef]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """Fit to `X` of shape `(samples, features)`.

        With `solver="gradient"`, `callback(model)` is called after each step (or epoch) with a
        model that is fitted as far as descent has come.
        """
        with training_rows(X, y, sample_weight, self._target) as rows:
            require_two_classes(rows)
            terms, alpha, intercept = self._problem(rows)
            in_batches = self.solver == "gradient" and self.batch_size is not None
            with nullcontext() if in_batches else rows.host_algebra(terms.size):
                if self.solver == "gradient":
                    self._descend(rows, terms, alpha, intercept, callback)
                elif is_wide(rows, terms):
                    solution, missed, squares, rank = solve_wide(rows, alpha, intercept)
                    quality = self._quality(rows, rows.count(), missed, squares, rank)
                    self._keep(rows, solution, None, **quality)
                else:
                    factor = self._factor(rows, terms, alpha, intercept)
                    self._keep_solved(rows, factor, *solve_normal(factor, rows))
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        with training_rows(X, y, sample_weight, self._target, classes) as rows:
            require_two_classes(rows)
            terms, alpha, intercept = self._problem(rows)
            if self.__sklearn_is_fitted__():
                self._check_columns(rows.width, rows.names)
                stats = extended(self._statistics, rows, terms, intercept)
                rows.names, rows.flat = self._column_labels(), self._flat
            else:
                stats = gather(rows, terms, centred=intercept)
            factor = factorise(System(stats, alpha, intercept), None)
            # Products in float32 have an error of their own, which is no sign of collinearity.
            imprecise = factor.error > max(1e-6, 2e3 * stats.eps)
            if not factor.certain or (imprecise and stats.count > 2 * terms.size):
                warn(
                    AccuracyWarning,
                    "the rows so far are collinear or nearly so, and partial_fit cannot read them "
                    "again to settle the coefficients; call fit on all the rows, or set alpha",
                )
            if self.solver == "gradient":
                options = self._options()
                if options.batch_size is not None:  # the statistics have no rows to draw from
                    options = DescentOptions(None, None, True, None, *_FULL_BATCH_LIMITS)
                self._keep_descended(rows, factor, descend(rows.backend, factor, options, None))
            else:
                self._keep_solved(rows, factor, *solve_normal(factor, None))
        return self

    def _state(self) -> dict[str, Any]:
        return {"polynomial": self._solution.to_state(), "one_target": self._flat}

    def _resume_state(self) -> dict[str, Any] | None:
        return None if self._statistics is None else self._statistics.to_state()

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        state.size("targets", state.sizes.get("classes", state.sizes.get("targets", 1)))
        return {
            "_fitted_solution": Solution.from_state(state.section("polynomial")),
            "_flat": state.value("one_target", bool),
            "_statistics": resume and Statistics.from_state(resume),
        }

    def _problem(self, rows: Rows) -> tuple[Terms, float, bool]:
        validation.choice("solver", self.solver, "normal", "gradient")
        crossed = bool(validation.choice("interactions", self.interactions, False, True))
        terms = Terms(rows.width, validation.whole("degree", self.degree), crossed)
        if not terms.plain:
            terms.check_size()
        intercept = bool(validation.choice("fit_intercept", self.fit_intercept, True, False))
        return terms, validation.number("alpha", self.alpha), intercept

    def _options(self) -> DescentOptions:
        rate, momentum, batch = self.learning_rate, self.momentum, self.batch_size
        max_iter, tol = _FULL_BATCH_LIMITS if batch is None else _MINI_BATCH_LIMITS
        return DescentOptions(
            None if rate is None else validation.number("learning_rate", rate, above=True),
            None if momentum is None else validation.number("momentum", momentum, below=1),
            bool(validation.choice("scale", self.scale, True, False)),
            None if batch is None else validation.whole("batch_size", batch),
            max_iter if self.max_iter is None else validation.whole("max_iter", self.max_iter),
            tol if self.tol is None else validation.number("tol", self.tol),
        )

    def _factor(
        self, rows: Rows, terms: Terms, alpha: float, intercept: bool, bearable: float = 1.0
    ) -> Factor:
        """`bearable` is the relative error that the solver can refine away, or can accept."""
        many = terms.plain and rows.width >= _MANY_INPUTS
        if many and rows.dtype == "float32" and bearable > 1e-3:
            stats = gather(rows, terms, centred=intercept, dtype="float32")
            if factor := cholesky(System(stats, alpha, intercept)):
                return factor
        return factorise(System(gather(rows, terms, centred=intercept), alpha, intercept), rows)

    def _descend(
        self, rows: Rows, terms: Terms, alpha: float, intercept: bool, callback: Any
    ) -> None:
        options, factor = self._options(), None

        def show(progress: Progress) -> None:
            so_far = type(self)(**self.get_params())
            so_far._keep_descended(rows, None, progress)
            vars(so_far)["_losses"] = vars(so_far).pop("loss_curve_")
            callback(so_far)

        watch = None if callback is None else show
        if options.batch_size is None:
            if options.scale:
                factor = self._factor(rows, terms, alpha, intercept, np.sqrt(options.tol))
            else:
                stats = gather(rows, terms, basis=Basis.unscaled(terms, rows.sample()[0]))
                factor = factorise(System(stats, alpha, intercept), rows)
            progress = descend(rows.backend, factor, options, watch)
        else:
            rng = validation.generator(self.random_state)
            progress = descend_in_batches(rows, terms, alpha, intercept, options, rng, watch)
        self._keep_descended(rows, factor, progress)

    def _keep_descended(self, rows: Rows, factor: Factor | None, progress: Progress) -> None:
        solution, losses, converged = progress
        attributes = {"loss_curve_": losses, "n_iter_": len(losses), "converged_": converged}
        if factor is None:
            self._keep(rows, solution, None, **attributes)
        else:
            self._keep_solved(
                rows, factor, solution, residual_squares(factor.system, solution), **attributes
            )

    def _keep_solved(
        self, rows: Rows, factor: Factor, solution: Solution, missed: np.ndarray, **more: Any
    ) -> None:
        system = factor.system
        quality = self._quality(
            rows, system.stats.count, missed, system.squares, factor.rank, factor
        )
        self._keep(rows, solution, system.stats, **quality, **more)

    def _quality(
        self,
        rows: Rows,
        count: int,
        missed: np.ndarray,
        squares: np.ndarray,
        rank: int,
        factor: Factor | None = None,
    ) -> dict[str, Any]:
        return {"rank_": None if self.alpha else rank}

    def _keep(
        self, rows: Rows, solution: Solution, stats: Statistics | None, **attributes: Any
    ) -> None:
        attributes.setdefault("n_iter_", 1)
        vars(self).pop("_losses", None)
        if rows.classes is not None:
            attributes["classes_"] = rows.classes
        self._set_fitted(
            rows.width,
            rows.names,
            coef_=per_target(rows, solution.coef.T),
            intercept_=per_target(rows, solution.intercept),
            _fitted_solution=solution,
            _statistics=stats,
            _flat=rows.flat,
            **attributes,
        )


class LinearRegression(_LeastSquares, PolynomialRegressor):
    """Least squares, for a line or a polynomial, with one target or many.

    Minimises `sum(sample_weight * (y - prediction)**2) + alpha * |coef_|**2`. Where many fits are
    equally good, `coef_` is the one of least norm.

    Options:
        degree, interactions: each input's powers up to `degree`, and on request their products.
        solver: "normal" (the normal equation) or "gradient" (gradient descent), which takes:
        learning_rate, momentum: by default the best for each step. The rate is on scaled inputs.
        scale: False descends on the inputs as they are.
        batch_size: rows in a mini-batch, shuffled by `random_state`; None uses all rows.
        max_iter: most steps (100,000), or epochs of mini-batches (10,000).
        tol: stop when the loss is within this share of the variance of y from its minimum
            (1e-20; with mini-batches, 1e-4).

    After `fit`: `coef_` (x1, x1², x2, x2², then cross terms), `intercept_`, `rank_`, `r2_`,
    `residual_std_`, `coef_stderr_` and `intercept_stderr_`; after descent, also `loss_curve_`,
    `n_iter_` and `converged_`.
    """

    _target = "numbers"
    r2_: Annotated[Array, Saved("targets?", optional=True)]
    residual_std_: Annotated[Array, Saved("targets?", optional=True)]
    coef_stderr_: Annotated[Array, Saved("targets? terms", optional=True)]
    intercept_stderr_: Annotated[Array, Saved("targets?", optional=True)]

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows: the result is that of one `fit` on all the rows so far."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """The fitted value of each row: float32 for float32 inputs, if that can resolve them."""
        with computing(X=X) as backend:
            X = self._query(backend, X)
            predicted = self._solution.predict(backend, X)
            return predicted[:, 0] if self._flat else predicted

    def _quality(
        self,
        rows: Rows,
        count: int,
        missed: np.ndarray,
        squares: np.ndarray,
        rank: int,
        factor: Factor | None = None,
    ) -> dict[str, Any]:
        freedom = count - rank - self.fit_intercept
        error = np.sqrt(missed / freedom) if freedom > 0 else np.full(len(missed), np.nan)
        values = {"r2_": r_squared(missed, squares), "residual_std_": error}
        if factor is not None and not self.alpha:
            coef, intercept = unit_errors(factor)
            coef_stderr, intercept_stderr = error[:, None] * coef, error * intercept
            if rank < len(coef):
                free, free_intercept = factor.undetermined()
                coef_stderr[:, free] = np.inf
                intercept_stderr[:] = np.inf if free_intercept else intercept_stderr
            values |= {"coef_stderr_": coef_stderr, "intercept_stderr_": intercept_stderr}
        placed = {name: per_target(rows, value) for name, value in values.items()}
        return placed | super()._quality(rows, count, missed, squares, rank)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class LeastSquaresClassifier(_LeastSquares, Classifier):
    """Least squares on one-hot targets; the class with the highest fitted value wins.

    Takes the options of `LinearRegression`. `coef_` has a row for each of `classes_`.
    """

    _target = "labels"

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. Unless the first call holds every class, it must name them all in `classes`."""
        return self._partial_fit(X, y, sample_weight, self._classes_so_far(classes))

    def decision_function(self, X: Any) -> Array:
        """Each class's fitted value; with two classes, the second's less the first's."""
        with computing(X=X) as backend:
            scores = self._class_scores(backend, X)
            return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        X = self._query(backend, X)
        return self._solution.predict(backend, X)
