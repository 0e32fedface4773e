"""Figures of images, bright ink on a background of zero, and of what features see in them."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from accel._errors import InputError
from accel.backends import to_numpy
from accel.features import hog, shape_features
from accel.features.kernels.shape import INK_SHARE
from accel.plots._labelled import COLOURS, FAINT, check_panels, checked, name_ticks, short

__all__ = ["plot_hog", "plot_mistakes", "plot_samples", "plot_shape"]

_OUTER, _AREA, _INNER = COLOURS[0], COLOURS[1], COLOURS[3]


def plot_samples(images: Any, labels: Any, *, per_class: int = 16) -> Figure:
    """Draw the first few images of each class, one class to a row.

    Parameters
    ----------
    images : array of shape (count, height, width)
    labels : array of shape (count,)
        Of at most 100 classes.
    per_class : int, default=16

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> images = np.random.default_rng(0).random((6, 8, 8))
    >>> figure = plots.plot_samples(images, [0, 0, 0, 1, 1, 1])
    """
    images = checked("images", images, "count", "height", "width")
    labels = checked("labels", labels, len(images))
    classes, counts = np.unique(labels, return_counts=True)
    if per_class < 1:
        raise InputError(f"per_class is {per_class}; need 1 or more")
    check_panels("the set of labels", len(classes))
    columns, (height, width) = min(per_class, counts.max()), images.shape[1:]
    sheet = np.full((len(classes), columns, height, width), np.nan)
    for row, label in zip(sheet, classes, strict=True):
        members = np.flatnonzero(labels == label)[:columns]
        row[: len(members)] = images[members]
    figure = Figure((1.2 + 0.5 * columns, 0.3 + 0.5 * len(classes)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(
        sheet.swapaxes(1, 2).reshape(len(classes) * height, -1),
        cmap="gray_r",
        extent=(0, columns, len(classes) - 0.5, -0.5),
        aspect=height / width,
    )
    name_ticks(axes.yaxis, classes)
    axes.set(xticks=[], ylabel="class", frame_on=False)
    axes.tick_params(length=0, labelsize=12)
    return figure


def plot_shape(images: Any) -> Figure:
    """Draw contours and enclosed area over each image, with the values of `shape_features`.

    Parameters
    ----------
    images : array of shape (height, width) or (count, height, width)
        At most 100.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_shape(np.pad(np.zeros((2, 2)), 1, constant_values=1))
    """
    from scipy import ndimage

    images = _few(images)
    figure, panels = _panels(len(images), 5, (2.0, 2.6), extra=0.4)
    values = zip(*shape_features(images), strict=True)
    for axes, image, (length, area, count) in zip(panels, images, values, strict=True):
        ink = image > INK_SHARE * image.max()
        filled = ndimage.binary_fill_holes(ink)
        _show(axes, image, alpha=0.45)
        axes.imshow((filled & ~ink)[..., None] * to_rgba(_AREA), interpolation="nearest")
        for region, colour in ((filled, _OUTER), (filled & ~ink, _INNER)):
            axes.add_collection(LineCollection(_outline(region), colors=colour, capstyle="round"))
        axes.set_xlabel(f"arc length {length:.1f}\nenclosed area {area:.0f}\ncontours {count:.0f}")
    keys = [
        Line2D([], [], color=_OUTER, label="outer contour"),
        Line2D([], [], color=_INNER, label="inner contour"),
        Patch(color=_AREA, label="enclosed area"),
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _outline(region: np.ndarray) -> list[Any]:
    """The sides of pixels that lie between the region and the rest."""
    padded = np.pad(region, 1)
    level = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1]) - 0.5
    upright = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1]) - 0.5
    return [[(x, y), (x + 1, y)] for y, x in level] + [[(x, y), (x, y + 1)] for y, x in upright]


def plot_hog(
    images: Any, orientations: int = 9, pixels_per_cell: tuple[int, int] = (4, 4)
) -> Figure:
    """Draw a glyph in each HOG cell of each image.

    Each bin is a line along the edges that voted for it, as long as its share of the cell's votes
    and as dark as the cell is strong.

    Parameters
    ----------
    images
        As for `plot_shape`.
    orientations : int, default=9
    pixels_per_cell : (int, int), default=(4, 4)

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_hog(np.eye(16))
    """
    images = _few(images).astype("float64")
    shares = hog(images, orientations, pixels_per_cell, (1, 1), "L2", feature_vector=False)
    figure, panels = _panels(len(images), 5, (2.0, 2.05))
    for axes, image, cells in zip(panels, images, shares[:, :, :, 0, 0], strict=True):
        _show(axes, image, alpha=0.2)
        axes.add_collection(_glyphs(image, cells, np.array(pixels_per_cell)))
        for draw, side, count in zip(
            (axes.axhline, axes.axvline), pixels_per_cell, cells.shape, strict=False
        ):
            for k in range(1, count + 1):
                draw(k * side - 0.5, color=FAINT, linewidth=0.6, zorder=1)
    return figure


def _glyphs(image: np.ndarray, shares: np.ndarray, cell: np.ndarray) -> LineCollection:
    rows, columns, bins = shares.shape
    down, across = np.gradient(np.pad(image, 1, "reflect"))
    steepness = np.hypot(down, across)[1 : 1 + rows * cell[0], 1 : 1 + columns * cell[1]]
    strength = steepness.reshape(rows, cell[0], columns, cell[1]).sum(axis=(1, 3))
    row, column, k = np.nonzero(shares > 0.05)
    angle = (k + 0.5) * np.pi / bins  # of the gradient; the edge runs across it
    centres = (np.stack([column, row], axis=1) + 0.5) * cell[::-1] - 0.5
    arms = np.stack([-np.sin(angle), np.cos(angle)], axis=1) * shares[row, column, k, None]
    arms *= cell.min() / 2
    colours = np.tile(to_rgba(_OUTER), (len(k), 1))
    colours[:, 3] = np.sqrt(strength[row, column] / (strength.max() or 1))
    lines = list(np.stack([centres - arms, centres + arms], axis=1))
    return LineCollection(lines, colors=colours, linewidths=1.5, capstyle="round")


def plot_mistakes(
    images: Any, y_true: Any, y_pred: Any, confidence: Any, *, count: int = 30
) -> Figure:
    """Draw the most confident mistakes, each headed "true → predicted".

    Parameters
    ----------
    images : array of shape (n_samples, height, width)
    y_true, y_pred : array of shape (n_samples,)
    confidence : array of shape (n_samples,)
        Any score that is higher for a surer prediction.
    count : int, default=30
        The most mistakes to draw, up to 100.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from accel import plots
    >>> images = np.random.default_rng(0).random((3, 8, 8))
    >>> figure = plots.plot_mistakes(images, [0, 1, 1], [0, 0, 1], [0.9, 0.8, 0.6])
    """
    images = checked("images", images, "count", "height", "width")
    named = {"y_true": y_true, "y_pred": y_pred, "confidence": confidence}
    actual, predicted, sure = (checked(name, x, len(images)) for name, x in named.items())
    check_panels("count", count)
    wrong = np.flatnonzero(actual != predicted)
    worst = wrong[np.argsort(-sure[wrong].astype("float64"), kind="stable")][:count]
    if not len(worst):
        figure = Figure((5, 1))
        figure.text(0.5, 0.5, "No mistakes", ha="center", va="center", fontsize=14)
        return figure
    pairs = [(short(actual[k], 12), short(predicted[k], 12)) for k in worst]
    gap = "\n" if max(len(a + b) for a, b in pairs) > 7 else " "
    figure, panels = _panels(len(worst), 10, (1.0, 1.4 + 0.2 * (gap == "\n")))
    for axes, k, (a, b) in zip(panels, worst, pairs, strict=True):
        _show(axes, images[k])
        axes.set_title(f"{a}{gap}→ {b}", fontsize=11 - 3 * (gap == "\n"), pad=3, parse_math=False)
        axes.set_xlabel(f"#{k}: {sure[k]:.2f}", fontsize=8, color="#555555", labelpad=2)
    return figure


def _few(images: Any) -> np.ndarray:
    images = to_numpy(images)
    images = images[None] if images.ndim == 2 else images
    images = checked("images", images, "count", "height", "width")
    check_panels("images", len(images))
    return images


def _panels(
    count: int, most_columns: int, size: tuple[float, float], extra: float = 0
) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, most_columns), math.ceil(count / most_columns)
    width = max(size[0] * columns, 5.5 * bool(extra))  # `extra` is for a legend, which needs width
    figure = Figure((width, size[1] * rows + extra), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[k]) for k in range(count)]


def _show(axes: Axes, image: np.ndarray, alpha: float = 1) -> None:
    axes.imshow(image, cmap="gray_r", alpha=alpha, interpolation="nearest")
    axes.set(xticks=[], yticks=[], autoscale_on=False)
    axes.spines[:].set_color(FAINT)
