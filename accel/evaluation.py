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
    "certainty",
    "confusion_matrix",
    "information_gain",
    "subsample",
    "subsample_means",
    "true_class_probability",
]

MAX_CLASSES = 20_000  # the confusion matrix then takes 3.2 GB
MAX_DRAWS = 10_000_000
_GROUPS = 8
_POOL = 4000  # the shuffles of a group hold this many of its shares of a draw, end to end


class Summary(NamedTuple):
    """The mean, the extremes and the quartiles of a measure over many draws."""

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
    """Accuracy and certainty over `draws` sets of `size` rows. Certainty needs probabilities."""

    accuracy: Summary
    certainty: Summary | None
    draws: int
    size: int


def confusion_matrix(y_true: Any, y_pred: Any, labels: Any = None) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one.

    `labels` lists the classes in order; by default they are all that occur, sorted.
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
    """The share of predictions that are right."""
    actual, predicted = _pair(y_true, y_pred)
    return float(np.mean(actual == predicted))


def true_class_probability(y_true: Any, probabilities: Any, labels: Any = None) -> np.ndarray:
    """The probability that each row gives to its true class.

    `labels` names the columns, as a model's `classes_` does. By default they are the sorted classes
    of `y_true` or, if some of those are absent, the numbers from 0.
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
    """The mean probability given to the true class. See `true_class_probability`."""
    return float(true_class_probability(y_true, probabilities, labels).mean())


def information_gain(y_true: Any, y_pred: Any, labels: Any = None) -> np.ndarray:
    """Kononenko's gain for each of K classes: `log_K P(c | predicted c) - log_K P(c)`.

    With classes of equal size, 1 is perfect and 0 is chance. A class that is predicted n times and
    never rightly gets `-log_K(n + 1)`, so one that is never predicted gets 0.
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
    """How accuracy and certainty vary over random test sets, each drawn without replacement."""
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
    """For scores `(measures, rows)`, each measure's mean over each draw: `(measures, draws)`.

    Every draw is a uniformly random set of `size` different rows, the same for all measures. The
    rows are dealt into groups; a draw settles how many come from each, and takes that many
    neighbours from a random place in one of the group's many shuffles. Running sums then make its
    cost independent of `size`.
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
