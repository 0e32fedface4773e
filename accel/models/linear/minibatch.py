"""Mini-batch gradient descent on a least-squares loss."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, on_device
from accel.core.labels import one_hot
from accel.models.linear.minibatch_plan import (
    ExcessLoss,
    Plan,
    Problem,
    decorrelated,
    make_plan,
    safe_rate,
)
from accel.models.linear.solution import Solution
from accel.numerics.optimize.device import epoch
from accel.numerics.optimize.driver import Result, Step, diverged, minimise
from accel.numerics.optimize.plateau import Plateau
from accel.numerics.polynomials import Terms, expand
from accel.numerics.scaling import Scaling

_MIN_STEPS_PER_READING = 50  # of the loss: momentum makes it swing within fewer
_FIRST_LOOK = 16  # epochs
_PATIENCE = 8  # readings without progress


def descend_in_batches(
    problem: Problem, rng: "np.random.Generator", callback: Callable[[Result], Any] | None
) -> Result:
    """Minimise the loss of `descend` on shuffled batches. The result's `x` is a `Solution`."""
    descent = _Descent(problem, make_plan(problem))
    first_loss = descent.plan.first_loss
    result = minimise(
        _epochs(descent, rng),
        problem.options.max_iter,
        learning_rate=descent.rate,
        ceiling=1e4 * first_loss + 1e-300,
        callback=callback,
    )
    if not descent.chosen and result.losses[-1] > 4 * first_loss:
        raise diverged(descent.rate)
    return result


