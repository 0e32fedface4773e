"""Training data that is never in memory at once: a `Stream` of pieces, or Dask arrays."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Backend, BlockFunction, computing, is_dask, to_numpy
from accel.backends.dask.arrays import reduce_blocks, row_blocks
from accel.backends.dask.cluster import map_on_cluster
from accel.core import validation
from accel.core.encoding import Encoder, Encoding, Seen, survey_of
from accel.core.folds import Folds
from accel.core.frames import column_labels
from accel.core.labels import checked_labels, distinct
from accel.core.rows import ArrayRows, Rows, Target, checked_rows
from accel.core.sparse import DenseOnDemand, is_sparse

Piece = tuple[Any, ...]  # (X, y, sample_weight), and if numbered, the place of its first row
Merge = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Stream:
    """Rows that come in pieces, to pass to `fit` in place of `X` and `y`.

    Parameters
    ----------
    pieces : callable
        `pieces()` returns an iterable of `(X, y)` or `(X, y, sample_weight)`. A fit may call it
        several times, and must get the same rows each time.
    client : distributed.Client, default=None
        If given, the pieces are read here and computed on its workers.

    Examples
    --------
    >>> from accel.models import LinearRegression, Stream
    >>> def pieces():
    ...     for start in (0, 10, 20):
    ...         X = np.arange(start, start + 10.0)[:, None]
    ...         yield X, 3 * X[:, 0] + 1
    >>> LinearRegression().fit(Stream(pieces)).coef_
    array([3.])
    """

    pieces: Callable[[], Iterable[Piece]]
    client: Any = None

    def __post_init__(self) -> None:
        if not callable(self.pieces):
            raise TypeError(
                f"pieces is a {type(self.pieces).__name__}; need a function that returns the "
                "pieces afresh, because a fit may read them more than once"
            )


class StreamPieces:
    """One fit's passes over a stream."""

    def __init__(self, stream: Stream) -> None:
        self.pieces, self.client = stream.pieces, stream.client
        self.opening: bytes | None = None
        self.length: int | None = None  # the rows of the first complete reading

    def __iter__(self) -> Iterator[Piece]:
        length = 0
        for k, piece in enumerate(self.pieces()):
            piece = (*(piece if isinstance(piece, tuple) else (piece,)), None, None)[:3]
            if k == 0:  # a source that carries on where it stopped would silently lose rows
                opening = _opening(piece[0])
                if self.opening not in (None, opening):
                    raise InputError(_CHANGED)
                self.opening = opening
            length += _length(piece[0])
            yield piece
        if self.length not in (None, length):
            raise InputError(_CHANGED)
        self.length = length

    def some(self) -> Iterator[Piece]:
        """Pieces to take a sample from, best first."""
        return iter(self)

    def _numbered(self) -> Iterator[Piece]:
        first_row = 0
        for piece in self:
            yield (*piece, first_row)
            first_row += _length(piece[0])

    def reduce(
        self, fn: Callable[[Piece], Any], merge: Merge, inputs: bool = True, numbered: bool = False
    ) -> Any:
        """Merge `fn` of every piece. Without `inputs`, `fn` looks only at the targets."""
        remote, pieces = inputs and self.client is not None, self._numbered() if numbered else self
        results = map_on_cluster(self.client, fn, pieces) if remote else map(fn, pieces)
        first = next(results, None)
        if first is None:
            raise InputError(_CHANGED)
        return reduce(merge, results, first)


def _opening(X: Any) -> bytes:
    return to_numpy((DenseOnDemand(X) if is_sparse(X) else X)[:16]).astype(str).tobytes()


def _length(X: Any) -> int:
    return len(X) if isinstance(X, Sequence) else X.shape[0]


_CHANGED = "the stream gave other rows when it was read again; pieces() must start afresh each time"


