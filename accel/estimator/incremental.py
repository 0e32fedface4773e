"""`partial_fit`, for a model that is solved from statistics which can be merged."""

from typing import Any, Self

from accel._errors import InputError
from accel.core.rows import Rows
from accel.estimator.base import Estimator


class Incremental(Estimator):
    """A model fills in `_gather` and `_solve`. Its statistics have a method `merged(other)`.

    To go on after loading, they also have `to_state()`, and `_restore` reads that back.
    """

    _statistics: Any = None  # None where a fit took a route that leaves none

    def _gather(self, rows: Rows, earlier: Any) -> Any:
        """The statistics of `rows`, in a form that can be merged into `earlier`, if not None."""
        raise NotImplementedError

    def _solve(self, rows: Rows, statistics: Any) -> dict[str, Any]:
        """The fitted attributes, from the statistics alone."""
        raise NotImplementedError

    def _fit(self, rows: Rows) -> dict[str, Any]:
        statistics = self._gather(rows, None)
        return self._solve(rows, statistics) | {"_statistics": statistics}

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one `fit` on all the rows so far.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        self
        """
        return self._resume(X, y, sample_weight)

    def _resume(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        resuming = self.__sklearn_is_fitted__()
        if resuming and self._statistics is None:
            raise InputError(
                "this model kept no statistics to add rows to, as after a fit in mini-batches, to "
                "more inputs than rows, or of a few components of thousands of inputs; in a "
                "callback; or once saved with resumable=False; start a new model with partial_fit"
            )
        return self._train(Incremental._add, X, y, sample_weight, classes, resuming, in_parts=True)

    def _add(self, rows: Rows) -> dict[str, Any]:
        earlier = self._statistics if self.__sklearn_is_fitted__() else None
        statistics = self._gather(rows, earlier)
        if earlier is not None:
            statistics = earlier.merged(statistics)
        return self._solve(rows, statistics) | {"_statistics": statistics}

    def _resume_state(self) -> dict[str, Any] | None:
        return self._statistics.to_state() if hasattr(self._statistics, "to_state") else None
