"""The standard error of a fitted polynomial's value, at any inputs."""

from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.numerics.basis import Basis
from accel.numerics.polynomials import Terms, expand
from accel.numerics.scaling import Scaling

# A row that departs from a dependency by less than this share of its terms is taken to obey it.
_WITHIN_SPAN = 1e-4


class Spread(NamedTuple):
    """With `z = basis terms - mean`, the variance is `scale² * (base + |z @ root + shift|²)`.

    `root` has one set of directions for all targets, or a set for each in turn.
    """

    basis: Basis
    mean: np.ndarray  # (terms,)
    root: np.ndarray  # (terms, directions)
    base: float  # the intercept's share
    scale: np.ndarray  # (targets,)
    shift: np.ndarray | None = None  # given where each target has its own directions
    # With more terms than rows, that square is a downdate: it is taken from `|z * prior|²`.
    prior: np.ndarray | None = None
    # Directions that the data leave open, and a typical size of each term. A row that has a part
    # along one has an infinite error.
    free: np.ndarray | None = None
    typical: np.ndarray | None = None

    def to_state(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "basis"}

    @classmethod
    def from_state(cls, state: State, basis: Basis) -> "Spread":
        root, scale = state.array("root", "terms _"), state.array("scale", "targets")
        shift = state.optional_array("shift", str(root.shape[1]))
        state.require(shift is None or len(shift) % len(scale) == 0, "shift")
        free = state.optional_array("free", "terms _")
        typical = None if free is None else state.array("typical", "terms")
        mean, prior = state.array("mean", "terms"), state.optional_array("prior", "terms")
        return cls(
            basis, mean, root, state.value("base", float), scale, shift, prior, free, typical
        )

    def std(self, backend: Backend, X: Array, with_noise: bool = False) -> Array:
        """`(rows, targets)`. `with_noise`: that of a new observation, whose noise is `scale`."""
        basis, dtype = self.basis, backend.dtype_of(X)
        out_type = dtype if dtype == "float32" else backend.float64
        arrays = self.to_state() | {"base": self.base + with_noise}
        consts = _Consts(basis.scaling.astype(backend.float64), **arrays)
        # NaN is the answer until there are rows enough, and infinity where the data are silent.
        finite = self.free is None and not np.isnan(self.scale).any()
        spec, row_bytes = (basis.terms, out_type), 16 * basis.terms.size + 8 * self.root.shape[1]
        return map_rows(
            backend, _block_std, spec, X, consts, row_bytes=row_bytes, refuse_nan=finite
        )


class _Consts(NamedTuple):
    scaling: Scaling
    mean: Array
    root: Array
    base: Array
    scale: Array
    shift: Array | None
    prior: Array | None
    free: Array | None
    typical: Array | None


def _block_std(backend: Backend, spec: tuple[Terms, np.dtype], X: Array, consts: _Consts) -> Array:
    xp, (terms, out_type), sets = backend.xp, spec, 1
    Z = expand(backend, terms, X, consts.scaling) - consts.mean
    projected = Z @ consts.root
    if consts.shift is not None:
        projected, sets = projected + consts.shift, consts.scale.shape[0]
    projected = xp.reshape(projected, (Z.shape[0], sets, projected.shape[1] // sets))
    unknown = xp.vecdot(projected, projected)
    if consts.prior is not None:
        weighted = Z * consts.prior
        unknown = xp.maximum(xp.vecdot(weighted, weighted)[:, None] - unknown, 0.0)
    std = consts.scale * xp.sqrt(consts.base + unknown)
    if consts.free is not None:
        allowed = _WITHIN_SPAN * ((xp.abs(Z) + consts.typical) @ xp.abs(consts.free))
        std = xp.where(xp.any(xp.abs(Z @ consts.free) > allowed, axis=1)[:, None], np.inf, std)
    return backend.astype(std, out_type)
