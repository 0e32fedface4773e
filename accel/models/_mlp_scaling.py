"""The scaled copy of the data on which a network trains, and the way back to the caller's units."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, to_numpy
from accel.models._columns import describe, require_variation
from accel.models._inputs import refuse_non_finite
from accel.models._mlp_network import Network, float_type
from accel.models._rows import Rows


class Scaling(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray  # zero for a constant column

    def applied(self, backend: Backend, X: Array, dtype: np.dtype, kept: np.ndarray) -> Array:
        """The columns `kept` of `(X - centre) / scale`, on the device."""
        inverse = (self.scale > 0) / np.where(self.scale > 0, self.scale, 1)
        exact = float_type(backend, backend.dtype_of(X))
        consts = [self.centre.astype(exact), inverse[kept].astype(exact)]
        consts = [backend.asarray(x) for x in consts]
        consts.append(None if len(kept) == X.shape[1] else backend.asarray(kept))
        rows = backend.block_rows(2 * exact.itemsize * X.shape[1], 256)
        return backend.asarray(backend.map_blocks(_scaled, dtype, [X], consts, rows=rows))


def _scaled(backend: Backend, dtype: np.dtype, X: Array, *consts: Any) -> Array:
    centre, inverse, kept = consts
    Z = backend.shifted(X, centre)
    Z = Z if kept is None else backend.xp.take(Z, kept, axis=1)
    Z *= inverse
    return backend.astype(Z, dtype)


def input_scaling(rows: Rows) -> Scaling:
    """Standardise, measuring a column's spread over the rows where it leaves its usual value.

    Dividing by the standard deviation would make a rarely lit pixel the loudest input of all.
    """
    basis, _, mean, variance, unusual = describe(rows)
    varies = (unusual > 0) & (variance > 0)
    require_variation(rows, varies)
    centre = (basis.centre + mean * basis.unit).astype(float_type(rows.backend, rows.dtype))
    spread = np.sqrt(variance / np.where(varies, unusual, 1)) * basis.unit
    return Scaling(centre.astype("float64"), spread * varies)


def target_scaling(rows: Rows) -> Scaling:
    Y = to_numpy(rows.Y).astype("float64")
    if not np.isfinite(Y).all():
        refuse_non_finite(rows.backend, y=Y)
    usual = rows.sample(1)[1][0]  # so that a constant target has a spread of exactly zero
    centre = usual + np.average(Y - usual, axis=0, weights=rows.weights)
    spread = np.sqrt(np.average((Y - centre) ** 2, axis=0, weights=rows.weights))
    if not np.isfinite(spread).all():
        rows.explain_non_finite()
    centre = centre.astype(float_type(rows.backend, rows.backend.dtype_of(rows.Y)))
    return Scaling(centre.astype("float64"), spread)


def unscaled(
    activation: str, layers: list[np.ndarray], inputs: Scaling, targets: Scaling | None
) -> Network:
    """Fold both scalings into the first and last layers."""
    layers, kept = [layer.astype("float64") for layer in layers], inputs.scale > 0
    first = np.zeros((len(kept), layers[0].shape[1]))
    first[kept] = layers[0] / inputs.scale[kept, None]
    layers[0] = first
    if targets is not None:
        layers[-2:] = layers[-2] * targets.scale, layers[-1] * targets.scale + targets.centre
    return Network(activation, inputs.centre, layers)
