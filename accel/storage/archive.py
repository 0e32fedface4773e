"""The file of a saved model: an uncompressed ZIP of one JSON description and `.npy` arrays."""

import json
import math
import os
import re
import zipfile
import zlib
from typing import Any

import numpy as np

import accel
from accel._errors import InputError
from accel.backends import on_host, to_numpy
from accel.core.files import replacing

FORMAT_VERSION = 2
_DESCRIPTION = "model.json"
_MAX_EMPTY_AXIS = 1 << 27  # an array with no elements takes no room, whatever its other axes claim
# All that NumPy writes for a plain array. Its own parser evaluates the header, and is slower.
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '([<>|][biufUSMm]\d{1,9}(?:\[\w+\])?)', "
    rb"'fortran_order': (True|False), 'shape': \(([\d, ]*)\), \} *\n",
    re.S,
)
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write(path: str | os.PathLike[str], record: dict[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    model = _encode(record, arrays)
    description = {
        "format": "accel model",
        "version": FORMAT_VERSION,
        "written_by": accel.__version__,
        "checksum": _checksum(model),
        "model": model,
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_DESCRIPTION, json.dumps(description))
        for k, array in enumerate(arrays):
            with archive.open(f"{k}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> tuple[int, Any]:
    """The format's version, and the model as plain values and arrays."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise InputError(
                f"{path} is not a saved accel model, or has lost its first bytes; need a file from "
                "accel.save or --save"
            )
        try:
            with zipfile.ZipFile(file) as archive:
                # Members are stored as they are, so none can honestly exceed the file.
                if sum(m.file_size for m in archive.infolist()) > os.fstat(file.fileno()).st_size:
                    raise ValueError("its members claim more than the file holds")
                description = json.loads(archive.read(_DESCRIPTION))
                version, model = description["version"], description.get("model")
                if not isinstance(version, int) or version < 1:
                    raise ValueError("it has no version")
                if version == FORMAT_VERSION and description["checksum"] != _checksum(model):
                    raise ValueError("its description has been changed")
                if version <= FORMAT_VERSION:
                    return version, _Decoder(archive).decode(model)
        except (*_DAMAGE, AttributeError) as error:
            raise damaged(path, error) from error
    raise InputError(
        f"{path} has format version {version}, from a newer accel; this one reads versions up to "
        f"{FORMAT_VERSION}. Upgrade accel to load it"
    )


def has_description(path: str | os.PathLike[str]) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _DESCRIPTION in archive.namelist()
    except _DAMAGE:
        return False


def damaged(path: str | os.PathLike[str], error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a saved accel model ({error}); save the model again"
    )


def _checksum(model: Any) -> int:
    return zlib.crc32(json.dumps(model, allow_nan=False).encode())


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON for `value`. Whatever is not a plain value or a list is `{kind: content}`."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {"fields": dict(zip(value, each(value.values()), strict=True))}
        return {"dict": [each(value), each(value.values())]}
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple | set):
        return {"tuple" if isinstance(value, tuple) else "set": each(value)}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # its state has moved on since the fit, so it could not repeat it anyway
    if hasattr(value, "__array__") or not on_host(value):
        array = to_numpy(value)
        if array.dtype.kind in "OT":
            return {"objects": [array.shape, each(array.ravel())]}
        arrays.append(array)
        return {"array": len(arrays) - 1}
    raise TypeError(
        f"a {type(value).__name__} cannot be saved; options must be numbers, text or arrays"
    )


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.taken: set[str] = set()

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind in ("array", "scalar"):
            array = self._array(f"{content}.npy")
            return array.item() if kind == "scalar" else array
        if kind == "fields":
            return {name: self.decode(item) for name, item in content.items()}
        if kind == "object":  # version 1's: a class's name, and its fields
            return {"class": content[0]} | self.decode({"fields": content[1]})
        items = self.decode(content)
        if kind == "objects":
            return np.fromiter(items[1], object).reshape(_checked_shape(items[0]))
        if kind == "dict":
            return dict(zip(*items, strict=True))
        return {"tuple": tuple, "set": set, "float": float}[kind](items)

    def _array(self, name: str) -> np.ndarray:
        if name in self.taken:  # or a small file could fill memory with copies
            raise ValueError(f"{name} is used twice")
        self.taken.add(name)
        content = self.archive.read(name)  # whole, so that its checksum is tested first
        if not (header := _NPY_HEADER.match(content)):
            raise ValueError(f"{name} is no plain array, and allow_pickle is off")
        shape = _checked_shape([int(size) for size in re.findall(rb"\d+", header[3])])
        values = np.frombuffer(content, header[1].decode(), offset=header.end())
        return values.reshape(shape, order="F" if header[2] == b"True" else "C").copy("K")


def _checked_shape(shape: list[int]) -> list[int]:
    if 0 in shape and math.prod(size or 1 for size in shape) > _MAX_EMPTY_AXIS:
        raise ValueError(f"it holds an empty array of shape {shape}")
    return shape
