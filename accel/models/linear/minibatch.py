"""Mini-batch gradient descent on a least-squares loss."""

import math
from typing import Any, NamedTuple

import numpy as np

from accel._errors import ConvergenceWarning, warn
from accel.backends import Array, Backend
from accel.core.rows import Rows, one_hot, require_in_memory
from accel.models.linear.descent import DescentOptions, Progress, Watcher
from accel.models.linear.minibatch_plan import Optimum, Plan, decorrelated, make_plan, safe_rate
from accel.models.linear.solution import Solution
from accel.numerics.optimize.driver import Plateau, diverged, epoch, warn_unconverged
from accel.numerics.polynomials import Terms, expand

# The loss is read over a stretch of at least this many steps: momentum makes it swing within one.
_STRETCH = 50
_FIRST_LOOK = 16  # epochs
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
    """Minimise the loss of `descend` on shuffled batches.

    A level loss proves nothing on collinear terms, so it only prompts a look at the true gradient.
    If that shows the optimum to be far, descent goes on with the terms decorrelated.
    """
    require_in_memory(rows, "descent in mini-batches")
    batch = min(options.batch_size or rows.count(), rows.X.shape[0])
    plan = make_plan(rows, terms, alpha, intercept, options, batch)
    optimum = Optimum(rows, plan, alpha, intercept)
    descent = _Descent(rows, plan, alpha, intercept, options, batch)
    may_decorrelate = plan.factor is None and descent.chosen and options.scale
    # By then the epochs have cost more than the Gram matrix does.
    look_at = max(_FIRST_LOOK, terms.size // 8)
    losses: list[float] = []
    while True:
        solution = descent.run_epoch(rng, losses)
        if may_decorrelate and (descent.stalled or len(losses) == look_at):
            may_decorrelate = False
            if optimum.factor and optimum.excess(solution) > options.tol * losses[-1]:
                plan = decorrelated(optimum.factor)
                descent = _Descent(rows, plan, alpha, intercept, options, batch, solution)
        allowed = options.tol * plan.first_loss
        excess = optimum.excess(solution) if descent.stalled else math.inf
        progress = Progress(solution, losses, excess <= allowed)
        if watch:
            watch(progress)
        if descent.stalled or len(losses) == options.max_iter:
            break
    if not descent.chosen and losses[-1] > 4 * plan.first_loss:
        raise diverged(descent.rate)
    if not descent.stalled:
        warn_unconverged(options.max_iter, f"the loss {losses[-1]:.6g} has not levelled off")
    elif not progress.converged:
        gap = f"{excess:.3g}" if excess < math.inf else "an unknown amount"
        warn(
            ConvergenceWarning,
            f"the fit has not converged: the loss has levelled off {gap} above its minimum; leave "
            "learning_rate and scale to their defaults, raise tol, or descend without batch_size",
        )
    return progress


class _Descent:
    """Epochs under one plan, from zero or from `start`."""

    def __init__(
        self,
        rows: Rows,
        plan: Plan,
        alpha: float,
        intercept: bool,
        options: DescentOptions,
        batch: int,
        start: Solution | None = None,
    ) -> None:
        backend, basis, terms, count = rows.backend, plan.basis, plan.basis.terms, rows.X.shape[0]
        self.backend, self.plan, self.alpha, self.batch = backend, plan, alpha, batch
        self.chosen = options.learning_rate is None
        shares = None if rows.weights is None else rows.weights * (count / plan.weight)
        momentum = 0.9 if options.momentum is None else options.momentum
        self.rate = options.learning_rate or safe_rate(rows, plan, shares, batch, momentum)

        direct = terms.plain and basis.scale is None and plan.pace.ndim == 1
        direct = direct and bool(((plan.mean + basis.centre) ** 2 * plan.pace <= 100).all())
        self.spec = _Spec(terms, direct, 0 if rows.classes is None else rows.targets, plan.dtype)
        penalty = basis.penalty() * (alpha * batch / plan.weight) if alpha else None
        mean = plan.mean + basis.centre if direct else plan.mean
        numbers = (*plan.where(), mean, plan.pace, penalty, intercept, momentum)
        self.consts = [backend.asarray(plan.y_mean)] + [
            None if x is None else backend.asarray(x, plan.dtype) for x in numbers
        ]
        self.data = [None if x is None else backend.asarray(x) for x in (rows.X, rows.Y)]
        self.data.append(None if shares is None else backend.asarray(shares, plan.dtype))

        self.shapes = [(rows.targets, terms.size), (rows.targets,)]
        self.state: Any = (*self._zeros(), *self._zeros(), *self._zeros())
        if start is not None:
            assert plan.factor is not None
            weights = plan.factor.least_norm(start.weights)
            level = (start.offset + plan.mean @ start.weights - plan.y_mean) * intercept
            self.state = (backend.asarray(weights.T), backend.asarray(level), *self.state[2:])
        self.count, self.steps, self.epochs = count, -(-count // batch), 0
        self.stretch = -(-_STRETCH // self.steps)  # in epochs
        self.plateau = Plateau(options.tol, 1e-10 * plan.first_loss)

    def _zeros(self) -> list[Array]:
        return [self.backend.full(shape, 0, self.plan.dtype) for shape in self.shapes]

    @property
    def stalled(self) -> bool:
        return self.plateau.stalled >= _PATIENCE

    def run_epoch(self, rng: "np.random.Generator", losses: list[float]) -> Solution:
        """Add the epoch's loss to `losses`, and return where descent stands."""
        backend, plan = self.backend, self.plan
        if self.epochs % self.stretch == 0:
            self.state = (*self.state[:4], *self._zeros())
        self.state, loss = epoch(
            backend,
            _step,
            self.spec,
            self.state,
            rng.permutation(self.count),
            self.batch,
            self.data,
            backend.asarray(self.rate / self.batch, plan.dtype),
            *self.consts,
            light=True,
        )
        # A chosen rate is as large as is safe, and the mean over a stretch sheds its noise.
        summed = self.steps * (self.epochs % self.stretch + 1)
        kept = [x / summed for x in self.state[4:]] if self.chosen else self.state[:2]
        weights, level = (backend.to_numpy(x).astype("float64").T for x in kept)
        offset = plan.y_mean + (level - plan.mean @ weights)
        solution = Solution.of(plan.basis, weights, offset, plan.y_spread)
        penalty = self.alpha * (solution.coef**2).sum() / plan.weight
        losses.append(float(loss / self.count + penalty) / 2)
        if not (losses[-1] <= 1e4 * plan.first_loss and np.isfinite(weights).all()):
            raise diverged(self.rate)
        self.epochs += 1
        if self.epochs % self.stretch == 0:
            self.plateau.observe(float(np.mean(losses[-self.stretch :])))
            if self.chosen and self.plateau.stalled > 1:
                self.rate /= 2
        return solution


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
