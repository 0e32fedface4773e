"""Gradient descent, watched in a window or saved as an animation."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from accel._errors import InputError
from accel.core.files import replacing
from accel.core.options import integer
from accel.models.linear.regression import LinearRegression
from accel.models.linear.replay import Frame, record_descent
from accel.plots import _scenes
from accel.plots._sample import Sample, encoded, wrapped
from accel.plots.display import require_display, wait_for_windows

__all__ = ["watch_descent"]

_FRAME_MS = 100
_LAST_FRAME_MS = 2500
_GIF_DPI = 80


def watch_descent(
    model: LinearRegression,
    X: Any,
    y: Any,
    *,
    names: Sequence[str] | None = None,
    target: str = "y",
    precision: int = 4,
    animate: str | os.PathLike[str] | None = None,
    show: bool = False,
    block: bool = True,
    on_frame: Callable[[int, float, str], None] | None = None,
) -> LinearRegression:
    """Fit by gradient descent, then play the descent beside its loss curve.

    With default options, descent may arrive in one step, so its path is played from zero in short
    steps; `n_iter_` and `loss_curve_` still count the real ones. With a `learning_rate`,
    `momentum`, `batch_size`, `scale=False` or a `max_iter` below 100, the frames are the model's
    own steps or epochs. There are at most 90 frames.

    Parameters
    ----------
    model : LinearRegression
        With `solver="gradient"`.
    X, y, names, target
        As for `plot_fit`. There is one target.
    precision : int, default=4
        Decimals in the equation.
    animate : str or path, default=None
        A GIF to write.
    show : bool, default=False
        Play in a window.
    block : bool, default=True
        Wait until that window is closed.
    on_frame : callable, default=None
        `on_frame(step, loss, equation)` is called for each frame.

    Returns
    -------
    LinearRegression
        `model`, exactly as `model.fit(X, y)` leaves it.

    Examples
    --------
    >>> from accel import models, plots
    >>> model, losses = models.LinearRegression(solver="gradient"), []
    >>> model = plots.watch_descent(
    ...     model, [[0], [1], [2]], [1, 3, 4], on_frame=lambda step, loss, _: losses.append(loss)
    ... )
    >>> bool(losses[-1] < losses[0])
    True
    """
    _check(model, y, animate)
    integer("precision", precision, 0)
    if show:
        require_display()
    with nullcontext() if animate is None else replacing(animate) as draft:
        frames = record_descent(model, X, y)
        drawn, X, names = encoded(model, X, names)
        sample = Sample.of(drawn, X, y, names, target).in_numbers()
        frames = [frame._replace(model=frame.model._on_numbers()) for frame in frames]
        equations = [f.model.equation(precision, names=sample.names, target=target) for f in frames]

        def tell(k: int) -> None:
            if on_frame is not None:
                on_frame(frames[k].step, frames[k].loss, equations[k])

        if draft is not None:
            _write_gif(_Film(sample, frames, equations), draft, None if show else tell)
    if show:
        _play(_Film(sample, frames, equations), tell)
        if block:
            wait_for_windows()
    elif animate is None:
        for k in range(len(frames)):
            tell(k)
    return model


def _check(model: Any, y: Any, animate: str | os.PathLike[str] | None) -> None:
    if not isinstance(model, LinearRegression) or model.solver != "gradient":
        raise InputError(f"model is {model!r}; need a LinearRegression with solver='gradient'")
    if np.shape(y)[1:] not in ((), (1,)):
        raise InputError(f"y has shape {np.shape(y)}; need one target to watch its descent")
    if animate is not None and Path(animate).suffix.lower() != ".gif":
        raise InputError(f"an animation is a GIF; end the name {os.fspath(animate)!r} in .gif")


class _Film:
    """One figure, with fixed axes, that can be turned to any frame."""

    def __init__(self, sample: Sample, frames: list[Frame], equations: list[str]) -> None:
        self.frames, model = frames, frames[-1].model
        width = 9.5 if _scenes.compares(sample) else 6.8
        self.figure = sample.figure(width + 4)
        main, side = _scenes.side_by_side(self.figure, width, 4)
        self.update = _scenes.scene(main, sample, model, from_zero=True)
        steps, losses = (np.array([frame[k] for frame in frames]) for k in (0, 1))
        axes, self.unit = side.add_subplot(), _scenes.step_unit(model)
        self.loss = _scenes.loss_axes(axes, steps, losses, self.unit, marker="o", markevery=[-1])
        self.path = self.loss.get_xydata()
        self.status = axes.set_title(" ", fontsize=10, y=1)
        self.equations = [wrapped(equation, self.figure) for equation in equations]
        # Laid out once, around the tallest equation, so that nothing jumps between frames.
        tallest = max(self.equations, key=lambda text: text.count("\n"))
        self.title = self.figure.suptitle(tallest, fontsize=11)
        self.update(model)
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")

    def turn_to(self, k: int) -> list[Artist]:
        """Show frame `k`, and list the artists that differ between frames."""
        step, loss, model = self.frames[k]
        self.loss.set_data(*self.path[: k + 1].T)
        self.status.set_text(f"{self.unit} {step:,}, loss {loss:.6g}")
        self.title.set_text(self.equations[k])
        return [*self.update(model), self.loss, self.status, self.title]


def _pictures(film: _Film) -> Iterator[Image.Image]:
    """The last frame, then every frame. Axes and data are drawn once, and the rest over them."""
    film.figure.set_dpi(_GIF_DPI)
    canvas = FigureCanvasAgg(film.figure)
    for artist in film.turn_to(0):
        artist.set_visible(False)
    canvas.draw()
    background = canvas.copy_from_bbox(film.figure.bbox)
    for k in (len(film.frames) - 1, *range(len(film.frames))):
        canvas.restore_region(background)
        for artist in film.turn_to(k):
            artist.set_visible(True)
            if hasattr(artist, "do_3d_projection"):
                artist.do_3d_projection()
            film.figure.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _write_gif(film: _Film, path: Path, tell: Callable[[int], None] | None) -> None:
    pictures, stills = _pictures(film), []
    # One palette for all frames keeps still parts still, and lets the file hold only changes.
    # Pillow matches colours by their top six bits, so nearer whites would tint the background.
    palette = next(pictures).point(lambda level: 255 if level >= 244 else level)
    palette = palette.quantize(255, Image.Quantize.MAXCOVERAGE)
    for k, picture in enumerate(pictures):
        stills.append(picture.quantize(palette=palette, dither=Image.Dither.NONE))
        if tell is not None:
            tell(k)
    waits = [_FRAME_MS] * (len(stills) - 1) + [_LAST_FRAME_MS]
    stills[0].save(
        path, "GIF", save_all=True, append_images=stills[1:], duration=waits, loop=0, optimize=False
    )


def _play(film: _Film, tell: Callable[[int], None]) -> None:
    from matplotlib import pyplot

    figure = pyplot.figure(film.figure)
    film.turn_to(0)
    pyplot.show(block=False)
    for k in range(len(film.frames)):
        if pyplot.fignum_exists(figure.number):  # closing the window skips to the end
            film.turn_to(k)
            figure.canvas.draw_idle()
            figure.canvas.start_event_loop(_FRAME_MS / 1000)
        tell(k)
