"""`BayesianRegression`: options, the choice of degree, fitted attributes."""

from typing import Annotated, Any, Self

import numpy as np

from accel._errors import AccuracyWarning, InputError, warn
from accel.backends import Array, computing
from accel.core import validation
from accel.core.rows import Rows, per_target, require_one_target, training_rows
from accel.core.state import Saved, State
from accel.estimator.scores import r_squared
from accel.models.bayesian.design import Design
from accel.models.bayesian.evidence import Optimum, Precisions
from accel.models.bayesian.posterior import Band, Hypothesis, Posterior
from accel.models.bayesian.wide import wide_posterior
from accel.models.linear.equation import PolynomialRegressor
from accel.models.linear.solution import Solution
from accel.models.linear.wide import CentredRows, is_wide
from accel.numerics.polynomials import Terms
from accel.numerics.regression import Statistics, extended, gather

# Unless `max_degree` says otherwise, degree="auto" goes this far.
_AUTO_DEGREE = 10
_AUTO_TERMS = 500
_TIE = 1e-6  # in log evidence; the lower degree then wins


class BayesianRegression(PolynomialRegressor):
    """A line or a polynomial with a Gaussian prior on its weights, and error bars on predictions.

    The intercept has a flat prior. `sample_weight` counts: a weight of 2 is the row seen twice.

    Options:
        degree, interactions: each input's powers up to `degree`, and on request their products.
            "auto" takes the degree with the highest evidence, from 1 to `max_degree`.
        max_degree: by default 10, or less if that would make over 500 terms.
        prior_precision, noise_precision: one over the variance of each weight before any data,
            and of the noise. None finds the value that maximises the evidence.
        prior: what `prior_precision` is the precision of. "coef": each entry of `coef_`, in the
            units of `X`. "standardized": the weight of each standardised input, so that units and
            offsets do not matter; powers enter as Chebyshev polynomials, scaled down by their
            degree. "auto": "coef" if `prior_precision` is given, else "standardized".

    After `fit`: `coef_` and its covariance `sigma_`, `intercept_`, `prior_`, `prior_precision_`,
    `noise_precision_`, `log_evidence_`, `degree_`, `r2_`, and the `log_evidences_` of all the
    `degrees_` that were tried.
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
    _band: Band
    _statistics: Statistics | None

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
    ) -> None:
        self.degree = degree
        self.max_degree = max_degree
        self.interactions = interactions
        self.fit_intercept = fit_intercept
        self.prior_precision = prior_precision
        self.noise_precision = noise_precision
        self.prior = prior

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X` of shape `(samples, features)` and one target `y`."""
        with training_rows(X, y, sample_weight, "numbers") as rows:
            terms, intercept = self._problem(rows)
            with rows.host_algebra(terms.size):
                if not (is_wide(rows, terms) and self._infer_wide(rows, terms, intercept)):
                    self._infer(rows, gather(rows, terms, centred=intercept), intercept, again=True)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows: the result is that of one `fit` on all the rows so far."""
        with training_rows(X, y, sample_weight, "numbers") as rows:
            terms, intercept = self._problem(rows)
            if self.__sklearn_is_fitted__():
                self._check_columns(rows.width, rows.names)
                stats = extended(self._statistics, rows, terms, intercept)
                rows.names = self._column_labels()
            else:
                stats = gather(rows, terms, centred=intercept)
            self._infer(rows, stats, intercept, again=False)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean at each row. With `return_std`, also the standard deviation of a new
        observation there: the noise, and what is not known of the weights and the intercept."""
        with computing(X=X) as backend:
            X = self._query(backend, X)
            mean = self._solution.predict(backend, X)[:, 0]
            return (mean, self._band.std(backend, X)) if return_std else mean

    def _state(self) -> dict[str, Any]:
        return {"polynomial": self._solution.to_state(), "band": self._band.to_state()}

    def _resume_state(self) -> dict[str, Any] | None:
        return None if self._statistics is None else self._statistics.to_state()

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        state.size("targets", 1)
        solution = Solution.from_state(state.section("polynomial"))
        return {
            "_fitted_solution": solution,
            "_band": Band.from_state(state.section("band"), solution.basis),
            "_statistics": resume and Statistics.from_state(resume),
        }

    def _problem(self, rows: Rows) -> tuple[Terms, bool]:
        """The terms of the highest degree to try, and whether there is an intercept."""
        self._prior()
        require_one_target(rows)
        crossed = bool(validation.choice("interactions", self.interactions, False, True))
        if not isinstance(self.degree, str):
            degree = validation.whole("degree", self.degree)
        elif self.degree != "auto":
            raise InputError(f"degree is {self.degree!r}; need a whole number, or 'auto'")
        elif self.max_degree is not None:
            degree = validation.whole("max_degree", self.max_degree)
        else:
            sizes = (Terms(rows.width, k, crossed).size for k in range(2, _AUTO_DEGREE + 1))
            degree = 1 + sum(size <= _AUTO_TERMS for size in sizes)
        intercept = bool(validation.choice("fit_intercept", self.fit_intercept, True, False))
        return Terms(rows.width, degree, crossed), intercept

    def _prior(self) -> tuple[str, Precisions]:
        options = {"prior_precision": self.prior_precision, "noise_precision": self.noise_precision}
        given = Precisions(
            *(
                None if x is None else validation.number(k, x, above=True)
                for k, x in options.items()
            )
        )
        prior = validation.choice("prior", self.prior, "auto", "coef", "standardized")
        if prior == "auto":
            prior = "standardized" if given.prior is None else "coef"
        return prior, given

    def _candidates(self, stats: Statistics, intercept: bool) -> list[Terms]:
        top = stats.basis.terms
        if self.degree != "auto":
            return [top]
        # A curve that can pass through every point leaves nothing to tell the noise by.
        higher = (top._replace(degree=k) for k in range(2, top.degree + 1))
        return [top._replace(degree=1), *(t for t in higher if t.size + intercept < stats.weight)]

    def _infer_wide(self, rows: Rows, terms: Terms, intercept: bool) -> bool:
        """`_infer` in the space of the rows, if that is sound."""
        terms.check_size()  # `sigma_` has a row and a column for each
        (prior, given), data = self._prior(), CentredRows(rows, intercept)
        found = wide_posterior(data, prior == "coef", given) if data.weight > 3 else None
        if found is not None:
            posterior, optimum = found
            self._keep(rows, posterior, optimum, {1: optimum.log_evidence}, data.squares, None)
        return found is not None

    def _infer(self, rows: Rows, stats: Statistics, intercept: bool, again: bool) -> None:
        """Set the fitted attributes. `again` says that `rows` are all the rows, to read again."""
        prior, given = self._prior()
        if again and given.noise is None:
            _require_enough(stats, intercept + (given.prior is None))
        design = Design.of(stats, intercept, rows if again else None)
        candidates = self._candidates(stats, intercept)
        hypotheses = (
            Hypothesis(design.only(terms), prior == "coef", intercept, given)
            for terms in candidates
        )
        best = next(hypotheses)
        evidences = [best.optimum.log_evidence]
        for hypothesis in hypotheses:
            evidences.append(hypothesis.optimum.log_evidence)
            if evidences[-1] > best.optimum.log_evidence + _TIE:
                best = hypothesis
        posterior, terms = best.posterior(stats), best.design.basis.terms
        if not again and posterior.error > 1e-6 and stats.count > 2 * terms.size:
            warn(
                AccuracyWarning,
                "the rows so far are collinear or nearly so, and partial_fit cannot read them "
                "again to settle the posterior; call fit on all the rows, or start with a piece "
                "that spans the range of X",
            )
        squares = stats.target_squares if intercept else stats.about_zero()[2]
        tried = {each.degree: value for each, value in zip(candidates, evidences, strict=True)}
        self._keep(rows, posterior, best.optimum, tried, squares, stats)

    def _keep(
        self,
        rows: Rows,
        posterior: Posterior,
        optimum: Optimum,
        evidences: dict[int, float],
        squares: np.ndarray,
        stats: Statistics | None,
    ) -> None:
        self._set_fitted(
            rows.width,
            rows.names,
            coef_=per_target(rows, posterior.solution.coef.T),
            intercept_=per_target(rows, posterior.solution.intercept),
            sigma_=rows.backend.export(posterior.covariance),
            prior_=self._prior()[0],
            prior_precision_=optimum.prior,
            noise_precision_=optimum.noise,
            log_evidence_=optimum.log_evidence,
            degree_=posterior.solution.basis.terms.degree,
            degrees_=list(evidences),
            log_evidences_=list(evidences.values()),
            r2_=per_target(rows, r_squared(np.minimum(posterior.missed, squares), squares)),
            _fitted_solution=posterior.solution,
            _band=posterior.band,
            _statistics=stats,
        )


def _require_enough(stats: Statistics, too_few: int) -> None:
    if stats.weight > too_few + 1e-9:
        return
    if stats.count <= too_few:
        raise InputError(
            f"X has {stats.count} sample(s); need {too_few + 1} or more to estimate the noise, "
            "or give noise_precision"
        )
    raise InputError(
        f"sample_weight adds up to {stats.weight:.3g}, but a weight counts observations, and "
        "that is too few to estimate the noise; scale the weights to a mean of 1"
    )
