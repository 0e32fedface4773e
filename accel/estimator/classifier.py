"""What classifiers share: from a score for each class to a label."""

from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, computing, on_host, to_numpy
from accel.backends.base import spans_of
from accel.backends.cores import worker_count
from accel.backends.numpy_backend import NUMPY
from accel.core.state import LABELS, Saved
from accel.estimator.base import Estimator
from accel.estimator.scores import share_correct

_LEAST_PIECE = 2048  # rows for each worker


class Classifier(Estimator):
    classes_: Annotated[
        np.ndarray, Saved("classes", LABELS)
    ]  # always on the host: labels may be text

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        """One score for each row and class; the highest wins."""
        raise NotImplementedError

    def _classes_so_far(self, classes: Any) -> Any:
        """The classes for a `partial_fit`: those of the earlier calls, else those given."""
        if not self.__sklearn_is_fitted__():
            return classes
        if classes is not None and not np.array_equal(np.unique(to_numpy(classes)), self.classes_):
            raise InputError(f"classes is {classes!r}, but the first call fixed {self.classes_}")
        return self.classes_

    def predict(self, X: Any) -> Array:
        """The class of each row. Text labels, and those beyond 32 bits, come back as NumPy."""
        self._require_fit()
        if len(pieces := self._pieces(X)) > 1:
            labels = np.empty(X.shape[0], self.classes_.dtype)
            with suppress(ValueError):  # raised again below, with rows counted from the first
                for span in pieces:
                    labels[span] = self._labels(getattr(X, "iloc", X)[span])
                return labels
        return self._labels(X)

    def _pieces(self, X: Any) -> list[slice]:
        """Spans of a long host array or table, whose scores could outweigh it and the result."""
        is_sliced = isinstance(X, np.ndarray) or (on_host(X) and hasattr(X, "columns"))
        if not is_sliced or len(X.shape) < 2 or X.shape[0] <= _LEAST_PIECE:
            return []
        rows = NUMPY.block_rows(4 * self._held_per_row(), _LEAST_PIECE) * worker_count()
        return spans_of(X.shape[0], rows)

    def _held_per_row(self) -> int:
        """How many values `_class_scores` holds for each row."""
        return len(self.classes_)

    def _labels(self, X: Any) -> Array:
        with computing(X=X) as backend:
            scores = self._class_scores(backend, X)
            if on_host(scores):
                rows = NUMPY.block_rows(16 * scores.shape[1])
                return self.classes_.take(NUMPY.map_blocks(_best, None, [scores], rows=rows))
            best = _best(backend, None, scores)
            if not _fits_any_device(self.classes_):
                return self.classes_[backend.to_numpy(best)]
            return backend.take_rows(backend.asarray(self.classes_), best)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly."""
        return share_correct(self.predict(X), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = True
        return tags


def _best(backend: Backend, _: None, scores: Array) -> Array:
    return backend.xp.argmax(scores, axis=1)


def _fits_any_device(classes: np.ndarray) -> bool:
    kind = classes.dtype.kind
    return kind == "b" or (kind in "uif" and bool((classes.astype(f"{kind}4") == classes).all()))
