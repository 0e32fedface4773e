"""Training data, as something that can be sampled and summed over in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from accel._errors import DataConversionWarning, InputError, warn
from accel.backends import (
    Array,
    Backend,
    BlockFunction,
    for_many_passes,
    linalg,
    namespace_of,
    on_host,
    to_numpy,
)
from accel.core import validation
from accel.core.encoding import Encoding
from accel.core.folds import Folds
from accel.core.frames import as_names, column_labels
from accel.core.labels import distinct, encode, one_hot
from accel.core.sparse import DenseOnDemand

Target: TypeAlias = Literal["numbers", "labels"] | None

_SAMPLE_ROWS = 63
_NEAR = 32  # whole numbers so close together are not worth telling from those between them


class Rows(ABC):
    """Checked inputs, targets and weights. A model that asks no more of them than this can be
    fitted to arrays in memory, to a `Stream` and to Dask arrays."""

    backend: Backend
    width: int
    dtype: np.dtype
    targets: int  # the columns of y, or its classes
    classes: np.ndarray | None
    names: list[Any] | None  # a data frame's column labels
    flat: bool  # y came as a vector, so results drop the axis of targets
    encoding: Encoding | None = None  # that made the inputs from the caller's columns

    @property
    def columns(self) -> int:
        """How many the caller's table has."""
        return self.width if self.encoding is None else len(self.encoding.inputs)

    @property
    def size(self) -> int:
        """How many numbers there are, if that is known without reading them; else 0."""
        return 0

    @property
    def input_names(self) -> list[str] | None:
        if self.encoding is not None:
            return self.encoding.names()
        return None if (names := as_names(self.names)) is None else list(names)

    @abstractmethod
    def count(self) -> int:
        """The rows that carry weight."""

    @abstractmethod
    def sample(self, size: int = _SAMPLE_ROWS) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets of about `size` evenly spread rows that carry weight, on the host."""

    @abstractmethod
    def candidates(self, columns: Sequence[int]) -> list[np.ndarray]:
        """Sorted values, on the host, that include all but NaN in each of these columns."""

    @abstractmethod
    def total(
        self,
        fn: BlockFunction,
        spec: Hashable,
        consts: Any = None,
        *,
        row_bytes: int = 0,
        min_rows: int = 256,
    ) -> tuple[np.ndarray, ...]:
        """One pass: add up `fn(backend, spec, X, Y, weights, consts)` over blocks.

        See `Backend.sum_blocks`. With no `consts`, `fn` lacks that argument. Classes reach it as
        booleans, one column for each. A row's working memory is by default a few copies of it.
        """

    @abstractmethod
    def totals_by_fold(
        self, folds: Folds, fn: BlockFunction, spec: Hashable, consts: Any, **sizes: int
    ) -> list[tuple[Any, ...]]:
        """In one pass, each fold's count of rows and its `total`; nothing for an empty one."""

    @abstractmethod
    def refuse_non_finite(self, first_row: int = 0) -> None:
        """Name the first NaN or infinity, if there is one."""

    def explain_non_finite(self) -> NoReturn:
        """Raise the reason why a sum over these rows was not finite."""
        self.refuse_non_finite()
        raise InputError("X or y is so large that its squares overflow; divide it by a constant")

    def host_algebra(self, size: int) -> AbstractContextManager[None]:
        """Hold this while a fit turns between passes and host matrices of `size` by `size`."""
        return linalg.host_algebra(self.backend, size)

    def in_memory(self, needed_by: str) -> "ArrayRows":
        """These rows, for work that cannot take them in pieces."""
        raise InputError(
            f"{needed_by} needs all rows in memory, so X cannot be a Stream or a Dask array; pass "
            "a NumPy array or a memory-mapped one"
        )

    def for_many_passes(self) -> "Rows":
        """The same rows, placed where one pass after another costs least."""
        return self


