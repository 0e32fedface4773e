"""What the figures of a classifier share: colours, checks, and names that stay plain text."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from accel._errors import InputError
from accel.backends import to_numpy

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")
FAINT = "#d9dde2"
MAX_PANELS = 100
_MAX_TICKS = 64


def short(name: Any, most: int = 24) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= most else text[: most - 1] + "…"


def name_ticks(axis: Axis, names: Iterable[Any], room: int = 3) -> None:
    """One name at each of 0, 1, ...; along the bottom, names longer than `room` are slanted."""
    texts = [short(name) for name in names]
    step = -(-len(texts) // _MAX_TICKS)
    style: dict[str, Any] = {"parse_math": False}
    if axis is axis.axes.xaxis and max(map(len, texts)) > room:
        style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if len(texts) > 26:
        style["fontsize"] = 7
    axis.set_ticks(range(0, len(texts), step), texts[::step], **style)


def open_frame(axes: Axes, grid: Any = None) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    if grid:
        axes.grid(axis=grid, color=FAINT, linewidth=0.8)
        axes.set_axisbelow(True)


def checked(name: str, values: Any, *axes: int | str) -> np.ndarray:
    """`values` on the host. Each of `axes` is a length, or the name of an axis of any length."""
    array = to_numpy(values)
    fits = array.ndim == len(axes) and all(
        length > 0 and (isinstance(axis, str) or axis == length)
        for axis, length in zip(axes, array.shape, strict=True)
    )
    if not fits:
        raise InputError(f"{name} has shape {array.shape}; need ({', '.join(map(str, axes))})")
    return array


def check_panels(name: str, count: int) -> None:
    if not 0 < count <= MAX_PANELS:
        raise InputError(f"{name} has {count:,} entries; one figure takes 1 to {MAX_PANELS}")
