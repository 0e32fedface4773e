"""Adam for the multilayer perceptron, arranged to pass over the weights as seldom as it can.

The moments are kept in units that grow by `_GROWTH` at each step, and gradients are asked for in
those units. The second moment then needs no decay, and all other factors fold into the rate.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.models.mlp.network import Design, backward
from accel.numerics.optimize.driver import epoch

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_GROWTH = _BETA_2**-0.5
# Steps between two tidyings: too few for what was kept at one to decay into a denormal number.
_LAP = 256
_TINY = 1e-12


class Adam:
    """`data` is the inputs, the targets, and the rows' shares or None, all on the device."""

    def __init__(
        self,
        backend: Backend,
        design: Design,
        layers: Sequence[np.ndarray],
        data: Sequence[Array | None],
        batch_size: int,
    ) -> None:
        self.backend, self.design, self.data, self.batch_size = backend, design, data, batch_size
        self.dtype = backend.dtype_of(data[0])
        self.state = tuple(
            tuple(backend.asarray(x, self.dtype) for x in (w, 0 * w, 0 * w + _EPSILON**2))
            for w in layers
        )
        self.steps = self.in_lap = 0

    @property
    def layers(self) -> list[Array]:
        """The arrays themselves, which later steps may overwrite."""
        return [weights for weights, _, _ in self.state]

    def run(self, order: np.ndarray, rates: np.ndarray, penalty: float) -> float:
        """Step through the rows in `order`, at one of `rates` for each batch, and sum their losses.

        The objective is the mean loss plus `penalty / 2` times the squared weights.
        """
        backend, batch, total = self.backend, self.batch_size, 0.0
        for start in range(0, len(rates), _LAP):
            rate = rates[start : start + _LAP]
            if self.in_lap + len(rate) > _LAP:
                shrink = backend.asarray(_GROWTH**-self.in_lap, self.dtype)
                self.state, self.in_lap = backend.jit(_tidy, None)(self.state, shrink), 0
            k = np.arange(1, len(rate) + 1)
            unit, t = _GROWTH ** (self.in_lap + k), self.steps + k
            # Our moments are sums; these factors make them Adam's unbiased means.
            rate = (
                rate * (1 - _BETA_1) / (1 - _BETA_1**t) * np.sqrt((1 - _BETA_2**t) / (1 - _BETA_2))
            )
            columns = [unit / batch, np.full(len(k), _BETA_1 * _GROWTH), unit * penalty, rate]
            table = backend.asarray(np.array(columns).T, self.dtype)
            (self.state, _), loss = epoch(
                backend,
                _step,
                self.design,
                (self.state, backend.full((1,), 0, "int32")),
                order[start * batch : (start + _LAP) * batch],
                batch,
                self.data,
                table,
            )
            total, self.steps, self.in_lap = total + loss, self.steps + len(k), self.in_lap + len(k)
        return total


def _step(backend: Backend, design: Design, state: Any, batch: Any, table: Array) -> Any:
    xp, (triples, done), (Z, Y, shares) = backend.xp, state, batch
    row = backend.take_rows(table, done)
    factor, carried, penalty, rate = (row[0, k] for k in range(4))
    layers = [weights for weights, _, _ in triples]
    factor = factor if shares is None else factor * shares
    losses, gradients = backward(backend, design, layers, Z, Y, factor)
    updated = tuple(  # biases, the vectors, go unpenalised
        backend.update(_update, (w, m, v), g, carried, penalty * (w.ndim - 1), rate)
        for (w, m, v), g in zip(triples, gradients, strict=True)
    )
    return (updated, done + 1), xp.sum(losses if shares is None else losses * shares)


def _update(
    sqrt: Any,
    weights: Array,
    first: Array,
    second: Array,
    gradient: Array,
    carried: Array,
    penalty: Array,
    rate: Array,
) -> tuple[Array, Array, Array]:
    """Element by element, and in place where the library allows."""
    gradient += weights * penalty
    first *= carried
    first += gradient
    gradient *= gradient
    second += gradient
    move = first / sqrt(second)
    move *= rate
    weights -= move
    return weights, first, second


def _tidy(backend: Backend, _: None, triples: Any, shrink: Array) -> Any:
    """Bring the moments back to plain units, and round to zero what is on its way there.

    The floor under the second moment does the work of Adam's epsilon.
    """
    xp = backend.xp

    def flushed(x: Array) -> Array:
        return xp.where(xp.abs(x) < _TINY, 0.0, x)

    return tuple(
        (flushed(weights), flushed(first * shrink), xp.maximum(second * shrink**2, _EPSILON**2))
        for weights, first, second in triples
    )
