"""A record of gradient descent on least squares, as a bounded number of frames to watch."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from accel.backends import to_numpy
from accel.models.linear.regression import LinearRegression
from accel.models.linear.solution import Solution

MAX_FRAMES = 90
_NEAR_STEPS = 48
_MAX_FAR_STEPS = 20
_ROOM_FOR_SHORT_STEPS = 100  # a `max_iter` below this is about the steps themselves
_LINEAR_FIELDS = ("weights", "offset", "coef", "intercept")


class Frame(NamedTuple):
    step: int
    loss: float
    model: LinearRegression  # fitted as far as this step


def record_descent(model: LinearRegression, X: Any, y: Any) -> list[Frame]:
    """Fit `model`, and list its progress. The last frame is the fitted model."""
    frames: list[Frame] = []
    tuned = model.learning_rate is None and model.momentum is None and model.batch_size is None

    def keep(so_far: LinearRegression) -> None:
        # A fixed rate may run long: of its later steps, one is kept for each 1% more.
        if tuned or not frames or so_far.n_iter_ >= 1.01 * frames[-1].step:
            frames.append(Frame(so_far.n_iter_, so_far.loss_curve_[-1], so_far))

    model.fit(X, y, callback=keep)
    frames = [frame for frame in frames if frame.step < model.n_iter_]
    frames.append(Frame(model.n_iter_, model.loss_curve_[-1], model))
    if model.batch_size is not None:
        return _thinned(frames)
    start, variance = _start(model)
    if not tuned:
        return _thinned([start, *frames])
    if not model.scale or (model.max_iter or np.inf) < _ROOM_FOR_SHORT_STEPS:
        return _thinned(frames)
    return _in_short_steps([start, *frames], variance)


def _start(model: LinearRegression) -> tuple[Frame, float]:
    """The frame in which every weight is zero, and the variance of the target."""
    stats, solution = model._statistics, model._solution
    assert stats is not None
    variance = float(stats.targets.variance.sum())
    mean = stats.targets.mean
    zeros: Any = {name: np.zeros_like(getattr(solution, name)) for name in _LINEAR_FIELDS}
    zero = _holding(model, replace(solution, **zeros))
    return Frame(0, (variance + float(mean @ mean)) / 2, zero), variance


def _holding(model: LinearRegression, solution: Solution) -> LinearRegression:
    """A copy of `model` that predicts and prints as `solution`."""
    other = copy.copy(model)
    other._fitted_solution, other._statistics = solution, None
    vars(other).update(
        coef_=solution.coef.T.copy().reshape(to_numpy(model.coef_).shape),
        intercept_=solution.intercept.reshape(to_numpy(model.intercept_).shape)[()],
    )
    return other


def _in_short_steps(frames: list[Frame], variance: float) -> list[Frame]:
    """Walk the path of tuned descent, which may be one stride long, in many short steps.

    Each stride ends at the lowest point of its line, so along it the loss is a known parabola. A
    fixed small learning rate would look alike, but on collinear data it would never arrive.
    """
    last = frames[-1]
    excess = np.array([frame.loss - last.loss for frame in frames])
    # sqrt(2 * excess) is the distance of the predictions from their end, in the units of y.
    distances = _distances(np.sqrt(2 * max(excess[0], 0)), np.sqrt(variance))
    steps = [frames[0]]
    for wanted in distances**2 / 2:
        k = max(int(np.argmax(excess < wanted)), 1)
        left = np.sqrt((wanted - excess[k]) / (excess[k - 1] - excess[k]))
        here, behind = frames[k].model._solution, frames[k - 1].model._solution
        fields: Any = {
            name: (1 - left) * getattr(here, name) + left * getattr(behind, name)
            for name in _LINEAR_FIELDS
        }
        model = _holding(last.model, replace(here, **fields))
        steps.append(Frame(len(steps), last.loss + float(wanted), model))
    return [*steps, last._replace(step=len(steps))]


def _distances(total: float, spread: float) -> np.ndarray:
    """What is left to go after each step. Most are taken within sight of the data."""
    if total**2 < np.finfo("float64").tiny * 1e8:
        return np.zeros(0)  # zero is the answer
    near = min(total, 2.5 * spread) if spread > 1e-12 * total else total
    far_steps = min(int(np.ceil(np.log(total / near) / 0.06)), _MAX_FAR_STEPS)
    slowing = np.linspace(1, 0, _NEAR_STEPS + 1)[1:-1] ** 2
    return np.concatenate((np.geomspace(total, near, far_steps + 1)[1:], near * slowing))


def _thinned(frames: list[Frame]) -> list[Frame]:
    """At most `MAX_FRAMES`, spent half where the model moves and half along the whole run."""
    if len(frames) <= MAX_FRAMES:
        return frames
    losses = np.array([frame.loss for frame in frames])
    distance = np.sqrt(losses - losses.min())
    moved = np.cumsum(np.abs(np.diff(distance, prepend=distance[0])))
    progress = moved / (moved[-1] or 1) + np.linspace(0, 1, len(frames))
    picks = np.searchsorted(progress, np.linspace(0, progress[-1], MAX_FRAMES))
    return [frames[k] for k in np.unique(picks)]