def _epochs(descent: "_Descent", rng: "np.random.Generator") -> Iterator[Step]:
    """A level loss proves nothing on collinear terms, so it only prompts a look at the true
    gradient. If that shows the optimum to be far, descent goes on with the terms decorrelated."""
    problem, tol = descent.problem, descent.problem.options.tol
    excess_loss = ExcessLoss(problem, descent.plan)
    may_decorrelate = descent.plan.factor is None and descent.chosen and problem.scale
    # By then the epochs have cost more than the Gram matrix does.
    look_at = max(_FIRST_LOOK, problem.terms.size // 8)
    while True:
        solution, loss = descent.run_epoch(rng)
        if may_decorrelate and (descent.stalled or descent.epochs == look_at):
            may_decorrelate = False
            if excess_loss.factor and excess_loss.at(solution) > tol * loss:
                descent = _Descent(problem, decorrelated(excess_loss.factor), solution)
        failure = None
        if descent.stalled and (excess := excess_loss.at(solution)) > tol * descent.plan.first_loss:
            gap = f"{excess:.3g}" if excess < math.inf else "an unknown amount"
            failure = (
                f"the loss has levelled off {gap} above its minimum; leave learning_rate and scale "
                "to their defaults, raise tol, or descend without batch_size"
            )
        yield Step(solution, [loss], descent.stalled, failure)


class _Spec(NamedTuple):
    terms: Terms
    classes: int
    dtype: str


class _Parameters(NamedTuple):
    weights: Array  # (targets, terms)
    level: Array  # the prediction at the mean of the terms, less the mean of the targets


class _State(NamedTuple):
    position: _Parameters
    velocity: _Parameters
    total: _Parameters  # of the positions since the last reading of the loss


class _Consts(NamedTuple):
    y_mean: Array
    scaling: Scaling | None  # None: the inputs' offsets are too small to cancel digits
    mean: Array
    preconditioner: Array
    penalty: Array | None
    intercept: Array
    momentum: Array
    rate: Array = None


class _Descent:
    """Epochs under one plan, from zero or from `start`."""

    def __init__(self, problem: Problem, plan: Plan, start: Solution | None = None) -> None:
        rows, options, basis = problem.rows, problem.options, plan.basis
        backend, self.count = rows.backend, rows.X.shape[0]
        self.problem, self.plan = problem, plan
        self.chosen = options.learning_rate is None
        shares = None if rows.weights is None else rows.weights * (self.count / plan.weight)
        momentum = 0.9 if options.momentum is None else options.momentum
        self.rate = options.learning_rate or safe_rate(problem, plan, shares, momentum)

        self.spec = _Spec(basis.terms, 0 if rows.classes is None else rows.targets, plan.dtype)
        self.data = (*on_device(backend, (rows.X, rows.Y)), on_device(backend, shares, plan.dtype))
        direct = plan.takes_raw_inputs()
        penalty = basis.penalty() * (problem.alpha * problem.batch / plan.weight)
        consts = _Consts(
            None,
            None if direct else basis.scaling.astype(plan.dtype),
            plan.mean + basis.centre if direct else plan.mean,
            plan.preconditioner,
            penalty if problem.alpha else None,
            problem.intercept,
            momentum,
        )
        self.consts = on_device(backend, consts, plan.dtype)._replace(
            y_mean=backend.asarray(plan.y_mean)
        )

        position = self._zeros()
        if start is not None:
            assert plan.factor is not None
            level = (start.offset + plan.mean @ start.weights - plan.y_mean) * problem.intercept
            position = on_device(
                backend, _Parameters(plan.factor.least_norm(start.weights).T, level)
            )
        self.state = _State(position, self._zeros(), self._zeros())
        self.steps, self.epochs = -(-self.count // problem.batch), 0
        window = -(-_MIN_STEPS_PER_READING // self.steps)
        self.plateau = Plateau(window, options.tol, 1e-10 * plan.first_loss)

    def _zeros(self) -> _Parameters:
        rows = self.problem.rows
        shapes = (rows.targets, self.problem.terms.size), (rows.targets,)
        return _Parameters(*(rows.backend.full(shape, 0, self.plan.dtype) for shape in shapes))

    @property
    def stalled(self) -> bool:
        return self.plateau.stalled >= _PATIENCE

    def run_epoch(self, rng: "np.random.Generator") -> tuple[Solution, float]:
        """Where descent then stands, and the epoch's loss."""
        plan, batch, backend = self.plan, self.problem.batch, self.problem.rows.backend
        if not self.plateau.recent:
            self.state = self.state._replace(total=self._zeros())
        rate = self.rate * self.plateau.damping if self.chosen else self.rate
        consts = self.consts._replace(rate=backend.asarray(rate / batch, plan.dtype))
        order = rng.permutation(self.count)
        self.state, squares = epoch(
            backend, _step, self.spec, self.state, order, batch, self.data, consts, light=True
        )
        # A chosen rate is as large as is safe, and the mean over many steps sheds its noise.
        summed = self.steps * (len(self.plateau.recent) + 1)
        kept = [x / summed for x in self.state.total] if self.chosen else self.state.position
        weights, level = (backend.to_numpy(x).astype("float64").T for x in kept)
        offset = plan.y_mean + (level - plan.mean @ weights)
        solution = Solution.of(plan.basis, weights, offset, plan.y_spread)
        # The penalty also carries a weight that is no longer finite into the loss.
        penalty = self.problem.alpha * (solution.coef**2).sum() / plan.weight
        loss = float(squares / self.count + penalty) / 2
        self.epochs += 1
        self.plateau.observe(loss)
        return solution, loss


def _step(backend: Backend, spec: _Spec, state: _State, batch: Any, consts: _Consts) -> Any:
    xp, (X, Y, shares), (weights, level) = backend.xp, batch, state.position
    if consts.scaling is None:
        Z = backend.astype(X, spec.dtype)
    else:
        Z = expand(backend, spec.terms, X, consts.scaling)
    Y = one_hot(backend, Y, spec.classes) if spec.classes else Y
    Y = backend.astype(backend.astype(Y, "float64") - consts.y_mean, spec.dtype)

    # Centring and scaling are folded into the small arrays, so the batch is read only twice.
    error = backend.matmul(Z, weights.T) + (level - backend.matmul(weights, consts.mean)) - Y
    weighted = error if shares is None else error * shares[:, None]
    level_gradient = xp.sum(weighted, axis=0)
    gradient = backend.matmul(weighted.T, Z) - level_gradient[:, None] * consts.mean
    if consts.penalty is not None:
        gradient += _times(backend, weights, consts.penalty)

    velocity = _Parameters(
        consts.momentum * state.velocity.weights
        - consts.rate * _times(backend, gradient, consts.preconditioner),
        consts.momentum * state.velocity.level - (consts.rate * consts.intercept) * level_gradient,
    )
    position = _Parameters(weights + velocity.weights, level + velocity.level)
    total = _Parameters(state.total.weights + position.weights, state.total.level + position.level)
    return _State(position, velocity, total), xp.sum(weighted * error)


def _times(backend: Backend, rows: Array, matrix: Array) -> Array:
    """Each row, multiplied by a matrix that is given as a vector if it is diagonal."""
    return rows * matrix if matrix.ndim == 1 else backend.matmul(rows, matrix.T)
