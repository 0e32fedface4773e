"""The pictures by which to check a least-squares fit."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from accel.plots._sample import MAX_POINTS, Sample, label
from accel.plots._scenes import DATA, FIT

_NAMED = 3


def plot_diagnostics(
    fitted: np.ndarray,
    residuals: np.ndarray,
    leverage: np.ndarray,
    distance: np.ndarray,
    target: str,
    row_title: Callable[[int], str],
) -> Figure:
    """Studentised residuals against the fit, the normal distribution, and leverage."""
    known = np.flatnonzero(np.isfinite(distance))
    by_size = known[np.argsort(residuals[known])]
    quantiles = np.zeros(len(fitted))
    quantiles[by_size] = special.ndtri((np.arange(len(known)) + 0.5) / len(known))
    worst = known[np.argsort(-distance[known])[:_NAMED]]
    # The tails are what one looks for, so a sample always holds them.
    picks = np.random.default_rng(0).permutation(known)[:MAX_POINTS]
    shown = np.unique(np.concatenate([picks, by_size[:50], by_size[-50:], worst]))
    sample = Sample(fitted[shown], residuals[shown], [], target, len(known))
    figure = sample.figure(14, 4.8)
    panels = figure.subplots(1, 3, sharey=True)
    titles = (
        (fitted, "Residuals", f"predicted {label(target)}"),
        (quantiles, "Normal Q-Q", "normal quantile"),
        (leverage, "Influence", "leverage"),
    )
    for axes, (x, title, name) in zip(panels, titles, strict=True):
        axes.scatter(x[shown], residuals[shown], color=DATA, **sample.dots)
        for rank, row in enumerate(worst):
            words = f"{row_title(row)}: Cook's distance {distance[row]:.2g}"
            style = {"marker": "osD"[rank], "facecolors": "none", "edgecolors": "0.1", "s": 80}
            axes.scatter(x[row], residuals[row], label=words, **style)
        axes.set(title=title, xlabel=name)
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("studentised residual")
    panels[0].axhline(0, color=FIT, linewidth=1)
    panels[1].axline((0, 0), slope=1, color=FIT, linewidth=1)
    panels[1].legend(fontsize="small", loc="upper left", title="most influential")
    panels[2].axhline(0, color=FIT, linewidth=1)
    return figure
