"""Saved models: a ZIP of one JSON description and `.npy` arrays. Nothing in it is executed."""

import dataclasses
import json
import math
import os
import zipfile
import zlib
from importlib import import_module
from typing import Any

import numpy as np

import accel
from accel._errors import InputError
from accel._files import replacing
from accel._stored import STORED
from accel.backends import on_host, to_numpy

FORMAT_VERSION = 1
_DESCRIPTION = "model.json"
_MODULES = ("accel.digits", "accel.table_model", "accel.features._transformers")


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file, which loads on any backend. A failure keeps the earlier file."""
    if STORED.get(type(model).__name__) is not type(model):
        raise TypeError(
            f"model is a {type(model).__name__}; accel.save(model, path) stores accel's own models"
        )
    arrays: list[np.ndarray] = []
    description = {
        "format": "accel model",
        "version": FORMAT_VERSION,
        "written_by": accel.__version__,
        "model": _encode(model, arrays),
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_DESCRIPTION, json.dumps(description, allow_nan=False))
        for k, array in enumerate(arrays):
            with archive.open(f"{k}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Its fitted attributes are NumPy arrays."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # Members are stored as they are, so none can honestly exceed the file.
                if sum(m.file_size for m in archive.infolist()) > os.fstat(file.fileno()).st_size:
                    raise InputError("its members claim more than the file holds")
                description = json.loads(archive.read(_DESCRIPTION))
                version = description["version"]
                if version <= FORMAT_VERSION:
                    model = _decode(description["model"], archive)
                    if type(model) not in STORED.values():
                        raise InputError("it holds no model")
                    return model
        except _DAMAGE as error:
            raise InputError(
                f"{path} is damaged, or is not a saved accel model ({error}); save the model again"
            ) from error
    raise InputError(
        f"{path} has format version {version}, from a newer accel; this one reads versions up to "
        f"{FORMAT_VERSION}. Upgrade accel to load it"
    )


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
    MemoryError,
)


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON for `value`. Whatever JSON lacks is an object with one key, which names its kind."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    kind = type(value)
    if STORED.get(kind.__name__) is kind:
        if dataclasses.is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            state = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {"object": [kind.__name__, dict(zip(state, each(state.values()), strict=True))]}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # its state has moved on since the fit, so it could not repeat it anyway
    if hasattr(value, "__array__") or not on_host(value):
        array = to_numpy(value)
        if array.dtype == object:
            return {"objects": [array.shape, each(array.ravel())]}
        arrays.append(array)
        return {"scalar" if array.ndim == 0 else "array": len(arrays) - 1}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple | set):
        return {"tuple" if isinstance(value, tuple) else "set": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(value), each(value.values())]}
    raise TypeError(f"a {kind.__name__} cannot be saved; options must be numbers, text or arrays")


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        with archive.open(f"{content}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # to the end, where the checksum is tested
        return array[()] if kind == "scalar" else array
    if kind == "object":
        return _build(content[0], {k: _decode(v, archive) for k, v in content[1].items()})
    items = _decode(content, archive)
    if kind == "objects":
        return np.fromiter(items[1], object).reshape(items[0])
    if kind == "dict":
        return dict(zip(*items, strict=True))
    return {"tuple": tuple, "set": set, "float": float}[kind](items)


def _build(name: str, state: dict[str, Any]) -> Any:
    cls = _stored_class(name)
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        return cls(**state)
    model = cls()  # options that are newer than the file keep their defaults
    vars(model).update(state)
    return model


def _stored_class(name: str) -> type:
    """A class registers when its module loads. A file never says which module to load."""
    if name not in STORED and name in accel.models.__all__:
        getattr(accel.models, name)
    for module in _MODULES:
        if name not in STORED:
            import_module(module)
    if name not in STORED:
        for public in accel.models.__all__:
            getattr(accel.models, public)
    if name not in STORED:
        raise InputError(f"it holds a {name}, which this accel does not know; a newer one may")
    return STORED[name]
