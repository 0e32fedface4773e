"""What classifiers share: from a score for each class to a label, or to probabilities."""

from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, backend_of, host_spans, namespace_of, on_host, to_numpy
from accel.core.rows import Rows
from accel.core.state import LABELS, Saved
from accel.estimator.base import Estimator
from accel.estimator.incremental import Incremental
from accel.estimator.scores import share_correct
from accel.numerics.softmax import softmax

_MIN_PIECE = 2048  # rows for each worker


class Classifier(Estimator):
    classes_: Annotated[np.ndarray, Saved("classes", LABELS)]  # on the host: labels may be text
    _target = "labels"
    _takes_one_class: ClassVar[bool] = False

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        """One score for each row and class; the highest wins."""
        raise NotImplementedError

    def _check_rows(self, rows: Rows) -> None:
        assert rows.classes is not None
        if len(rows.classes) < 2 and not self._takes_one_class:
            raise InputError(
                f"y has only 1 class ({rows.classes.tolist()[0]!r}); a classifier needs two or more"
            )

    def predict(self, X: Any) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)
            Text labels, and those beyond 32 bits, are NumPy arrays on every backend.
        """
        self._require_fit()
        if len(pieces := self._pieces(X)) > 1:
            labels = np.empty(X.shape[0], self.classes_.dtype)
            with suppress(ValueError):  # raised again below, with rows counted from the first
                for span in pieces:
                    labels[span] = self._apply(self._labels, getattr(X, "iloc", X)[span])
                return labels
        return self._apply(self._labels, X)

    def _pieces(self, X: Any) -> list[slice]:
        """Spans of a long host array or table, whose scores could outweigh it and the result."""
        is_sliced = isinstance(X, np.ndarray) or (on_host(X) and hasattr(X, "columns"))
        if not is_sliced or len(X.shape) < 2 or X.shape[0] <= _MIN_PIECE:
            return []
        return host_spans(X.shape[0], 4 * self._held_per_row(), _MIN_PIECE)

    def _held_per_row(self) -> int:
        """How many values `_class_scores` holds for each row."""
        return len(self.classes_)

    def _labels(self, backend: Backend, X: Array) -> Array:
        scores = self._class_scores(backend, X)
        if on_host(scores):
            row_bytes = 16 * scores.shape[1]
            best = backend_of(scores).map_blocks(_best, None, [scores], row_bytes=row_bytes)
            return self.classes_.take(best)
        best = _best(backend, None, scores)
        if not _fits_any_device(self.classes_):
            return self.classes_[backend.to_numpy(best)]
        return backend.take_rows(backend.asarray(self.classes_), best)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy: the share of rows that are classified correctly.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        return share_correct(self.predict(X), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


class IncrementalClassifier(Incremental, Classifier):
    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add rows. The result is that of one `fit` on all the rows so far.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        y : array of shape (n_samples,), default=None
        classes : array of shape (n_classes,), default=None
            Every class. The first call needs it, unless its `y` holds them all.
        sample_weight : array of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self._resume(X, y, sample_weight, classes)
        if classes is not None and not np.array_equal(np.unique(to_numpy(classes)), self.classes_):
            raise InputError(f"classes is {classes!r}, but the first call fixed {self.classes_}")
        return self._resume(X, y, sample_weight, self.classes_)


class ScoreClassifier(Classifier):
    """A classifier whose scores are fitted to one-hot targets."""

    def decision_function(self, X: Any) -> Array:
        """Compute each class's fitted value.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
            With two classes, `(n_samples,)`: the second's value less the first's.
        """
        return self._apply(self._decisions, X)

    def _decisions(self, backend: Backend, X: Array) -> Array:
        scores = self._class_scores(backend, X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


class LogitClassifier(Classifier):
    """A classifier whose probabilities are the softmax of its logits."""

    def _logits(self, backend: Backend, X: Array) -> Array:
        """`(rows, classes)`, or `(rows, 1)` for the second of two classes against the first."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> Array:
        """Compute each class's logit.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
            With two classes, `(n_samples,)`: the log odds of the second.
        """
        return self._apply(self._decisions, X)

    def predict_proba(self, X: Any) -> Array:
        """Compute the probability of each of `classes_`.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        return self._apply(self._softmax, X, "probability")

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the logarithm of `predict_proba`, finite even where that rounds to zero.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        return self._apply(self._softmax, X, "log")

    def _decisions(self, backend: Backend, X: Array) -> Array:
        logits = self._logits(backend, X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def _softmax(self, backend: Backend, X: Array, form: str) -> Array:
        scores = self._class_scores(backend, X)
        out = scores if on_host(scores) else None  # on the host, the result can take their place
        row_bytes = 32 * scores.shape[1]
        return backend_of(scores).map_blocks(softmax, form, [scores], row_bytes=row_bytes, out=out)

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        logits = self._logits(backend, X)
        if logits.shape[1] > 1:
            return logits
        xp = namespace_of(logits)
        return xp.concat((xp.zeros_like(logits), logits), axis=1)


def _best(backend: Backend, _: None, scores: Array) -> Array:
    return backend.xp.argmax(scores, axis=1)


def _fits_any_device(classes: np.ndarray) -> bool:
    kind = classes.dtype.kind
    return kind == "b" or (kind in "uif" and bool((classes.astype(f"{kind}4") == classes).all()))
