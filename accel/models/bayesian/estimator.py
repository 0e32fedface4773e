"""`BayesianRegression`: options, the choice of degree, fitted attributes."""

from typing import Annotated, Any, ClassVar

import numpy as np

from accel._errors import AccuracyWarning, InputError, warn
from accel.backends import Array, Backend
from accel.core import options
from accel.core.rows import Rows, require_one_target
from accel.core.state import Saved, State
from accel.estimator.incremental import Incremental
from accel.estimator.intervals import IntervalRegressor
from accel.estimator.scores import r_squared
from accel.models.bayesian.design import ReducedDesign
from accel.models.bayesian.evidence import Observations, Optimum, Precisions
from accel.models.bayesian.posterior import Hypothesis, Posterior
from accel.models.bayesian.wide import wide_posterior
from accel.models.linear.equation import PolynomialRegressor
from accel.models.linear.solution import Solution
from accel.models.linear.spread import Spread
from accel.models.linear.wide import CentredRows, is_wide
from accel.numerics.polynomials import Terms
from accel.numerics.regression import Statistics, gather_more, geometric_mean, terms_of

_TIE = 1e-6  # in log evidence; the lower degree then wins


class BayesianRegression(PolynomialRegressor, IntervalRegressor, Incremental):
    """A line or a polynomial with a Gaussian prior on its weights, and error bars on predictions.

    It takes one target.

    Parameters
    ----------
    degree : int or "auto", default=1
        Each input's powers up to this. "auto" takes the degree with the highest evidence, and
        skips any above 1 that could pass through every row.
    max_degree, interactions
        As for `LinearRegression`.
    fit_intercept : bool, default=True
        The intercept has a flat prior.
    prior_precision, noise_precision : float, default=None
        One over the prior variance of a weight, and over the variance of the noise. None finds the
        value that maximises the evidence.
    prior : {"auto", "coef", "standardized"}, default="auto"
        Which weights the prior is on. "coef": the entries of `coef_`, in the units of `X`.
        "standardized": those of standardised terms, so that units and offsets do not matter.
        "auto": "coef" if `prior_precision` is given, else "standardized".
    weights : {"precision", "counts"}, default="precision"
        What `sample_weight` is: one over a row's noise variance, or how often the row was seen.

    Attributes
    ----------
    coef_ : array of shape (n_terms,)
        The posterior mean, in the units of `X` and the order of `terms`.
    intercept_ : float
    sigma_ : array of shape (n_terms, n_terms)
        The posterior covariance of `coef_`.
    prior_, prior_precision_, noise_precision_ : str, float, float
        Those in use. To fit again with the same, pass all three.
    degree_, log_evidence_ : int, float
        The degree in use, and its log evidence.
    degrees_, log_evidences_ : list
        Every degree that was tried, and the log evidence of each.
    r2_ : float
        On the training rows.

    Examples
    --------
    >>> from accel.models import BayesianRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (80, 1))
    >>> model = BayesianRegression(degree="auto").fit(X, X[:, 0] ** 2 + rng.normal(0, 0.1, 80))
    >>> model.degree_
    2
    >>> mean, std = model.predict([[1.0]], return_std=True)
    >>> mean.round(1), std.round(1)
    (array([1.]), array([0.1]))
    """

    coef_: Annotated[Array, Saved("terms")]
    intercept_: Annotated[Array, Saved("")]
    sigma_: Annotated[Array, Saved("terms terms")]
    prior_: str
    prior_precision_: float
    noise_precision_: float
    log_evidence_: float
    degree_: int
    degrees_: list[int]
    log_evidences_: list[float]
    r2_: Annotated[Array, Saved("")]
    _band: Spread

    _flat = True
    _checks: ClassVar = {
        "degree": options.or_auto(options.integer),
        "max_degree": options.optional(options.integer),
        "interactions": options.boolean,
        "fit_intercept": options.boolean,
        "prior_precision": options.optional(options.positive),
        "noise_precision": options.optional(options.positive),
        "prior": options.one_of("auto", "coef", "standardized"),
        "weights": options.one_of("precision", "counts"),
    }

    def __init__(
        self,
        *,
        degree: int | str = 1,
        max_degree: int | None = None,
        interactions: bool = False,
        fit_intercept: bool = True,
        prior_precision: float | None = None,
        noise_precision: float | None = None,
        prior: str = "auto",
        weights: str = "precision",
    ) -> None:
        self.degree = degree
        self.max_degree = max_degree
        self.interactions = interactions
        self.fit_intercept = fit_intercept
        self.prior_precision = prior_precision
        self.noise_precision = noise_precision
        self.prior = prior
        self.weights = weights

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the posterior mean at each row.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        return_std : bool, default=False

        Returns
        -------
        mean : array of shape (n_samples,)
        std : array of shape (n_samples,)
            With `return_std`: the standard deviation of a new observation, from the noise and the
            uncertainty of the weights and the intercept.
        """
        return self._apply(self._with_std, X) if return_std else super().predict(X)

    def _with_std(self, backend: Backend, X: Array) -> tuple[Array, Array]:
        return self._shaped_like_y(backend, X), self._band.std(backend, X, with_noise=True)[:, 0]

    def _noise(self) -> tuple[np.ndarray, float]:
        return self._band.scale, np.inf

    def _typical_weight(self) -> float:
        stats = self._statistics if self.weights == "precision" else None
        return 1.0 if stats is None else geometric_mean(stats.log_weight, stats.count)

    def _curve_std(self, backend: Backend, X: Array) -> Array:
        return self._band.std(backend, X)

    def _check_rows(self, rows: Rows) -> None:
        require_one_target(rows)

    def _fit(self, rows: Rows) -> dict[str, Any]:
        terms = self._terms(rows)
        with rows.host_algebra(terms.size):
            wide = self._infer_wide(rows, terms) if is_wide(rows, terms) else None
            return wide or self._infer(self._gather(rows, None), rows)

    def _gather(self, rows: Rows, earlier: Statistics | None) -> Statistics:
        return gather_more(rows, earlier, self._terms(rows), self.fit_intercept)

    def _solve(self, rows: Rows, statistics: Statistics) -> dict[str, Any]:
        return self._infer(statistics, None)

    def _state(self) -> dict[str, Any]:
        return {"polynomial": self._solution.to_state(), "band": self._band.to_state()}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        state.size("targets", 1)
        solution = Solution.from_state(state.section("polynomial"))
        return {
            "_fitted_solution": solution,
            "_band": Spread.from_state(state.section("band"), solution.basis),
            "_statistics": resume and Statistics.from_state(resume),
        }

    def _terms(self, rows: Rows) -> Terms:
        """Those of the highest degree to try."""
        degree = self.max_degree if isinstance(self.degree, str) else self.degree
        return terms_of(rows, degree, self.interactions)

    def _observations(self, count: int, weight: float, log_weight: float) -> Observations:
        if self.weights == "counts":
            return Observations(weight, 0.0)
        return Observations(count, 0.0 if np.isnan(log_weight) else log_weight)

    def _prior(self) -> tuple[str, Precisions]:
        given = Precisions(self.prior_precision, self.noise_precision)
        if self.prior != "auto":
            return self.prior, given
        return "standardized" if given.prior is None else "coef", given

    def _infer_wide(self, rows: Rows, terms: Terms) -> dict[str, Any] | None:
        """`_infer` in the space of the rows, if that is sound."""
        terms.check_size()  # `sigma_` has a row and a column for each
        (prior, given), data = self._prior(), CentredRows(rows, self.fit_intercept)
        seen = self._observations(rows.count(), data.weight, 2 * np.log(data.root).sum())
        found = wide_posterior(data, prior == "coef", given, seen) if seen.number > 3 else None
        if found is None:
            return None
        posterior, optimum = found
        return self._attributes(posterior, optimum, {1: optimum.log_evidence}, data.targets.squares)

    def _infer(self, stats: Statistics, rows: Rows | None) -> dict[str, Any]:
        """The fitted attributes. `rows`, if given, are all the rows, to read again."""
        (prior, given), intercept = self._prior(), self.fit_intercept
        seen, top = (
            self._observations(stats.count, stats.weight, stats.log_weight),
            stats.basis.terms,
        )
        if rows is not None and given.noise is None:
            _require_enough(stats, seen, intercept + (given.prior is None))
        design, evidences, best = ReducedDesign.of(stats, intercept, rows), {}, None
        for terms in top.lower_degrees(seen.number - intercept) if self.degree == "auto" else [top]:
            hypothesis = Hypothesis(design.only(terms), prior == "coef", intercept, given, seen)
            evidences[terms.degree] = hypothesis.optimum.log_evidence
            if best is None or evidences[terms.degree] > best.optimum.log_evidence + _TIE:
                best = hypothesis
        assert best is not None
        posterior = best.posterior(stats)
        if rows is None and posterior.error > 1e-6 and stats.count > 2 * len(posterior.covariance):
            warn(
                AccuracyWarning,
                "the rows so far are collinear or nearly so, and partial_fit cannot read them "
                "again to settle the posterior; call fit on all the rows, or start with a piece "
                "that spans the range of X",
            )
        squares = stats.targets.about(intercept)
        return self._attributes(posterior, best.optimum, evidences, squares) | {
            "_statistics": stats
        }

    def _attributes(
        self,
        posterior: Posterior,
        optimum: Optimum,
        evidences: dict[int, float],
        squares: np.ndarray,
    ) -> dict[str, Any]:
        return {
            "coef_": posterior.solution.coef[:, 0],
            "intercept_": posterior.solution.intercept[0],
            "sigma_": posterior.covariance,
            "prior_": self._prior()[0],
            "prior_precision_": optimum.prior,
            "noise_precision_": optimum.noise,
            "log_evidence_": optimum.log_evidence,
            "degree_": posterior.solution.basis.terms.degree,
            "degrees_": list(evidences),
            "log_evidences_": list(evidences.values()),
            "r2_": r_squared(np.minimum(posterior.rss, squares), squares)[0],
            "_fitted_solution": posterior.solution,
            "_band": posterior.band,
            "_statistics": None,
        }


def _require_enough(stats: Statistics, seen: Observations, too_few: int) -> None:
    if seen.number > too_few + 1e-9:
        return
    if stats.count <= too_few:
        raise InputError(
            f"X has {stats.count} sample(s); need {too_few + 1} or more to estimate the noise, "
            "or give noise_precision"
        )
    raise InputError(
        f"sample_weight adds up to {stats.weight:.3g}, which with weights='counts' is too few "
        "observations to estimate the noise"
    )
