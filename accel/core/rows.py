"""Training data, as something that can be sampled and summed over in blocks."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

import numpy as np

from accel._errors import DataConversionWarning, InputError, warn
from accel.backends import Array, Backend, BlockFunction, computing, namespace_of, to_numpy
from accel.backends.cores import blas_threads, worker_count
from accel.backends.dask_arrays import is_dask
from accel.core import validation
from accel.core.frames import column_labels
from accel.core.labels import distinct, encode

_SAMPLE_ROWS = 63
_NEAR = 32  # whole numbers so close together are not worth telling from those between them


class Rows:
    """Checked inputs, targets and weights, still where the caller keeps them.

    `Y` is `(count, targets)`; or `(count,)` places in `classes`; or None with no targets.
    """

    in_memory = True

    def __init__(
        self,
        backend: Backend,
        X: Array,
        Y: Array | None = None,
        weights: np.ndarray | None = None,
        *,
        classes: np.ndarray | None = None,
        names: list[Any] | None = None,
        flat: bool = False,
    ) -> None:
        self.backend, self.X, self.Y = backend, X, Y
        self.weigh(weights)
        self.classes, self.names = classes, names
        self.flat = flat  # y came as a vector, so results drop the axis of targets
        self.width: int = X.shape[1]
        self.dtype = backend.dtype_of(X)
        self.targets: int = 0 if Y is None else Y.shape[1] if classes is None else len(classes)

    def weigh(self, weights: np.ndarray | None) -> None:
        self.weights = weights
        self._weighty = self.X.shape[0] if weights is None else int(np.count_nonzero(weights))

    def count(self) -> int:
        """The rows that carry weight."""
        return self._weighty

    def sample(self, size: int = _SAMPLE_ROWS) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets of about `size` evenly spread rows that carry weight, on the host."""
        step, among = max(1, self._weighty // size), None
        if self.weights is not None and self._weighty < len(self.weights):
            among = np.flatnonzero(self.weights)
        X = np.asarray(validation.thinned(self.backend, self.X, step, among), "float64")
        if self.Y is None:
            return X, np.zeros((len(X), 0))
        Y = validation.thinned(self.backend, self.Y, step, among)
        hot = Y if self.classes is None else Y[:, None] == np.arange(self.targets)
        return X, np.asarray(hot, "float64")

    def candidates(self, columns: Sequence[int]) -> list[np.ndarray]:
        """Sorted values, on the host, that include all but NaN in each of these columns."""
        found, xp = {}, namespace_of(self.X)
        if self.dtype.kind in "iu" and self.X.shape[0]:  # two quick passes may settle them all
            low, high = (to_numpy(end(self.X, axis=0)).tolist() for end in (xp.min, xp.max))
            near = [k for k in columns if high[k] - low[k] < _NEAR]
            found = {k: np.arange(low[k], high[k] + 1) for k in near}
        found |= {k: distinct(to_numpy(self.X[:, k]).copy()) for k in columns if k not in found}
        listed = (found[k].astype("float64") for k in columns)
        return [values[~np.isnan(values)] for values in listed]

    def total(
        self,
        fn: BlockFunction,
        spec: Hashable,
        consts: Sequence[np.ndarray | None] = (),
        *,
        row_bytes: int,
        min_rows: int = 256,
    ) -> tuple[np.ndarray, ...]:
        """Add up `fn(backend, spec, X, Y, weights, *consts)` over blocks; see `sum_blocks`.

        Classes reach `fn` as booleans, one column for each.
        """
        backend = self.backend
        if self.classes is not None:
            fn, spec = _with_one_hot, (fn, spec, self.targets)
        on_device = [None if const is None else backend.asarray(const) for const in consts]
        rows = backend.block_rows(row_bytes, min_rows)
        return backend.sum_blocks(fn, spec, [self.X, self.Y], self.weights, on_device, rows=rows)

    def host_algebra(self, size: int) -> AbstractContextManager[None]:
        """Hold this while a fit turns between passes and host matrices of `size` by `size`.

        BLAS's threads spin for a while after each use, and take cores from the next pass. So they
        are woken only for matrices that are large, and large beside the passes.
        """
        tall = (
            self.in_memory and not self.backend.is_gpu and self.count() > 4 * size * worker_count()
        )
        return blas_threads(1) if size > 16 and (size < 256 or tall) else nullcontext()

    def refuse_non_finite(self, first_row: int = 0) -> None:
        validation.refuse_non_finite(self.backend, first_row, X=self.X)
        if self.Y is not None and self.classes is None:
            validation.refuse_non_finite(self.backend, first_row, y=self.Y)

    def explain_non_finite(self) -> NoReturn:
        """Raise the reason why a sum over these rows was not finite."""
        self.refuse_non_finite()
        raise InputError("X or y is so large that its squares overflow; divide it by a constant")


class Source:
    """Training data that is not one array: see `Stream`."""

    def rows(self, backend: Backend, target: str | None, classes: Any) -> Rows:
        raise NotImplementedError


def one_hot(backend: Backend, codes: Array, classes: int) -> Array:
    """`(rows, classes)` booleans, made a class at a time, which is quicker."""
    return (backend.arange(classes, "int32")[:, None] == backend.astype(codes, "int32")).T


def _with_one_hot(backend: Backend, static: Any, X: Array, codes: Array, *rest: Any) -> Any:
    fn, spec, classes = static
    return fn(backend, spec, X, one_hot(backend, codes, classes), *rest)


@contextmanager
def training_rows(
    X: Any, y: Any, sample_weight: Any, target: str | None, classes: Any = None
) -> Iterator[Rows]:
    """Check the arguments of a `fit`, and enter their backend.

    `target` is "numbers", "labels" or None. `classes` fixes the classes beforehand.
    """
    if is_dask(X):
        from accel.core.streams import DaskSource

        X, y, sample_weight = DaskSource(X, y if target else None, sample_weight), None, None
    with computing(fitting=True, X=X, y=y, sample_weight=sample_weight) as backend:
        if not isinstance(X, Source):
            yield checked_rows(backend, X, y, sample_weight, target, classes)
        elif y is None and sample_weight is None:
            yield X.rows(backend, target, classes)
        else:
            raise InputError("X is a Stream, whose pieces hold y and sample_weight; pass neither")


def checked_rows(
    backend: Backend,
    X: Any,
    y: Any,
    weights: Any,
    target: str | None,
    classes: Any,
    piece: bool = False,
) -> Rows:
    """Rows in memory. One `piece` of several may be empty, or carry no weight."""
    labels, X = column_labels(X), validation.matrix(backend, X, min_rows=0 if piece else 1)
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
    weights = validation.sample_weights(weights, count, allow_none=piece)
    return Rows(backend, X, Y, weights, classes=classes, names=labels, flat=flat)


def per_target(rows: Rows, values: np.ndarray) -> Array:
    """A result with one entry for each target, shaped like `y` and placed like `X`."""
    placed = rows.backend.export(np.array(values[0] if rows.flat else values))
    return placed[()] if isinstance(placed, np.ndarray) else placed  # a host scalar is a float


def require_in_memory(rows: Rows, what: str) -> None:
    if not rows.in_memory:
        raise InputError(
            f"{what} needs all rows in memory, so X cannot be a Stream or a Dask array; pass a "
            "NumPy array or a memory-mapped one"
        )


def require_one_target(rows: Rows) -> None:
    if rows.targets != 1:
        raise InputError(f"y has {rows.targets} columns; need one: fit a model to each target")
    if not rows.flat:
        warn(DataConversionWarning, "A column-vector y was passed when a 1d array was expected")
        rows.flat = True


def require_two_classes(rows: Rows) -> None:
    if rows.classes is not None and len(rows.classes) < 2:
        raise InputError(
            f"y has only 1 class ({rows.classes.tolist()[0]!r}); a classifier needs two or more"
        )
