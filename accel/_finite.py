"""The rule that finite data on the host never gives NaN or infinity in silence."""

from collections.abc import Iterator

import numpy as np

from accel.backends.base import spans_of

_BLOCK_VALUES = 1 << 20


def non_finite_rows(result: np.ndarray) -> Iterator[int]:
    """The rows of a host array that hold NaN or infinity. Where none does, this is one pass."""
    values = result.ravel("K")
    with np.errstate(all="ignore"):
        if np.isfinite(np.dot(values, values)):  # BLAS is quicker than `sum`
            return
    rows = result.reshape(len(result), -1)
    for span in spans_of(len(rows), max(1, _BLOCK_VALUES // rows.shape[1])):
        yield from (span.start + np.flatnonzero(~np.isfinite(rows[span]).all(axis=1))).tolist()
