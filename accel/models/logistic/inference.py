"""The standard errors of a logistic regression with no penalty, from the Hessian at its optimum."""

import math
from typing import Any, NamedTuple

import numpy as np

from accel.core.state import State
from accel.models.logistic.loss import LogisticLoss
from accel.numerics.factor import inverse_cholesky


class Inference(NamedTuple):
    stderr: np.ndarray  # (classes - 1, 1 + inputs): of each class against the first
    rows: int
    weight: float
    unknowns: int
    log_likelihood: float
    null_log_likelihood: float  # with the intercept alone, or with nothing if there is none
    intercept: bool

    @classmethod
    def at(cls, loss: LogisticLoss, position: np.ndarray) -> "Inference | None":
        whitening, (logits, size), intercept = loss.whitening, loss.shape, bool(loss.intercept)
        basis, transform, weight = whitening.basis, whitening.transform, whitening.weight
        if transform.ndim == 1:
            return None
        with loss.rows.host_algebra(len(position)):
            point = loss.with_hessian()(position)
            assert point.hessian is not None
            unused = np.tile(np.arange(size) < (not intercept), logits)
            root = inverse_cholesky(point.hessian * weight + np.diag(unused))
        if root is None:
            return None
        to_intercept = np.append(1, (basis.at_origin - whitening.mean) @ transform) * intercept
        to_caller = np.vstack([to_intercept, np.pad(basis.to_caller(transform), ((0, 0), (1, 0)))])
        contrasts = loss.contrasts if logits == 1 else loss.contrasts[1:] - loss.contrasts[0]
        by_class = np.einsum("cl,dls->csd", contrasts, root.reshape(-1, logits, size))
        stderr = np.linalg.norm(to_caller @ by_class, axis=2)
        if whitening.undetermined is not None:
            stderr[:, whitening.undetermined] = np.inf
        priors = whitening.priors[whitening.priors > 0]
        null = float(priors @ np.log(priors)) if intercept else -math.log(logits + 1)
        unknowns, rows = int(np.count_nonzero(~unused)), loss.rows.count()
        return cls(stderr, rows, weight, unknowns, -weight * point.loss, weight * null, intercept)

    def measures(self) -> dict[str, Any]:
        from scipy import special

        chi2 = max(2 * (self.log_likelihood - self.null_log_likelihood), 0)
        tested = self.unknowns - self.intercept * len(self.stderr)
        return {
            "count": self.rows,
            "pseudo_r2": 1 - self.log_likelihood / self.null_log_likelihood,
            "chi2": chi2,
            "chi2_p_value": float(special.chdtrc(tested, chi2)),
            "log_likelihood": self.log_likelihood,
            "aic": 2 * self.unknowns - 2 * self.log_likelihood,
            "bic": math.log(self.weight) * self.unknowns - 2 * self.log_likelihood,
        }

    @classmethod
    def from_state(cls, state: State) -> "Inference":
        shape = f"{state.sizes['classes'] - 1} {state.sizes['terms'] + 1}"
        kinds = list(cls.__annotations__.items())[1:]
        return cls(state.array("stderr", shape), *(state.value(*pair) for pair in kinds))
