"""`SinusoidalRegression`: options, checks on the data, fitted attributes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from accel._errors import ConvergenceWarning, InputError, warn
from accel.backends import Array, Backend, to_numpy
from accel.core import options
from accel.core.rows import ArrayRows, Rows, require_one_target
from accel.core.state import Saved, State
from accel.core.validation import as_column
from accel.estimator.intervals import IntervalRegressor
from accel.estimator.scores import r_squared
from accel.models.linear.solution import Solution
from accel.models.sinusoidal.band import FrequencyBand
from accel.models.sinusoidal.errors import Errors
from accel.models.sinusoidal.refine import Fit, Points, merged
from accel.models.sinusoidal.search import Finder
from accel.models.sinusoidal.waves import Waves
from accel.numerics.basis import Basis
from accel.numerics.polynomials import Terms
from accel.numerics.scaling import Scaling

_MAX_COMPONENTS = 100
_MAX_TREND = 10


class _Request(NamedTuple):
    fixed: np.ndarray  # periods
    free: int
    degree: int
    shortest: float | None
    longest: float | None

    @property
    def unknowns(self) -> int:
        return self.degree + 1 + 2 * len(self.fixed) + 3 * self.free


class _Series(NamedTuple):
    """The rows that carry weight, and what brings them to the size that the solver works in."""

    points: Points
    distinct: np.ndarray  # the values of x, sorted
    centre: float
    span: float
    level: float  # the mean of y
    size: float  # its largest departure from that
    variance: float  # in units of `size`
    mean_weight: float


class SinusoidalRegression(IntervalRegressor):
    """Least squares for `trend(x) + sum(amplitudes_ * sin(2π x / periods_ + phases_))`.

    There is one input, of shape `(n_samples,)` or `(n_samples, 1)`, sampled evenly or not, in any
    order. It needs no starting values and no shifting. For dates, periods are in days.

    Parameters
    ----------
    n_components : int, default=1
        The number of sinusoids, those in `periods` included; at most 100.
    trend_degree : int, default=0
        The degree of the polynomial trend, at most 10. 0 is a constant.
    periods : sequence of float, default=None
        Periods that are known, and so not fitted. Each is a component, even beyond `n_components`.
    min_period : float, default=None
        The shortest period to search. None takes the shortest that the spacing of x can tell from
        its aliases.
    max_period : float, default=None
        The longest. None means 10 spans of x, over `1 + trend_degree`.
    max_iter : int, default=100
        The most steps of one refinement.

    Attributes
    ----------
    periods_ : array of shape (n_components,)
        Those given, then those found, largest amplitude first.
    amplitudes_, phases_ : array of shape (n_components,)
        Phases are radians at x = 0, from -π to π.
    period_stderr_, amplitude_stderr_, phase_stderr_ : array of shape (n_components,)
    intercept_ : float
    trend_coef_ : array of shape (trend_degree,)
        The coefficients of x, x² and so on.
    r2_, residual_std_ : float
        On the training rows.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from accel.models import SinusoidalRegression
    >>> x = np.random.default_rng(0).uniform(0, 50, 100)
    >>> model = SinusoidalRegression().fit(x, 1 + 2 * np.sin(2 * np.pi * x / 7))
    >>> model.periods_.round(3), model.amplitudes_.round(3)
    (array([7.]), array([2.]))
    """

    periods_: Annotated[Array, Saved("waves")]
    amplitudes_: Annotated[Array, Saved("waves")]
    phases_: Annotated[Array, Saved("waves")]
    period_stderr_: Annotated[Array, Saved("waves", optional=True)]
    amplitude_stderr_: Annotated[Array, Saved("waves", optional=True)]
    phase_stderr_: Annotated[Array, Saved("waves", optional=True)]
    intercept_: Annotated[Array, Saved("")]
    trend_coef_: Annotated[Array, Saved("_")]
    r2_: Annotated[Array, Saved("")]
    residual_std_: Annotated[Array, Saved("")]
    n_iter_: int
    converged_: bool
    _waves: Waves
    _errors: Errors | None = None

    _finds_non_finite = True
    _flat = True
    _checks: ClassVar = {
        "n_components": options.integer,
        "trend_degree": partial(options.integer, minimum=0, limit=_MAX_TREND),
        "min_period": options.optional(options.positive),
        "max_period": options.optional(options.positive),
        "max_iter": options.integer,
    }

    def __init__(
        self,
        n_components: int = 1,
        trend_degree: int = 0,
        *,
        periods: Any = None,
        min_period: float | None = None,
        max_period: float | None = None,
        max_iter: int = 100,
    ) -> None:
        self.n_components = n_components
        self.trend_degree = trend_degree
        self.periods = periods
        self.min_period = min_period
        self.max_period = max_period
        self.max_iter = max_iter

    def _training_input(self, X: Any, resuming: bool) -> Any:
        return as_column(X)

    def _query(self, backend: Backend, X: Any) -> Array:
        return super()._query(backend, as_column(X))

    def _fit(self, rows: Rows) -> dict[str, Any]:
        request = self._request()
        series = _read(rows.in_memory("the search for periods"), request)
        fixed, trouble = series.span / request.fixed, None
        fit = series.points.solve(fixed)
        _require_visible(fit, request)
        if request.free:
            band = FrequencyBand.of(
                series.distinct, request.degree, request.shortest, request.longest
            )
            fit = Finder(series.points, fixed, band, self.max_iter).find(fit, request.free)
            trouble = _trouble(fit, band, request)
        else:
            fit = series.points.solve(fixed, fit.linear)
        if trouble:
            warn(ConvergenceWarning, f"the fit has not converged: {trouble}")
        return _attributes(series, request, fit._replace(converged=not trouble), rows.count())

    def _predict(self, backend: Backend, X: Array) -> Array:
        return self._waves.predict(backend, X)

    def _noise(self) -> tuple[np.ndarray, float]:
        if self._errors is None:
            raise InputError("this model has no intervals: it was saved in format 1; fit it again")
        if not self._errors.dof:
            raise InputError("this model has no intervals: no rows are left to estimate the noise")
        return np.array([self._errors.noise]), self._errors.dof

    def _typical_weight(self) -> float:
        assert self._errors is not None
        return self._errors.weight

    def _curve_std(self, backend: Backend, X: Array) -> Array:
        assert self._errors is not None
        return self._errors.std(backend, X)

    def equation(
        self, precision: int = 4, *, names: Sequence[str] | None = None, target: str = "y"
    ) -> str:
        """Write the fit as text. A period has as many digits as keep the phase right.

        Parameters
        ----------
        precision, names, target
            As for `LinearRegression.equation`.

        Returns
        -------
        str
        """
        (name,) = self._input_names(names)
        return f"{target} = {self._waves.text(precision, name)}"

    def _state(self) -> dict[str, Any]:
        waves = vars(self._waves) | {"trend": self._waves.trend.to_state()}
        return {"waves": waves, "errors": self._errors and vars(self._errors)}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        waves = state.section("waves")
        state.size("inputs", 1)
        state.size("targets", 1)
        parts = (waves.array(key, "waves") for key in ("periods", "amplitudes", "phases"))
        return {
            "_waves": Waves(Solution.from_state(waves.section("trend")), *parts),
            "_errors": Errors.from_state(state.section("errors")) if "errors" in state else None,
        }

    def _request(self) -> _Request:
        given = [] if self.periods is None else np.ravel(to_numpy(self.periods)).tolist()
        fixed = np.array([options.positive("periods", period) for period in given])
        count = options.integer(
            "n_components", max(self.n_components, len(fixed)), 1, _MAX_COMPONENTS
        )
        shortest, longest = self.min_period, self.max_period
        if shortest and longest and shortest >= longest:
            raise InputError(f"min_period is {shortest}; need less than max_period, {longest}")
        return _Request(fixed, count - len(fixed), self.trend_degree, shortest, longest)


def _attributes(series: _Series, request: _Request, fit: Fit, count: int) -> dict[str, Any]:
    waves, dof = _waves(series, request, fit), count - request.unknowns
    variance = fit.loss * series.mean_weight * count / dof if dof else math.nan
    loss = np.array([0 if fit.loss <= fit.rounding else fit.loss])
    noise, known = series.size * math.sqrt(variance), len(request.fixed)
    units = {"centre": series.centre, "span": series.span, "size": series.size}
    errors = Errors.of(fit, known, dof, **units, noise=noise, weight=series.mean_weight)
    of_periods, of_amplitudes, of_phases = (x[_order(fit, known)] for x in errors.of_waves())
    return {
        "period_stderr_": of_periods,
        "amplitude_stderr_": of_amplitudes,
        "phase_stderr_": of_phases,
        "_errors": errors,
        "periods_": waves.periods,
        "amplitudes_": waves.amplitudes,
        "phases_": waves.phases_at_zero(),
        "intercept_": waves.trend.intercept[0],
        "trend_coef_": waves.trend.coef[: request.degree, 0],
        "r2_": r_squared(loss, np.array([series.variance]))[0],
        "residual_std_": noise,
        "n_iter_": max(fit.steps, 1),
        "converged_": fit.converged,
        "_waves": waves,
    }


def _read(rows: ArrayRows, request: _Request) -> _Series:
    if rows.width != 1:
        raise InputError(f"X has {rows.width} features; need one, such as time: pass X[:, [0]]")
    require_one_target(rows)
    rows.refuse_non_finite()
    x, y = (column[:, 0] for column in rows.sample(rows.count()))
    w = rows.positive_weights()
    distinct = np.unique(x)
    _require_enough(distinct, len(x), request)
    span, share = float(distinct[-1] - distinct[0]), w / w.sum()
    centre, level = float(distinct[0]) + span / 2, float(y[0] + share @ (y - y[0]))
    y = y - level
    size = float(np.abs(y).max())
    if not math.isfinite(span + size):
        rows.explain_non_finite()
    y /= size or 1
    points = Points.of(rows.backend, (x - centre) / span, y, w, request.degree)
    return _Series(points, distinct, centre, span, level, size, share @ (y * y), float(w.mean()))


def _require_enough(distinct: np.ndarray, count: int, request: _Request) -> None:
    if len(distinct) == 1 < count:
        raise InputError(f"X is constant ({distinct[0]:g} in every row); need values that vary")
    # As many points as unknowns are met exactly by many different periods.
    needed = request.unknowns + bool(request.free)
    if len(distinct) < needed:
        raise InputError(
            f"X has {count} sample(s) at {len(distinct)} different values; need {needed} or more "
            f"to fit {request.unknowns} numbers. Add rows, or lower n_components or trend_degree"
        )


def _require_visible(fit: Fit, request: _Request) -> None:
    """Refuse a given period whose wave, at these points, the terms before it can make."""
    others = list(range(request.degree + 1))
    for k, period in enumerate(request.fixed):
        pair = [request.degree + 1 + k, request.degree + 1 + k + len(request.fixed)]
        shared = fit.gram[np.ix_(others, pair)]
        inverse = np.linalg.pinv(fit.gram[np.ix_(others, others)], rtol=1e-14, hermitian=True)
        if np.trace(fit.gram[np.ix_(pair, pair)] - shared.T @ inverse @ shared) < 1e-12:
            raise InputError(
                f"periods has {period:g}, which at these values of X cannot be told from the "
                "trend or from another of the periods; leave it out"
            )
        others += pair


def _trouble(fit: Fit, band: FrequencyBand, request: _Request) -> str | None:
    """Why the fit is not a true minimum, if it is not."""
    free = np.arange(len(fit.cycles)) >= len(request.fixed)
    matters = np.hypot(*fit.waves) > 1e-9
    if not (free & matters).any():
        return None
    if not fit.converged and merged(fit, free):
        return "two periods have merged, and their amplitudes cancel; lower n_components"
    if request.longest is None and (free & matters & (fit.cycles == band.low)).any():
        return (
            "a period keeps growing far past the span of X, so that wave is a trend; raise "
            "trend_degree, or set max_period"
        )
    if not fit.converged:
        return f"the periods were still moving after {fit.steps} steps (max_iter)"
    return None


def _order(fit: Fit, known: int) -> np.ndarray:
    """The waves that were given, then the others from the largest down."""
    return np.r_[:known, known + np.argsort(-np.hypot(*fit.waves)[known:], kind="stable")]


def _waves(series: _Series, request: _Request, fit: Fit) -> Waves:
    """The fit in the caller's units."""
    (cos, sin), known = fit.waves * series.size, len(request.fixed)
    amplitudes, order = np.hypot(cos, sin), _order(fit, known)
    periods = np.r_[request.fixed, series.span / fit.cycles[known:]]
    centre, half = np.array([series.centre]), np.array([series.span / 2])
    basis = Basis(Terms(1, max(request.degree, 1)), Scaling(centre, half), np.abs(centre) + half)
    weights = np.zeros((basis.terms.size, 1))  # a constant trend is a line with no slope
    weights[: request.degree, 0] = fit.linear[1 : request.degree + 1] * series.size
    offset = series.level + fit.linear[:1] * series.size
    trend = Solution.of(basis, weights, offset, series.size * np.sqrt([series.variance]))
    return Waves(trend, periods[order], amplitudes[order], np.arctan2(cos, sin)[order])
