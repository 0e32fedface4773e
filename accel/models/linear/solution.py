"""A fitted polynomial: what the least-squares solvers return, and what predicts."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from accel.backends import Array, Backend
from accel.core.state import State
from accel.estimator.base import map_rows
from accel.numerics.basis import Basis
from accel.numerics.moments import Moments
from accel.numerics.polynomials import Terms, expand
from accel.numerics.scaling import Scaling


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

    @classmethod
    def through_means(
        cls,
        basis: Basis,
        weights: np.ndarray,
        term_means: np.ndarray,
        targets: Moments,
        intercept: bool,
    ) -> "Solution":
        """The given weights, with the intercept that least squares gives them."""
        offset = targets.mean_less(term_means @ weights) * intercept
        return cls.of(basis, weights, offset, np.sqrt(targets.variance))

    def with_coefficients(self, coef: np.ndarray, intercept: np.ndarray) -> "Solution":
        terms, weights = self.basis.terms, np.empty_like(coef)
        weights[terms.places_in_basis()] = coef
        raw = Basis.raw(terms, self.basis.max_abs)
        return Solution(raw, weights, intercept, coef, intercept, self.spread)

    def attributes(self) -> dict[str, Any]:
        """What a `PolynomialModel` keeps."""
        return {"coef_": self.coef.T, "intercept_": self.intercept, "_fitted_solution": self}

    def to_state(self) -> dict[str, Any]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return arrays | {"basis": self.basis.to_state()}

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
        if self._cancellation <= (30 if out_type.itemsize == 4 else 1000):  # saves a pass
            raw = _Linear(
                None, np.asarray(self.coef, out_type), np.asarray(self.intercept, out_type)
            )
            row_bytes = max(4 * X.shape[1], result_bytes)
            return map_rows(backend, _raw_form, None, X, raw, row_bytes=row_bytes)
        centred = _Linear(basis.scaling.astype(backend.float64), self.weights, self.offset)
        row_bytes = max(16 * basis.terms.size, result_bytes)
        spec = (basis.terms, out_type)
        return map_rows(backend, _centred_form, spec, X, centred, row_bytes=row_bytes)

    @cached_property
    def _cancellation(self) -> float:
        """How much larger than a target's spread are the terms that cancel in the raw form."""
        if not self.basis.terms.plain:
            return math.inf
        cancelled = np.abs(self.basis.centre) @ np.abs(self.coef)
        return float(np.where(cancelled > 0, cancelled / self.spread, 0).max())


class _Linear(NamedTuple):
    scaling: Scaling | None
    weights: Array
    offset: Array


def _raw_form(backend: Backend, _: None, X: Array, model: _Linear) -> Array:
    X = backend.astype(X, backend.dtype_of(model.weights))
    # BLAS is slow at an outer product.
    fitted = X * model.weights if X.shape[1] == 1 else backend.matmul(X, model.weights)
    fitted += model.offset
    return fitted


def _centred_form(
    backend: Backend, spec: tuple[Terms, np.dtype], X: Array, model: _Linear
) -> Array:
    terms, out_type = spec
    assert model.scaling is not None
    design = expand(backend, terms, X, model.scaling)
    return backend.astype(backend.matmul(design, model.weights) + model.offset, out_type)
