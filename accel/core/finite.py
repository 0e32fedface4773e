"""The rule that finite data on the host never gives NaN or infinity in silence."""

import math
from collections.abc import Iterator

import numpy as np

from accel.backends import spans_of

_BLOCK_VALUES = 1 << 20
# BLAS is quicker than `sum`. A longer product wakes its threads, which slow the next pass.
_DOT_VALUES = 8192


def all_finite(result: np.ndarray) -> bool:
    """A quick look, in one pass. It may also be False for finite values whose squares overflow."""
    values = result.ravel("K")
    if len(values) <= _DOT_VALUES:
        return math.isfinite(values.dot(values))
    body = values[: len(values) // _DOT_VALUES * _DOT_VALUES].reshape(-1, _DOT_VALUES)
    return math.isfinite(np.vecdot(body, body).sum()) and all_finite(values[body.size :])


def non_finite_rows(result: np.ndarray) -> Iterator[int]:
    """The rows of a host array that hold NaN or infinity."""
    rows = result.reshape(len(result), -1)
    for span in spans_of(len(rows), max(1, _BLOCK_VALUES // rows.shape[1])):
        yield from (span.start + np.flatnonzero(~np.isfinite(rows[span]).all(axis=1))).tolist()
