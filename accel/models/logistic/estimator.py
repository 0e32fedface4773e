"""`LogisticRegression`: options, choice of solver, fitted attributes."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, to_numpy
from accel.core import options
from accel.core.rows import ArrayRows, Rows
from accel.core.state import Saved, State
from accel.estimator.classifier import LogitClassifier
from accel.estimator.summary import INTERCEPT, Summary, undetermined_notes
from accel.models.linear.coefficients import PolynomialModel
from accel.models.linear.solution import Solution
from accel.models.logistic.inference import Inference
from accel.models.logistic.solver import solve
from accel.numerics.basis import Basis
from accel.numerics.optimize.quadratic import DescentOptions
from accel.numerics.scaling import Scaling
from accel.numerics.softmax import logit_count


def _positive_or_infinite(name: str, value: Any) -> float:
    infinite = isinstance(value, float | np.floating) and value == math.inf
    return math.inf if infinite else options.positive(name, value)


class LogisticRegression(PolynomialModel, LogitClassifier):
    """Logistic regression, binary or multinomial. The inputs need no scaling.

    Minimises `C * sum(sample_weight * cross_entropy) + |coef_|**2 / 2`, as scikit-learn does.
    There is no L1 penalty.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the L2 penalty; `float("inf")` for none.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    class_weight : "balanced" or dict, default=None
        A weight for each label, which multiplies `sample_weight`.
    solver : {"auto", "newton", "lbfgs", "gradient"}, default="auto"
        "auto" takes Newton's method for small problems, else L-BFGS. "newton" takes up to 4,096
        unknowns. "gradient" keeps a float64 copy of `X`.
    learning_rate, momentum : float, default=None
        For "gradient", on whitened inputs. None chooses them.
    max_iter : int, default=None
        None means 1,000 steps, or 10,000 with "gradient".
    tol : float, default=1e-6
        Stop when the loss is within about this share of its minimum. (scikit-learn's `tol` bounds
        the gradient.)

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : array of shape (n_classes, n_features)
        The rows sum to zero. With two classes there is one row, for the second.
    intercept_ : array of shape (n_classes,) or (1,)
    loss_curve_ : list of float
        The objective over `C` and the total weight, at each step.
    n_iter_ : int
    converged_ : bool
    separating_columns_ : ndarray of int
        With `C=inf`: the columns that separate classes, if any.
    rank_ : int or None
        With `C=inf`: the rank of the inputs.

    Examples
    --------
    >>> from accel.models import LogisticRegression
    >>> hours, passed = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> model = LogisticRegression().fit(hours, passed)
    >>> model.predict([[1], [6]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[3.5]]).round(2)
    array([[0.5, 0.5]])
    """

    coef_: Annotated[Array, Saved("targets terms")]
    intercept_: Annotated[Array, Saved("targets")]
    loss_curve_: list[float]
    n_iter_: int
    converged_: bool
    separating_columns_: Annotated[np.ndarray, Saved("_", "i", optional=True)]
    rank_: Annotated[int | None, Saved(optional=True)]

    _inference: Inference | None = None

    _checks: ClassVar = {
        "C": _positive_or_infinite,
        "fit_intercept": options.boolean,
        "solver": options.one_of("auto", "newton", "lbfgs", "gradient"),
        "learning_rate": options.optional(options.positive),
        "momentum": options.optional(options.fraction),
        "max_iter": options.optional(options.integer),
        "tol": options.number,
    }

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

    def _fit(self, rows: Rows) -> dict[str, Any]:
        if self.class_weight is not None:
            rows = _with_class_weights(rows.in_memory("class_weight"), self.class_weight)
        max_iter = self.max_iter or (10_000 if self.solver == "gradient" else 1000)
        settings = DescentOptions(self.learning_rate, self.momentum, max_iter, self.tol)
        loss, result, separating_columns = solve(
            rows.for_many_passes(), 1 / self.C, self.fit_intercept, self.solver, settings
        )
        result.warn()
        transform = loss.whitening.transform
        rank = transform.shape[1] if math.isinf(self.C) and transform.ndim == 2 else None
        fitted = loss.solution(result.x.position).attributes() | result.attributes()
        has_errors = math.isinf(self.C) and result.converged
        inference = Inference.at(loss, result.x.position) if has_errors else None
        return fitted | {
            "separating_columns_": separating_columns,
            "rank_": rank,
            "_inference": inference,
        }

    def summary(self, level: float = 0.95, *, names: Any = None) -> Summary:
        """Tabulate each coefficient's standard error, z test, interval and odds ratio.

        The errors need `C=inf`. With more than two classes, each is set against the first.

        Parameters
        ----------
        level, names
            As for `LinearRegression.summary`.

        Returns
        -------
        `Summary`
        """
        terms, solution = [INTERCEPT, *self._input_names(names)], self._solution
        coef, classes = (
            np.column_stack([solution.intercept, solution.coef.T]),
            self.classes_.tolist(),
        )
        coef = coef if len(classes) == 2 else coef[1:] - coef[0]
        inference = self._inference if solution is self._fitted_solution else None
        if inference is None:
            stderr, notes = np.full(coef.shape, np.nan), [f"No intervals: {self._why_no_errors()}."]
        else:
            stderr, notes = inference.stderr, undetermined_notes(terms, inference.stderr)
        first = 0 if (inference.intercept if inference else self.fit_intercept) else 1
        rows = 0 if len(classes) == 2 else slice(None)
        against = [f"{label} against {classes[0]}" for label in classes[1:]]
        return Summary.of(
            coef[rows, first:],
            stderr[rows, first:],
            math.inf,
            level,
            title="Logistic regression" + (f": {against[0]}" if len(against) == 1 else ""),
            terms=terms[first:],
            measures=inference.measures() if inference else {},
            notes=notes,
            outcomes=against if len(against) > 1 else [],
            logits=True,
        )

    def _why_no_errors(self) -> str:
        if self._solution is not self._fitted_solution:
            return "coef_ or intercept_ was changed after the fit"
        if math.inf != self.C:
            return f"the penalty (C={self.C:g}) biases the coefficients; fit with C=float('inf')"
        if len(getattr(self, "separating_columns_", ())):
            return "some classes are separable, so the coefficients are not determined"
        if not self.converged_:
            return "the fit has not converged"
        return "this fit kept no standard errors; it has too many inputs, or was saved in format 1"

    def _fit_standardised(self, X: np.ndarray, y: np.ndarray, weights: Any = None) -> Self:
        """`fit` with the penalty on the coefficients of standardised inputs, so free of units."""
        spread = X.std(axis=0) if self.fit_intercept else np.sqrt(np.mean(X * X, axis=0))
        spread = np.where(spread > 1e-15 * np.abs(X).max(axis=0), spread, 1)
        fitted = self.fit(X / spread, y, weights)._solution
        basis = Basis(
            fitted.basis.terms, Scaling(fitted.basis.centre * spread, fitted.basis.unit * spread)
        )
        solution = Solution.of(basis, fitted.weights, fitted.offset, fitted.spread)
        vars(self).update(
            _fitted_solution=solution,
            _inference=None,
            coef_=solution.coef.T.copy(),
            intercept_=solution.intercept.copy(),
        )
        return self

    def _state(self) -> dict[str, Any]:
        inference = self._inference if self._solution is self._fitted_solution else None
        return {
            "polynomial": self._solution.to_state(),
            "inference": inference and inference._asdict(),
        }

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        state.size("targets", logit_count(state.sizes["classes"]))
        solution = Solution.from_state(state.section("polynomial"))
        inference = (
            Inference.from_state(state.section("inference")) if "inference" in state else None
        )
        return {"_fitted_solution": solution, "_inference": inference}

    def _logits(self, backend: Backend, X: Array) -> Array:
        return self._solution.predict(backend, X)


def _with_class_weights(rows: ArrayRows, class_weight: Any) -> ArrayRows:
    """Multiply each row's weight by that of its class."""
    assert rows.classes is not None
    codes, labels = to_numpy(rows.Y).astype("intp"), rows.classes.tolist()
    if isinstance(class_weight, Mapping):
        if (strange := class_weight.keys() - set(labels)) and set(labels) - class_weight.keys():
            raise InputError(f"class_weight names {strange.pop()!r}, but the classes are {labels}")
        factors = np.array(
            [options.number(f"class_weight[{k!r}]", class_weight.get(k, 1)) for k in labels]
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
    return rows.with_weights(weights)
