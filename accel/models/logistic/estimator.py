"""`LogisticRegression`: options, choice of solver, fitted attributes."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Annotated, Any, Self

import numpy as np

from accel._errors import AccuracyWarning, ConvergenceWarning, InputError, warn
from accel.backends import Array, Backend, to_numpy
from accel.backends.cores import blas_threads
from accel.core import validation
from accel.core.frames import as_names
from accel.core.rows import Rows, require_in_memory, require_two_classes, training_rows
from accel.core.state import Saved, State
from accel.models.linear.coefficients import PolynomialModel
from accel.models.linear.solution import Solution
from accel.models.logistic.descent import descend
from accel.models.logistic.loss import LogisticLoss
from accel.models.logistic.separation import (
    is_completely_separated,
    leading_columns,
    separating_direction,
)
from accel.models.logistic.whitening import Frame, find_frame, wild_inputs
from accel.numerics.columns import uploaded
from accel.numerics.optimize.driver import warn_unconverged
from accel.numerics.optimize.newton import LBFGS, Minimum, Newton, minimise
from accel.numerics.polynomials import Basis
from accel.numerics.softmax import LogitClassifier, logit_count

# Newton's method needs the fewest passes, but each costs the square of the unknowns for every row.
_ALWAYS_NEWTON = 12
_NEWTON_WORK = 1e8
_NEWTON_UNKNOWNS = 300
_MOST_FOR_NEWTON = 4096
_POLISH_STEPS = 100
_NO_COLUMNS = np.zeros(0, "int64")


class LogisticRegression(PolynomialModel, LogitClassifier):
    """Logistic regression, binary or multinomial. The inputs need no scaling.

    Minimises `C * sum(sample_weight * cross-entropy) + |coef_|**2 / 2`, as scikit-learn does.

    Options:
        C: the inverse of the penalty's strength; `float("inf")` for no penalty.
        class_weight: "balanced", or a dictionary from label to weight.
        solver: "newton", "lbfgs", "gradient", or "auto" for the quicker of the first two.
        learning_rate, momentum: for "gradient", on whitened inputs; by default, chosen.
        max_iter: most steps (1,000; with "gradient", 10,000).
        tol: stop when the loss is within about this share of its minimum.

    After `fit`: `classes_`, `coef_` and `intercept_` (a row for each class, or one row for two
    classes), `loss_curve_` (the objective over `C` and the total weight), `n_iter_`, `converged_`;
    and for `C=inf`, `rank_` and `separating_columns_`.
    """

    coef_: Annotated[Array, Saved("targets terms")]
    intercept_: Annotated[Array, Saved("targets")]
    loss_curve_: list[float]
    n_iter_: int
    converged_: bool
    separating_columns_: Annotated[np.ndarray, Saved("_", "i", optional=True)]
    rank_: Annotated[int | None, Saved(optional=True)]

    def __init__(
        self,
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        learning_rate: float | None = None,
        momentum: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X` of shape `(samples, features)`, and a label for each row."""
        validation.choice("solver", self.solver, "auto", "newton", "lbfgs", "gradient")
        intercept = bool(validation.choice("fit_intercept", self.fit_intercept, True, False))
        unpenalised = isinstance(self.C, float | np.floating) and math.inf == self.C
        strength = 0.0 if unpenalised else 1 / validation.number("C", self.C, above=True)
        max_iter = 10_000 if self.solver == "gradient" else 1000
        max_iter = (
            max_iter if self.max_iter is None else validation.whole("max_iter", self.max_iter)
        )
        with training_rows(X, y, sample_weight, "labels") as rows:
            require_two_classes(rows)
            if self.class_weight is not None:
                rows.weigh(_with_class_weights(rows, self.class_weight))
            on_gpu = rows.backend.is_gpu and rows.in_memory
            with uploaded(rows) if on_gpu else nullcontext(rows) as kept:
                with kept.host_algebra(rows.width):
                    solver, frame, wild = self._plan(kept, find_frame(kept, strength, intercept))
                loss = LogisticLoss(kept, frame, strength, intercept)
                found = self._minimise(solver, loss, max_iter)
                found, separating = self._verified(solver, loss, found, wild, max_iter)
            solution, losses = loss.solution(found.x), found.losses
            self._set_fitted(
                rows.width,
                rows.names,
                classes_=rows.classes,
                coef_=rows.backend.export(solution.coef.T.copy()),
                intercept_=rows.backend.export(solution.intercept.copy()),
                loss_curve_=losses,
                n_iter_=len(losses),
                converged_=found.converged,
                separating_columns_=separating,
                rank_=frame.turn.shape[1] if unpenalised and frame.turn.ndim == 2 else None,
                _fitted_solution=solution,
            )
        return self

    def _plan(self, rows: Rows, frame: Frame) -> tuple[str, Frame, np.ndarray]:
        """The solver (where "auto" is left, L-BFGS), its frame, and which inputs are wild."""
        if np.count_nonzero(frame.priors > 1e-14) < 2:
            raise InputError("only 1 class has any weight; a classifier needs two or more")
        unknowns = logit_count(rows.targets) * (1 + frame.turn.shape[-1])
        if self.solver == "newton" and unknowns > _MOST_FOR_NEWTON:
            raise InputError(
                f"solver='newton' would have {unknowns:,} unknowns; the limit is "
                f"{_MOST_FOR_NEWTON:,}. Use solver='lbfgs'"
            )
        # Whitening squeezes a wild input's usual values into a speck. Only Newton's method can
        # tell them apart, and only if the speck is left at zero, where the median puts it.
        wild = wild_inputs(rows, frame)
        cheap = unknowns <= _NEWTON_UNKNOWNS and rows.count() * unknowns**2 <= _NEWTON_WORK
        suits = cheap or unknowns <= (_MOST_FOR_NEWTON if wild.any() else _ALWAYS_NEWTON)
        if self.solver == "newton" or (self.solver == "auto" and suits):
            return "newton", frame._replace(mean=frame.mean * ~wild), wild
        if wild.any():
            warn(
                AccuracyWarning,
                f"column {wild.argmax()} of X has a few values so far from the rest that the fit "
                "may stop short of its optimum; drop or clip them, or use solver='newton'",
            )
        return self.solver, frame, wild

    def _minimise(self, solver: str, loss: LogisticLoss, max_iter: int) -> Minimum:
        tol = validation.number("tol", self.tol)
        if solver == "gradient":
            require_in_memory(loss.rows, "solver='gradient'")
            rate, momentum = self.learning_rate, self.momentum
            rate = None if rate is None else validation.number("learning_rate", rate, above=True)
            momentum = (
                None if momentum is None else validation.number("momentum", momentum, below=1)
            )
            return descend(loss, rate, momentum, max_iter, tol)
        start = loss.start()
        if solver == "newton":
            return _newton(loss, start, max_iter, tol)
        noise, method = float(np.finfo(loss.frame.dtype).eps), LBFGS(loss.rough_inverse)
        with blas_threads(1):  # between its many passes, L-BFGS seldom factors a matrix
            return minimise(loss.with_gradient, start, method, max_iter, tol, noise)

    def _verified(
        self, solver: str, loss: LogisticLoss, found: Minimum, wild: np.ndarray, max_iter: int
    ) -> tuple[Minimum, np.ndarray]:
        """Give the exact Hessian the last word where it is needed or cheap, and warn of failure.

        Returns the result, and the columns that separate the classes if there is no optimum.
        """
        unknowns, count, unpenalised = len(found.x), loss.rows.count(), not loss.penalty.any()
        if unpenalised and is_completely_separated(loss, found):
            return _separated(loss, found, found.x)
        if solver != "newton" and found.converged:
            cheap = unknowns**2 * (count + unknowns) <= _NEWTON_WORK or unknowns <= len(
                found.losses
            )
            needed = unpenalised or wild.any()
            if (cheap or needed) and unknowns <= _MOST_FOR_NEWTON:
                polished = _newton(loss, found.x, _POLISH_STEPS, self.tol)
                found = polished._replace(losses=found.losses + polished.losses[:-1])
            elif needed:
                warn(
                    ConvergenceWarning,
                    f"the fit has not converged: with {unknowns:,} unknowns its optimum cannot be "
                    "verified; use a finite C, and drop or clip any values far from the rest",
                )
                return found._replace(converged=False), _NO_COLUMNS
        if (
            unpenalised
            and found.converged
            and (direction := separating_direction(loss, found, wild)) is not None
        ):
            return _separated(loss, found, direction)
        if not found.converged:
            _warn_unconverged(found.losses, max_iter)
        return found, _NO_COLUMNS

    def _fit_standardised(self, X: np.ndarray, y: np.ndarray) -> Self:
        """`fit` with the penalty on the coefficients of standardised inputs, so free of units."""
        spread = X.std(axis=0) if self.fit_intercept else np.sqrt(np.mean(X * X, axis=0))
        spread = np.where(spread > 1e-15 * np.abs(X).max(axis=0), spread, 1)
        fitted = self.fit(X / spread, y)._solution
        basis = Basis(fitted.basis.terms, fitted.basis.centre * spread, fitted.basis.unit * spread)
        solution = Solution.of(basis, fitted.weights, fitted.offset, fitted.spread)
        vars(self).update(
            _fitted_solution=solution,
            coef_=solution.coef.T.copy(),
            intercept_=solution.intercept.copy(),
        )
        return self

    def _state(self) -> dict[str, Any]:
        return {"polynomial": self._solution.to_state()}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        state.size("targets", logit_count(state.sizes["classes"]))
        return {"_fitted_solution": Solution.from_state(state.section("polynomial"))}

    def _logits(self, backend: Backend, X: Any) -> Array:
        X = self._query(backend, X)
        return self._solution.predict(backend, X)


