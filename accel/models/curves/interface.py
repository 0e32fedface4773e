"""`curve_fit`: checking its arguments, and working through the curves in blocks."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from accel._errors import ConvergenceWarning, InputError, warn
from accel.backends import Array, Backend, backend_of, computing, share_blocks, to_numpy
from accel.core import options, validation
from accel.models.curves.marquardt import solve
from accel.models.curves.model import Curves, check_model

_MAX_PARAMETERS = 64


class CurveFits(NamedTuple):
    """The result of `curve_fit`, a named tuple.

    Attributes
    ----------
    params : array of shape (..., n_parameters)
        NaN for a curve with too few points, an infinity, or a model that is not finite at `p0`.
    stderr : array of shape (..., n_parameters)
        Infinite for a parameter that the points do not determine. It takes no account of bounds.
    rss : array of shape (...)
        The sum of the squares of the residuals over `sigma`.
    converged : bool array of shape (...)
        Whether the next step would be under 1e-4 of a standard error.
    """

    params: Array  # (..., parameters)
    stderr: Array  # infinite for what the points do not determine
    rss: Array  # (...): of the residuals over `sigma`
    converged: Array


def curve_fit(
    f: Callable[..., Any],
    x: Any,
    y: Any,
    p0: Any,
    *,
    sigma: Any = None,
    bounds: Any = None,
    absolute_sigma: bool = False,
    max_iter: int = 1000,
) -> CurveFits:
    """Fit one nonlinear model to each of many curves, by Levenberg-Marquardt in float64.

    A curve that fails spoils no other. There is a warning only if none has converged.

    Parameters
    ----------
    f : callable
        `f(x, *params)` gets each parameter as a column `(n_curves, 1)`, and returns
        `(n_curves, n_points)`. It is called from several threads.
    x : array, or tuple of arrays
        It broadcasts to the shape of `y`. A tuple holds several inputs, and `f` gets it as one.
    y : array of shape (..., n_points)
        The curves. NaN is a missing point.
    p0 : array of shape (..., n_parameters), or tuple
        The start, which broadcasts too; at most 64 parameters. A tuple has a number or an array for
        each parameter.
    sigma : array, default=None
        Each point's error. It broadcasts to the shape of `y`.
    bounds : (lower, upper), default=None
        Each a number, or shaped like `p0`. Equal bounds fix a parameter.
    absolute_sigma : bool, default=False
        As in SciPy: if False, `sigma` is relative, and the errors are scaled by the residuals.
    max_iter : int, default=1000
        The most steps.

    Returns
    -------
    `CurveFits`

    Examples
    --------
    >>> from accel.models import curve_fit
    >>> def decay(t, size, lifetime):
    ...     return size * np.exp(-t / lifetime)
    >>> t = np.linspace(0, 5, 20)
    >>> curve_fit(decay, t, [decay(t, 10, 2), decay(t, 5, 1)], p0=(8, 1.5)).params.round(3)
    array([[10.,  2.],
           [ 5.,  1.]])
    """
    max_iter = options.integer("max_iter", max_iter)
    absolute_sigma = options.boolean("absolute_sigma", absolute_sigma)
    several = isinstance(x, tuple) and all(np.ndim(each) for each in x)
    given = {f"x[{k}]": each for k, each in enumerate(x)} if several else {"x": x}
    given |= {"y": y} | ({} if sigma is None else {"sigma": sigma})
    # `f` is the caller's own code, and takes the arrays that the caller has.
    with computing(fitting=True, in_place=True, **given) as backend:
        arrays = {name: validation.numeric(backend, name, each) for name, each in given.items()}
        limits = _start_and_bounds(p0, bounds)
        shape = _joint_shape(arrays, limits)
        leading, count, points = shape[:-1], math.prod(shape[:-1]), shape[-1]
        for name, each in arrays.items():
            _check_values(name, each)
        columns = {name: _by_curve(each, leading, points) for name, each in arrays.items()}
        parameters = limits[0].shape[-1]
        start, lower, upper = (_by_curve(each, leading, parameters) for each in limits)
        table = np.empty((count, 2 * parameters + 2))

        def curves_in(span: slice) -> Curves:
            placed = {name: _block(backend, each, span) for name, each in columns.items()}
            inputs = tuple(placed[name] for name in placed if name[0] == "x")
            size = len(table[span])
            return Curves.of(backend, (f, several), inputs, placed["y"], placed.get("sigma"), size)

        def limits_in(span: slice) -> tuple[Array, Array, Array]:
            size = len(table[span]), parameters
            first, low, high = (
                np.broadcast_to(_rows(x, span), size) for x in (start, lower, upper)
            )
            return first.T, low.T, high.T

        def fill(share: Iterable[slice]) -> None:
            for span in share:
                table[span] = solve(curves_in(span), *limits_in(span), max_iter, absolute_sigma).T

        if count:
            check_model(curves_in(slice(0, 3)), *limits_in(slice(0, 3)))
            share_blocks(backend, fill, count, row_bytes=4 * points)
        _warn_of_failures(table[:, -1])
        table = table.reshape(*leading, table.shape[1])
        parts = (
            table[..., :parameters],
            table[..., parameters:-2],
            table[..., -2],
            table[..., -1] > 0,
        )
        return CurveFits._make(backend.export(np.array(part)) for part in parts)


def _start_and_bounds(p0: Any, bounds: Any) -> list[np.ndarray]:
    if p0 is None:
        raise InputError("p0 is None; need a starting value for each parameter")
    if bounds is None:
        bounds = -np.inf, np.inf
    elif hasattr(bounds, "lb"):  # SciPy's `Bounds`
        bounds = bounds.lb, bounds.ub
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise InputError(f"bounds is {bounds!r}; need (lower, upper), with -inf or inf for none")
    start, lower, upper = (
        _per_parameter(*pair) for pair in (("p0", p0), *(("bounds", b) for b in bounds))
    )
    count = options.integer("the length of p0", start.shape[-1], 1, _MAX_PARAMETERS)
    try:
        within = (start >= lower) & (start <= upper)
    except ValueError:
        within = np.empty(0, bool)
    if within.shape[-1] != count:
        raise InputError(
            f"bounds have the shapes {lower.shape} and {upper.shape}, and p0 has {start.shape}; "
            "need (lower, upper), each a number or one for each parameter"
        )
    if not (lower <= upper).all():
        raise InputError("bounds has a lower bound above its upper one, or NaN")
    if not (allowed := within | np.isnan(start)).all():  # a NaN spoils only its own curve
        place = tuple(np.argwhere(~allowed)[0].tolist())
        value, low, high = (
            np.broadcast_to(each, within.shape)[place] for each in (start, lower, upper)
        )
        raise InputError(f"p0{list(place)} is {value:g}, outside its bounds [{low:g}, {high:g}]")
    return [start, lower, upper]


def _per_parameter(name: str, values: Any) -> np.ndarray:
    """`(..., parameters)`. A tuple or a list may hold an array for one parameter, and a number for
    another; a list of lists has a row for each curve."""
    try:
        if isinstance(values, tuple | list) and len({np.shape(each) for each in values}) > 1:
            values = np.stack(np.broadcast_arrays(*map(to_numpy, values)), axis=-1)
        elif isinstance(values, tuple) and not any(isinstance(x, list | tuple) for x in values):
            values = np.stack([to_numpy(each) for each in values], axis=-1)
        return np.atleast_1d(np.asarray(to_numpy(values), "float64"))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers, one for each parameter: {error}") from error


def _joint_shape(arrays: dict[str, Array], limits: list[np.ndarray]) -> tuple[int, ...]:
    shape = tuple(arrays["y"].shape)
    if not shape or not shape[-1]:
        raise InputError(f"y has shape {shape}; need (..., points), with one point or more")
    if shape[1:] == (1,) and shape[0] > 1 and limits[0].shape[-1] > 1:
        raise InputError(f"y has shape {shape}, which is one point for each curve; pass y[:, 0]")
    others = {name: tuple(each.shape) for name, each in arrays.items()}
    named = zip(("p0", "bounds", "bounds"), limits, strict=True)
    for name, own in [*others.items(), *((name, each.shape) for name, each in named)]:
        try:
            joint = np.broadcast_shapes(shape, own if name in others else (*own[:-1], 1))
        except ValueError:
            joint = (0,)
        # For one curve, SciPy takes rows of x as several inputs, and of sigma as a covariance.
        if joint[-1] != shape[-1] or (name in others and joint != shape):
            last = "points" if name in others else "parameters"
            hint = "; for several inputs, pass a tuple x=(u, v)" * (name == "x")
            hint += "; sigma is each point's error, and not a covariance" * (name == "sigma")
            raise InputError(
                f"{name} has shape {own} and y has {tuple(arrays['y'].shape)}; need (..., {last}), "
                f"with leading axes that broadcast{hint}"
            )
        shape = joint
    return shape


def _check_values(name: str, values: Array) -> None:
    """`x` and `sigma` may be anything where `y` is missing, so only a shared one is checked."""
    if name == "y" or values.ndim > 1:
        return
    values = to_numpy(values)
    if name == "sigma" and (values <= 0).any():
        raise InputError(f"sigma holds {values.min():g}; need numbers above 0")


def _by_curve(values: Array, leading: tuple[int, ...], last: int) -> Array:
    """`(last,)` if all curves share the values, else `(curves, last)`."""
    xp = backend_of(values).xp
    if math.prod(values.shape[:-1]) == 1:
        return xp.broadcast_to(xp.reshape(values, (-1,)), (last,))
    return xp.reshape(xp.broadcast_to(values, (*leading, last)), (math.prod(leading), last))


def _rows(values: Array, span: slice) -> Array:
    return values[span.start : min(span.stop, values.shape[0]), :] if values.ndim == 2 else values


def _block(backend: Backend, values: Array, span: slice) -> Array:
    return backend.astype(backend.asarray(_rows(values, span)), "float64")


def _warn_of_failures(status: np.ndarray) -> None:
    if len(status) and not (status > 0).any():
        which = "the curve has not" if len(status) == 1 else "none of the curves has"
        warn(
            ConvergenceWarning,
            f"{which} converged; check that f is finite at p0, and try a start nearer the answer",
        )
