"""What regressors share: `predict`, and R²."""

from typing import Any

from accel.backends import Array, Backend, computing
from accel.estimator.base import Estimator
from accel.estimator.scores import mean_r_squared


class Regressor(Estimator):
    _target = "numbers"

    def _predict(self, backend: Backend, X: Array) -> Array:
        """`(rows, targets)`."""
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_targets)
            float32 for float32 inputs, unless the targets' offset is too large for that type to
            resolve their spread.
        """
        return self._apply(self._shaped_like_y, X)

    def _shaped_like_y(self, backend: Backend, X: Array) -> Array:
        predicted = self._predict(backend, X)
        return predicted[:, 0] if self._flat else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R² of the predictions, averaged over the targets.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        with computing(fitting=True, X=X):
            return mean_r_squared(self.predict(X), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
