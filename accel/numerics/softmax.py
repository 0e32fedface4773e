"""Logits to probabilities, and the cross-entropy. One logit stands for two classes."""

from typing import Any

from accel.backends import Array, Backend, computing, namespace_of, on_host
from accel.backends.numpy_backend import NUMPY
from accel.estimator.classifier import Classifier

# A class further behind than this adds nothing to any sum, and would breed slow denormal numbers.
_HOPELESS = -60.0


def logit_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def cross_entropy(backend: Backend, logits: Array, Y: Array) -> tuple[Array, Array]:
    """Each sample's loss, and its gradient in the logits: the probabilities less `Y`.

    Samples are columns, since sums across a few long rows are quick. `Y` is boolean, with a row for
    each class. Both results keep their relative precision when a sample is fitted almost exactly.
    """
    xp, dtype = backend.xp, backend.dtype_of(logits)
    if logits.shape[0] == 1:
        sign = 1 - 2 * backend.astype(Y[1:, :], dtype)
        against = logits * sign
        small = xp.exp(xp.maximum(-xp.abs(against), _HOPELESS))
        losses = xp.maximum(against, 0.0) + xp.log1p(small)
        return losses[0, :], xp.where(against > 0, 1.0, small) * sign / (1 + small)
    hot = backend.packed(Y, dtype)
    behind = logits - xp.max(logits, axis=0)
    odds = xp.exp(xp.maximum(behind, _HOPELESS))
    own = odds * hot
    odds -= own
    own, others = xp.sum(own, axis=0), xp.sum(odds, axis=0)
    losses = xp.log1p(others + (own - 1)) - xp.sum(behind * hot, axis=0)
    odds -= hot * others
    odds /= own + others
    return losses, odds


def softmax(backend: Backend, form: str, logits: Array) -> Array:
    """For `(rows, classes)`: each "probability", its "log", or only how far "behind" the best."""
    xp = backend.xp
    behind = backend.packed(logits.T, backend.dtype_of(logits))  # sums across long rows are quick
    behind = behind - xp.max(behind, axis=0)  # which also turns an infinite row into NaN
    if form == "behind":
        return behind.T
    odds = xp.exp(behind)
    total = xp.sum(odds, axis=0)
    return (behind - xp.log(total) if form == "log" else odds / total).T


class LogitClassifier(Classifier):
    """A classifier whose probabilities are the softmax of its logits."""

    def _logits(self, backend: Backend, X: Any) -> Array:
        """`(rows, classes)`, or `(rows, 1)` for the second of two classes against the first."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> Array:
        """Each class's logit; with two classes, the log odds of the second."""
        with computing(X=X) as backend:
            logits = self._logits(backend, X)
            return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, for each row."""
        return self._softmax(X, "probability")

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, finite even where that rounds to zero."""
        return self._softmax(X, "log")

    def _softmax(self, X: Any, form: str) -> Array:
        with computing(X=X) as backend:
            scores = self._class_scores(backend, X)
            # On the host this is too light to be worth a journey, and can take the scores' place.
            backend, out = (NUMPY, scores) if on_host(scores) else (backend, None)
            rows = backend.block_rows(32 * scores.shape[1])
            return backend.map_blocks(softmax, form, [scores], rows=rows, out=out)

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        logits = self._logits(backend, X)
        xp = namespace_of(logits)
        return (
            xp.concat((xp.zeros_like(logits), logits), axis=1) if logits.shape[1] == 1 else logits
        )
