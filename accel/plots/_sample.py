"""The rows that a figure draws, on the host, and the words that go with them."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from accel._errors import InputError
from accel.backends import computing, on_host, to_numpy
from accel.core.encoding import SINCE_EPOCH
from accel.core.frames import column_labels, column_names
from accel.core.validation import as_column, check_matrix_shape, check_target_shape
from accel.plots._labelled import short

MAX_POINTS = 5000
_MAX_LINES = 4


@dataclass(frozen=True)
class Sample:
    X: np.ndarray
    y: np.ndarray
    names: list[str]
    target: str
    total: int  # the rows that it was drawn from

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, names: Sequence[str] | None, target: str) -> "Sample":
        """At most `MAX_POINTS` rows of `X` and `y`, checked against the fitted `model`."""
        X, y = (x if hasattr(x, "shape") else np.asarray(x) for x in (X, y))
        model._require_fit()
        shape = (*X.shape, 1) if len(X.shape) == 1 == model.n_features_in_ else X.shape
        check_matrix_shape(shape)
        total, width = shape
        check_target_shape(y.shape, total)
        model._check_columns(width, column_labels(X))
        known: Any = column_names(X) if names is None else names
        names = model._input_names(known)
        # At random and not by stride, which could fall in step with a period of the data.
        rng = np.random.default_rng(0)
        picks = np.sort(rng.choice(total, min(total, MAX_POINTS), replace=False))
        X, y = _take(X, picks).reshape(-1, width), _take(y, picks)
        return cls(X, y[:, 0] if y.shape[1:] == (1,) else y, names, target, total)

    def in_numbers(self) -> "Sample":
        X, y = self.X.astype("float64"), self.y.astype("float64")
        if not (np.isfinite(X).all() and np.isfinite(y).all()):
            raise InputError("X or y contains NaN or infinity; need finite numbers to draw")
        return Sample(X, y, self.names, self.target, self.total)

    @property
    def labels(self) -> list[str]:
        return [label(name) for name in self.names]

    @property
    def target_label(self) -> str:
        return label(self.target)

    @property
    def dots(self) -> dict[str, Any]:
        """A style for `scatter` that suits this many points."""
        count = len(self.X)
        size, alpha = np.clip(4000 / count, 5, 30), np.clip(1000 / count, 0.45, 0.9)
        return {"s": size, "alpha": alpha, "linewidths": 0}

    def figure(self, width: float, height: float = 5.2) -> Figure:
        """An empty figure, which says so if it is to show only some of the rows."""
        figure = Figure((width, height), layout="constrained")
        if len(self.X) < self.total:
            note = f"showing {len(self.X):,} of {self.total:,} rows, chosen at random"
            figure.supxlabel(note, fontsize="small", color="0.35")
        return figure


def encoded(model: Any, X: Any, names: Sequence[str] | None) -> tuple[Any, Any, Any]:
    """The same three, with any text and times as the numbers that the model makes of them."""
    if getattr(model, "_encoding", None) is None or X is None:
        return model, X, names
    X = as_column(X) if np.ndim(X) == 1 else X
    if (labels := column_labels(X)) is not None:
        model._check_columns(len(labels), labels)
    encoding = model._encoding
    if names is None and encoding.times:
        dated = [x for x, kind in encoding.times.items() if kind != "duration"]
        names = encoding.names([x + SINCE_EPOCH * (x in dated) for x in encoding.inputs])
    else:
        names = model._input_names(names)
    return model._on_numbers(), encoding.encode(X), names


def _take(x: Any, picks: np.ndarray) -> np.ndarray:
    if on_host(x):
        return np.asarray(getattr(x, "iloc", x)[picks])
    with computing(X=x) as backend:
        return backend.to_numpy(backend.take_rows(x, backend.asarray(picks)))


def predicted(model: Any, X: np.ndarray) -> np.ndarray:
    values = np.asarray(to_numpy(model.predict(X)), "float64")
    return values[:, 0] if values.shape[1:] == (1,) else values


def limits(values: np.ndarray, margin: float = 0.05) -> tuple[float, float]:
    """A range that holds `values`, and has some width even if they are all equal."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    size = max(abs(low), abs(high))
    pad = margin * (high - low) if high - low > 1e-13 * size else 0.05 * size or 1.0
    return low - pad, high + pad


def literal(text: str) -> str:
    """`text`, kept from being read as Matplotlib's mathematics."""
    return text.replace("$", r"\$")


def label(name: Any) -> str:
    """A caller's name for something, short enough for an axis."""
    stem = str(name).removesuffix(SINCE_EPOCH)
    return literal(short(stem, 48)) + str(name)[len(stem) :]


def wrapped(equation: str, figure: Figure) -> str:
    """An equation in lines that fit the figure, broken between terms, and cut if it is long."""
    terms = re.split(r" (?=[-+−] (?!1970-))", " ".join(equation.split()))
    glued = " ".join(term.replace(" ", "\0") for term in terms)
    lines = textwrap.wrap(
        glued,
        int(10.5 * figure.get_figwidth()),
        max_lines=_MAX_LINES,
        placeholder=" …",
        break_on_hyphens=False,
    )
    return literal("\n".join(lines).replace("\0", " "))


def headline(figure: Figure, model: Any, sample: Sample) -> None:
    """Head the figure with the model's equation, or with its name if it has none."""
    text = type(model).__name__
    if hasattr(model, "equation") and sample.y.ndim == 1:
        text = model.equation(names=sample.names, target=sample.target)
    figure.suptitle(wrapped(text, figure), fontsize=11)
