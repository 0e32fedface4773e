"""Writing a table of features to .npy, .npz or .csv as its rows arrive."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from accel._errors import InputError
from accel.backends.threads import start

_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]*\.?[0-9]*")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class Layout:
    count: int
    columns: list[str]
    dtype: np.dtype
    texts: dict[str, list[str]]  # columns that name each row; a .npy file has no place for them


def _write_npy(file: IO[bytes], layout: Layout, pieces: Iterable[np.ndarray]) -> None:
    shape = (layout.count, len(layout.columns))
    header = {"descr": layout.dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    # One piece is written while the next is computed, and is done before the one after begins.
    writing = start(file.write, b"")
    try:
        for rows in pieces:
            writing.result()
            writing = start(file.write, rows.data.cast("B"))
    finally:
        writing.result()


def _write_npz(file: IO[bytes], layout: Layout, pieces: Iterable[np.ndarray]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("features.npy", "w", force_zip64=True) as member:
            _write_npy(member, layout, pieces)
        for name, values in ({"columns": layout.columns} | layout.texts).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.array(values, str))


def _write_csv(file: IO[bytes], layout: Layout, pieces: Iterable[np.ndarray]) -> None:
    import polars as pl

    for first, rows in _with_starts(pieces):
        table = pl.DataFrame(rows, schema=layout.columns, orient="row")
        for place, (name, values) in enumerate(layout.texts.items()):
            cells = [as_text(value) for value in values[first : first + len(rows)]]
            table.insert_column(place, pl.Series(name, cells))
        table.write_csv(file, include_header=first == 0)


def _with_starts(pieces: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    first = 0
    for rows in pieces:
        yield first, rows
        first += len(rows)


def as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text."""
    risky = text.lstrip(" ").startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text)
    return "'" + text if risky else text


Writer = Callable[[IO[bytes], Layout, Iterable[np.ndarray]], None]
_WRITERS: dict[str, Writer] = {".npz": _write_npz, ".csv": _write_csv, ".npy": _write_npy}


def writer_for(path: Path) -> Writer:
    """`writer(file, layout, pieces)` for the format that the name ends in."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"the output is {path}; need a name that ends in .npz, .csv or .npy")
    return _WRITERS[path.suffix.lower()]
