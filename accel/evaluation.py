"""Measures of a classifier. Arrays may be on any backend; results are on the host."""

from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.backends import to_numpy
from accel.core import options
from accel.core.labels import checked_labels, distinct, label_array, places, require_one_kind

__all__ = [
    "Subsampling",
    "Summary",
    "accuracy",
    "accuracy_interval",
    "certainty",
    "confusion_matrix",
    "information_gain",
    "subsample",
    "subsample_means",
    "true_class_probability",
]

_Z_95 = 1.959963984540054
MAX_CLASSES = 20_000  # the confusion matrix then takes 3.2 GB
MAX_DRAWS = 10_000_000
_GROUPS = 8
_POOL = 4000  # the shuffles of a group hold this many of its shares of a draw, end to end


class Summary(NamedTuple):
    """The distribution of a measure over many draws, a named tuple.

    Attributes
    ----------
    mean, minimum, lower_quartile, median, upper_quartile, maximum : float
    """

    mean: float
    minimum: float
    lower_quartile: float
    median: float
    upper_quartile: float
    maximum: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Summary":
        return cls(float(values.mean()), *np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist())


class Subsampling(NamedTuple):
    """The result of `subsample`, a named tuple.

    Attributes
    ----------
    accuracy : `Summary`
    certainty : `Summary` or None
        None without probabilities.
    draws, size : int
    """

    accuracy: Summary
    certainty: Summary | None
    draws: int
    size: int


def confusion_matrix(y_true: Any, y_pred: Any, labels: Any = None) -> np.ndarray:
    """Count the samples of each true and predicted class.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,)
        Labels, as numbers or text, of at most 20,000 classes.
    labels : array of shape (n_classes,), default=None
        The classes in order, such as a model's `classes_`. None takes all that occur, sorted.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Rows are true classes, and columns predicted ones.

    Examples
    --------
    >>> from accel.evaluation import confusion_matrix
    >>> confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1])
    array([[1, 1],
           [0, 2]])
    """
    actual, predicted = _pair(y_true, y_pred)
    labels = _vector(
        "labels", np.union1d(distinct(actual), distinct(predicted)) if labels is None else labels
    )
    count = len(labels)
    if count > MAX_CLASSES:
        raise InputError(f"there are {count:,} classes; the limit is {MAX_CLASSES:,}")
    cells = _places("y_true", actual, labels) * count + _places("y_pred", predicted, labels)
    return np.bincount(cells, minlength=count * count).reshape(count, count)


def accuracy(y_true: Any, y_pred: Any) -> float:
    """Compute the share of predictions that are right.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,)
        Labels, as numbers or text.

    Returns
    -------
    float

    Examples
    --------
    >>> from accel.evaluation import accuracy
    >>> accuracy([0, 0, 1, 1], [0, 1, 1, 1])
    0.75
    """
    actual, predicted = _pair(y_true, y_pred)
    return float(np.mean(actual == predicted))


def accuracy_interval(y_true: Any, y_pred: Any) -> tuple[float, float]:
    """Compute Wilson's 95% confidence interval for the accuracy on more such samples.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,)
        Labels, as numbers or text.

    Returns
    -------
    lower, upper : float

    Examples
    --------
    >>> from accel.evaluation import accuracy_interval
    >>> np.round(accuracy_interval([0, 1] * 5, [0, 1] * 5), 2).tolist()
    [0.72, 1.0]
    """
    actual, predicted = _pair(y_true, y_pred)
    count, right = len(actual), np.count_nonzero(actual == predicted)
    middle = right + _Z_95**2 / 2
    reach = _Z_95 * (right * (count - right) / count + _Z_95**2 / 4) ** 0.5
    total = count + _Z_95**2
    return max(float(middle - reach) / total, 0.0), min(float(middle + reach) / total, 1.0)


