"""The rule that finite data on the host never gives NaN or infinity in silence."""

import math
from collections.abc import Iterator

import numpy as np

from accel.backends import spans_of

_BLOCK_VALUES = 1 << 20
# BLAS is quicker than `sum`. A longer product wakes its threads, which slow the next pass.
_DOT_VALUES = 8192


def non_finite_rows(result: np.ndarray) -> Iterator[int]:
    """The rows of a host array that hold NaN or infinity. Where none does, this is one pass."""
    values = result.ravel("K")
    body = values[: len(values) // _DOT_VALUES * _DOT_VALUES].reshape(-1, _DOT_VALUES)
    rest = values[body.size :]
    with np.errstate(all="ignore"):
        if math.isfinite(rest @ rest) and (
            not len(body) or np.isfinite(np.vecdot(body, body)).all()
        ):
            return
    rows = result.reshape(len(result), -1)
    for span in spans_of(len(rows), max(1, _BLOCK_VALUES // rows.shape[1])):
        yield from (span.start + np.flatnonzero(~np.isfinite(rows[span]).all(axis=1))).tolist()
