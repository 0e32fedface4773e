"""The scaled copy of the data on which a network trains, and the way back to the caller's units."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend, to_numpy
from accel.backends.numpy_backend import NUMPY
from accel.core.rows import Rows
from accel.core.validation import refuse_non_finite
from accel.models.mlp.network import Network, drawn_in, float_type
from accel.numerics.columns import describe, require_variation
from accel.numerics.polynomials import middle

_GAP = 5  # values are far if they lie this many times further from the median than all the rest
_MIN_VALUES = 5  # off the median, to tell what is usual by
_SUSPECT_SPREAD = 1.5  # over the usual reach: only far values can make a spread exceed that


class Scaling(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray  # zero for a constant column
    tails: np.ndarray | None = None  # see `drawn_in`

    def applied(self, backend: Backend, X: Array, dtype: np.dtype, kept: np.ndarray) -> Array:
        """The columns `kept` of `(X - centre) / scale`, on the device."""
        inverse = (self.scale > 0) / np.where(self.scale > 0, self.scale, 1)
        exact = float_type(backend, backend.dtype_of(X))
        consts = [self.centre.astype(exact), inverse[kept].astype(exact)]
        consts = [backend.asarray(x) for x in consts]
        consts.append(None if len(kept) == X.shape[1] else backend.asarray(kept))
        consts.append(None if self.tails is None else backend.asarray(self.tails.astype(exact)))
        rows = backend.block_rows(2 * exact.itemsize * X.shape[1], 256)
        return backend.asarray(backend.map_blocks(_scaled, dtype, [X], consts, rows=rows))


def _scaled(backend: Backend, dtype: np.dtype, X: Array, *consts: Any) -> Array:
    centre, inverse, kept, tails = consts
    Z = drawn_in(backend, backend.shifted(X, centre), tails)
    Z = Z if kept is None else backend.xp.take(Z, kept, axis=1)
    Z *= inverse
    return backend.astype(Z, dtype)


def input_scaling(rows: Rows) -> Scaling:
    """Standardise, measuring a column's spread over the rows where it leaves its usual value.

    Dividing by the standard deviation would make a rarely lit pixel the loudest input of all. A
    few far values, such as a code for "missing", would flatten the rest, so they are drawn in.
    """
    basis, _, mean, variance, unusual = describe(rows)
    varies = (unusual > 0) & (variance > 0)
    require_variation(rows, varies)
    dtype = float_type(rows.backend, rows.dtype)
    centre = (basis.centre + mean * basis.unit).astype(dtype).astype("float64")
    spread = np.sqrt(variance / np.where(varies, unusual, 1)) * basis.unit * varies
    tails = np.array([np.full(rows.width, np.inf), np.ones(rows.width)])
    for k in np.flatnonzero(spread > _SUSPECT_SPREAD * _usual_reach(rows.sample(511)[0])):
        column = to_numpy(rows.X[:, int(k)]).astype("float64")[:, None]
        column = column if rows.weights is None else column[rows.weights > 0]
        reach = _usual_reach(column)[0]
        if spread[k] > _SUSPECT_SPREAD * reach:
            centre[k] = middle(column)[0].astype(dtype)
            offsets = column - centre[k]
            # The furthest value lands at three times the usual reach.
            tails[:, k] = reach, 2 * reach / max(np.abs(offsets).max() - reach, 2 * reach)
            drawn = drawn_in(NUMPY, offsets, tails[:, k, None])
            spread[k] = np.sqrt(np.mean(drawn[drawn != 0] ** 2))
    return Scaling(centre, spread, tails if np.isfinite(tails[0]).any() else None)


def _usual_reach(X: np.ndarray) -> np.ndarray:
    """How far each column strays from its median, leaving out any minority beyond a wide gap."""
    distances = np.sort(np.abs(X - middle(X)), axis=0)
    off_median = np.cumsum(distances > 0, axis=0)
    before_gap = np.ones(distances.shape, bool)
    before_gap[:-1] = distances[1:] > _GAP * distances[:-1]
    before_gap &= (off_median >= _MIN_VALUES) & (np.arange(len(X)) >= len(X) // 2)[:, None]
    before_gap &= 4 * off_median >= off_median[-1]
    return np.where(before_gap, distances, np.inf).min(axis=0)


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
    return Network(activation, inputs.centre, layers, inputs.tails)
