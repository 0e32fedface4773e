"""Runs of equal values along the rows of a matrix: finding them, and reducing over each."""

from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np

from accel.backends.base import Backend
from accel.backends.blocks import spans_of
from accel.backends.library import Array
from accel.backends.threads import share_out

SegmentReduction: TypeAlias = Literal["add", "minimum", "maximum"]

_PIECE = 1 << 18  # values that a CPU's worker takes at a time, which stay in its cache


class Segments:
    """Each run's `starts` in the flattened matrix, its `lengths` and its `values`.

    How many there are depends on the data, so those are on the host. On a CPU every library's
    memory is the host's, and NumPy's loops over runs serve them all.
    """

    def __init__(self, backend: Backend, matrix: Array) -> None:
        self._backend, xp = backend, backend.xp
        count, width = matrix.shape
        if backend.is_gpu:
            same = backend.pad(matrix[:, 1:] == matrix[:, :-1], ((0, 0), (1, 0)))
            self._begins = xp.reshape(~same, (-1,))
            starts = xp.nonzero(self._begins)[0]
            self.values = backend.to_numpy(backend.take_rows(xp.reshape(matrix, (-1,)), starts))
            self.starts = backend.to_numpy(starts).astype("intp")
        else:
            self._spans = spans_of(count * width, max(_PIECE // width, 1) * width)
            flat = backend.to_numpy(matrix).reshape(-1)
            self._starts, values = zip(
                *self._each(lambda k, span: _runs(flat[span], width)), strict=True
            )
            pieces = zip(self._starts, self._spans, strict=True)
            self.starts = np.concatenate([starts + span.start for starts, span in pieces])
            self.values = np.concatenate(values)
        self.lengths = np.diff(self.starts, append=count * width)

    def _each(self, work: Callable[[int, slice], Any]) -> list[Any]:
        shares = share_out(
            lambda share: [work(*piece) for piece in share], list(enumerate(self._spans))
        )
        return list(chain(*shares))

    def reduce(self, how: SegmentReduction, values: Array) -> np.ndarray:
        """Each run's sum or extreme of a vector with the matrix's size, as float64."""
        backend = self._backend
        if not backend.is_gpu:
            flat = backend.to_numpy(values)

            def of_piece(k: int, span: slice) -> np.ndarray:
                with np.errstate(all="ignore"):
                    return getattr(np, how).reduceat(
                        np.asarray(flat[span], "float64"), self._starts[k]
                    )

            return np.concatenate(self._each(of_piece))
        sign = -1.0 if how == "maximum" else 1.0
        start = backend.full(self.starts.shape, 0 if how == "add" else np.inf, backend.float64)
        values = sign * backend.astype(values, backend.float64)
        found = backend.scatter("add" if how == "add" else "minimum", start, self._run, values)
        return sign * backend.to_numpy(found).astype("float64")

    def repeat(self, values: np.ndarray) -> Array:
        """A host value for each run, at every place of that run, on the device."""
        backend = self._backend
        if backend.is_gpu:
            return backend.take_rows(backend.asarray(values), self._run)
        return backend.asarray(np.repeat(values, self.lengths))

    @cached_property
    def _run(self) -> Array:
        """The run that each place is in."""
        return self._backend.xp.cumulative_sum(self._backend.astype(self._begins, "int64")) - 1


def _runs(flat: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    begins = np.empty(len(flat), bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:])
    begins[::width] = True
    starts = np.flatnonzero(begins)
    return starts, flat.take(starts)
