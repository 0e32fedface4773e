"""The IDX format, in which MNIST and its relatives are published."""

import gzip
import math
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase

import numpy as np

from accel._errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PIECE_BYTES = 1 << 20
_FIRST_BYTES = 256 << 20
_MAX_GZIP_RATIO = 1032  # the most that the format can compress


@contextmanager
def open_idx(
    path: str | os.PathLike[str],
) -> Iterator[tuple[BufferedIOBase, tuple[int, ...], np.dtype]]:
    """Give the file positioned at its first value, with the shape and type in its header."""
    with open(path, "rb") as raw:
        # By content: browsers unpack a download and leave `.gz` in its name.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            magic = file.read(4)
            if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not magic[3]:
                raise InputError(
                    f"{path} is not an IDX file: it starts with {magic!r}, where IDX has two zero "
                    "bytes, a type code and the number of axes"
                )
            shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
            dtype = np.dtype(_TYPES[magic[2]])
            room = os.fstat(raw.fileno()).st_size * _MAX_GZIP_RATIO
            if file is not raw and raw.seekable() and math.prod(shape) * dtype.itemsize > room:
                raise InputError(
                    f"{path}: the header describes shape {shape}, which is more than a file of "
                    "this size holds: it is cut off; fetch it again"
                )
            yield file, shape, dtype
        except (EOFError, struct.error, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is cut off or damaged ({error}); fetch it again") from error


def idx_shape(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """The shape that the header gives."""
    with open_idx(path) as (_, shape, _):
        return shape


def upright(path: str | os.PathLike[str], values: np.ndarray) -> np.ndarray:
    """EMNIST stores its square images column by column, and only the file's name says so."""
    squares = values.ndim == 3 and values.shape[1] == values.shape[2]
    if squares and os.path.basename(path).lower().startswith("emnist"):
        return np.ascontiguousarray(values.mT)
    return values


def read_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """Read an IDX file, gzipped or not.

    Parameters
    ----------
    path : str or path
        A file whose name starts with `emnist` holds its images transposed. They are read upright.

    Returns
    -------
    ndarray
        With the shape and type that the header gives.

    Examples
    --------
    >>> from pathlib import Path
    >>> from accel.data import read_idx
    >>> _ = Path("labels-idx1-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 3, 7, 2, 1]))
    >>> read_idx("labels-idx1-ubyte")
    array([7, 2, 1], dtype=uint8)
    """
    with open_idx(path) as (file, shape, dtype):
        needed = math.prod(shape) * dtype.itemsize
        # Memory follows what the file holds, and not what its header claims.
        data, size = np.empty(min(needed + 1, _FIRST_BYTES), "uint8"), 0
        while read := file.readinto(data[size : size + _PIECE_BYTES].data):
            size += read
            if size == len(data) <= needed:
                data = np.pad(data, (0, min(size, needed + 1 - size)))
    if size != needed:
        held = f"only {size:,}: it is cut off" if size < needed else "more than that"
        raise InputError(
            f"{path}: the header describes shape {shape}, or {needed:,} bytes of data, but the "
            f"file holds {held}; fetch it again"
        )
    values = data[:size].view(dtype).reshape(shape)
    return upright(path, values.astype(dtype.newbyteorder("="), copy=False))
