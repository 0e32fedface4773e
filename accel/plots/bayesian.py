"""Figures of a Bayesian regression: its band, an overfitted rival, and the evidence by degree."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from accel._errors import InputError
from accel.models.bayesian.estimator import BayesianRegression
from accel.models.linear.regression import LinearRegression
from accel.plots import _scenes
from accel.plots._sample import Sample, encoded, headline, limits
from accel.plots._scenes import DATA, FIT

__all__ = ["plot_band", "plot_bayesian", "plot_evidence", "plot_overfit"]

_BEYOND = 0.12  # of the data's range, drawn on each side of it
_RIVAL_DEGREE = 9


def plot_bayesian(
    model: BayesianRegression,
    X: Any,
    y: Any,
    *,
    names: Sequence[str] | None = None,
    target: str = "y",
) -> Figure:
    """Draw the band, a degree-9 least-squares fit and the evidence, side by side.

    With several inputs, it draws the usual figure of a regression, and the evidence.

    Parameters
    ----------
    model : BayesianRegression
    X, y, names, target
        As for `plot_fit`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import models, plots
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 7, 8]
    >>> figure = plots.plot_bayesian(models.BayesianRegression().fit(X, y), X, y)
    """
    model, sample = _sample(model, X, y, names, target, one_input=False)
    width = 10 if sample.X.shape[1] == 1 or _scenes.compares(sample) else 7
    figure = sample.figure(width + 4)
    main, side = _scenes.side_by_side(figure, width, 4)
    if sample.X.shape[1] == 1:
        _band_and_rival(main.subplots(1, 2, sharey=True), sample, model, _RIVAL_DEGREE)
    else:
        _scenes.scene(main, sample, model)(model)
    _evidence(side.add_subplot(), model, sample)
    headline(figure, model, sample)
    return figure


def plot_band(
    model: BayesianRegression,
    X: Any,
    y: Any,
    *,
    names: Sequence[str] | None = None,
    target: str = "y",
) -> Figure:
    """Draw the posterior mean, with 95% bands for the curve and for a new observation.

    Parameters
    ----------
    model : BayesianRegression
        Fitted to one input.
    X, y, names, target
        As for `plot_fit`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import models, plots
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 7, 8]
    >>> figure = plots.plot_band(models.BayesianRegression().fit(X, y), X, y)
    """
    model, sample = _sample(model, X, y, names, target, one_input=True)
    figure = sample.figure(7.5)
    _band(figure.add_subplot(), sample, model)
    headline(figure, model, sample)
    return figure


def plot_overfit(
    model: BayesianRegression,
    X: Any,
    y: Any,
    *,
    degree: int = _RIVAL_DEGREE,
    names: Sequence[str] | None = None,
    target: str = "y",
) -> Figure:
    """Draw `plot_band` beside a least-squares polynomial through the same points.

    Parameters
    ----------
    model, X, y, names, target
        As for `plot_band`.
    degree : int, default=9
        The degree of that polynomial.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import models, plots
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 7, 8]
    >>> figure = plots.plot_overfit(models.BayesianRegression().fit(X, y), X, y, degree=4)
    """
    model, sample = _sample(model, X, y, names, target, one_input=True)
    figure = sample.figure(11)
    _band_and_rival(figure.subplots(1, 2, sharey=True), sample, model, degree)
    headline(figure, model, sample)
    return figure


def plot_evidence(model: BayesianRegression, X: Any = None, y: Any = None) -> Figure:
    """Draw the log evidence against the degree.

    Parameters
    ----------
    model : BayesianRegression
    X, y : array, default=None
        The training data, needed unless the model has `degree="auto"`. The other degrees are then
        fitted to the rows that a figure would draw, without sample weights.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import models, plots
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 4, 7, 8]
    >>> figure = plots.plot_evidence(models.BayesianRegression(degree="auto").fit(X, y))
    """
    _require_bayesian(model)
    if model.degree == "auto":
        sample, figure = None, Figure((6.5, 4.5), layout="constrained")
    elif X is None or y is None:
        raise InputError(f"the model tried only degree {model.degree_}; pass X and y to try others")
    else:
        model, sample = _sample(model, X, y, None, "y", one_input=False)
        figure = sample.figure(6.5, 4.5)
    _evidence(figure.add_subplot(), model, sample)
    return figure


def _require_bayesian(model: Any) -> None:
    if not isinstance(model, BayesianRegression):
        raise InputError(f"model is a {type(model).__name__}; need a BayesianRegression")
    model._require_fit()


def _sample(
    model: Any, X: Any, y: Any, names: Sequence[str] | None, target: str, one_input: bool
) -> tuple[BayesianRegression, Sample]:
    _require_bayesian(model)
    model, X, names = encoded(model, X, names)
    if one_input and model.n_features_in_ != 1:
        raise InputError(f"the model has {model.n_features_in_} inputs; a band needs just one")
    return model, Sample.of(model, X, y, names, target).in_numbers()


def _band(axes: Axes, sample: Sample, model: BayesianRegression) -> None:
    ends = limits(sample.X, _BEYOND)
    _scenes.curve(axes, sample, model, between=ends)(model)
    _scenes.band(axes, sample, model)
    axes.set_title(f"Bayesian, degree {model.degree_}", fontsize=10)


def _band_and_rival(pair: Any, sample: Sample, model: BayesianRegression, degree: int) -> None:
    rival = LinearRegression(degree=degree, fit_intercept=model.fit_intercept)
    rival.fit(sample.X, sample.y)
    _scenes.curve(pair[1], sample, rival, between=limits(sample.X, _BEYOND))(rival)
    pair[1].set_title(f"least squares, degree {degree}{_of_sample(sample)}", fontsize=10)
    pair[1].set_ylabel("")
    _band(pair[0], sample, model)  # last, so that its limits hold for both


def _evidence(axes: Axes, model: BayesianRegression, sample: Sample | None) -> None:
    tried, note = model, ""
    if sample is not None and model.degree != "auto":
        tried = BayesianRegression(**model.get_params()).set_params(degree="auto")
        tried.fit(sample.X, sample.y)
        note = _of_sample(sample)
        if tried.degrees_[-1] < model.degree_:
            tried.set_params(max_degree=model.degree_).fit(sample.X, sample.y)
    by_degree = dict(zip(tried.degrees_, tried.log_evidences_, strict=True))
    axes.plot(list(by_degree), list(by_degree.values()), "o-", color=DATA)
    best = tried.degree_
    axes.plot(best, by_degree[best], "o", color=FIT, markersize=10, label=f"highest: {best}")
    if model.degree_ != best:
        axes.axvline(model.degree_, color="0.4", linestyle=":", label=f"in use: {model.degree_}")
    axes.set(xlabel="degree", ylabel="log evidence")
    axes.set_title(f"evidence{note}", fontsize=10)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small")


def _of_sample(sample: Sample) -> str:
    return f", on {len(sample.X):,} rows" if len(sample.X) < sample.total else ""
