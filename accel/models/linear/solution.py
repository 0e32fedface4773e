"""A fitted polynomial: what the least-squares solvers return, and what predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel.backends import Array, Backend
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.numerics.polynomials import Basis, expand


@dataclass(frozen=True, eq=False)
class Solution:
    """`offset + basis terms @ weights`; and the same in the caller's units, for people to read."""

    basis: Basis
    weights: np.ndarray  # (terms, targets)
    offset: np.ndarray  # (targets,)
    coef: np.ndarray  # (terms, targets)
    intercept: np.ndarray
    spread: np.ndarray  # the targets' standard deviations

    @classmethod
    def of(
        cls, basis: Basis, weights: np.ndarray, offset: np.ndarray, spread: np.ndarray
    ) -> "Solution":
        intercept = offset + basis.at_origin @ weights
        return cls(basis, weights, offset, basis.to_caller(weights), intercept, spread)

    def with_coefficients(self, coef: np.ndarray, intercept: np.ndarray) -> "Solution":
        terms, weights = self.basis.terms, np.empty_like(coef)
        weights[terms.places_in_basis()] = coef
        raw = Basis(terms, np.zeros(terms.inputs), None, self.basis.reach)
        return Solution(raw, weights, intercept, coef, intercept, self.spread)

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"basis": self.basis.to_state()}

    @classmethod
    def from_state(cls, state: State) -> "Solution":
        basis = Basis.from_state(state.section("basis"))
        state.size("terms", basis.terms.size)
        weights, coef = (state.array(key, "terms targets") for key in ("weights", "coef"))
        offset, intercept, spread = (
            state.array(key, "targets") for key in ("offset", "intercept", "spread")
        )
        return cls(basis, weights, offset, coef, intercept, spread)

    def predict(self, backend: Backend, X: Array) -> Array:
        """`(rows, targets)`: float32 for float32 inputs, unless that would round the targets'
        variation away beside their offset; else float64."""
        basis, dtype = self.basis, backend.dtype_of(X)
        narrow = dtype == "float32" and not (np.abs(self.offset) > 1e4 * self.spread).any()
        out_type = dtype if narrow else backend.float64
        result_bytes = 64 * (len(self.offset) - 1)  # a wide result is copied, best from the cache
        # The raw coefficients save a pass, and serve wherever their terms do not cancel.
        slack = 30 if out_type == "float32" else 1000
        if (
            basis.terms.plain
            and (np.abs(basis.centre) @ np.abs(self.coef) <= slack * self.spread).all()
        ):
            consts = [self.coef.astype(out_type), self.intercept.astype(out_type)]
            row_bytes = max(4 * X.shape[1], result_bytes)
            return map_rows(backend, _raw_form, out_type, X, consts, row_bytes=row_bytes)
        # With no float64 on offer, the centre goes in two parts so that none of it is lost.
        centre = basis.centre.astype(backend.float64)
        consts = [self.weights, self.offset, centre, basis.centre - centre, basis.unit]
        spec = (basis.terms, basis.scale is not None, out_type)
        row_bytes = max(16 * basis.terms.size, result_bytes)
        return map_rows(backend, _centred_form, spec, X, consts, row_bytes=row_bytes)


def _raw_form(backend: Backend, dtype: np.dtype, X: Array, coef: Array, intercept: Array) -> Array:
    X = backend.astype(X, dtype)
    # BLAS is slow at an outer product.
    fitted = X * coef if X.shape[1] == 1 else backend.thin_forward(X, coef.T)
    fitted += intercept
    return fitted


def _centred_form(backend: Backend, spec: Any, X: Array, *consts: Array) -> Array:
    (terms, scaled, out_type), (weights, offset, centre, rest, scale) = spec, consts
    if backend.float64 != "float64":
        X, centre = backend.shifted(X, centre), rest
    design = expand(backend, terms, X, centre, scale if scaled else None)
    return backend.astype(backend.thin_forward(design, weights.T) + offset, out_type)
