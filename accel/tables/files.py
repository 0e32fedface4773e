"""Opening a table's file, whichever kind it is."""

import os
from pathlib import Path

from accel._errors import InputError
from accel.backends.forks import refuse_after_fork
from accel.tables.parquet import ParquetTable
from accel.tables.table import Reading, Table
from accel.tables.text import open_text


def open_table(path: str | os.PathLike[str], reading: Reading | None = None) -> Table:
    """Find out how a Parquet or text file is laid out. Its rows are read later."""
    refuse_after_fork("polars")
    path, reading = Path(path), reading or Reading()
    content = None if path.is_file() else path.read_bytes()  # a pipe can be read only once
    if content is None:
        with path.open("rb") as file:
            magic = file.read(4)
    if (magic if content is None else content[:4]) != b"PAR1":
        return open_text(path, content, reading)
    said = (reading.separator, reading.decimal, reading.header_line)
    if reading.layout == "variables" or said != (None, None, None):
        raise InputError(
            f"{path} is Parquet; --layout, --separator, --decimal and --header-line are for text"
        )
    return ParquetTable(path, content)
