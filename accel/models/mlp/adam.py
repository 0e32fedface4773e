"""Adam for the multilayer perceptron, arranged to pass over the weights as seldom as it can.

The moments are kept in units that grow by `_GROWTH` at each step, and gradients are asked for in
those units. The second moment then needs no decay, and all other factors fold into the rate.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.models.mlp.network import Architecture, backward
from accel.numerics.optimize.device import epoch

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_GROWTH = _BETA_2**-0.5
# Steps between two tidyings: too few for what was kept at one to decay into a denormal number.
_RESCALE_EVERY = 256
_TINY = 1e-12


class Adam:
    """`data` is the inputs, the targets, and the rows' shares or None, all on the device."""

    def __init__(
        self,
        backend: Backend,
        architecture: Architecture,
        layers: Sequence[np.ndarray],
        data: Sequence[Array | None],
        batch_size: int,
    ) -> None:
        self.backend, self.architecture, self.data, self.batch_size = (
            backend,
            architecture,
            data,
            batch_size,
        )
        self.dtype = backend.dtype_of(data[0])
        self.state = tuple(
            tuple(backend.asarray(x, self.dtype) for x in (w, 0 * w, 0 * w + _EPSILON**2))
            for w in layers
        )
        self.steps = self.since_rescale = 0

    @property
    def layers(self) -> tuple[Array, ...]:
        """The arrays themselves, which later steps may overwrite."""
        return tuple(weights for weights, _, _ in self.state)

    def run(self, order: np.ndarray, rates: np.ndarray, penalty: float) -> float:
        """Step through the rows in `order`, at one of `rates` for each batch, and sum their losses.

        The objective is the mean loss plus `penalty / 2` times the squared weights.
        """
        backend, batch, total = self.backend, self.batch_size, 0.0
        for start in range(0, len(rates), _RESCALE_EVERY):
            rate = rates[start : start + _RESCALE_EVERY]
            if self.since_rescale + len(rate) > _RESCALE_EVERY:
                shrink = backend.asarray(_GROWTH**-self.since_rescale, self.dtype)
                self.state, self.since_rescale = backend.jit(_rescale, None)(self.state, shrink), 0
            k = np.arange(1, len(rate) + 1)
            unit, t = _GROWTH ** (self.since_rescale + k), self.steps + k
            # Our moments are sums; these factors make them Adam's unbiased means.
            rate = (
                rate * (1 - _BETA_1) / (1 - _BETA_1**t) * np.sqrt((1 - _BETA_2**t) / (1 - _BETA_2))
            )
            columns = [unit / batch, np.full(len(k), _BETA_1 * _GROWTH), unit * penalty, rate]
            table = backend.asarray(np.array(columns).T, self.dtype)
            (self.state, _), loss = epoch(
                backend,
                _step,
                self.architecture,
                (self.state, backend.full((1,), 0, "int32")),
                order[start * batch : (start + _RESCALE_EVERY) * batch],
                batch,
                self.data,
                table,
            )
            total, self.steps, self.since_rescale = (
                total + loss,
                self.steps + len(k),
                self.since_rescale + len(k),
            )
        return total


def _step(
    backend: Backend, architecture: Architecture, state: Any, batch: Any, table: Array
) -> Any:
    xp, (triples, done), (Z, Y, shares) = backend.xp, state, batch
    row = backend.take_rows(table, done)
    factor, carried, penalty, rate = (row[0, k] for k in range(4))
    layers = [weights for weights, _, _ in triples]
    factor = factor if shares is None else factor * shares
    losses, gradients = backward(backend, architecture, layers, Z, Y, factor)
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


def _rescale(backend: Backend, _: None, triples: Any, shrink: Array) -> Any:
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
