"""The picture of a fitted model beside its data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from accel._errors import InputError
from accel.backends import to_numpy
from accel.core.encoding import Encoding
from accel.estimator.classifier import Classifier
from accel.estimator.regressor import Regressor
from accel.evaluation import confusion_matrix
from accel.models.bayesian.estimator import BayesianRegression
from accel.plots import _scenes
from accel.plots._classes import draw_regions, has_regions
from accel.plots._encoded import has_lines, plot_lines, show_dates
from accel.plots._sample import Sample, encoded, headline, limits
from accel.plots.bayesian import plot_bayesian
from accel.plots.scores import plot_confusion

__all__ = ["plot_fit", "plot_loss"]

_LOSS_WIDTH = 4.5
_LEGIBLE_CYCLES = 50
_CLOSE_UP_CYCLES = 6


def plot_fit(
    model: Any, X: Any, y: Any, *, names: Sequence[str] | None = None, target: str = "y"
) -> Figure:
    """Draw a fitted model beside its data, in the figure that suits it and its number of inputs.

    Parameters
    ----------
    model : regressor or classifier
    X : array of shape (n_samples, n_features), or data frame
        Above 5,000 rows, the same random 5,000 are drawn each time. A confusion matrix counts all.
    y : array of shape (n_samples,) or (n_samples, n_targets)
    names : sequence of str, default=None
        The inputs' names. None takes a data frame's.
    target : str, default="y"
        The name of `y`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import models, plots
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 7]
    >>> figure = plots.plot_fit(models.LinearRegression().fit(X, y), X, y, names=["day"])
    """
    if not isinstance(model, Regressor | Classifier):
        raise InputError(
            f"model is a {type(model).__name__}; need one of accel's regressors or classifiers"
        )
    encoding = model._encoding
    model, X, names = encoded(model, X, names)
    return plot_encoded(model, encoding, X, y, names, target)


def plot_encoded(
    model: Any, encoding: Encoding | None, X: Any, y: Any, names: Sequence[str] | None, target: str
) -> Figure:
    """`plot_fit`, where `encoding` has made the numbers in `X`."""
    if encoding and has_lines(encoding) and isinstance(model, Regressor) and np.ndim(y) == 1:
        sample = Sample.of(model, X, y, names, target).in_numbers()
        return show_dates(plot_lines(model, encoding, sample))
    return show_dates(_figure(model, X, y, names, target))


def _figure(model: Any, X: Any, y: Any, names: Sequence[str] | None, target: str) -> Figure:
    if isinstance(model, BayesianRegression):
        return plot_bayesian(model, X, y, names=names, target=target)
    sample, classifies = Sample.of(model, X, y, names, target), isinstance(model, Classifier)
    network = hasattr(model, "hidden_layer_sizes")
    if classifies and not has_regions(model):
        figure = _confusions(model, X, y, network)
    else:
        wide = (not classifies and _scenes.compares(sample)) or hasattr(model, "periods_")
        width = 11 if wide else 7.5
        figure = sample.figure(width + _LOSS_WIDTH * network)
        main: FigureBase = figure
        if network:
            main, side = _scenes.side_by_side(figure, width, _LOSS_WIDTH)
            _draw_loss(side.add_subplot(), model)
        (draw_regions if classifies else _draw_regression)(main, sample, model)
    headline(figure, model, sample)
    return figure


def plot_loss(model: Any) -> Figure:
    """Draw the training loss, step by step.

    Parameters
    ----------
    model : estimator
        One that has a `loss_curve_`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import models, plots
    >>> model = models.LogisticRegression().fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    >>> figure = plots.plot_loss(model)
    """
    model._require_fit()
    if not len(getattr(model, "loss_curve_", ())):
        raise InputError(f"{model!r} has no loss curve; need a model that was fitted by descent")
    figure = Figure((6.5, 4.5), layout="constrained")
    _draw_loss(figure.add_subplot(), model)
    return figure


def _confusions(model: Any, X: Any, y: Any, with_loss: bool) -> Figure:
    """Counted over all the rows: unlike points, counts cost nothing to draw."""
    counts = confusion_matrix(to_numpy(y).ravel(), model.predict(X), model.classes_)
    figure = plot_confusion(counts, model.classes_)
    if with_loss:
        width = figure.get_figwidth()
        grid = figure.add_gridspec(1, 2, width_ratios=[width, _LOSS_WIDTH])
        figure.set_figwidth(width + _LOSS_WIDTH)
        figure.axes[0].set_subplotspec(grid[0])
        _draw_loss(figure.add_subplot(grid[1]), model)
    return figure


def _draw_regression(panel: FigureBase, sample: Sample, model: Any) -> None:
    sample = sample.in_numbers()
    low, high = limits(sample.X[:, 0])
    cycles = _scenes.cycles(model, high - low)
    if cycles <= _LEGIBLE_CYCLES:
        _scenes.scene(panel, sample, model)(model)
        if sample.X.shape[1] == 1 and not _scenes.compares(sample):
            _scenes.band(cast(Any, panel).axes[0], sample, model)
        return
    # So many cycles merge into a band, so a few are shown close up, where the data is densest.
    whole, close = panel.subplots(2, 1)
    _scenes.curve(whole, sample, model)(model)
    x, width = np.sort(sample.X[:, 0]), (high - low) / cycles * _CLOSE_UP_CYCLES
    start = x[np.argmax(np.searchsorted(x, x + width) - np.arange(len(x)))]
    near = (sample.X[:, 0] >= start) & (sample.X[:, 0] <= start + width)
    detail = replace(sample, X=sample.X[near], y=sample.y[near])
    _scenes.curve(close, detail, model, between=(start, start + width))(model)
    _scenes.band(close, detail, model)
    whole.lines[0].set(zorder=1, alpha=0.4, linewidth=0.5)
    whole.axvspan(start, start + width, color="0.2", alpha=0.35, zorder=4)


def _draw_loss(axes: Axes, model: Any) -> None:
    losses, held_out = np.asarray(model.loss_curve_), getattr(model, "validation_loss_curve_", None)
    steps = np.arange(1, len(losses) + 1)
    style: dict[str, Any] = {"marker": "o" if len(losses) < 30 else "", "markersize": 4}
    _scenes.loss_axes(axes, steps, losses, _scenes.step_unit(model), label="training", **style)
    if held_out:
        axes.plot(steps, held_out, label="held out", **style)
        axes.legend()
