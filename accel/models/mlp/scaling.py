"""The scaled copy of the data on which a network trains, and the way back to the caller's units."""

from typing import NamedTuple

import numpy as np

from accel.backends import Array, Backend, backend_of, to_numpy
from accel.core.rows import ArrayRows, require_variation
from accel.models.mlp.network import Network, drawn_in, float_type
from accel.numerics.columns import Columns, describe_inputs
from accel.numerics.moments import ratio
from accel.numerics.scaling import Scaling, middle

_GAP = 5  # values are far if they lie this many times further from the median than all the rest
_MIN_VALUES = 5  # off the median, to tell what is usual by
_SUSPECT_SPREAD = 1.5  # over the usual range: only far values can make a spread exceed that


class Standardiser(NamedTuple):
    scaling: Scaling  # its scale is zero for a constant column
    tails: np.ndarray | None = None  # see `drawn_in`

    def applied(self, backend: Backend, X: Array, dtype: np.dtype, kept: np.ndarray) -> Array:
        """A scaled copy of the columns `kept`, on the device."""
        exact = float_type(backend, backend.dtype_of(X))
        consts = _Consts(
            self.scaling.centre.astype(exact),
            None if self.tails is None else self.tails.astype(exact),
            None if len(kept) == X.shape[1] else kept,
            ratio(1.0, self.scaling.unit[kept]).astype(exact),
        )
        row_bytes = 2 * exact.itemsize * X.shape[1]
        scaled = backend.map_blocks(_scaled, dtype, [X], consts, row_bytes=row_bytes, min_rows=256)
        return backend.asarray(scaled)


class _Consts(NamedTuple):
    centre: Array
    tails: Array | None
    kept: Array | None
    inverse_scale: Array


def _scaled(backend: Backend, dtype: np.dtype, X: Array, consts: _Consts) -> Array:
    Z = drawn_in(backend, backend.shifted(X, consts.centre), consts.tails)
    Z = Z if consts.kept is None else backend.xp.take(Z, consts.kept, axis=1)
    Z *= consts.inverse_scale
    return backend.astype(Z, dtype)


def standardisers(rows: ArrayRows) -> tuple[Standardiser, Standardiser | None]:
    """For the inputs, and for the targets unless they are classes."""
    columns = describe_inputs(rows, nonzero=True)
    inputs = _for_inputs(rows, columns)
    if rows.classes is not None:
        return inputs, None
    centre = columns.targets.mean.astype(float_type(rows.backend, rows.backend.dtype_of(rows.Y)))
    return inputs, Standardiser(
        Scaling(centre.astype("float64"), np.sqrt(columns.targets.variance))
    )


def _for_inputs(rows: ArrayRows, columns: Columns) -> Standardiser:
    """Measure a column's spread over the rows where it leaves its usual value.

    Dividing by the standard deviation would make a rarely lit pixel the loudest input of all. A
    few far values, such as a code for "missing", would flatten the rest, so they are drawn in.
    """
    basis, moments, _, nonzero = columns
    spread = np.sqrt(ratio(moments.variance, nonzero)) * basis.unit
    require_variation(rows, spread > 0)
    dtype = float_type(rows.backend, rows.dtype)
    centre = (basis.centre + moments.mean * basis.unit).astype(dtype).astype("float64")
    tails = np.array([np.full(rows.width, np.inf), np.ones(rows.width)])
    for k in _suspects(rows, spread):
        column = to_numpy(rows.X[:, int(k)]).astype("float64")[:, None]
        column = column if rows.weights is None else column[rows.weights > 0]
        usual = _usual_range(column)[0]
        if spread[k] > _SUSPECT_SPREAD * usual:
            centre[k] = middle(column)[0].astype(dtype)
            offsets = column - centre[k]
            # The furthest value lands at three times the usual range.
            tails[:, k] = usual, 2 * usual / max(np.abs(offsets).max() - usual, 2 * usual)
            drawn = drawn_in(backend_of(offsets), offsets, tails[:, k, None])
            spread[k] = np.sqrt(np.mean(drawn[drawn != 0] ** 2))
    return Standardiser(Scaling(centre, spread), tails if np.isfinite(tails[0]).any() else None)


def _suspects(rows: ArrayRows, spread: np.ndarray) -> np.ndarray:
    """The columns that may have far values. A small sample clears most, a larger one the rest."""
    usual = _usual_range(rows.sample()[0])
    unclear = np.flatnonzero((spread > usual) | np.isinf(usual))
    if len(unclear):
        usual = _usual_range(rows.sample(511)[0][:, unclear])
        return unclear[spread[unclear] > _SUSPECT_SPREAD * usual]
    return unclear


def _usual_range(X: np.ndarray) -> np.ndarray:
    """How far each column strays from its median, leaving out any minority beyond a wide gap."""
    distances = np.sort(np.abs(X - middle(X)), axis=0)
    off_median = np.cumsum(distances > 0, axis=0)
    before_gap = np.ones(distances.shape, bool)
    before_gap[:-1] = distances[1:] > _GAP * distances[:-1]
    before_gap &= (off_median >= _MIN_VALUES) & (np.arange(len(X)) >= len(X) // 2)[:, None]
    before_gap &= 4 * off_median >= off_median[-1]
    return np.where(before_gap, distances, np.inf).min(axis=0)


def unscaled(
    activation: str, layers: list[np.ndarray], inputs: Standardiser, targets: Standardiser | None
) -> Network:
    """Fold both scalings into the first and last layers."""
    layers, scale = [layer.astype("float64") for layer in layers], inputs.scaling.unit
    first = np.zeros((len(scale), layers[0].shape[1]))
    first[scale > 0] = layers[0] / scale[scale > 0, None]
    layers[0] = first
    if targets is not None:
        layers[-2] = layers[-2] * targets.scaling.unit
        layers[-1] = layers[-1] * targets.scaling.unit + targets.scaling.centre
    return Network(activation, inputs.scaling.centre, layers, inputs.tails)
