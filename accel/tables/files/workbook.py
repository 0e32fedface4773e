"""A sheet of a workbook as lines of text, so that it is read by the rules of any other table."""

import csv
import datetime
import io
import re
import zipfile
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from accel._errors import InputError
from accel.tables.files.source import Source
from accel.tables.table import listed

MAX_UNPACKED = 1 << 30
MAX_CELLS = 30_000_000  # in the rectangle that a sheet uses, which is held whole
_CELL = re.compile(rb"""[:<]c\s[^>]*?\br=["']([A-Z]{1,3})(\d+)[^>]*(?<!/)>""")


def sheet_as_text(source: Source, name: str | None, decimal: str) -> Source:
    """Tab-separated, with a line for each row. By default, the first sheet that shows anything."""
    try:
        if zipfile.is_zipfile(source.stored):
            _check_size(source)
        with source.open() as file:
            book = CalamineWorkbook.from_filelike(file)
            sheet = _chosen(source, book, name)
        # Rows come from the top of the sheet, so lines have their numbers.
        rows = sheet.iter_rows()
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{source.path} cannot be read as a workbook: {error}") from error
    among = f" of {listed(book.sheet_names)}" * (len(book.sheet_names) > 1)
    with (
        source.rewritten(f"sheet {sheet.name!r}{among}") as (copy, out),
        io.TextIOWrapper(out, "utf-8", newline="") as text,
    ):
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
            [_spelled(cell, decimal) for cell in row] for row in rows
        )
    return copy


def _check_size(source: Source) -> None:
    with zipfile.ZipFile(source.stored) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"{source.path} unpacks to over {MAX_UNPACKED >> 20:,} MiB, the limit for a "
                "workbook; save the sheet as CSV"
            )
        for name in archive.namelist():
            if re.search(r"worksheets/[^/]*\.xml$", name) and _area(archive, name) > MAX_CELLS:
                raise InputError(
                    f"{source.path} has a sheet that spans over {MAX_CELLS:,} cells, the limit; "
                    "delete any stray cell far from the table, or save the sheet as CSV"
                )


def _area(archive: zipfile.ZipFile, name: str) -> int:
    """Of the cells that hold something. A sheet's declared size also counts those with a style."""
    rows = columns = 0
    with archive.open(name) as sheet:
        while block := sheet.read(1 << 20):
            cells = _CELL.findall(block)
            rows = max(rows, int(cells[-1][1]) if cells else 0)
            for letters in {column for column, _ in cells}:
                columns = max(columns, sum((x - 64) * 26**k for k, x in enumerate(letters[::-1])))
    return rows * columns


def _chosen(source: Source, book: CalamineWorkbook, name: str | None) -> CalamineSheet:
    names = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
    if name is not None:
        numbered = {str(k): each for k, each in enumerate(book.sheet_names, 1)}
        names = [name if name in book.sheet_names else numbered.get(name, name)]
        if names[0] not in book.sheet_names:
            raise InputError(
                f"--sheet: {source.path} has no sheet {name!r}; it has {listed(book.sheet_names)}"
            )
    for sheet in (book.get_sheet_by_name(each, load_merged_cells=False) for each in names):
        if sheet.height:
            return sheet
    raise InputError(f"{source.path} holds no table: {listed(names)} is empty")


def _spelled(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        # With one more digit, 1.234 cannot be taken for a number with a thousands mark.
        text = repr(cell).removesuffix(".0")
        return (text + "0" * (text[-4:-3] == "." and "e" not in text)).replace(".", decimal)
    if isinstance(cell, datetime.timedelta):
        return _spelled(cell / datetime.timedelta(days=1), decimal)
    return " ".join(str(cell).splitlines())
