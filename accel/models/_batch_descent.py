"""Mini-batch gradient descent on a least-squares loss."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.models._batch_plan import make_plan, safe_rate
from accel.models._descent import Plateau, diverged, epoch, warn_unconverged
from accel.models._quadratic_descent import DescentOptions, Progress, Watcher
from accel.models._rows import Rows, one_hot, require_in_memory
from accel.models._solution import Solution
from accel.models._terms import Terms, expand

# The loss is read over a stretch of at least this many steps: momentum makes it swing within one.
_STRETCH = 50
_PATIENCE = 8  # stretches without progress; a chosen rate halves after each but the first


class _Spec(NamedTuple):
    terms: Terms
    direct: bool  # use the inputs as they are: their offsets are too small to cancel digits
    classes: int
    dtype: str


def descend_in_batches(
    rows: Rows,
    terms: Terms,
    alpha: float,
    intercept: bool,
    options: DescentOptions,
    rng: "np.random.Generator",
    watch: Watcher | None,
) -> Progress:
    """Minimise the loss of `descend` on shuffled batches, until it levels off."""
    require_in_memory(rows, "descent in mini-batches")
    backend, X = rows.backend, rows.X
    count, chosen = X.shape[0], options.learning_rate is None
    batch = min(options.batch_size or count, count)
    plan = make_plan(rows, terms, alpha, intercept, options, batch)
    basis, dtype, mean = plan.basis, plan.dtype, plan.mean
    shares = None if rows.weights is None else rows.weights * (count / plan.weight)
    momentum = 0.9 if options.momentum is None else options.momentum
    rate = options.learning_rate or safe_rate(rows, plan, shares, batch, momentum)

    direct = terms.plain and basis.scale is None and plan.pace.ndim == 1
    direct = direct and bool(((mean + basis.centre) ** 2 * plan.pace <= 100).all())
    spec = _Spec(terms, direct, 0 if rows.classes is None else rows.targets, dtype)
    penalty = basis.penalty() * (alpha * batch / plan.weight) if alpha else None
    numbers = (
        *plan.where(),
        mean + basis.centre if direct else mean,
        plan.pace,
        penalty,
        intercept,
        momentum,
    )
    consts = [backend.asarray(plan.y_mean)] + [
        None if x is None else backend.asarray(x, dtype) for x in numbers
    ]
    data = [None if x is None else backend.asarray(x) for x in (X, rows.Y)]
    data.append(None if shares is None else backend.asarray(shares, dtype))
    shapes = [(rows.targets, terms.size), (rows.targets,)]
    state: Any = tuple(backend.full(shape, 0, dtype) for shape in shapes * 3)

    steps = -(-count // batch)
    stretch = -(-_STRETCH // steps)  # in epochs
    plateau, losses = Plateau(options.tol, 1e-10 * plan.first_loss), []
    for done in range(options.max_iter):
        if done % stretch == 0:
            state = (*state[:4], *(backend.full(shape, 0, dtype) for shape in shapes))
        pace = backend.asarray(rate / batch, dtype)
        state, loss = epoch(
            backend,
            _step,
            spec,
            state,
            rng.permutation(count),
            batch,
            data,
            pace,
            *consts,
            light=True,
        )
        # A chosen rate is as large as is safe, and the mean over a stretch sheds its noise.
        kept = [x / (steps * (done % stretch + 1)) for x in state[4:]] if chosen else state[:2]
        weights, level = (backend.to_numpy(x).astype("float64").T for x in kept)
        solution = Solution.of(
            basis, weights, plan.y_mean + (level - mean @ weights), plan.y_spread
        )
        losses.append(float(loss / count + alpha * (solution.coef**2).sum() / plan.weight) / 2)
        if not (losses[-1] <= 1e4 * plan.first_loss and np.isfinite(weights).all()):
            raise diverged(rate)
        if (done + 1) % stretch == 0:
            plateau.observe(float(np.mean(losses[-stretch:])))
            rate /= 2 if chosen and plateau.stalled > 1 else 1
        progress = Progress(solution, losses, plateau.stalled >= _PATIENCE)
        if watch:
            watch(progress)
        if progress.converged:
            break
    if not chosen and losses[-1] > 4 * plan.first_loss:
        raise diverged(rate)
    if not progress.converged:
        warn_unconverged(options.max_iter, f"the loss {losses[-1]:.6g} has not levelled off")
    return progress


def _step(backend: Backend, spec: _Spec, state: Any, batch: Any, rate: Array, *consts: Any) -> Any:
    xp, (y_mean, centre, scale, mean, pace, penalty, intercept, momentum) = backend.xp, consts
    weights, level, velocity, level_velocity, weights_sum, level_sum = state
    Z, Y, shares = batch
    Z = (
        backend.astype(Z, spec.dtype)
        if spec.direct
        else expand(backend, spec.terms, Z, centre, scale)
    )
    Y = backend.astype(one_hot(backend, Y, spec.classes) if spec.classes else Y, "float64") - y_mean
    # Centring and scaling are folded into the small arrays, so the batch is read only twice.
    offset = level - backend.product(weights, mean)
    error = backend.thin_forward(Z, weights) + offset - backend.astype(Y, spec.dtype)
    weighted = error if shares is None else error * shares[:, None]
    total = xp.sum(weighted, axis=0)
    gradient = backend.thin_backward(weighted, Z) - total[:, None] * mean
    if penalty is not None:
        gradient += weights * penalty if penalty.ndim == 1 else backend.product(weights, penalty)
    move = gradient * (rate * pace) if pace.ndim == 1 else rate * backend.product(gradient, pace.T)
    velocity = momentum * velocity - move
    level_velocity = momentum * level_velocity - (rate * intercept) * total
    weights, level = weights + velocity, level + level_velocity
    state = (weights, level, velocity, level_velocity, weights_sum + weights, level_sum + level)
    return state, xp.sum(weighted * error)
