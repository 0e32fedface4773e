"""Charts of features and classifiers. Each takes arrays, or a mapping from names to arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from accel._errors import InputError
from accel.plots._labelled import (
    COLOURS,
    FAINT,
    check_panels,
    checked,
    name_ticks,
    open_frame,
    short,
)

__all__ = [
    "plot_confusion",
    "plot_histograms",
    "plot_information_gain",
    "plot_stage_times",
    "plot_subsampling",
]

_BINS = 40
_MAX_NUMBERED = 20  # classes whose counts still fit in their cells


def plot_histograms(features: Mapping[str, Any], labels: Any) -> Figure:
    """Draw a panel for each feature, with one histogram for each class.

    Each histogram is scaled to its own peak. Rare outliers are counted in the outermost bins.

    Parameters
    ----------
    features : mapping of str to array of shape (n_samples,)
    labels : array of shape (n_samples,)

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_histograms({"length": [1, 2, 2, 5, 6, 6]}, list("aaabbb"))
    """
    labels = checked("labels", labels, "count")
    classes, members = np.unique(labels, return_inverse=True)
    check_panels("features", len(features))
    check_panels("the set of labels", len(classes))
    figure, panels = _grid(len(features), 4, (10, 0.9 + 0.3 * len(classes)))
    for axes, (name, values) in zip(panels, features.items(), strict=True):
        values = checked(name, values, len(labels)).astype("float64")
        if not np.isfinite(values).all():
            raise InputError(f"{name} holds NaN or infinity; need finite values")
        whole = bool((values == np.rint(values)).all())
        edges = _edges(values, whole)
        for k in range(len(classes)):
            counts, _ = np.histogram(values[members == k].clip(edges[0], edges[-1]), edges)
            tops = k + 0.4 - 0.85 * counts / counts.max()
            axes.stairs(tops, edges, baseline=k + 0.4, fill=True, color=COLOURS[0])
            axes.axhline(k + 0.4, color=FAINT, linewidth=0.8, zorder=0)
        name_ticks(axes.yaxis, classes)
        first = axes.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        axes.set(ylim=(len(classes) - 0.5, -0.6), ylabel="class" * first)
        axes.tick_params("y", length=0, labelleft=first)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
        axes.ticklabel_format(axis="x", scilimits=(-2, 5))
        axes.set_title(short(name, 32), fontsize=11, parse_math=False)
        axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def _edges(values: np.ndarray, whole: bool) -> np.ndarray:
    """Bins over nearly all values. Whole numbers get bins of whole widths, which do not beat."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    if whole:
        step = math.ceil((high - low + 1) / _BINS)
        return low - 0.5 + step * np.arange((high - low) // step + 2)
    return np.histogram_bin_edges([low, high], _BINS)


def plot_information_gain(gains: Mapping[str, Any], classes: Any) -> Figure:
    """Draw grouped bars: for each class, the information gain of each feature.

    Parameters
    ----------
    gains : mapping of str to array of shape (n_classes,)
    classes : array of shape (n_classes,)

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_information_gain({"area": [0.2, 0.5], "hog": [0.9, 0.8]}, ["a", "b"])
    """
    classes = checked("classes", classes, "classes")
    check_panels("gains", len(gains))
    figure = Figure((10, 4), layout="constrained")
    axes, width, bars = figure.subplots(), 0.8 / len(gains), []
    for k, (name, gain) in enumerate(gains.items()):
        places = np.arange(len(classes)) - 0.4 + (k + 0.5) * width
        heights = checked(name, gain, len(classes))
        bars.append(axes.bar(places, heights, width, color=COLOURS[k % len(COLOURS)])[0])
    names = [short(name) for name in gains]
    legend = figure.legend(bars, names, loc="outside upper center", ncols=6, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    name_ticks(axes.xaxis, classes, room=90 // len(classes))
    axes.set(xlabel="class", ylabel="information gain", xlim=(-0.6, len(classes) - 0.4))
    open_frame(axes, "y")
    return figure


def plot_confusion(confusion: Any, classes: Any = None) -> Figure:
    """Draw one confusion matrix or several.

    Mistakes are red, on one logarithmic scale for all the matrices. Right answers are blue.

    Parameters
    ----------
    confusion : array of shape (n_classes, n_classes), or mapping of str to such arrays
        Rows are true classes, and columns predicted ones.
    classes : array of shape (n_classes,), default=None
        Their names. None numbers them from 0.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_confusion([[48, 2], [5, 45]], ["cat", "dog"])
    """
    named = confusion if isinstance(confusion, Mapping) else {"": confusion}
    check_panels("confusion", len(named))
    matrices = [checked("confusion", x, "classes", len(x)) for x in named.values()]
    count = len(matrices[0])
    matrices = [checked("confusion", x, count, count) for x in matrices]
    classes = np.arange(count) if classes is None else checked("classes", classes, count)
    worst = max(np.max(x - np.diag(x.diagonal())) for x in matrices)
    side = 5 if count <= 12 else 7
    figure, panels = _grid(len(matrices), 2, (side * min(len(matrices), 2), side))
    for axes, name, counts in zip(panels, named, matrices, strict=True):
        _draw_confusion(axes, counts, LogNorm(0.5, max(worst, 10)))
        name_ticks(axes.xaxis, classes)
        name_ticks(axes.yaxis, classes)
        axes.set(xlabel="predicted class", ylabel="true class")
        share = f"{counts.trace() / (counts.sum() or 1):.2%} correct"
        axes.set_title(f"{short(name, 36)}: {share}" if name else share, parse_math=False)
    return figure


def _draw_confusion(axes: Axes, counts: np.ndarray, scale: LogNorm) -> None:
    right = np.eye(len(counts), dtype=bool)
    for shown, style in (
        (~right, {"cmap": "OrRd", "norm": scale}),
        (right, {"cmap": ListedColormap(["#cfe3f3"])}),
    ):
        axes.imshow(np.ma.array(counts, mask=~shown | (counts == 0)), interpolation="none", **style)
    axes.spines[:].set_color(FAINT)
    axes.tick_params(length=0)
    if len(counts) <= _MAX_NUMBERED:
        for row, column in np.argwhere(counts):
            value = counts[row, column]
            colour = "white" if row != column and scale(value) > 0.65 else "black"
            axes.text(column, row, f"{value:.9g}", ha="center", va="center", color=colour, size=8)


def plot_subsampling(
    accuracy: Mapping[str, Any], certainty: Mapping[str, Any] | None = None
) -> Figure:
    """Draw a box for each model: quartiles, whiskers to the extremes, and a dot for the mean.

    Parameters
    ----------
    accuracy : mapping of str to `accel.evaluation.Summary`
        Any six numbers in that tuple's order will do.
    certainty : mapping of str to `accel.evaluation.Summary`, default=None
        For a second panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_subsampling({"ridge": (0.95, 0.92, 0.94, 0.95, 0.96, 0.98)})
    """
    check_panels("accuracy", len(accuracy))
    measures = {"accuracy": accuracy} | ({"certainty": certainty} if certainty else {})
    names = list({**accuracy, **(certainty or {})})
    figure = Figure((10, 1 + 0.55 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (measure, summaries) in zip(panels, measures.items(), strict=True):
        keys = ("mean", "whislo", "q1", "med", "q3", "whishi")
        axes.bxp(
            [dict(zip(keys, checked(n, x, 6), strict=True)) for n, x in summaries.items()],
            [names.index(name) for name in summaries],
            widths=0.5,
            orientation="horizontal",
            patch_artist=True,
            showfliers=False,
            showmeans=True,
            manage_ticks=False,
            boxprops={"facecolor": "#cfe3f3", "edgecolor": COLOURS[0]},
            medianprops={"color": COLOURS[0], "linewidth": 1.5},
            meanprops={"marker": "o", "markersize": 4, "mfc": COLOURS[3], "mec": COLOURS[3]},
        )
        axes.set(xlabel=measure, ylim=(len(names) - 0.5, -0.5))
        low, high = axes.get_xlim()
        axes.set_xlim(low, min(high, 1 + 0.02 * (high - low)))  # no tick beyond 100%
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        open_frame(axes, "x")
    name_ticks(panels[0].yaxis, names)
    return figure


def plot_stage_times(seconds: Mapping[str, float]) -> Figure:
    """Draw a bar for the time of each stage, in order.

    Parameters
    ----------
    seconds : mapping of str to float

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_stage_times({"features": 0.2, "fit": 0.5})
    """
    check_panels("seconds", len(seconds))
    figure = Figure((10, 0.8 + 0.28 * len(seconds)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(seconds)), list(seconds.values()), 0.7, color=COLOURS[0])
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=9)
    name_ticks(axes.yaxis, seconds)
    axes.set(
        xlabel=f"seconds ({sum(seconds.values()):.2f} in all)", ylim=(len(seconds) - 0.4, -0.6)
    )
    axes.margins(x=0.08)
    open_frame(axes, "x")
    return figure


def _grid(
    count: int, most_columns: int, row_size: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / most_columns)
    figure = Figure((row_size[0], row_size[1] * rows), layout="constrained")
    grid = figure.add_gridspec(rows, min(count, most_columns), wspace=0.06, hspace=0.05)
    return figure, [figure.add_subplot(grid[k]) for k in range(count)]
