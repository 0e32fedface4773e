"""`PCA`: options, choice of route, fitted attributes."""

import numbers
from typing import Annotated, Any, ClassVar

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, linalg
from accel.core import options, validation
from accel.core.rows import ArrayRows, Rows
from accel.core.state import Saved, State
from accel.estimator.incremental import Incremental
from accel.estimator.transformer import Transformer
from accel.models.linear.solution import Solution
from accel.models.pca.axes import FLOAT32_RANGE, Axes, by_iteration, of_statistics, of_wide, within
from accel.numerics.basis import Basis
from accel.numerics.krylov import block_size
from accel.numerics.polynomials import MAX_TERMS, Terms
from accel.numerics.regression import Statistics, gather
from accel.numerics.scaling import Scaling

# Speed thresholds, in inputs.
_WIDE_INPUTS = 256  # from here, the space of the rows saves real time
_ITERATION_BLOCKS = (
    128  # of vectors, in both the rows and the inputs: from here, passes are quicker
)
_FLOAT32_INPUTS = 24  # and from here, products in float32


class PCA(Transformer, Incremental):
    """Principal component analysis, with scikit-learn's attributes and signs.

    It is deterministic. The fitted arrays are float64; `transform` and `inverse_transform` return
    float32 for float32 input.

    Parameters
    ----------
    n_components : int or float, default=None
        How many to keep; or, between 0 and 1, a share of the variance to exceed. None keeps the
        fewer of samples and features.
    whiten : bool, default=False
        Scale each component's scores to a variance of one. A component that holds only rounding
        noise is left unscaled.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The largest entry of each is positive.
    mean_ : array of shape (n_features,)
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        Variances are over N - 1.
    singular_values_ : array of shape (n_components,)
    noise_variance_ : float
        The mean variance of the components that were left out.
    n_components_, n_samples_ : int

    Notes
    -----
    The fewer of samples and features may not exceed 16,384; for data in pieces, the features may
    not.

    Examples
    --------
    >>> from accel.models import PCA
    >>> pca = PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_
    array([[0.6, 0.8]])
    >>> pca.transform([[6, 8]])
    array([[5.]])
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

    _finds_non_finite = True
    _checks: ClassVar = {"whiten": options.boolean}

    def __init__(self, n_components: int | float | None = None, *, whiten: bool = False) -> None:
        self.n_components = n_components
        self.whiten = whiten

    def inverse_transform(self, X: Any) -> Array:
        """Map scores back to the original features.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)

        Returns
        -------
        array of shape (n_samples, n_features)
        """
        return self._apply(self._restored, X, check=False)

    def _fit(self, rows: Rows) -> dict[str, Any]:
        in_memory = isinstance(rows, ArrayRows)
        available = min(rows.count(), rows.width) if in_memory else rows.width
        self._check_components(available, "the fewer of X's samples and features")
        if isinstance(rows, ArrayRows) and isinstance(self.n_components, numbers.Integral):
            count = int(self.n_components)
            if available >= _ITERATION_BLOCKS * block_size(count):
                with linalg.light_host_algebra():
                    if axes := by_iteration(rows, count):
                        return self._attributes(axes, None)
        with rows.host_algebra(rows.width):
            if rows.width >= _WIDE_INPUTS and available < rows.width and available <= MAX_TERMS:
                return self._attributes(of_wide(rows, self.n_components), None)
            narrow = in_memory and rows.dtype == "float32" and rows.width >= _FLOAT32_INPUTS
            if narrow and self.n_components is not None:
                stats = self._gather(rows, None, "float32")
                axes = of_statistics(rows.backend, stats, self.n_components)
                if within(axes.squares, len(axes.components), FLOAT32_RANGE):
                    return self._attributes(axes, stats)
            return self._solve(rows, self._gather(rows, None))

    def _gather(self, rows: Rows, earlier: Statistics | None, dtype: str = "float64") -> Statistics:
        self._check_components(rows.width, "X's features")
        if rows.width > MAX_TERMS:
            raise InputError(
                f"X has {rows.width:,} features; the limit is {MAX_TERMS:,}, unless one call of "
                "fit gets no more samples than that"
            )
        return gather(rows, Terms(rows.width), dtype=dtype)

    def _solve(self, rows: Rows, statistics: Statistics) -> dict[str, Any]:
        return self._attributes(
            of_statistics(rows.backend, statistics, self.n_components), statistics
        )

    def _transform(self, backend: Backend, X: Array) -> Array:
        return self._forward.predict(backend, X)

    def _restored(self, backend: Backend, scores: Any) -> Array:
        scores = validation.matrix(backend, scores, min_rows=0)
        if scores.shape[1] != self.n_components_:
            raise InputError(
                f"X has {scores.shape[1]} columns; need one for each of the "
                f"{self.n_components_} components"
            )
        basis, weights = (
            Basis.raw(Terms(self.n_components_)),
            (self._forward.weights * self._stretch).T,
        )
        return Solution.of(basis, weights, self._mean, np.full(1, np.inf)).predict(backend, scores)

    def _output_names(self) -> list[str]:
        return [f"pca{k}" for k in range(self.n_components_)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _state(self) -> dict[str, Any]:
        projection = self._forward.to_state()
        return {"projection": projection, "stretch": self._stretch, "origin": self._mean}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        state.size("targets", state.value("n_components", int))
        state.size("terms", state.sizes["inputs"])
        return {
            "_forward": Solution.from_state(state.section("projection")),
            "_stretch": state.array("stretch", "targets"),
            "_mean": state.array("origin", "inputs"),
            "_statistics": resume and Statistics.from_state(resume, outputs="0"),
        }

    def _check_components(self, limit: int, meaning: str) -> None:
        wanted = self.n_components
        count = isinstance(wanted, numbers.Integral) and 1 <= int(wanted) <= limit
        share = isinstance(wanted, numbers.Real) and 0 < float(wanted) < 1
        if not (wanted is None or count or share):
            raise InputError(
                f"n_components is {wanted!r}; need None, a share between 0 and 1, or a whole "
                f"number from 1 to {limit} ({meaning})"
            )

    def _attributes(self, axes: Axes, statistics: Statistics | None) -> dict[str, Any]:
        # N - 1. Where weights are below one on average, a row counts as that average.
        dof = axes.weight - min(axes.weight / axes.samples, 1) or 1
        kept, largest = len(axes.components), np.abs(axes.components).argmax(axis=1)
        components = axes.components * np.sign(axes.components[np.arange(kept), largest, None])
        variances = axes.squares / dof
        variance, others = variances[:kept], variances[kept : axes.samples]
        deviation, stretch, weights = np.sqrt(variance), np.ones(kept), components.T
        if self.whiten:  # which must not blow up the rounding noise along an empty axis
            stretch = np.where(variance > axes.noise / dof, variance, 1)
            weights, deviation = weights / np.sqrt(stretch), deviation / np.sqrt(stretch)
        basis, mean = (
            Basis(Terms(len(axes.centre)), Scaling(axes.centre)),
            axes.centre + axes.offset,
        )
        return {
            "components_": components,
            "mean_": mean,
            "explained_variance_": variance,
            "explained_variance_ratio_": variance / (variances.sum() or 1),
            "singular_values_": np.sqrt(axes.squares[:kept]),
            "noise_variance_": float(others.mean()) if len(others) else 0.0,
            "n_components_": kept,
            "n_samples_": axes.samples,
            "_forward": Solution.of(basis, weights, -axes.offset @ weights, deviation),
            "_mean": mean,
            "_stretch": stretch,
            "_statistics": statistics,
        }
