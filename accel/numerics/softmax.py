"""Logits to probabilities, and the cross-entropy. One logit stands for two classes."""

from accel.backends import Array, Backend

# A class further behind than this adds nothing to any sum, and would breed slow denormal numbers.
_MIN_LOGIT = -60.0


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
        small = xp.exp(xp.maximum(-xp.abs(against), _MIN_LOGIT))
        losses = xp.maximum(against, 0.0) + xp.log1p(small)
        return losses[0, :], xp.where(against > 0, 1.0, small) * sign / (1 + small)
    hot = backend.astype(Y, dtype, contiguous=True)
    behind = logits - xp.max(logits, axis=0)
    odds = xp.exp(xp.maximum(behind, _MIN_LOGIT))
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
    # Sums across long rows are quick.
    behind = backend.astype(logits.T, backend.dtype_of(logits), contiguous=True)
    behind = behind - xp.max(behind, axis=0)  # which also turns an infinite row into NaN
    if form == "behind":
        return behind.T
    odds = xp.exp(behind)
    total = xp.sum(odds, axis=0)
    return (behind - xp.log(total) if form == "log" else odds / total).T