def _newton(loss: LogisticLoss, start: np.ndarray, max_iter: int, tol: float) -> Minimum:
    tol *= 1e-4  # each step doubles the correct digits, so more of them come almost free
    if not loss.penalty.any():  # only so near the end does a step show whether there is one
        tol = min(tol, 1e-10)
    with loss.rows.host_algebra(len(start)):
        return minimise(loss.with_hessian(), start, Newton(), max_iter, tol, 1e-15)


def _separated(
    loss: LogisticLoss, found: Minimum, direction: np.ndarray
) -> tuple[Minimum, np.ndarray]:
    columns, names = leading_columns(loss, direction), as_names(loss.rows.names)
    shown = [f"column {k}" if names is None else f"column {k} ({names[k]!r})" for k in columns[:5]]
    warn(
        ConvergenceWarning,
        f"some classes are separable, by {', '.join(shown)} of X, so with C=inf the coefficients "
        "have no finite optimum and their size means nothing; use a finite C",
    )
    return found._replace(converged=False), columns


def _warn_unconverged(losses: list[float], max_iter: int) -> None:
    if len(losses) >= max_iter:
        warn_unconverged(max_iter, f"the loss {losses[-1]:.6g} has not levelled off")
    else:
        warn(
            ConvergenceWarning,
            f"the fit has not converged: rounding stalled it at a loss of {losses[-1]:.6g}; "
            "raise tol, lower C, or pass X as float64",
        )


def _with_class_weights(rows: Rows, class_weight: Any) -> np.ndarray:
    """Each row's weight, times that of its class."""
    require_in_memory(rows, "class_weight")
    assert rows.classes is not None
    codes, labels = to_numpy(rows.Y).astype("intp"), rows.classes.tolist()
    if isinstance(class_weight, Mapping):
        if (strange := class_weight.keys() - set(labels)) and set(labels) - class_weight.keys():
            raise InputError(f"class_weight names {strange.pop()!r}, but the classes are {labels}")
        factors = np.array(
            [validation.number(f"class_weight[{k!r}]", class_weight.get(k, 1)) for k in labels]
        )
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, rows.weights, len(labels))
        factors = totals.sum() / (len(labels) * np.where(totals > 0, totals, np.inf))
    else:
        raise InputError(
            f"class_weight is {class_weight!r}; need None, 'balanced', or a weight for each label"
        )
    weights = factors[codes] if rows.weights is None else factors[codes] * rows.weights
    if not weights.any():
        raise InputError("class_weight is zero for every row; need two classes with some weight")
    return weights
