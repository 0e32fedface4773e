"""The pictures of a regression, by number of inputs.

Each draws what stays and returns a function that shows a model and lists the artists that it
changed. A still figure calls that once, and an animation once for each frame.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from accel._errors import InputError
from accel.backends import to_numpy
from accel.estimator.intervals import IntervalRegressor
from accel.plots._sample import Sample, limits, predicted

Update = Callable[[Any], list[Artist]]
DATA, FIT = "C0", "C3"
_MESH = 20
_MAX_CURVE_POINTS = 40_000


def scene(panel: FigureBase, sample: Sample, model: Any, from_zero: bool = False) -> Update:
    """The picture that suits the sample, framed for `model`; and, `from_zero`, for its start."""
    inputs = sample.X.shape[1]
    if compares(sample):
        return _comparison(panel, sample, model, from_zero)
    if inputs == 1:
        return curve(panel.add_subplot(), sample, model, from_zero)
    if inputs == 2:
        return _surface(panel, sample, model, from_zero)
    descended = getattr(model, "solver", None) == "gradient"
    return _errors_in_space(panel, sample) if descended else _targets_in_space(panel, sample)


def side_by_side(figure: FigureBase, *widths: float) -> Any:
    return figure.subfigures(1, len(widths), width_ratios=widths)


def compares(sample: Sample) -> bool:
    """Whether there are too many inputs or targets to draw the model itself."""
    return sample.X.shape[1] > 3 or sample.y.ndim > 1


def view(y: np.ndarray, fitted: np.ndarray, from_zero: bool = False) -> tuple[float, float]:
    """Limits that hold the data, and as much of the fit as leaves the data legible."""
    low, high = limits(y, 0.5)
    shown = [y.ravel(), np.clip(fitted.ravel(), low, high)]
    if from_zero and low - (high - low) / 2 <= 0 <= high + (high - low) / 2:
        shown.append(np.zeros(1))
    return limits(np.concatenate(shown))


def cycles(model: Any, span: float) -> float:
    """How often the model's quickest sinusoid, if it has any, repeats within `span`."""
    return span / float(to_numpy(getattr(model, "periods_", np.inf)).min(initial=np.inf))


def curve(
    axes: Axes,
    sample: Sample,
    model: Any,
    from_zero: bool = False,
    between: tuple[float, float] | None = None,
) -> Update:
    low, high = between or limits(sample.X, 0.02)
    count = int(np.clip(40 * cycles(model, high - low), 600, _MAX_CURVE_POINTS))
    grid = np.linspace(low, high, count)[:, None]
    axes.scatter(sample.X[:, 0], sample.y, color=DATA, zorder=2, **sample.dots)
    (line,) = axes.plot([], [], color=FIT, linewidth=2 if count <= 1000 else 1, zorder=3)
    axes.set(xlabel=sample.labels[0], ylabel=sample.target_label, xlim=(low, high))
    axes.set_ylim(view(sample.y, predicted(model, grid), from_zero))
    axes.grid(alpha=0.25)

    def update(model: Any) -> list[Artist]:
        line.set_data(grid[:, 0], predicted(model, grid))
        return [line]

    return update


def interval(model: Any, X: np.ndarray, **options: Any) -> np.ndarray | None:
    """The lower and upper ends, if the model has any."""
    if not isinstance(model, IntervalRegressor):
        return None
    try:
        ends = np.reshape(model.predict_interval(X, **options), (2, -1))
    except InputError:  # a penalty, or too few rows
        return None
    return ends if np.isfinite(ends).all() else None


def band(axes: Axes, sample: Sample, model: Any) -> None:
    """Shade the 95% intervals of a curve that has been drawn, if the model has any."""
    x = np.asarray(axes.lines[0].get_xdata())
    if (curve_band := interval(model, x[:, None], kind="mean")) is None:
        return
    point_band = model.predict_interval(x[:, None], sample_weight=model._typical_weight())
    for ends, alpha, what in ((point_band, 0.14, "a new point"), (curve_band, 0.25, "the curve")):
        low, high = map(np.ravel, ends)
        axes.fill_between(x, low, high, color=FIT, alpha=alpha, lw=0, label=f"95% for {what}")
    axes.set_ylim(view(sample.y, np.ravel(point_band)))
    axes.legend(fontsize="small", loc="best")


def _space(panel: FigureBase, labels: list[str], ranges: list[tuple[float, float]]) -> Any:
    axes: Any = panel.add_subplot(projection="3d", computed_zorder=False)
    axes.set(xlabel=labels[0], ylabel=labels[1], zlabel=labels[2])
    axes.set(xlim=ranges[0], ylim=ranges[1], zlim=ranges[2])
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_major_locator(MaxNLocator(5))
    axes.set_box_aspect(None, zoom=0.9)  # the layout leaves no room for the third label
    return axes


