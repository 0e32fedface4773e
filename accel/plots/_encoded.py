"""Pictures in a table's own terms: a line for each category, and dates as dates."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure

from accel.core.encoding import SINCE_EPOCH, Encoding
from accel.plots import _scenes
from accel.plots._sample import Sample, headline, label, limits, predicted

_MAX_LINES = 10  # as many as there are colours


def has_lines(encoding: Encoding | None) -> bool:
    """Whether the inputs are one number and one category."""
    if encoding is None or len(encoding.inputs) != 2 or len(encoding.categories) != 1:
        return False
    return all(len(labels) <= _MAX_LINES for labels in encoding.categories.values())


def plot_lines(model: Any, encoding: Encoding, sample: Sample) -> Figure:
    ((name, labels),) = encoding.categories.items()
    kind = encoding.inputs.index(name)
    number = encoding.terms.index(((1 - kind, None),))
    codes = np.zeros(len(sample.y))
    for level in encoding.levels(name):
        codes[sample.X[:, encoding.terms.index(((kind, level),))] == 1] = level
    figure = sample.figure(7.5)
    axes = figure.add_subplot()
    for level in range(len(labels)):
        x, y = sample.X[codes == level, number], sample.y[codes == level]
        grid = np.linspace(*limits(x if len(x) else sample.X[:, number], 0.02), 200)
        columns = [grid, np.full(len(grid), level)]
        X, colour = encoding.expanded(columns if kind else columns[::-1]), f"C{level}"
        axes.scatter(x, y, color=colour, **sample.dots)
        axes.plot(grid, predicted(model, X), color=colour, linewidth=2)
        if (band := _scenes.interval(model, X, kind="mean")) is not None:
            axes.fill_between(grid, *band, color=colour, alpha=0.2, lw=0)
    shaded = "\n(95% for each line)" * (len(axes.collections) > len(labels))
    axes.legend(axes.lines, map(label, labels), title=label(name) + shaded, fontsize="small")
    axes.set(xlabel=sample.labels[number], ylabel=sample.target_label)
    axes.grid(alpha=0.25)
    headline(figure, model, sample)
    return figure


def show_dates(figure: Figure) -> Figure:
    """Mark with dates each axis that counts days since 1970, as Matplotlib itself does."""
    for axes in figure.axes:
        for axis in filter(None, (getattr(axes, f"{x}axis", None) for x in "xyz")):
            name = axis.get_label_text()
            if name.endswith(SINCE_EPOCH) and "·" not in name:
                axis.set_label_text(name.removesuffix(SINCE_EPOCH))
                axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
                axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return figure