def true_class_probability(y_true: Any, probabilities: Any, labels: Any = None) -> np.ndarray:
    """Pick the probability that each row gives to its true class.

    Parameters
    ----------
    y_true : array of shape (n_samples,)
    probabilities : array of shape (n_samples, n_classes)
        As `predict_proba` returns them.
    labels : array of shape (n_classes,), default=None
        The class of each column, such as a model's `classes_`. None takes the sorted classes of
        `y_true` or, if some are absent, the numbers from 0.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> from accel.evaluation import true_class_probability
    >>> true_class_probability(["a", "b"], [[0.9, 0.1], [0.4, 0.6]])
    array([0.9, 0.6])
    """
    actual, table = _vector("y_true", y_true), np.asarray(to_numpy(probabilities), "float64")
    if table.ndim != 2 or len(table) != len(actual):
        raise InputError(f"probabilities has shape {table.shape}; need ({len(actual)}, classes)")
    if not (table.min(initial=0) >= 0 and table.max(initial=0) <= 1 + 1e-6):
        raise InputError("probabilities has a value outside 0 to 1; pass predict_proba's result")
    if labels is None:
        labels = distinct(actual)
        if len(labels) < table.shape[1] and np.isin(labels, np.arange(table.shape[1])).all():
            labels = np.arange(table.shape[1])
    labels = _vector("labels", labels)
    if len(labels) != table.shape[1]:
        raise InputError(
            f"probabilities has {table.shape[1]} columns for {len(labels)} classes; name each "
            "column's class in labels, as with labels=model.classes_"
        )
    return table[np.arange(len(actual)), _places("y_true", actual, labels)]


def certainty(y_true: Any, probabilities: Any, labels: Any = None) -> float:
    """Compute the mean probability given to the true class.

    Parameters
    ----------
    y_true, probabilities, labels
        As for `true_class_probability`.

    Returns
    -------
    float

    Examples
    --------
    >>> from accel.evaluation import certainty
    >>> certainty(["a", "b"], [[0.9, 0.1], [0.4, 0.6]])
    0.75
    """
    return float(true_class_probability(y_true, probabilities, labels).mean())


def information_gain(y_true: Any, y_pred: Any, labels: Any = None) -> np.ndarray:
    """Compute Kononenko's gain for each of K classes: `log_K P(c | predicted c) - log_K P(c)`.

    With classes of equal size, 1 is perfect and 0 is chance. A class that is predicted n times and
    never rightly gets `-log_K(n + 1)`, so one that is never predicted gets 0.

    Parameters
    ----------
    y_true, y_pred, labels
        As for `confusion_matrix`.

    Returns
    -------
    ndarray of shape (n_classes,)

    Examples
    --------
    >>> from accel.evaluation import information_gain
    >>> information_gain([0, 0, 1, 1], [0, 1, 1, 1]).round(2)
    array([1.  , 0.42])
    """
    counts = confusion_matrix(y_true, y_pred, labels)
    hits, predicted, actual = counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1)
    lift = hits / np.maximum(predicted, 1) / (np.maximum(actual, 1) / counts.sum())
    # With no hit, one imagined prediction that is right at the rate of chance keeps it finite.
    lift = np.where(hits > 0, lift, 1 / (predicted + 1))
    return np.log(lift) / np.log(max(len(counts), 2))


def subsample(
    y_true: Any,
    y_pred: Any,
    probabilities: Any = None,
    labels: Any = None,
    *,
    draws: int = 100_000,
    size: int = 1000,
    random_state: Any = None,
) -> Subsampling:
    """Measure how accuracy and certainty vary over random test sets.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_samples,)
    probabilities : array of shape (n_samples, n_classes), default=None
        Needed for certainty.
    labels
        As for `true_class_probability`.
    draws, size, random_state
        As for `subsample_means`.

    Returns
    -------
    `Subsampling`

    Examples
    --------
    >>> from accel.evaluation import subsample
    >>> actual, predicted = np.zeros(100, int), np.repeat([0, 1], [90, 10])
    >>> subsample(actual, predicted, draws=1000, size=20, random_state=0).accuracy.median
    0.9
    """
    actual, predicted = _pair(y_true, y_pred)
    scores = [actual == predicted]
    if probabilities is not None:
        scores.append(true_class_probability(actual, probabilities, labels))
    means = subsample_means(scores, draws=draws, size=size, random_state=random_state)
    sure = None if probabilities is None else Summary.of(means[1])
    return Subsampling(Summary.of(means[0]), sure, draws, size)


