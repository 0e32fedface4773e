"""`PCA`: the eigenvectors of the shared statistics' Gram matrix."""

import numbers
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, computing
from accel.backends.cores import within_core_limit
from accel.core import validation
from accel.core.rows import Rows, training_rows
from accel.core.state import Saved, State
from accel.estimator.base import Estimator
from accel.models.linear.solution import Solution
from accel.models.linear.wide import CentredRows
from accel.numerics.polynomials import MOST_TERMS, Basis, Terms
from accel.numerics.regression import EPS, Statistics, gather

_MANY_INPUTS = 256  # from here, the space of the rows, or finding only some axes, saves real time
_FLOAT32_INPUTS = 24  # and from here, products in float32
# The smallest variance, as a share of the largest, that each route gives to about six digits.
_FLOAT32_REACH = 1e-3
_FLOAT64_REACH = 1e-10


class _Axes(NamedTuple):
    """Principal axes through `centre + offset`, which are kept apart for the sake of its digits."""

    centre: np.ndarray
    offset: np.ndarray
    squares: np.ndarray  # the sum of squares along every axis, falling
    components: np.ndarray  # (kept, inputs)
    noise: Any  # the sum of squares that rounding alone may leave along a component
    samples: int
    weight: float
    stats: Statistics | None


class PCA(Estimator):
    """Principal component analysis, with scikit-learn's attributes and signs.

    Options:
        n_components: how many to keep; or a share of the variance, between 0 and 1; None keeps all.
        whiten: scale each component's scores to a variance of one.

    After `fit`: `components_`, `mean_`, `explained_variance_`, `explained_variance_ratio_`,
    `singular_values_`, `noise_variance_`, `n_components_` and `n_samples_`.
    """

    components_: Annotated[Array, Saved("targets inputs")]
    mean_: Annotated[Array, Saved("inputs")]
    explained_variance_: Annotated[Array, Saved("targets")]
    explained_variance_ratio_: Annotated[Array, Saved("targets")]
    singular_values_: Annotated[Array, Saved("targets")]
    noise_variance_: float
    n_components_: int
    n_samples_: int
    _forward: Solution
    _stretch: np.ndarray  # `_forward.weights * _stretch` leads back
    _mean: np.ndarray
    _statistics: Statistics | None

    def __init__(self, n_components: int | float | None = None, *, whiten: bool = False) -> None:
        self.n_components = n_components
        self.whiten = whiten

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the principal axes of `X`, of shape `(samples, features)`.

        `y` is ignored. A weight counts as that many rows.
        """
        with training_rows(X, None, sample_weight, None) as rows, rows.host_algebra(rows.width):
            many = rows.in_memory and rows.width >= _MANY_INPUTS
            most = min(rows.count(), rows.width) if rows.in_memory else rows.width
            self._check_options(most, "the fewer of X's samples and features")
            if many and most < rows.width and most <= MOST_TERMS:
                return self._keep(rows, self._of_wide(rows))
            narrow = rows.in_memory and rows.dtype == "float32" and rows.width >= _FLOAT32_INPUTS
            if narrow and self.n_components is not None:
                axes = self._of_statistics(rows.backend, _gather(rows, "float32"))
                if _within(axes.squares, len(axes.components), _FLOAT32_REACH):
                    return self._keep(rows, axes)
            return self._keep(rows, self._of_statistics(rows.backend, _gather(rows)))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows: the result is that of one `fit` on all the rows so far."""
        with training_rows(X, None, sample_weight, None) as rows:
            self._check_options(rows.width, "X's features")
            if not self.__sklearn_is_fitted__():
                return self._keep(rows, self._of_statistics(rows.backend, _gather(rows)))
            self._check_columns(rows.width, rows.names)
            if self._statistics is None:
                raise InputError(
                    "this model kept no statistics to add rows to, for it was fitted on more "
                    "features than samples or saved with resumable=False; start a "
                    "new model with partial_fit"
                )
            rows.names = self._column_labels()
            return self._keep(
                rows, self._of_statistics(rows.backend, self._statistics.merged(_gather(rows)))
            )

    def transform(self, X: Any) -> Array:
        """Each row's score on each component: float32 for float32 inputs, else float64."""
        with computing(X=X) as backend:
            X = self._query(backend, X)
            return self._forward.predict(backend, X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, then `transform`."""
        return self.fit(X, None, sample_weight).transform(X)

    def inverse_transform(self, X: Any) -> Array:
        """The points, in the original features, that have the scores `X`."""
        self._require_fit()
        with computing(X=X) as backend:
            X = validation.matrix(backend, X, min_rows=0)
            if X.shape[1] != self.n_components_:
                raise InputError(
                    f"X has {X.shape[1]} columns; need one for each of the "
                    f"{self.n_components_} components"
                )
            origin = Basis(Terms(X.shape[1]), np.zeros(X.shape[1]), None)
            weights = (self._forward.weights * self._stretch).T
            return Solution.of(origin, weights, self._mean, np.full(1, np.inf)).predict(backend, X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns: pca0, pca1 and so on."""
        self._require_fit()
        return np.array([f"pca{k}" for k in range(self.n_components_)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags

    def _state(self) -> dict[str, Any]:
        projection = self._forward.to_state()
        return {"projection": projection, "stretch": self._stretch, "origin": self._mean}

    def _resume_state(self) -> dict[str, Any] | None:
        return None if self._statistics is None else self._statistics.to_state()

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        state.size("targets", state.value("n_components", int))
        state.size("terms", state.sizes["inputs"])
        return {
            "_forward": Solution.from_state(state.section("projection")),
            "_stretch": state.array("stretch", "targets"),
            "_mean": state.array("origin", "inputs"),
            "_statistics": resume and Statistics.from_state(resume, outputs="0"),
        }

    def _check_options(self, most: int, meaning: str) -> None:
        validation.choice("whiten", self.whiten, False, True)
        wanted = self.n_components
        whole = isinstance(wanted, numbers.Integral) and 1 <= int(wanted) <= most
        share = isinstance(wanted, numbers.Real) and 0 < float(wanted) < 1
        if not (wanted is None or whole or share):
            raise InputError(
                f"n_components is {wanted!r}; need None, a share between 0 and 1, or a whole "
                f"number from 1 to {most} ({meaning})"
            )

    def _kept(self, squares: np.ndarray, count: int) -> int:
        wanted, most = self.n_components, min(count, len(squares))
        if wanted is None:
            return most
        if wanted >= 1:
            return int(wanted)
        return min(int((np.cumsum(squares) <= wanted * squares.sum()).sum()) + 1, most)

    def _of_statistics(self, backend: Backend, stats: Statistics) -> _Axes:
        unit = stats.basis.unit
        gram = stats.gram if stats.basis.scale is None else stats.gram * unit * unit[:, None]
        if not np.isfinite(gram.trace()):
            raise InputError("X is so large that its squares overflow; divide it by a constant")
        wanted = self.n_components or len(gram)
        few = 1 <= wanted <= min(len(gram), stats.count) / 16
        if few and len(gram) >= _MANY_INPUTS and not backend.is_gpu:
            squares, vectors = _leading(gram, int(wanted), stats.count)
        else:
            squares, vectors = _falling(backend, gram)
        kept, spread = self._kept(squares, stats.count), gram.diagonal()
        graded = ((spread > 0) & (spread < _FLOAT64_REACH * squares[0])).any()
        noise = len(gram) * EPS * squares[0]
        if graded and not _within(squares, kept, _FLOAT64_REACH):
            squares, vectors = _of_graded(backend, gram)
            noise = len(gram) * EPS * (vectors[:kept] ** 2 @ spread + noise)
        centre, offset = stats.basis.centre, stats.mean * unit
        return _Axes(
            centre, offset, squares, vectors[:kept], noise, stats.count, stats.weight, stats
        )

    def _of_wide(self, rows: Rows) -> _Axes:
        """With fewer rows than columns, the rows' inner products are the smaller matrix."""
        data = CentredRows(rows)
        Z = data.Z
        squares, vectors = _falling(rows.backend, data.inner_products(Z))
        kept = self._kept(squares, len(Z))
        filled = min(kept, len(Z) - 1)  # centring leaves the last axis empty
        if filled and _within(squares, filled, 1e-7):
            components = (vectors[:filled] / np.sqrt(squares[:filled, None])) @ Z
            squares[-1] = 0
            if filled < kept:
                components = np.vstack([components, _at_right_angles(components)])
        else:
            vectors, singular, _ = np.linalg.svd(Z.T, full_matrices=False)
            squares, components = singular**2, vectors.T[:kept]
        noise = (rows.width * EPS) ** 2 * squares[0]
        return _Axes(data.centre, data.mean, squares, components, noise, len(Z), data.weight, None)

    def _keep(self, rows: Rows, axes: _Axes) -> Self:
        # N - 1. Where weights are below one on average, a row counts as that average.
        kept, freedom = len(axes.components), axes.weight - min(axes.weight / axes.samples, 1) or 1
        largest = np.abs(axes.components).argmax(axis=1)
        components = axes.components * np.sign(axes.components[np.arange(kept), largest, None])
        variances = axes.squares / freedom
        variance, others = variances[:kept], variances[kept : axes.samples]
        deviation, stretch, weights = np.sqrt(variance), np.ones(kept), components.T
        if self.whiten:  # which must not blow up the rounding noise along an empty axis
            stretch = np.where(variance > axes.noise / freedom, variance, 1)
            weights, deviation = weights / np.sqrt(stretch), deviation / np.sqrt(stretch)
        basis = Basis(Terms(rows.width), axes.centre, None)
        public = {
            "components_": components,
            "mean_": axes.centre + axes.offset,
            "explained_variance_": variance,
            "explained_variance_ratio_": variance / (variances.sum() or 1),
            "singular_values_": np.sqrt(axes.squares[:kept]),
        }
        self._set_fitted(
            rows.width,
            rows.names,
            **{name: rows.backend.export(value.copy()) for name, value in public.items()},
            noise_variance_=float(others.mean()) if len(others) else 0.0,
            n_components_=kept,
            n_samples_=axes.samples,
            _forward=Solution.of(basis, weights, -axes.offset @ weights, deviation),
            _mean=public["mean_"],
            _stretch=stretch,
            _statistics=axes.stats,
        )
        return self


def _gather(rows: Rows, dtype: str = "float64") -> Statistics:
    if rows.width > MOST_TERMS:
        raise InputError(
            f"X has {rows.width:,} features; the limit is {MOST_TERMS:,}, unless one call of fit "
            "gets no more samples than that"
        )
    return gather(rows, Terms(rows.width), dtype=dtype)


def _falling(backend: Backend, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the largest down, and eigenvectors as rows."""
    values, vectors = backend.eigh(gram)
    return np.maximum(values[::-1], 0), vectors.T[::-1]


def _leading(gram: np.ndarray, kept: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`_falling` for the first few axes alone. The others share the remaining squares equally."""
    from scipy.linalg import eigh

    size, others = len(gram), min(len(gram), count) - kept
    with within_core_limit():  # again, since SciPy's BLAS may have loaded only now
        values, vectors = eigh(gram, subset_by_index=(size - kept, size - 1), check_finite=False)
    rest = np.full(others, (gram.trace() - values.sum()) / others)
    return np.maximum(np.concatenate((values[::-1], rest)), 0), vectors.T[::-1]


def _within(squares: np.ndarray, kept: int, reach: float) -> bool:
    return bool(squares[kept - 1] > reach * squares[0])


def _of_graded(backend: Backend, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`_falling` for columns of very different size, whose small axes it would round away.

    The correlations give a square root of the matrix, which spans half as many digits.
    """
    length = np.sqrt(np.maximum(gram.diagonal(), 0))
    unit, order = np.where(length > 0, length, 1), np.argsort(-length)
    values, vectors = _falling(backend, gram / unit / unit[:, None])
    _, singular, axes = np.linalg.svd((np.sqrt(values)[:, None] * vectors * length)[:, order])
    return singular**2, axes[:, np.argsort(order)]


def _at_right_angles(components: np.ndarray) -> np.ndarray:
    """A unit vector that is orthogonal to these, which are fewer than their length."""
    least = np.vecdot(components.T, components.T).argmin()
    vector = -components[:, least] @ components
    vector[least] += 1
    return vector / np.linalg.norm(vector)
