"""Opening a table's file, whichever kind it is."""

import os
from dataclasses import replace
from pathlib import Path

from accel._errors import InputError
from accel.backends.forks import refuse_after_fork
from accel.tables.files.parquet import ParquetTable
from accel.tables.files.source import Source
from accel.tables.files.text import open_text
from accel.tables.table import Reading, Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a ZIP archive, and Excel's older container


def open_table(path: str | os.PathLike[str], reading: Reading | None = None) -> Table:
    """Find out how a file is laid out. Its rows are read later."""
    refuse_after_fork("polars")
    reading = reading or Reading()
    table = _open(Source.of(Path(path)), reading)
    table.reading = reading
    return table


def _open(source: Source, reading: Reading) -> Table:
    path = source.path
    if source.magic().startswith(b"\x1f\x8b"):
        source = source.unpacked()
    magic = source.magic()
    if magic in _WORKBOOKS:
        from accel.tables.files.workbook import sheet_as_text

        _refuse(reading, f"{path} is a workbook", "separator", "encoding")
        text = sheet_as_text(source, reading.sheet, reading.told_decimal or ".")
        table = open_text(text, replace(reading, separator="\t"))
        table.is_sheet = True
        return table
    if magic == b"PAR1":
        for_text = ("separator", "decimal", "header_line", "encoding", "sheet")
        _refuse(
            reading, f"{path} is Parquet", *for_text, *["layout"] * (reading.layout != "samples")
        )
        return ParquetTable(source)
    _refuse(reading, f"{path} is text", "sheet")
    return open_text(source.in_utf8(reading.encoding), reading)


def _refuse(reading: Reading, what: str, *options: str) -> None:
    for name in options:
        if getattr(reading, name) is not None:
            raise InputError(f"{what}; --{name.replace('_', '-')} does not apply to it")