def subsample_means(
    scores: Any, *, draws: int = 100_000, size: int = 1000, random_state: Any = None
) -> np.ndarray:
    """Average scores over random sets of rows, each drawn without replacement.

    Parameters
    ----------
    scores : array of shape (n_measures, n_samples)
    draws : int, default=100_000
        The number of sets, at most 10,000,000.
    size : int, default=1000
        The rows in each. All measures use the same sets.
    random_state : int or numpy.random.Generator, default=None

    Returns
    -------
    ndarray of shape (n_measures, draws)

    Notes
    -----
    Each set is uniformly random, but the sets are not wholly independent. The rows are dealt into
    groups; a draw settles how many come from each, and takes that many neighbours from a random
    place in one of the group's many shuffles. Running sums make its cost independent of `size`.

    Examples
    --------
    >>> from accel.evaluation import subsample_means
    >>> subsample_means([np.arange(100)], draws=500, size=10, random_state=0).shape
    (1, 500)
    """
    scores = np.asarray(to_numpy(scores), "float64")
    if scores.ndim != 2 or not np.isfinite(scores).all():
        raise InputError(f"scores has shape {scores.shape}; need (measures, rows), all finite")
    count, draws, size = (
        scores.shape[1],
        options.integer("draws", draws),
        options.integer("size", size),
    )
    if size > count:
        raise InputError(f"size is {size:,}, but there are only {count:,} rows to draw from")
    if draws > MAX_DRAWS:
        raise InputError(f"draws is {draws:,}; the limit is {MAX_DRAWS:,}")
    rng = options.generator(random_state)
    groups = np.array_split(rng.permutation(count), min(_GROUPS, count))
    shares = rng.multivariate_hypergeometric([len(group) for group in groups], size, draws)
    shuffles = -(-min(_POOL, draws) * size // count)
    totals = np.zeros((len(scores), draws))
    for group, share in zip(groups, shares.T, strict=True):
        totals += _run_sums(scores[:, group], share, shuffles, rng)
    return np.clip(totals / size, scores.min(axis=1)[:, None], scores.max(axis=1)[:, None])


def _run_sums(
    scores: np.ndarray, lengths: np.ndarray, shuffles: int, rng: np.random.Generator
) -> np.ndarray:
    """Sums over runs of the given lengths, each at a random place on a ring of shuffled rows."""
    count = scores.shape[1]
    order = rng.permuted(np.broadcast_to(np.arange(count), (shuffles, count)), axis=1).ravel()
    ring, start = np.divmod(rng.integers(order.size, size=len(lengths)), count)
    laps, end = np.divmod(start + lengths, count)
    start, end = start + ring * count, end + ring * count
    sums, running = np.empty((len(scores), len(lengths))), np.zeros(order.size + 1)
    for values, out in zip(scores, sums, strict=True):
        np.cumsum(values[order], out=running[1:])
        out[:] = running[end] - running[start] + laps * values.sum()
    return sums


def _vector(name: str, labels: Any) -> np.ndarray:
    labels = label_array(labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or not len(labels):
        raise InputError(f"{name} has shape {labels.shape}; need one or more labels in a vector")
    try:
        return checked_labels(labels, len(labels))
    except ValueError as error:
        raise InputError(f"{name} must hold classes: {error}") from error


def _pair(y_true: Any, y_pred: Any) -> tuple[np.ndarray, np.ndarray]:
    actual, predicted = _vector("y_true", y_true), _vector("y_pred", y_pred)
    if len(actual) != len(predicted):
        raise InputError(f"y_true has {len(actual)} labels but y_pred has {len(predicted)}")
    require_one_kind(y_true=actual, y_pred=predicted)
    return actual, predicted


def _places(name: str, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each value's place in `labels`, which need not be sorted."""
    ordered, order = np.unique(labels, return_index=True)
    if len(ordered) < len(labels):
        raise InputError("labels names a class twice; need each class once")
    return order.astype("int32").take(places(name, values, ordered, "labels"))
