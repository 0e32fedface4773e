"""`NaiveBayes`: options, fitted attributes and probabilities."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, on_host, to_numpy
from accel.core import options
from accel.core.encoding import FLAGS
from accel.core.frames import column_labels
from accel.core.rows import ArrayRows, Rows
from accel.core.state import Saved, State
from accel.estimator.base import map_rows
from accel.estimator.classifier import IncrementalClassifier
from accel.models.naive_bayes import columns as kinds
from accel.models.naive_bayes import counts
from accel.models.naive_bayes.counts import CountedColumn
from accel.models.naive_bayes.gaussian import (
    ClassMoments,
    Gaussians,
    Likelihood,
    gather_moments,
    gaussians_of,
    log_likelihood,
)
from accel.numerics.softmax import softmax

_EDGE_SAMPLE = 4096  # rows from which the edges of bins are taken


class _Tallies(NamedTuple):
    moments: ClassMoments
    counted: list[CountedColumn]

    def merged(self, other: "_Tallies") -> "_Tallies":
        counted = [a.merged(b) for a, b in zip(self.counted, other.counted, strict=True)]
        return _Tallies(self.moments.merged(other.moments), counted)

    def to_state(self) -> dict[str, Any]:
        return self.moments.to_state()  # predictions need the counts, so those are saved already


class NaiveBayes(IncrementalClassifier):
    """Naive Bayes over Gaussian, discrete and binned columns together.

    Columns that are neither discrete nor binned are Gaussian. NaN, None and a category that
    training never met are missing: the row is judged without that column.

    Parameters
    ----------
    discrete : sequence, default=None
        The columns that are categories, as indices, names or a boolean mask. A frame's text,
        boolean and categorical columns always are.
    bins : int, sequence or dict, default=None
        `{column: bins}`, or one value for every column that is not discrete. A number makes at most
        that many bins of about equal counts. A sequence gives the edges, the outer two included. A
        value on an inner edge goes to the bin above, and one outside to the nearest bin.
    prior : {"empirical", "flat"}, sequence or dict, default="empirical"
        Or a weight for each class, in sorted order or by label.
    alpha : float, default=1.0
        Additive smoothing: the count from which every category and bin starts.
    variance_floor : float, default=1e-4
        The least variance of a class, as a share of the column's variance within classes. On image
        features, 0.1 to 1 often classifies better.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_, class_prior_ : array of shape (n_classes,)
    gaussian_columns_ : ndarray of shape (n_gaussian,)
    theta_, var_ : array of shape (n_classes, n_gaussian)
        The means, and the variances after the floor.
    categories_, bin_edges_ : dict of int to ndarray
        The sorted values for each discrete or binned column, by its index.

    Notes
    -----
    A column has at most 100,000 bins, and categories and bins times classes may not exceed 2²⁷. A
    numeric category must lie within ±2⁵³; pass larger identifiers as text. A model with text
    categories takes only NumPy arrays, lists and data frames.

    Examples
    --------
    >>> from accel.models import NaiveBayes
    >>> X = [[-1.0, "red"], [0.0, "red"], [1.0, "blue"], [1.0, "blue"], [3.0, "blue"]]
    >>> model = NaiveBayes(discrete=[1]).fit(X, ["no", "no", "no", "yes", "yes"])
    >>> model.predict_proba([[1.0, "blue"], [None, "green"]]).round(2)
    array([[0.47, 0.53],
           [0.6 , 0.4 ]])
    """

    class_count_: Annotated[Array, Saved("classes")]
    class_prior_: Annotated[Array, Saved("classes")]
    gaussian_columns_: Annotated[np.ndarray, Saved(derived=True)]
    theta_: Annotated[Array, Saved(derived=True)]
    var_: Annotated[Array, Saved(derived=True)]
    categories_: Annotated[dict[int, np.ndarray], Saved(derived=True)]
    bin_edges_: Annotated[dict[int, np.ndarray], Saved(derived=True)]
    _gaussians: Gaussians
    _counted: list[CountedColumn]
    _words: kinds.Words
    _times: dict[int, str]  # the kind of each column of times
    _labelled: list[int]  # the columns that were discrete by their type
    _prior: np.ndarray
    _alpha: float

    _takes_one_class = True
    _finds_non_finite = True
    _checks: ClassVar = {"alpha": options.positive, "variance_floor": options.positive}

    def __init__(
        self,
        *,
        discrete: Any = None,
        bins: Any = None,
        prior: Any = "empirical",
        alpha: float = 1.0,
        variance_floor: float = 1e-4,
    ) -> None:
        self.discrete = discrete
        self.bins = bins
        self.prior = prior
        self.alpha = alpha
        self.variance_floor = variance_floor

    def predict_proba(self, X: Any) -> Array:
        """Compute the probability of each of `classes_`.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
            In float64; for JAX arrays with x64 off, float32.
        """
        return self._apply(self._class_scores, X, "probability")

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the logarithm of `predict_proba`, finite even where that rounds to zero.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        return self._apply(self._class_scores, X, "log")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _encoder(self, in_parts: bool) -> None:
        return None  # categories are counted, and need no indicators

    def _training_input(self, X: Any, resuming: bool) -> Any:
        """Turn text into codes, and note in `_words` what they mean."""
        if not resuming:
            self._words, self._times, self._labelled = {}, {}, []
        known, names = self._words, column_labels(X)
        table = kinds.text_table(X, always=bool(known or self._times))
        if table is None:
            return X
        columns = table.columns
        if resuming:
            self._check_columns(len(columns), names)
            kinds.require_same_times(X, table, self._times)
            names = self._column_labels()
        else:
            self._times, self._labelled = table.times, table.labelled
        discrete = self._discrete(len(columns), names)
        self._words = kinds.learn_words(columns, discrete, known)
        for column in self._words.keys() - known.keys():
            if resuming and len(self.categories_.get(column, ())):
                raise InputError(f"column {column} of X holds text, but held numbers before")
        return kinds.as_numbers(X, columns, self._words, discrete)

    def _discrete(self, width: int, names: list[Any] | None) -> list[int]:
        return sorted({*kinds.discrete_columns(self.discrete, width, names), *self._labelled})

    def _fit(self, rows: Rows) -> dict[str, Any]:
        tallies = self._gather(rows, None, piece=False)
        return self._solve(rows, tallies) | {"_statistics": tallies}

    def _gather(self, rows: Rows, earlier: _Tallies | None, piece: bool = True) -> _Tallies:
        discrete = self._discrete(rows.width, rows.names)
        bins = kinds.binned_columns(self.bins, discrete, rows.width, rows.names)
        edges = _edges(rows, bins, piece) if earlier is None else self._same_edges(discrete, bins)
        moments = gather_moments(rows, self.variance_floor)
        return _Tallies(moments, counts.gather_counts(rows, discrete, edges))

    def _same_edges(self, discrete: list[int], bins: dict[int, Any]) -> dict[int, np.ndarray]:
        edges = {c.column: c.values for c in self._counted if c.binned}
        if (
            discrete != [c.column for c in self._counted if not c.binned]
            or bins.keys() != edges.keys()
            or any(np.ndim(b) and not np.array_equal(b, edges[k]) for k, b in bins.items())
        ):
            raise InputError("discrete and bins cannot change between partial_fit calls")
        return edges

    def _solve(self, rows: Rows, statistics: _Tallies) -> dict[str, Any]:
        assert rows.classes is not None
        moments, counted = statistics
        gaussians = gaussians_of(moments, _is_gaussian(rows.width, counted), self.variance_floor)
        prior = _prior(self.prior, rows.classes, moments.class_weight)
        return _readable(gaussians, counted, self._words) | {
            "class_count_": moments.class_weight,
            "class_prior_": prior,
            "_gaussians": gaussians,
            "_counted": counted,
            "_words": self._words,
            "_times": self._times,
            "_labelled": self._labelled,
            "_prior": prior,
            "_alpha": self.alpha,
        }

    def _state(self) -> dict[str, Any]:
        return {
            "gaussians": self._gaussians._asdict(),
            "counted": [vars(column) for column in self._counted],
            "text": [{"column": k, "categories": words} for k, words in self._words.items()],
            "times": [{"column": k, "kind": kind} for k, kind in self._times.items()],
            "labelled": self._labelled,
            "class_prior": self._prior,
            "alpha": self._alpha,
        }

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        gaussians = Gaussians.from_state(state.section("gaussians"))
        counted = [CountedColumn.from_state(column) for column in state.sections("counted")]
        discrete = {c.column: c.values for c in counted if not c.binned}
        words = {}
        for text in state.sections("text"):
            column, categories = text.value("column", int), text.items("categories", str)
            codes = discrete.get(column)
            text.require(
                codes is not None and np.isin(codes, range(len(categories))).all(), "column"
            )
            words[column] = categories
        return _readable(gaussians, counted, words) | {
            "_statistics": resume and _Tallies(ClassMoments.from_state(resume), counted),
            "_gaussians": gaussians,
            "_counted": counted,
            "_words": words,
            "_times": {
                x.value("column", int): x.value("kind", str) for x in state.sections("times")
            },
            "_labelled": state.items("labelled", int),
            "_prior": state.array("class_prior", "classes"),
            "_alpha": state.value("alpha", float),
        }

    def _on_codes(self) -> tuple[Self, kinds.Words]:
        """A copy that takes each text category as its place in a list, and those lists."""
        other = copy.copy(self)
        other._words, other._times = {}, {}
        flags = [k for k in self._labelled if np.isin(self.categories_[k], [0, 1]).all()]
        return other, dict.fromkeys(flags, FLAGS) | self._words

    def _query(self, backend: Backend, X: Any) -> Array:
        if table := kinds.text_table(X, always=bool(self._words or self._times)):
            self._check_columns(len(table.columns), column_labels(X))
            kinds.require_same_times(X, table, self._times)
            X = kinds.as_numbers(X, table.columns, self._words, list(self.categories_))
        return super()._query(backend, X)

    def _class_scores(self, backend: Backend, X: Array, form: str = "behind") -> Array:
        dtype, widest, classes = backend.dtype_of(X), backend.float64, len(self.classes_)
        model = _Posterior(
            np.log(self._prior).astype(widest), Likelihood.of(self._gaussians, widest)
        )
        steps, row_bytes = 0, 16 * (X.shape[1] + classes * (len(model.gaussians.direct) + 1))
        if any(column.size for column in self._counted):
            steps, slots = counts.search_plan(self._counted, dtype, widest)
            table = counts.lookup_table(self._counted, self._alpha).astype(widest)
            model = model._replace(table=table, slots=slots)
            row_bytes += (40 + 8 * classes) * len(self._counted)

        def run(masked: bool) -> Array:
            spec = (form, masked, steps)
            return map_rows(
                backend, _posterior, spec, X, model, row_bytes=row_bytes, refuse_nan=False
            )

        if not on_host(X):  # never looked at, so that the call can be traced
            return run(dtype.kind not in "biu")
        # Allowing for NaN costs a third more, so it waits until one shows.
        for masked in (True,) if np.isnan(X[:64].sum()) else (False, True):
            scores = run(masked)
            if not np.isnan(scores.sum()):
                return scores
        raise InputError(
            f"row {np.isnan(scores.sum(axis=1)).argmax()} of X contains infinity, or a value whose "
            "square overflows; need finite numbers, with NaN for a missing one"
        )


def _is_gaussian(width: int, counted: list[CountedColumn]) -> np.ndarray:
    return ~np.isin(np.arange(width), [column.column for column in counted])


def _readable(
    gaussians: Gaussians,
    counted: list[CountedColumn],
    words: kinds.Words,
) -> dict[str, Any]:
    """The fitted attributes that describe the columns."""
    gaussian = _is_gaussian(len(gaussians.used), counted)
    categories = {c.column: c.values.copy() for c in counted if not c.binned}
    for column, text in words.items():
        categories[column] = np.sort(np.array(text, str)[categories[column].astype("intp")])
    return {
        "gaussian_columns_": np.flatnonzero(gaussian),
        "theta_": gaussians.mean[:, gaussian],
        "var_": gaussians.variance[:, gaussian],
        "categories_": categories,
        "bin_edges_": {c.column: c.values.copy() for c in counted if c.binned},
    }


class _Posterior(NamedTuple):
    log_prior: Array
    gaussians: Likelihood
    table: Array = None  # these two are for the counted columns, if there are any
    slots: counts.Slots | None = None


def _posterior(backend: Backend, spec: tuple[str, bool, int], X: Array, model: _Posterior) -> Array:
    form, masked, steps = spec
    scores = log_likelihood(backend, masked, X, model.gaussians) + model.log_prior
    if model.slots is not None:
        scores += counts.looked_up(backend, steps, X, model.table, model.slots)
    return softmax(backend, form, scores)


def _edges(rows: Rows, bins: dict[int, Any], piece: bool) -> dict[int, np.ndarray]:
    unset = [column for column, given in bins.items() if isinstance(given, int)]
    if not unset:
        return bins
    if piece or not isinstance(rows, ArrayRows):
        raise InputError(
            f"bins gives column {unset[0]} a number of bins, but they cannot be placed from data "
            "that comes in pieces; give their edges, as in bins={0: [0, 10, 20, 30]}"
        )
    sample = rows.sample(_EDGE_SAMPLE)[0]
    return bins | {k: counts.quantile_edges(sample[:, k], bins[k]) for k in unset}


def _prior(given: Any, classes: np.ndarray, class_weight: np.ndarray) -> np.ndarray:
    if isinstance(given, str):
        flat = options.choice("prior", given, "empirical", "flat") == "flat"
        weights = np.ones(len(classes)) if flat else class_weight
        return weights / weights.sum()
    listed = given
    if isinstance(given, Mapping) and set(given) == set(classes.tolist()):
        listed = [given[label] for label in classes.tolist()]
    weights = to_numpy(listed)
    if (
        weights.shape != classes.shape
        or weights.dtype.kind not in "iuf"
        or not (weights.min() >= 0 and 0 < weights.sum() < np.inf)
    ):
        raise InputError(
            f"prior is {given!r}; need 'empirical', 'flat', or a number, 0 or more, for each of "
            f"the classes {classes.tolist()}"
        )
    return weights.astype("float64") / weights.sum()
