"""The template for fitting and predicting. A model fills in `_fit`, and a prediction by blocks."""

import copy
from collections.abc import Callable, Hashable
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from accel._errors import InputError
from accel.backends import (
    Array,
    Backend,
    BlockFunction,
    computing,
    host_spans,
    is_dask,
    needs_widening,
    on_host,
)
from accel.backends.dask.arrays import map_lazily
from accel.core import validation
from accel.core.encoding import Encoder
from accel.core.finite import all_finite, non_finite_rows
from accel.core.frames import column_labels
from accel.core.rows import Rows, Target
from accel.core.sparse import DenseOnDemand
from accel.core.training import training_rows
from accel.estimator.fitted import Fitted
from accel.estimator.routing import RequestsMetadata


class Estimator(Fitted, RequestsMetadata):
    """scikit-learn's estimator conventions, without scikit-learn."""

    _target: ClassVar[Target] = None
    # False: the template looks through the data for NaN and infinity. A model that sees them in
    # its own sums and results can save that pass.
    _finds_non_finite: ClassVar[bool] = False

    # What a model fills in. During a fit, `self` is a working copy with checked options.

    def _fit(self, rows: Rows) -> dict[str, Any]:
        """The attributes that a fit to `rows` sets, by name, with arrays on the host."""
        raise NotImplementedError

    def _training_input(self, X: Any, resuming: bool) -> Any:
        """`X` as a matrix of numbers, for a model that takes more than those."""
        return X

    def _encoder(self, in_parts: bool) -> Encoder | None:
        """How text, truth values and times become inputs; None for a model that has its own way."""
        return Encoder(bool(getattr(self, "fit_intercept", True)), more_to_come=in_parts)

    def _check_rows(self, rows: Rows) -> None:
        """Refuse training data that does not suit this kind of model."""

    def _needs_float64(self) -> bool:
        """Whether a prediction cancels so many digits that float32 would spoil it."""
        return False

    # Fitting.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model, replacing any earlier fit.

        Parameters
        ----------
        X : array of shape (n_samples, n_features), or Stream
        y : array of shape (n_samples,) or (n_samples, n_targets), default=None
            Targets or labels. None for a transformer, or if `X` is a `Stream`.
        sample_weight : array of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        return self._train(type(self)._fit, X, y, sample_weight)

    def _train(
        self,
        fit: Callable[[Any, Rows], dict[str, Any]],
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any = None,
        resuming: bool = False,
        in_parts: bool = False,
    ) -> Self:
        """Check the options and the data, and keep what `fit(working copy, rows)` returns.

        `fit` is unbound, since it runs on the copy.
        """
        model, labels = self._checked(), column_labels(X)
        X = model._training_input(X, resuming)
        encoder = model._encoder(in_parts)
        if resuming:
            encoder = Encoder(known=self._encoding) if self._encoding else None
            if encoder is not None and labels is not None:
                self._check_columns(len(labels), labels)
        with training_rows(X, y, sample_weight, self._target, classes, encoder) as rows:
            rows.names = labels or rows.names
            model._check_rows(rows)
            if resuming:
                self._check_columns(rows.columns, rows.names)
                rows.names, rows.flat = self._column_labels(), self._flat
            if not self._finds_non_finite:
                rows.refuse_non_finite()
            self._keep(rows, fit(model, rows))
        return self

    # Predicting.

    def _query(self, backend: Backend, X: Any) -> Array:
        """`X`, checked against what the model was fitted on."""
        labels = column_labels(X)
        width = self.n_features_in_
        if self._encoding is not None:
            if labels is not None:
                self._check_columns(len(labels), labels)
            X, labels, width = self._encoding.encode(X), None, len(self._encoding.terms)
        X = validation.matrix(backend, X, min_rows=0, width=width)
        self._check_columns(X.shape[1] - width + self.n_features_in_, labels)
        if not self._finds_non_finite and on_host(X):
            validation.refuse_non_finite("X", X)
        return X

    def _apply(
        self, method: Callable[..., Any], X: Any, *arguments: Any, check: bool = True
    ) -> Any:
        """`method(backend, X, *arguments)`: a method of this model that treats each row alone.

        It runs where `X` is, or lazily on a Dask array. Without `check`, it checks `X` itself.
        """
        self._require_fit()
        if is_dask(X):
            # A copy, so that a later fit does not change what is still to be computed.
            on_block = partial(_apply_to_block, copy.copy(self), method.__name__, arguments, check)
            return map_lazily(on_block, X, X.ndim - 1)
        widen = needs_widening(X, self._needs_float64())
        with computing(fitting=widen, X=X) as backend:
            X = self._query(backend, X) if check else X
            if isinstance(X, DenseOnDemand):
                return _in_dense_pieces(partial(method, backend), X, arguments)
            result = method(backend, X, *arguments)
            if widen and isinstance(result, tuple):
                return tuple(map(backend.export, result))
            return backend.export(result) if widen and not on_host(result) else result

    def _map_rows(self, fn: BlockFunction, X: Any, *names: str) -> Array:
        """`_apply` for a model whose whole prediction is `fn(backend, None, block, consts)`.

        `consts` is the attribute of this name, or a tuple of them.
        """
        return self._apply(self._on_blocks, X, fn, attrgetter(*names))

    def _on_blocks(self, backend: Backend, X: Array, fn: BlockFunction, get: Any) -> Array:
        return map_rows(backend, fn, None, X, get(self), row_bytes=32 * X.shape[1])

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        tags = Tags(estimator_type=None, target_tags=TargetTags(required=self._target is not None))
        tags.input_tags.sparse = True
        return tags


def _apply_to_block(model: Estimator, method: str, arguments: Any, check: bool, block: Any) -> Any:
    return model._apply(getattr(model, method), block, *arguments, check=check)


def _in_dense_pieces(method: Callable[..., Any], X: DenseOnDemand, arguments: Any) -> Any:
    results = []
    for span in host_spans(len(X), X.shape[1] * X.dtype.itemsize, 256):
        try:
            results.append(method(X[span], *arguments))
        except InputError as error:
            if span.start:
                raise InputError(f"{error} (counting from row {span.start} of X)") from error
            raise
    if isinstance(results[0], tuple):
        return tuple(map(np.concatenate, zip(*results, strict=True)))
    return np.concatenate(results)


def map_rows(
    backend: Backend,
    fn: BlockFunction,
    spec: Hashable,
    X: Array,
    consts: Any,
    *,
    row_bytes: int,
    refuse_nan: bool = True,
) -> Array:
    """Apply a fitted model, `fn(backend, spec, block, consts)`, to the rows of `X`.

    Host data that gives a NaN or an infinity is refused. Device arrays are not looked at, so that
    the call can be traced and never waits: there a NaN spoils its own row.
    """
    result = backend.map_blocks(fn, spec, [X], consts, row_bytes=row_bytes, min_rows=256)
    suspect = refuse_nan and on_host(result) and not all_finite(result)
    if suspect and (row := next(non_finite_rows(result), None)) is not None:
        validation.refuse_non_finite("X", X)
        raise InputError(
            f"row {row} of X lies so far from the training data that its result overflows; check "
            "its units, and that it holds no code for a missing value"
        )
    return result
