"""From the arguments of a `fit` to its `Rows`, whichever form the data has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from accel._errors import InputError
from accel.backends import computing, is_dask
from accel.core.encoding import Encoder, survey_of
from accel.core.frames import column_labels
from accel.core.rows import Rows, Target, checked_rows
from accel.core.streams import DaskPieces, PiecewiseRows, Stream, StreamPieces


@contextmanager
def training_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    target: Target,
    classes: Any = None,
    encoder: Encoder | None = None,
) -> Iterator[Rows]:
    """Check the arguments, and enter their backend. `classes` fixes the classes beforehand. With
    an `encoder`, X may hold more than numbers."""
    y = y if target else None
    if not (isinstance(X, Stream) or is_dask(X)):
        encoding = encoder.known if encoder else None
        if encoder is not None and encoder.learns_from(X):
            encoding = encoder.encoding(column_labels(X), survey_of(X))
        with computing(fitting=True, X=X, y=y, sample_weight=sample_weight) as backend:
            yield checked_rows(backend, X, y, sample_weight, target, classes, encoding=encoding)
        return
    if isinstance(X, Stream) and not (y is None and sample_weight is None):
        raise InputError("X is a Stream, whose pieces hold y and sample_weight; pass neither")
    pieces = StreamPieces(X) if isinstance(X, Stream) else DaskPieces(X, y, sample_weight)
    with computing(fitting=True) as backend:
        yield PiecewiseRows(backend, pieces, target, classes, encoder)
