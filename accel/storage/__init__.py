"""Saving and loading models. Nothing in a file is executed."""

import os
from importlib import import_module
from typing import Any

from accel._errors import InputError
from accel.core.state import State, StateError
from accel.estimator.base import Estimator
from accel.storage import archive
from accel.storage.archive import FORMAT_VERSION

__all__ = ["FORMAT_VERSION", "is_saved_model", "load", "save"]

# A file names a public class, and never the module to import.
_MODULES = {
    "DigitClassifier": "accel.digits",
    "HOG": "accel.features",
    "Moments": "accel.features",
    "ShapeFeatures": "accel.features",
    "TableModel": "accel.tables.model",
}


def save(model: Any, path: str | os.PathLike[str], *, resumable: bool = True) -> None:
    """Write a model to one file, which loads on any backend. A failure keeps the earlier file.

    Parameters
    ----------
    model : estimator
        One of accel's, or a subclass. A `random_state` that is a generator is stored as None.
    path : str or path
    resumable : bool, default=True
        False leaves out the large matrices: those that `partial_fit` needs and, above 100 terms,
        the one that a linear fit's `predict_interval` needs.

    Examples
    --------
    >>> import accel
    >>> accel.save(accel.models.LinearRegression().fit([[0], [1]], [1, 3]), "line.accel")
    """
    archive.write(path, _record(model, resumable))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or a command's `--save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator or `TableModel`
        Its fitted attributes are NumPy arrays.

    Raises
    ------
    InputError
        If the file is damaged, edited or of a newer format.

    Examples
    --------
    >>> import accel
    >>> accel.save(accel.models.LinearRegression().fit([[0], [1]], [1, 3]), "line.accel")
    >>> accel.load("line.accel").predict([[2]])
    array([5.])
    """
    version, record = archive.read(path)
    try:
        if version == 1:
            from accel.storage.version_1 import converted

            record = converted(record)
        return _model(State(record, "model"))
    except StateError as error:
        raise archive.damaged(path, error) from error


def is_saved_model(path: str | os.PathLike[str]) -> bool:
    return archive.has_description(path)


def _record(model: Any, resumable: bool) -> dict[str, Any]:
    kind = type(model)
    if isinstance(model, Estimator):
        return {"estimator": _name(kind)} | model._to_record(resumable)
    if _name(kind) == "TableModel":
        inner = _record(model.model, resumable)
        return {"estimator": "TableModel", "columns": model.recipe.to_state(), "model": inner}
    raise TypeError(
        f"model is a {kind.__name__}; accel.save(model, path) stores accel's own models"
    )


def _model(record: State) -> Any:
    kind = _class(record.value("estimator", str))
    if issubclass(kind, Estimator):
        return kind._from_record(record)
    inner = State(record.values.get("model"), "model")
    inner.require(inner.values.get("estimator") != "TableModel", "estimator")
    return kind._from_record(record, _model(inner))


def _name(kind: type) -> str:
    ours = kind.__module__.startswith("accel.")
    return kind.__name__ if ours else f"{kind.__module__}.{kind.__qualname__}"


def _class(name: str) -> Any:
    """One of accel's public estimators, or a subclass that the caller's program has defined."""
    module = import_module(_MODULES.get(name, "accel.models"))
    if name in _MODULES or name in module.__all__:
        found = getattr(module, name)
        if name in _MODULES or (isinstance(found, type) and issubclass(found, Estimator)):
            return found
    kinds = [Estimator]
    for kind in kinds:
        kinds += kind.__subclasses__()
    for kind in reversed(kinds):  # a class that was defined again comes later
        if "." in name and _name(kind) == name:
            return kind
    raise InputError(
        f"the saved model is a {name[:100]}, which this accel does not know; a newer one may. "
        "Import a class of your own before loading it"
    )
