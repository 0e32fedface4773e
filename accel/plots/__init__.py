"""Figures. Each `plot_` function returns a Matplotlib `Figure`, made without pyplot or a display.

Arrays may be on any backend. Names are drawn as plain text, never as mathematics.
"""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from accel.plots.bayesian import plot_band, plot_bayesian, plot_evidence, plot_overfit
    from accel.plots.descent import watch_descent
    from accel.plots.digits import plot_hog, plot_mistakes, plot_samples, plot_shape
    from accel.plots.display import check_format, has_display, save, show
    from accel.plots.regression import plot_fit, plot_loss
    from accel.plots.scores import (
        plot_confusion,
        plot_histograms,
        plot_information_gain,
        plot_stage_times,
        plot_subsampling,
    )

__all__ = [
    "check_format",
    "has_display",
    "plot_band",
    "plot_bayesian",
    "plot_confusion",
    "plot_evidence",
    "plot_fit",
    "plot_histograms",
    "plot_hog",
    "plot_information_gain",
    "plot_loss",
    "plot_mistakes",
    "plot_overfit",
    "plot_samples",
    "plot_shape",
    "plot_stage_times",
    "plot_subsampling",
    "save",
    "show",
    "watch_descent",
]
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submodules=["bayesian", "descent", "digits", "display", "regression", "scores"],
    submod_attrs={
        "bayesian": ["plot_band", "plot_bayesian", "plot_evidence", "plot_overfit"],
        "descent": ["watch_descent"],
        "digits": ["plot_hog", "plot_mistakes", "plot_samples", "plot_shape"],
        "display": ["check_format", "has_display", "save", "show"],
        "regression": ["plot_fit", "plot_loss"],
        "scores": [
            "plot_confusion",
            "plot_histograms",
            "plot_information_gain",
            "plot_stage_times",
            "plot_subsampling",
        ],
    },
)
