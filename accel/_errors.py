"""The errors and warnings that accel gives."""

import sys
import warnings
from functools import cache


class InputError(ValueError):
    """Data, a file or an option is refused. The message says why, and what to do."""


class BackendError(RuntimeError):
    """The backend or device that was asked for cannot run."""


class NotFittedError(InputError, AttributeError):
    """A model was used before `fit`."""


class DivergenceError(InputError):
    """Descent is moving away from the optimum: the learning rate is too large."""


class ConvergenceWarning(UserWarning):
    """An iterative fit ended before its stopping rule was met, or its loss has no minimum."""


class AccuracyWarning(UserWarning):
    """The data are too ill-conditioned for the method in use to vouch for the coefficients."""


class DataConversionWarning(UserWarning):
    """An input was reshaped to the form that a model needs."""


def with_sklearn_twin(ours: type) -> type:
    """`ours`, also deriving from scikit-learn's class of that name if the caller has loaded it,
    so that its tools and the caller's `except` clauses and warning filters recognise it."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    return ours if theirs is None else _joined(ours, theirs)


@cache
def _joined(ours: type, theirs: type) -> type:
    members = {"__module__": ours.__module__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), members)


def warn(category: type[Warning], message: str) -> None:
    """Warn at the caller's line, however deep in accel the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("accel."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, with_sklearn_twin(category), stacklevel=level)