def _surface(panel: FigureBase, sample: Sample, model: Any, from_zero: bool) -> Update:
    ranges = [limits(column, 0.02) for column in sample.X.T]
    mesh = np.stack(np.meshgrid(*(np.linspace(*ends, _MESH + 1) for ends in ranges)), axis=-1)
    grid = mesh.reshape(-1, 2)
    final = predicted(model, grid)
    low, high = view(sample.y, final, from_zero)
    axes = _space(panel, [*sample.labels, sample.target_label], [*ranges, (low, high)])
    axes.view_init(22, _facing(final.reshape(_MESH + 1, _MESH + 1)))
    axes.scatter(*sample.X.T, sample.y, color=DATA, depthshade=False, **sample.dots)
    sheet = Poly3DCollection([], facecolor=(FIT, 0.22), edgecolor=(FIT, 0.45), linewidth=0.4)
    axes.add_collection(sheet, autolim=False)

    def update(model: Any) -> list[Artist]:
        p = np.dstack([mesh, predicted(model, grid).reshape(_MESH + 1, _MESH + 1)])
        tiles = np.stack([p[:-1, :-1], p[:-1, 1:], p[1:, 1:], p[1:, :-1]], 2).reshape(-1, 4, 3)
        heights = tiles[..., 2].mean(axis=1)
        sheet.set_verts(tiles[(heights >= low) & (heights <= high)])
        return [sheet]

    return update


def _facing(heights: np.ndarray) -> float:
    """An azimuth from the surface's lowest corner, so that it is never seen edge on."""
    corners = {-125: heights[0, 0], -55: heights[0, -1], 125: heights[-1, 0], 55: heights[-1, -1]}
    return min(corners, key=corners.__getitem__)


def _points_in_space(panel: FigureBase, sample: Sample, title: str, **colours: Any) -> Any:
    axes = _space(panel, sample.labels, [limits(column) for column in sample.X.T])
    style = sample.dots | {"s": 1.5 * sample.dots["s"], "alpha": 1, "edgecolors": "0.3"}
    style["linewidths"] = 0.3 * (len(sample.X) <= 500)  # or the pale middle colours vanish
    points = axes.scatter(*sample.X.T, c=sample.y, depthshade=False, **style, **colours)
    extend = "max" if "vmax" in colours else "neither"
    panel.colorbar(points, ax=axes, label=title, shrink=0.7, pad=0.08, extend=extend)
    return points


def _targets_in_space(panel: FigureBase, sample: Sample) -> Update:
    _points_in_space(panel, sample, sample.target_label, cmap="viridis")
    return lambda model: []


def _errors_in_space(panel: FigureBase, sample: Sample) -> Update:
    # The scale depends on the data alone, so a colour means the same in every frame.
    worst = 2 * sample.y.std() if np.ptp(sample.y) else abs(sample.y[0]) or 1
    title = f"error in {sample.target_label}"
    points = _points_in_space(panel, sample, title, cmap="RdYlGn_r", vmin=0, vmax=worst)

    def update(model: Any) -> list[Artist]:
        points.set_array(np.abs(sample.y - predicted(model, sample.X)))
        return [points]

    return update


def _comparison(panel: FigureBase, sample: Sample, model: Any, from_zero: bool) -> Update:
    left, right = panel.subplots(1, 2)
    final = predicted(model, sample.X)
    if final.shape != sample.y.shape:
        raise InputError(f"y has {sample.y[0].size} targets; the model has {final[0].size}")
    actual, targets = sample.y.ravel(), sample.y[0].size
    ends = view(actual, final, from_zero)
    seen = (actual, actual - actual.mean()) if from_zero else (final, sample.y - final)
    reach = limits(np.abs(seen[1]) if np.any(seen[1]) else np.zeros(1))[1]
    left.axline((ends[0], ends[0]), (ends[1], ends[1]), color=FIT, linewidth=1)
    left.set(xlabel=f"actual {sample.target_label}", ylabel=f"predicted {sample.target_label}")
    left.set(xlim=ends, ylim=ends)
    right.axhline(0, color=FIT, linewidth=1)
    right.set(xlabel=f"predicted {sample.target_label}", ylabel="residual (actual − predicted)")
    right.set(xlim=ends if from_zero else limits(seen[0]), ylim=(-reach, reach))
    by_target = {"c": np.arange(actual.size) % targets % 10, "cmap": "tab10", "vmin": 0, "vmax": 10}
    style: dict[str, Any] = sample.dots | (by_target if targets > 1 else {"color": DATA})
    fits, residuals = (axes.scatter(actual, actual, **style) for axes in (left, right))
    if 1 < targets <= 10:
        left.legend(fits.legend_elements()[0], [f"target {k + 1}" for k in range(targets)])
    for axes in (left, right):
        axes.grid(alpha=0.25)

    def update(model: Any) -> list[Artist]:
        fitted = predicted(model, sample.X).ravel()
        fits.set_offsets(np.column_stack([actual, fitted]))
        residuals.set_offsets(np.column_stack([fitted, actual - fitted]))
        return [fits, residuals]

    return update


def loss_axes(axes: Axes, steps: np.ndarray, losses: np.ndarray, unit: str, **style: Any) -> Any:
    """Draw a loss curve, on logarithmic axes where it spans decades. Returns the line."""
    positive = losses[losses > 0]
    logarithmic = positive.size > 0 and positive.max() > 30 * positive.min()
    if logarithmic:
        axes.set_yscale("log")
    if steps[-1] > 1000:
        axes.set_xscale("symlog", linthresh=1)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    floor = positive.min() if logarithmic else 0  # an exact fit has no place on a logarithmic axis
    (line,) = axes.plot(steps, np.maximum(losses, floor), **style)
    axes.set(xlabel=unit, ylabel="loss")
    axes.grid(alpha=0.25)
    return line


def step_unit(model: Any) -> str:
    in_epochs = hasattr(model, "hidden_layer_sizes") or getattr(model, "batch_size", None)
    return "epoch" if in_epochs else "step"