class ArrayRows(Rows):
    """Rows in arrays, still where the caller keeps them.

    `Y` is `(count, targets)`; or `(count,)` places in `classes`; or None with no targets.
    """

    first_row = 0  # among all the rows, where these are one piece

    def __init__(
        self,
        backend: Backend,
        X: Array,
        Y: Array | None = None,
        weights: np.ndarray | None = None,
        classes: np.ndarray | None = None,
        names: list[Any] | None = None,
        flat: bool = False,
    ) -> None:
        self.backend = backend
        self.X, self.Y, self.weights = X, Y, weights
        self.width, self.dtype = X.shape[1], backend.dtype_of(X)
        self.targets = 0 if Y is None else Y.shape[1] if classes is None else len(classes)
        self.classes, self.names, self.flat = classes, names, flat
        self._count = X.shape[0] if weights is None else int(np.count_nonzero(weights))

    @property
    def size(self) -> int:
        return self._count * self.width

    def with_weights(self, weights: np.ndarray) -> "ArrayRows":
        return self._like(self.backend, self.X, self.Y, weights)

    def with_inputs(self, X: Array) -> "ArrayRows":
        return self._like(self.backend, X, self.Y, self.weights)

    def picked(self, index: np.ndarray) -> "ArrayRows":
        """Some of these rows. Those on the host are copied only as they are read."""
        backend = self.backend
        X, Y = (
            _Picked(x, index) if on_host(x) else backend.take_rows(x, backend.asarray(index))
            for x in (self.X, self.Y)
        )
        return self._like(backend, X, Y, None if self.weights is None else self.weights[index])

    def drawn(self, count: int) -> "ArrayRows":
        """At most so many of the rows that carry weight: the same random ones each time."""
        random = np.random.default_rng(0)
        index = np.sort(random.choice(self._count, min(count, self._count), replace=False))
        some = self.picked(index if self.weights is None else np.flatnonzero(self.weights)[index])
        X, Y = (np.asarray(x) if isinstance(x, _Picked) else x for x in (some.X, some.Y))
        return self._like(self.backend, X, Y, some.weights)

    def host_inputs(self) -> np.ndarray:
        """All of `X`, as float64."""
        return np.asarray(to_numpy(self.X), "float64")

    def host_targets(self) -> np.ndarray:
        """All of `Y` as float64, with a column for each class."""
        return self._as_columns(to_numpy(self.Y))

    def _as_columns(self, Y: np.ndarray) -> np.ndarray:
        hot = Y if self.classes is None else Y[:, None] == np.arange(self.targets)
        return np.asarray(hot, "float64")

    def _like(
        self, backend: Backend, X: Array, Y: Array, weights: np.ndarray | None
    ) -> "ArrayRows":
        other = ArrayRows(backend, X, Y, weights, self.classes, self.names, self.flat)
        other.encoding = self.encoding
        return other

    def positive_weights(self) -> np.ndarray:
        """The weight of each row that `count` counts."""
        return np.ones(self._count) if self.weights is None else self.weights[self.weights > 0]

    def count(self) -> int:
        return self._count

    def sample(self, size: int = _SAMPLE_ROWS) -> tuple[np.ndarray, np.ndarray]:
        step, among = max(1, self._count // size), None
        if self.weights is not None and self._count < len(self.weights):
            among = np.flatnonzero(self.weights)
        X = np.asarray(validation.thinned(self.backend, self.X, step, among), "float64")
        if self.Y is None:
            return X, np.zeros((len(X), 0))
        return X, self._as_columns(validation.thinned(self.backend, self.Y, step, among))

    def candidates(self, columns: Sequence[int]) -> list[np.ndarray]:
        found, X = {}, self.X
        if self.dtype.kind in "iu" and X.shape[0] and not isinstance(X, DenseOnDemand):
            xp = namespace_of(X)  # two quick passes may settle them all
            low, high = (to_numpy(end(X, axis=0)).tolist() for end in (xp.min, xp.max))
            near = [k for k in columns if high[k] - low[k] < _NEAR]
            found = {k: np.arange(low[k], high[k] + 1) for k in near}
        found |= {k: distinct(to_numpy(X[:, k]).copy()) for k in columns if k not in found}
        listed = (found[k].astype("float64") for k in columns)
        return [values[~np.isnan(values)] for values in listed]

    def total(
        self,
        fn: BlockFunction,
        spec: Hashable,
        consts: Any = None,
        *,
        row_bytes: int = 0,
        min_rows: int = 256,
    ) -> tuple[np.ndarray, ...]:
        if self.classes is not None:
            fn, spec = _with_one_hot, (fn, spec, self.targets)
        row_bytes = row_bytes or 32 * (self.width + self.targets)
        if isinstance(self.X, DenseOnDemand):
            row_bytes += self.width * self.dtype.itemsize
        return self.backend.sum_blocks(
            fn, spec, [self.X, self.Y], self.weights, consts, row_bytes=row_bytes, min_rows=min_rows
        )

    def totals_by_fold(
        self, folds: Folds, fn: BlockFunction, spec: Hashable, consts: Any, **sizes: int
    ) -> list[tuple[Any, ...]]:
        fold_of, totals = folds.of_rows(self.first_row, self.X.shape[0]), []
        for fold in range(folds.size):
            rows = self.picked(np.flatnonzero(fold_of == fold))
            totals.append(
                (rows.count(), *rows.total(fn, spec, consts, **sizes)) if rows.count() else ()
            )
        return totals

    def refuse_non_finite(self, first_row: int = 0) -> None:
        validation.refuse_non_finite("X", self.X, first_row)
        if self.Y is not None and self.classes is None:
            validation.refuse_non_finite("y", self.Y, first_row)

    def host_algebra(self, size: int) -> AbstractContextManager[None]:
        return linalg.host_algebra(self.backend, size, self._count)

    def in_memory(self, needed_by: str) -> "ArrayRows":
        return self

    def for_many_passes(self) -> "ArrayRows":
        backend, (X, Y) = for_many_passes(self.backend, self.X, self.Y)
        return self._like(backend, X, Y, self.weights)


class _Picked:
    """Some rows of a host array, which are copied only a block at a time."""

    def __init__(self, array: Any, index: np.ndarray) -> None:
        self._array, self._index = array, index
        self.shape, self.dtype = (len(index), *array.shape[1:]), array.dtype

    def __getitem__(self, span: Any) -> np.ndarray:
        return self._array[self._index[span]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def _with_one_hot(backend: Backend, static: Any, X: Array, codes: Array, *rest: Any) -> Any:
    fn, spec, classes = static
    return fn(backend, spec, X, one_hot(backend, codes, classes), *rest)


def checked_rows(
    backend: Backend,
    X: Any,
    y: Any,
    weights: Any,
    target: Target,
    classes: Any,
    piece: bool = False,
    encoding: Encoding | None = None,
) -> ArrayRows:
    """The arguments of a `fit`. One `piece` of several may be empty, or carry no weight."""
    names = column_labels(X)
    X = X if encoding is None else encoding.encode(X)
    X = validation.matrix(backend, X, min_rows=0 if piece else 1)
    validation.refuse_rounded_integers("X", X)
    count, Y, flat = X.shape[0], None, False
    if target == "labels":
        classes, Y = encode(backend, y, count, classes)
    elif target == "numbers":
        validation.require_target(y)
        Y = validation.numeric(backend, "y", y)
        validation.check_target_shape(Y.shape, count)
        flat = Y.ndim == 1
        Y = Y[:, None] if flat else Y
        validation.refuse_rounded_integers("y", Y)
    weights = validation.sample_weights(weights, count, may_be_zero=piece)
    rows = ArrayRows(backend, X, Y, weights, classes, names, flat)
    rows.encoding = encoding
    return rows


def require_one_target(rows: Rows) -> None:
    if rows.targets != 1:
        raise InputError(f"y has {rows.targets} columns; need one: fit a model to each target")
    if not rows.flat:
        warn(DataConversionWarning, "A column-vector y was passed when a 1d array was expected")
        rows.flat = True


def require_variation(rows: Rows, varies: np.ndarray) -> None:
    if not varies.any():
        raise InputError(
            f"every column of X is constant over its {rows.count()} sample(s); "
            "need at least one input that varies"
        )
