"""`KernelRegression` and `KernelClassifier`: options, choice of route, fitted attributes."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np

from accel.backends import Array, Backend
from accel.core import options
from accel.core.rows import ArrayRows, Rows
from accel.core.state import Saved, State
from accel.estimator.base import Estimator
from accel.estimator.classifier import ScoreClassifier
from accel.estimator.regressor import Regressor
from accel.models.kernel import centres, exact
from accel.models.kernel.gaussian import Expansion
from accel.numerics.moments import ratio
from accel.numerics.optimize.driver import Result

MAX_CENTRES = 30_000
_AUTO_CENTRES = 3000  # at most
_MIN_CENTRES = 300
_CENTRES_PER_DIMENSION = 6
_SEARCH_ROWS = 1000
# If nearly all of a kernel matrix's eigenvalues are above this, float32 holds it well enough.
_WELL_CONDITIONED = 1e-3


class _KernelModel(Estimator):
    centres_: Annotated[Array, Saved(derived=True)]
    dual_coef_: Annotated[Array, Saved("targets? centres", derived=True)]
    intercept_: Annotated[Array, Saved("targets?", derived=True)]
    gamma_: Annotated[Array, Saved(derived=True)]
    alpha_: float
    n_iter_: int
    converged_: bool
    _expansion: Expansion
    _float32_results: bool  # float32 resolves the targets' variation beside their offset

    _checks: ClassVar = {
        "gamma": options.or_auto(options.positive),
        "alpha": options.or_auto(options.number),
        "n_centres": options.or_auto(partial(options.integer, limit=MAX_CENTRES)),
        "max_memory": options.number,
        "max_iter": options.integer,
        "tol": options.number,
    }

    def __init__(
        self,
        *,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        n_centres: int | str = "auto",
        max_memory: float = 1e9,
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.n_centres = n_centres
        self.max_memory = max_memory
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit(self, rows: Rows) -> dict[str, Any]:
        rows = rows.in_memory(type(self).__name__).for_many_passes()
        targets = rows.host_targets()
        offset = np.average(targets, axis=0, weights=rows.weights)
        spread = np.abs(targets - offset).max(axis=0)
        expansion, alpha, result = self._solve(rows, offset)
        result.warn()
        return self._attributes(expansion) | {
            "alpha_": alpha,
            "n_iter_": len(result.losses),
            "converged_": result.converged,
            "_float32_results": bool((np.abs(offset) <= 1e4 * spread).all()),
        }

    def _solve(self, rows: ArrayRows, offset: np.ndarray) -> tuple[Expansion, float, Result]:
        random = options.generator(self.random_state)
        usable = np.arange(rows.count()) if rows.weights is None else np.flatnonzero(rows.weights)
        gamma = None if self.gamma == "auto" else np.full(rows.width, self.gamma)
        alpha = None if self.alpha == "auto" else float(self.alpha)
        count = _AUTO_CENTRES if self.n_centres == "auto" else int(self.n_centres)
        if gamma is None or alpha is None or count < len(usable):
            some = random.choice(usable, min(len(usable), _SEARCH_ROWS), replace=False)
            sample, unit = exact.Sample.of(rows.picked(np.sort(some)), offset).for_search()
            trial = exact.search(rows.backend, sample, gamma, alpha)
            growth = len(usable) / len(some)
            # More rows resolve finer detail: Scott's rule.
            gamma = trial.gamma * growth ** (2 / (4 + rows.width)) if gamma is None else gamma
            alpha = trial.alpha
        if len(usable) <= count:
            sample = exact.Sample.of(rows.picked(usable), offset)
            weights = exact.solve(sample, gamma, alpha)
            return Expansion(sample.X, gamma, weights, offset), alpha, Result(weights, [0.0], True)

        relative = trial.eigenvalues / sample.weights.mean()
        dtype = "float32" if np.percentile(relative, 5) > _WELL_CONDITIONED else "float64"
        if self.n_centres == "auto":  # a smooth function of a few inputs needs few
            dimensions = np.count_nonzero(trial.eigenvalues * growth > 0.01 * alpha)
            dimensions *= gamma.sum() / (trial.gamma.sum() or 1)  # a narrower kernel has more
            count = int(np.clip(_CENTRES_PER_DIMENSION * dimensions, _MIN_CENTRES, count))
        rough = Expansion(sample.X, trial.gamma, trial.weights.astype(dtype), 0 * offset)
        targets = ratio(rows.host_targets() - offset, unit)
        places = centres.hard_rows(rows, rough, targets, count, random)
        points = rows.picked(places).host_inputs().astype(np.result_type(rows.dtype, "float32"))
        start = Expansion(points, gamma, np.zeros((count, rows.targets), dtype), offset)
        limits = centres.Limits(self.max_memory, self.max_iter, self.tol)
        result = centres.solve(rows, places, start, alpha, limits, random)
        return replace(start, weights=result.x.astype(dtype)), alpha, result

    def _attributes(self, expansion: Expansion) -> dict[str, Any]:
        return {
            "centres_": expansion.centres,
            "dual_coef_": expansion.weights.T,
            "intercept_": expansion.offset,
            "gamma_": expansion.gamma,
            "_expansion": expansion,
        }

    def _needs_float64(self) -> bool:
        return self._expansion.weights.dtype == "float64"

    def _fitted_values(self, backend: Backend, X: Array) -> Array:
        narrow = backend.dtype_of(X) == "float32" and self._float32_results
        return self._expansion.predict(backend, X, np.dtype("f4") if narrow else backend.float64)

    def _state(self) -> dict[str, Any]:
        return {"expansion": self._expansion.to_state(), "float32_results": self._float32_results}

    def _restore(self, state: State, resume: State | None) -> dict[str, Any]:
        if "classes" in state.sizes:
            state.size("targets", state.sizes["classes"])
        attributes = self._attributes(Expansion.from_state(state.section("expansion")))
        if state.values.get("one_target"):
            state.size("targets", 1)
            attributes |= {name: attributes[name][0] for name in ("dual_coef_", "intercept_")}
        return attributes | {"_float32_results": state.value("float32_results", bool)}


class KernelRegression(_KernelModel, Regressor):
    """Ridge regression with a Gaussian kernel: a smooth function of any shape.

    The defaults need no tuning, and the inputs no scaling. All rows must be in memory.

    Parameters
    ----------
    gamma : float or "auto", default="auto"
        A number gives the kernel `exp(-gamma * |x - centre|²)` on the inputs as they are. "auto"
        chooses one for each input, by the leave-one-out error on up to 1,000 rows.
    alpha : float or "auto", default="auto"
        The ridge penalty, as in scikit-learn's `KernelRidge`. "auto" is chosen with `gamma`.
    n_centres : int or "auto", default="auto"
        At most 30,000. With no more rows than this, all are centres and the fit is exact. "auto" is
        3,000, or fewer where the function needs fewer. More are slower and more accurate.
    max_memory : float, default=1e9
        Bytes of the kernel matrix that are kept between steps. The rest is computed again in each.
    max_iter : int, default=100
        Of conjugate gradients.
    tol : float, default=1e-3
        They stop when a step lowers the loss by less than this share.
    random_state : int, Generator or None, default=0
        For drawing the sample and the centres.

    Attributes
    ----------
    centres_ : array of shape (n_centres, n_features)
        Training rows.
    dual_coef_ : array of shape (n_centres,) or (n_targets, n_centres)
        The weight of each centre's kernel.
    intercept_ : float or array of shape (n_targets,)
        The mean of the targets, to which a prediction returns far from every centre.
    gamma_ : array of shape (n_features,)
        The kernel is `exp(-sum(gamma_ * (x - centre) ** 2))`.
    alpha_ : float
        The penalty that was used.
    n_iter_ : int
        Steps of conjugate gradients; 1 for a direct solution.
    converged_ : bool

    Examples
    --------
    >>> from accel.models import KernelRegression
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> KernelRegression().fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(3).tolist()
    [1.0]
    """

    def _predict(self, backend: Backend, X: Array) -> Array:
        return self._fitted_values(backend, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class KernelClassifier(_KernelModel, ScoreClassifier):
    """`KernelRegression` on one-hot targets; the class with the highest fitted value wins.

    Parameters
    ----------
    gamma, alpha, n_centres, max_memory, max_iter, tol, random_state
        As for `KernelRegression`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    centres_ : array of shape (n_centres, n_features)
        Training rows.
    dual_coef_ : array of shape (n_classes, n_centres)
        The weight of each centre's kernel.
    intercept_ : array of shape (n_classes,)
        The mean of the targets, to which a prediction returns far from every centre.
    gamma_ : array of shape (n_features,)
        The kernel is `exp(-sum(gamma_ * (x - centre) ** 2))`.
    alpha_ : float
        The penalty that was used.
    n_iter_ : int
        Steps of conjugate gradients; 1 for a direct solution.
    converged_ : bool

    Examples
    --------
    >>> from accel.models import KernelClassifier
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = np.where(np.hypot(*X.T) < 1, "inside", "outside")
    >>> KernelClassifier().fit(X, y).predict([[0, 0], [2, 0]]).tolist()
    ['inside', 'outside']
    """

    def _class_scores(self, backend: Backend, X: Array) -> Array:
        return self._fitted_values(backend, X)