class DaskPieces:
    """The blocks of rows of Dask arrays."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        validation.check_matrix_shape(X.shape)
        for name, x in (("y", y), ("sample_weight", weights)):
            shape = np.shape(x) if x is not None else X.shape
            if not shape or abs(shape[0] - X.shape[0]) > 0:  # an unknown length is NaN, and passes
                raise InputError(f"{name} has shape {shape} but X has {X.shape[0]} rows")
        y, weights = (x if x is None or is_dask(x) else to_numpy(x) for x in (y, weights))
        self.blocks, self.lengths = row_blocks([X, y, weights]), X.chunks[0]

    def __iter__(self) -> Iterator[Piece]:
        return (reduce_blocks(tuple, operator.add, [block]) for block in self.blocks)

    def some(self) -> Iterator[Piece]:
        middle = len(self.blocks) // 2
        for block in self.blocks[middle:] + self.blocks[:middle]:
            yield reduce_blocks(_thinned, operator.add, [block])

    def reduce(
        self, fn: Callable[[Piece], Any], merge: Merge, inputs: bool = True, numbered: bool = False
    ) -> Any:
        blocks = self.blocks if inputs else [(None, y, None) for _, y, _ in self.blocks]
        if numbered:
            if np.isnan(self.lengths).any():
                self.lengths = reduce_blocks(_listed_length, operator.add, blocks)
            starts = itertools.accumulate(self.lengths, initial=0)
            blocks = [(*block, start) for block, start in zip(blocks, starts, strict=False)]
        return reduce_blocks(fn, merge, blocks)


def _listed_length(piece: Piece) -> list[int]:
    return [_length(piece[0])]


def _thinned(piece: Piece) -> Piece:
    """A few rows of a piece, so that the whole does not travel to the client."""
    X, y, weights = piece
    piece = (DenseOnDemand(X) if is_sparse(X) else X, y, weights)
    rows = np.arange(X.shape[0]) if weights is None else np.flatnonzero(to_numpy(weights))
    return tuple(None if x is None else to_numpy(x[rows[:: len(rows) // 1024 + 1]]) for x in piece)


@dataclass(frozen=True)
class _Schema:
    """What every piece must agree with. It goes to the workers, and opens the pieces there."""

    target: Target
    classes: np.ndarray | None
    encoding: Encoding | None
    shape: tuple[int, int] | None = None  # inputs and targets
    names: tuple[str, ...] | None = None

    def apply(self, fn: Callable[[ArrayRows], Any], piece: Piece) -> Any:
        X, y, weights, first_row = (*piece, 0)[:4]
        with computing(fitting=True, X=X, y=y, sample_weight=weights) as backend:
            rows = checked_rows(
                backend, X, y, weights, self.target, self.classes, True, self.encoding
            )
            rows.first_row = first_row
            if self.shape not in (None, (rows.width, rows.targets)):
                raise InputError(
                    f"a piece has {(rows.width, rows.targets)} inputs and targets, but another "
                    f"has {self.shape}"
                )
            if self.names and rows.names is not None and tuple(rows.names) != self.names:
                raise InputError(
                    f"a piece has the columns {tuple(rows.names)}, but another has {self.names}"
                )
            return fn(rows)


class PiecewiseRows(Rows):
    """`Rows` whose every sum is one pass over the pieces."""

    def __init__(
        self,
        backend: Backend,
        pieces: StreamPieces | DaskPieces,
        target: Target,
        classes: Any,
        encoder: Encoder | None,
    ) -> None:
        if target == "labels" and classes is None:
            classes = pieces.reduce(_classes_of, np.union1d, inputs=False)
        some = pieces.some()
        head = list(itertools.islice(some, 1))
        self.encoding = encoder.known if encoder else None
        if encoder is not None and head and encoder.learns_from(head[0][0]):
            survey = pieces.reduce(_survey_of, partial(_pairwise, Seen.merged))
            self.encoding = encoder.encoding(column_labels(head[0][0]), survey)
        schema = _Schema(target, classes, self.encoding)
        opened = (schema.apply(lambda rows: rows, piece) for piece in itertools.chain(head, some))
        first = next((rows for rows in opened if rows.count()), None)
        if first is None:
            raise InputError("X has no rows, or none with a sample_weight above zero")
        self.backend = backend
        self.width, self.dtype, self.targets = first.width, first.dtype, first.targets
        self.classes, self.names, self.flat = first.classes, first.names, first.flat
        self._pieces, self._first = pieces, first
        names = None if first.names is None else tuple(first.names)
        self._schema = replace(schema, shape=(first.width, first.targets), names=names)
        self._count: int | None = None

    def _reduce(self, fn: Callable[[ArrayRows], Any], merge: Merge) -> Any:
        return self._pieces.reduce(partial(self._schema.apply, fn), merge)

    def count(self) -> int:
        if self._count is None:
            self._count = self._reduce(ArrayRows.count, operator.add)
        return self._count

    def sample(self, *size: int) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        return self._first.sample(*size)

    def candidates(self, columns: Sequence[int]) -> list[np.ndarray]:
        of_piece = partial(ArrayRows.candidates, columns=columns)
        return self._reduce(of_piece, partial(_pairwise, np.union1d))

    def total(
        self, fn: BlockFunction, spec: Hashable, consts: Any = None, **sizes: int
    ) -> tuple[np.ndarray, ...]:
        of_piece = partial(_counted_total, fn, spec, consts, sizes)
        count, *totals = self._reduce(of_piece, _added)
        if self._count not in (None, count):
            raise InputError(_CHANGED)
        self._count = int(count)
        return tuple(totals)

    def totals_by_fold(
        self, folds: Folds, fn: BlockFunction, spec: Hashable, consts: Any, **sizes: Any
    ) -> list[tuple[Any, ...]]:
        of_rows = partial(
            ArrayRows.totals_by_fold, folds=folds, fn=fn, spec=spec, consts=consts, **sizes
        )
        of_piece = partial(self._schema.apply, of_rows)
        totals = self._pieces.reduce(of_piece, partial(_pairwise, _added), numbered=True)
        self._count = sum(int(total[0]) for total in totals if total)
        return totals

    def refuse_non_finite(self, first_row: int = 0) -> None:
        for piece in self._pieces:
            self._schema.apply(partial(ArrayRows.refuse_non_finite, first_row=first_row), piece)
            first_row += _length(piece[0])


def _classes_of(piece: Piece) -> np.ndarray:
    validation.require_target(piece[1])
    return distinct(checked_labels(piece[1], len(piece[1])))


def _survey_of(piece: Piece) -> list[Seen]:
    return survey_of(piece[0])


def _added(left: Sequence[Any], right: Sequence[Any]) -> Sequence[Any]:
    return _pairwise(np.add, left, right) if left and right else left or right


def _counted_total(
    fn: BlockFunction, spec: Hashable, consts: Any, sizes: Any, rows: ArrayRows
) -> Any:
    return (rows.count(), *rows.total(fn, spec, consts, **sizes)) if rows.X.shape[0] else ()


def _pairwise(merge: Merge, left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    with np.errstate(all="ignore"):  # a NaN is found, and explained, at the end
        return [merge(a, b) for a, b in zip(left, right, strict=True)]
