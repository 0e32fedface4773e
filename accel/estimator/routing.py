"""scikit-learn's metadata routing: which of a method's arguments a pipeline should pass to it."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

_METHODS = ("fit", "partial_fit", "predict", "score")


def _metadata(cls: type, method: str) -> list[str]:
    """The method's named arguments but for itself and the data, and those that `**` passes on."""
    names: list[str] = []
    for base in [base for base in cls.__mro__ if method in vars(base)]:
        parameters = list(inspect.signature(vars(base)[method]).parameters.values())[2:]
        names += [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return [name for name in dict.fromkeys(names) if name != "y"]


def _set_request(estimator: Any, method: str, **aliases: Any) -> Any:
    """Say for each argument whether to route it: True, False, or the name that it comes under."""
    from sklearn import get_config
    from sklearn.utils.metadata_routing import UNCHANGED

    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError(
            f"set_{method}_request needs metadata routing; turn it on with "
            "sklearn.set_config(enable_metadata_routing=True)"
        )
    known, request = _metadata(type(estimator), method), estimator.get_metadata_routing()
    for name, alias in aliases.items():
        if name not in known:
            raise TypeError(f"{method} takes no metadata {name!r}; it takes {', '.join(known)}")
        if alias is not UNCHANGED:
            getattr(request, method).add_request(param=name, alias=alias)
    estimator._metadata_request = request  # under this name, `clone` keeps it
    return estimator


def _setter(method: str) -> property:
    def bound(estimator: Any) -> Callable[..., Any]:
        if not _metadata(type(estimator), method):
            raise AttributeError(f"{type(estimator).__name__} has no metadata for {method}")
        return partial(_set_request, estimator, method)

    return property(bound, doc=_set_request.__doc__)


class RequestsMetadata:
    """Only a caller who uses scikit-learn reaches these, so only then is it imported."""

    set_fit_request = _setter("fit")
    set_partial_fit_request = _setter("partial_fit")
    set_predict_request = _setter("predict")
    set_score_request = _setter("score")

    def get_metadata_routing(self) -> Any:
        """scikit-learn's `MetadataRequest` for this estimator."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if "_metadata_request" in vars(self):
            return copy.deepcopy(vars(self)["_metadata_request"])
        request = MetadataRequest(owner=type(self).__name__)
        for method in _METHODS:
            for name in _metadata(type(self), method):
                getattr(request, method).add_request(param=name, alias=None)
        return request
