"""Putting a figure in a file or on the screen."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from accel._errors import InputError
from accel.core.files import replacing

if TYPE_CHECKING:  # commands check their options here, long before they draw
    from matplotlib.figure import Figure

__all__ = ["check_format", "has_display", "save", "show"]

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".eps")


def has_display() -> bool:
    """Tell whether a window can be opened: there is a screen, and Matplotlib has a toolkit for it.

    Returns
    -------
    bool

    Examples
    --------
    >>> from accel import plots
    >>> plots.has_display() in (True, False)
    True
    """
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        return False
    from matplotlib import pyplot
    from matplotlib.backends import backend_registry

    try:
        name = pyplot.get_backend()
        pyplot.switch_backend(name)  # a toolkit that is named but missing fails only here
    except ImportError:
        return False
    return backend_registry.resolve_backend(name)[1] is not None


def require_display() -> None:
    if not has_display():
        raise InputError(
            "no window can be opened: there is no display, or Matplotlib has no toolkit for it "
            "(such as Tk or Qt); write the figure to a file instead"
        )


def show(figure: "Figure") -> None:
    """Show a figure in a window, and wait until that is closed. With no display it is an error.

    Parameters
    ----------
    figure : Figure

    Examples
    --------
    >>> from accel import plots
    >>> figure = plots.plot_stage_times({"fit": 0.5})
    >>> plots.show(figure)  # doctest: +SKIP
    """
    require_display()
    from matplotlib import pyplot

    pyplot.figure(figure)
    wait_for_windows()


def wait_for_windows() -> None:
    from matplotlib import pyplot

    pyplot.show()


def check_format(path: str | os.PathLike[str]) -> None:
    """Refuse a name that `save` could not write, before the work of making the figure.

    Parameters
    ----------
    path : str or path

    Raises
    ------
    InputError
        If the suffix names no known format.

    Examples
    --------
    >>> from accel import plots
    >>> plots.check_format("fit.svg")
    """
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"cannot tell a figure's format from the name {os.fspath(path)!r}; "
            f"end it in one of {', '.join(_SUFFIXES)}"
        )


def save(figure: "Figure", path: str | os.PathLike[str]) -> None:
    """Write a figure to a file. A failure leaves any earlier file as it was.

    Parameters
    ----------
    figure : Figure
    path : str or path
        Its suffix names the format: PNG, SVG, PDF, JPEG, WebP, TIFF or EPS.

    Examples
    --------
    >>> from accel import plots
    >>> plots.save(plots.plot_stage_times({"fit": 0.5}), "times.png")
    """
    check_format(path)
    with replacing(path) as draft:
        figure.savefig(draft)
