"""The pictures of a classifier: probabilities in one input, regions in two, else its confusions."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from accel._errors import InputError
from accel.backends import to_numpy
from accel.plots._sample import Sample, label, limits

_COLOURS = colormaps["tab10"](np.arange(10))[:, :3]
_CELLS = 300


def has_regions(model: Any) -> bool:
    """Whether the classes can be drawn over the inputs. Between categories there is no space."""
    continuous = not getattr(model, "categories_", None)
    return model.n_features_in_ <= 2 and continuous and len(model.classes_) <= len(_COLOURS)


def draw_regions(panel: FigureBase, sample: Sample, model: Any) -> None:
    X = sample.X.astype("float64")
    complete = np.isfinite(X).all(axis=1)  # naive Bayes takes rows with gaps, which have no place
    if not complete.any():
        raise InputError("every row of X has a missing value; need a complete one to draw")
    strange = ~np.isin(sample.y, model.classes_)
    if strange.any():
        raise InputError(
            f"y has the label {sample.y[strange].tolist()[0]!r}, which is not among the model's "
            f"classes {model.classes_.tolist()}"
        )
    codes = np.searchsorted(model.classes_, sample.y[complete])
    draw = _along_a_line if X.shape[1] == 1 else _over_a_plane
    draw(panel, sample, model, X[complete], codes)


def _winners(model: Any, grid: np.ndarray) -> np.ndarray:
    return np.searchsorted(model.classes_, to_numpy(model.predict(grid)))


def _tints(codes: np.ndarray, strength: Any) -> np.ndarray:
    return 1 - strength * (1 - _COLOURS[codes])


def _along_a_line(
    panel: FigureBase, sample: Sample, model: Any, X: np.ndarray, codes: np.ndarray
) -> None:
    ends, count = limits(X), len(model.classes_)
    grid = np.linspace(*ends, 4 * _CELLS)[:, None]
    if hasattr(model, "predict_proba"):
        top, strip = panel.subplots(2, 1, sharex=True, height_ratios=[6, max(count, 3)])
        for colour, curve in zip(_COLOURS, to_numpy(model.predict_proba(grid)).T, strict=False):
            top.plot(grid[:, 0], curve, color=colour, linewidth=2)
        top.set(ylabel="probability", ylim=(-0.03, 1.03))
        top.grid(alpha=0.25)
    else:
        strip = panel.add_subplot()
    regions = _tints(_winners(model, grid)[None], 0.2)
    strip.imshow(regions, extent=(*ends, -0.5, count - 0.5), aspect="auto", interpolation="nearest")
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))
    strip.scatter(X[:, 0], codes + jitter, color=_COLOURS[codes], **sample.dots)
    strip.set_yticks(range(count), [label(name) for name in model.classes_.tolist()])
    strip.set(xlabel=sample.labels[0], ylabel=sample.target_label, xlim=ends)


def _over_a_plane(
    panel: FigureBase, sample: Sample, model: Any, X: np.ndarray, codes: np.ndarray
) -> None:
    axes, count = panel.add_subplot(), len(model.classes_)
    across, up = limits(X[:, 0]), limits(X[:, 1])
    mesh = np.meshgrid(np.linspace(*across, _CELLS), np.linspace(*up, _CELLS))
    grid = np.stack(mesh, axis=-1).reshape(-1, 2)
    strength: Any = 0.25
    if hasattr(model, "predict_proba"):  # paler where the model is less sure
        surest = to_numpy(model.predict_proba(grid)).max(axis=1, keepdims=True)
        strength = 0.06 + 0.26 * (surest - 1 / count) / (1 - 1 / count)
    regions = _tints(_winners(model, grid), strength).reshape(_CELLS, _CELLS, 3)
    axes.imshow(regions, extent=(*across, *up), origin="lower", aspect="auto")
    axes.scatter(X[:, 0], X[:, 1], color=_COLOURS[codes], **sample.dots)
    axes.set(xlabel=sample.labels[0], ylabel=sample.labels[1], xlim=across, ylim=up)
    axes.legend(
        [Line2D([], [], color=colour, marker="o", linestyle="") for colour in _COLOURS[:count]],
        [label(name) for name in model.classes_.tolist()],
        title=sample.target_label,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
