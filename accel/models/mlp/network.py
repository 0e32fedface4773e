"""A multilayer perceptron: its forward pass, its hand-derived backward pass, and prediction.

Layers are one flat tuple: the first layer's weights `(inputs, units)`, its biases, and so on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.labels import one_hot
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.numerics.scaling import Scaling
from accel.numerics.softmax import cross_entropy


class Architecture(NamedTuple):
    activation: str
    classes: int  # 0 for regression


def initial_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Glorot's uniform weights. With few inputs the first layer's are larger, so that its units'
    bends start spread over the data."""
    layers: list[np.ndarray] = []
    for inputs, units in pairwise(sizes):
        bound = bias = np.sqrt(6 / (inputs + units))
        if not layers:
            bound = max(bound, 4 / inputs)
            bias = bound * min(np.sqrt(inputs), 3)
        layers += [rng.uniform(-bound, bound, (inputs, units)), rng.uniform(-bias, bias, units)]
    layers[-1][:] = 0
    return layers


def _hidden(backend: Backend, activation: str, layers: Sequence[Array], Z: Array) -> list[Array]:
    """What each layer is fed."""
    fed = [Z]
    for weights, biases in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        summed = backend.matmul(fed[-1], weights)
        summed += biases
        fed.append(
            backend.xp.tanh(summed) if activation == "tanh" else backend.xp.maximum(summed, 0.0)
        )
    return fed


def _errors(
    backend: Backend, architecture: Architecture, layers: Sequence[Array], last: Array, Y: Array
) -> tuple[Array, Array]:
    """Each row's loss, and its gradient in the outputs, with rows as columns."""
    outputs = backend.astype(
        backend.matmul(last, layers[-2]).T, backend.dtype_of(last), contiguous=True
    )
    outputs += layers[-1][:, None]
    if architecture.classes:
        return cross_entropy(backend, outputs, one_hot(backend, Y, architecture.classes).T)
    outputs -= Y.T
    return backend.xp.sum(outputs * outputs, axis=0) / 2, outputs


def row_losses(
    backend: Backend, architecture: Architecture, Z: Array, Y: Array, layers: Sequence[Array]
) -> Array:
    """The cross-entropy, or half the squared error summed over the targets."""
    last = _hidden(backend, architecture.activation, layers, Z)[-1]
    return _errors(backend, architecture, layers, last, Y)[0]


def backward(
    backend: Backend,
    architecture: Architecture,
    layers: Sequence[Array],
    Z: Array,
    Y: Array,
    factor: Array,
) -> tuple[Array, list[Array]]:
    """The rows' losses, and the gradient of `sum(factor * losses)` in each of `layers`."""
    xp, fed = backend.xp, _hidden(backend, architecture.activation, layers, Z)
    losses, errors = _errors(backend, architecture, layers, fed[-1], Y)
    errors *= factor
    delta, gradients = errors.T, []
    for k in reversed(range(len(fed))):
        gradients += [xp.sum(delta, axis=0), backend.matmul(fed[k].T, delta)]
        if k:  # nothing needs the gradient in the inputs
            delta = backend.matmul(delta, layers[2 * k].T)
            if architecture.activation == "tanh":
                delta *= 1 - fed[k] * fed[k]
            else:
                delta *= backend.astype(fed[k] > 0, backend.dtype_of(delta))
    return losses, gradients[::-1]


def float_type(backend: Backend, dtype: np.dtype) -> np.dtype:
    """float32 for the types that it holds exactly, such as bytes; else the widest on offer."""
    narrow = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return np.dtype("float32") if narrow else backend.float64


@dataclass(frozen=True, eq=False)
class Network:
    """A fitted network. It is fed `X - centre`, and its outputs are in the caller's units.

    `tails`, if any input has far values, is what `drawn_in` takes.
    """

    activation: str
    centre: np.ndarray
    layers: list[np.ndarray]
    tails: np.ndarray | None = None

    def to_state(self) -> dict[str, Any]:
        pairs = zip(self.layers[::2], self.layers[1::2], strict=True)
        return vars(self) | {"layers": [{"weights": w, "biases": b} for w, b in pairs]}

    @classmethod
    def from_state(cls, state: State) -> "Network":
        activation, sections = state.value("activation", str), state.sections("layers")
        state.require(activation in ("relu", "tanh") and sections, "layers")
        widths = ["inputs", *(f"units_{k}" for k in range(len(sections) - 1)), "outputs"]
        layers = []
        for layer, (inputs, units) in zip(sections, pairwise(widths), strict=True):
            layers += [layer.array("weights", f"{inputs} {units}"), layer.array("biases", units)]
        tails = state.optional_array("tails", "2 inputs")
        return cls(activation, state.array("centre", "inputs"), layers, tails)

    def compressed_columns(self) -> np.ndarray:
        return np.flatnonzero([] if self.tails is None else np.isfinite(self.tails[0]))

    def predict(self, backend: Backend, X: Array) -> Array:
        dtype = float_type(backend, backend.dtype_of(X))
        tails = None if self.tails is None else self.tails.astype(dtype)
        layers = tuple(layer.astype(dtype) for layer in self.layers)
        consts = _Consts(Scaling(self.centre).astype(dtype), tails, layers)
        row_bytes = dtype.itemsize * (X.shape[1] + sum(len(biases) for biases in layers[1::2]))
        return map_rows(backend, _outputs, self.activation, X, consts, row_bytes=row_bytes)


class _Consts(NamedTuple):
    centring: Scaling
    tails: Array | None
    layers: tuple[Array, ...]


def drawn_in(backend: Backend, Z: Array, tails: Array | None) -> Array:
    """Centred inputs, with what lies beyond `±tails[0]` shrunk by the factor `tails[1]`."""
    if tails is None:
        return Z
    inner = backend.xp.minimum(backend.xp.maximum(Z, -tails[0, :]), tails[0, :])
    return inner + (Z - inner) * tails[1, :]


def _outputs(backend: Backend, activation: str, X: Array, consts: _Consts) -> Array:
    centring, tails, layers = consts
    Z = drawn_in(backend, centring.apply(backend, X), tails)
    outputs = _hidden(backend, activation, layers, Z)[-1] @ layers[-2] + layers[-1]
    # An activation can swallow an infinity, and the row would get an answer that looks sound.
    return outputs + (Z @ backend.xp.zeros_like(centring.centre))[:, None]
