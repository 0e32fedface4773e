"""Reading text tables, with one sample or one variable on each line."""

import copy
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.tables import table as sizes
from accel.tables.decimals import as_decimal
from accel.tables.files import layout as layouts
from accel.tables.files.layout import LineShape, Row, is_number
from accel.tables.files.source import Source
from accel.tables.table import (
    HeldTable,
    Piece,
    Reading,
    Table,
    TableError,
    counted,
    listed,
    numbered,
)

_LONGEST_CELL = 1000  # lines
MAX_VARIABLE_LINES = 20_000


@dataclass
class TextFile:
    source: Source
    hashes: bool = False  # every row starts with #, so only a space after that makes a comment

    @property
    def path(self) -> Path:
        return self.source.path

    def open(self) -> BinaryIO:
        return self.source.open()

    def is_comment(self, line: str) -> bool:
        return layouts.is_comment(line) and not (self.hashes and layouts.HASHED.match(line))

    def has_content(self, line: str) -> bool:
        return bool(line.strip(layouts.BLANK)) and not self.is_comment(line)

    def decoded(self, data: bytes, first_line: int) -> str:
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = first_line + data.count(b"\n", 0, error.start)
            raise self.source.not_text(f", line {line} is not UTF-8 text") from None

    def lines(self) -> Iterator[tuple[int, str, int]]:
        """Each line's number and text, and the byte at which the next one starts."""
        number = end = 0
        with self.open() as file:
            for block in file:
                for data in block.splitlines(keepends=True):
                    number, end = number + 1, end + len(data)
                    yield number, self.decoded(data, number), end

    def content_lines(self, start: int = 1) -> Iterator[tuple[int, str]]:
        for number, text, _ in self.lines():
            if number >= start and self.has_content(text):
                yield number, text


def refuse_row_like_comment(where: str, text: str, separator: str, width: int) -> None:
    if cells := layouts.row_like_comment(text, separator, width):
        raise InputError(
            f"{where}: {cells[0]!r} could be a value or start a comment. Put a value in quotes, "
            "or a space after a comment's #"
        )


class Spelling(NamedTuple):
    """How a text table is written, as far as its first lines show."""

    separator: str
    reading: Reading
    titled: bool
    decimal: str | None  # that any of the first cells shows beyond doubt
    steps: tuple[str, ...]  # by which the file became this text

    def apply_to(self, table: Table) -> None:
        told, fitted = self.reading.told_decimal, self.reading.fitted_decimal
        table.decimal, table.decimal_is_known = told or self.decimal or ".", told is not None
        table.usual_decimal = self.decimal or ("," if self.separator == ";" else ".")
        table.remembered_decimal, table.titled, table.is_text = fitted, self.titled, True

    def describe(self, table: Table) -> str:
        words = f"separated by {layouts.SEPARATORS.get(self.separator, repr(self.separator))}"
        if self.steps:
            steps = ", ".join(self.steps)
            words = f"from {steps}" if steps.startswith("sheet ") else f"{words}, from {steps}"
        if table.decimal == ",":
            words += ", with decimal commas"
        if table.doubtful_cell:
            words += f"; {table.doubtful_cell} is {as_decimal(table.doubtful_cell)}"
        return words + ("; title left out" if self.titled else "")


class VariableLines(HeldTable):
    """One variable on each line, perhaps after its name. The file is held whole."""

    layout = "variables"

    def __init__(self, file: TextFile, head: Sequence[Row], spelling: Spelling) -> None:
        separator, reading = spelling.separator, spelling.reading
        lines: list[tuple[int, str]] = []
        unused: list[tuple[int, str]] = []
        for number, text, _ in file.lines():
            (lines if number >= head[0].line and file.has_content(text) else unused).append(
                (number, text)
            )
            if len(lines) > MAX_VARIABLE_LINES:
                raise TableError(
                    f"{file.path} has over {MAX_VARIABLE_LINES:,} lines, the limit with one "
                    "variable per line",
                    "If each line is a sample, pass --layout samples",
                )
        self.passed_over = Counter(layouts.kind_of_unused(text) for _, text in unused)
        self._lines = [number for number, _ in lines]
        columns = [self._cells(f"{file.path}, line {n}", text, separator) for n, text in lines]
        filled = [sum((column != "").arg_true().tail(1)) for column in columns]
        count = max(filled) + 1  # trailing separators add no samples
        longest = self._lines[filled.index(count - 1)]
        self._skipped = int(layouts.labelled(head, reading.gaps))
        for number, column in zip(self._lines, columns, strict=True):
            if len(column) < count:
                raise InputError(
                    f"{file.path}, line {number} has {counted(len(column), 'value')}, but line "
                    f"{longest} has {count:,}; read as one variable per line, each needs one "
                    "value for every sample"
                )
        for number, text in unused:
            refuse_row_like_comment(f"{file.path}, line {number}", text, separator, count)
        names = [column[0] for column in columns] if self._skipped else None
        super().__init__(str(file.path), [c[self._skipped : count] for c in columns], names)
        self.text_columns = {
            k for k, column in enumerate(self.columns) if not any(map(is_number, column[:100]))
        }
        self._spelling = spelling
        spelling.apply_to(self)

    @staticmethod
    def _cells(where: str, text: str, separator: str) -> pl.Series:
        text = layouts.prepared(text, separator)
        if '"' not in text:  # millions of values never become Python strings
            cells = pl.Series([text]).str.split(separator)[0].str.strip_chars()
            return cells.filter(cells != "") if separator == " " else cells
        reader = csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            return pl.Series(next(reader), dtype=pl.String).str.strip_chars()
        except csv.Error as error:
            raise InputError(f"{where} has a quote out of place ({error})") from None

    def describe(self) -> str:
        names = ", after its name" if self.named else ""
        return f"one variable per line{names}, {self._spelling.describe(self)}"

    def title(self, column: int) -> str:
        return f"line {self._lines[column]}" + (f" ({self.names[column]!r})" if self.named else "")

    def where(self, place: int, column: int) -> str:
        return f"{self.source}, {self.title(column)}, {self.row_title(place)}"

    def row_title(self, place: int) -> str:
        return f"column {place + self._skipped}"


class SampleLines(Table):
    """One sample on each line, read in pieces of `PIECE_BYTES`."""

    def __init__(
        self,
        file: TextFile,
        head: Sequence[Row],
        start: int,
        header: range,
        names: list[str] | None,
        shape: LineShape,
        spelling: Spelling,
        units: Row | None = None,
    ) -> None:
        """`head` is the first rows, which begin on line `start`; `header` is a range of lines."""
        super().__init__(str(file.path))
        self.named, reading = names is not None, spelling.reading
        self.units = {k: unit for k, unit in enumerate(units.cells if units else ()) if unit}
        spelling.apply_to(self)
        self.row_names = layouts.row_name_columns(names or [])
        spare = numbered(len(names) if names else shape.width)
        self.names = [" ".join(a.split()) or b for a, b in zip(names or spare, spare, strict=True)]
        self.text_columns = set(range(len(self.names))) - set(shape.numeric)
        self.large = file.source.stored.stat().st_size > sizes.LARGE_BYTES
        self._file, self._head, self._first = file, head, head[0]
        self._spelling, self._separator = spelling, spelling.separator
        self._fields, self._gaps = max(shape.fields, len(self.names)), reading.gaps
        self._start, self._empty_rows = start, reading.empty_rows
        self._offset, self._above = 0, Counter[str]()
        for number, text, end in islice(file.lines(), start - 1):
            self._offset = end
            if units and units.line <= number <= units.last_line:
                self._above["units"] += 1
            elif number not in header:
                self._above[layouts.kind_of_unused(text)] += 1
        self.passed_over: Counter[str] = self._above.copy()

    def describe(self) -> str:
        header = "under a header" if self.named else "no header"
        spelling = self._spelling.describe(self)
        row_names = "; row names left out" * bool(self.row_names)
        if self.units:
            header += f" and the units {listed(list(self.units.values()), 5)}"
        return f"one sample per line, {header}, {spelling}{row_names}"

    def row_title(self, place: int) -> str:
        return f"line {place}"

    def first_cells(self, column: int) -> list[str]:
        return [row.cells[column] if column < len(row.cells) else "" for row in self._head]

    def may_hold_marks(self) -> bool:
        # Between commas, a decimal comma needs quotes.
        marks = (b".", b'"' if self._separator == "," else b",")
        with self._file.open() as file:
            file.seek(self._offset)
            blocks = iter(lambda: file.read(1 << 20), b"")
            return any(mark in block for block in blocks for mark in marks)

    def _verbatim(self) -> Table:
        other = copy.copy(self)
        other._gaps = ()
        return other

    def advice(self, place: int) -> str:
        if place != self._first.line or (self.named and any(map(is_number, self._first.cells))):
            return ""
        units = "; if it holds units, start it with '# '" * self.named
        return f". If this line is the header, pass --header-line {place}{units}"

    def pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        line, wanted = self._start, [*numbers, *texts]
        with self._file.open() as file:
            file.seek(self._offset)
            self.passed_over, self.flagged = self._above.copy(), 0
            while data := _whole_rows(file):
                last = len(data) < sizes.PIECE_BYTES
                padded = last and data.endswith((b"\n\n", b"\n\r\n"))
                piece = self._regular(
                    data.rstrip(b"\r\n") if padded else data, line, numbers, wanted
                )
                count = len(piece.places) if piece and not padded else len(data.splitlines())
                if piece:
                    self.passed_over["blank"] += count - len(piece.places)
                yield piece or self._irregular(data, line, wanted, last)
                line += count

    def _regular(
        self, data: bytes, line: int, numbers: Sequence[int], wanted: Sequence[int]
    ) -> Piece | None:
        """A piece in which every line is one whole row, at polars' full speed; else None."""
        comment = rb"(?m)^[ \t]*#" + rb"[\s#]" * self._file.hashes
        if b"#" in data and re.search(comment, data):
            return None
        # With decimal commas, 1.234 is no number.
        typed = set(numbers) - self.formats.keys() if self.decimal == "." else ()
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                schema={
                    str(k): pl.Float64 if k in typed else pl.String for k in range(self._fields)
                },
                null_values=list(self._gaps) or None,
            )
        except (pl.exceptions.PolarsError, OSError):  # it takes a first cell `x^2` for compression
            return None
        columns, width = frame.get_columns(), len(self.names)
        if b'"' in data:  # a cell may span lines, or have a space before its quote
            if frame.height != data.count(b"\n") + (not data.endswith(b"\n")):
                return None
            if any(c.dtype == pl.String and c.str.contains(r'^\s+"').any() for c in columns):
                return None
        if any(spare.null_count() < frame.height for spare in columns[width:]):
            return None
        # polars gives the same nulls for a gap, a short row and a blank line.
        if self._separator == " " and any(column.has_nulls() for column in columns[:width]):
            return None
        if columns[width - 1].has_nulls():
            marks = data.count(self._separator.encode())
            blank = frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
            if blank or marks != frame.height * (self._fields - 1):
                return None
        return Piece({k: columns[k] for k in wanted}, line + np.arange(frame.height))

    def _irregular(self, data: bytes, line: int, wanted: Sequence[int], last: bool) -> Piece:
        """A piece with comments, blank lines, padding or a fault, read line by line."""
        lines = enumerate(io.StringIO(self._file.decoded(data, line), newline=None), line)
        width = len(self.names)
        started: int | None = None  # the line on which the row being read began

        def feed() -> Iterator[str]:
            nonlocal started
            for number, text in lines:
                if started is None and self._file.is_comment(text):
                    refuse_row_like_comment(self.where(number, 0), text, self._separator, width)
                    self.passed_over["comment"] += 1
                    continue
                started = started or number
                yield layouts.prepared(text, self._separator)

        reader = csv.reader(feed(), delimiter=self._separator, skipinitialspace=True, strict=True)
        rows, places, filled = [], [], 0
        try:
            for cells in reader:
                if "".join(cells).strip() or (width == 1 and cells == [""]):  # a quoted gap
                    if len(cells) < width or "".join(cells[width:]).strip():
                        self._take_flag(started, cells, wanted)
                    rows.append(cells)
                    places.append(started or 0)
                    filled = len(rows)
                elif self._empty_rows and (len(cells) > 1 or width == 1):
                    rows.append([""] * width)
                    places.append(started or 0)
                else:
                    self.passed_over["blank"] += 1
                started = None
        except csv.Error as error:
            raise InputError(
                f"{self.source}, line {started} has a quote out of place or never closed ({error})"
            ) from None
        if last:
            self.passed_over["blank"] += len(rows) - filled
            del rows[filled:], places[filled:]
        columns = {k: pl.Series([row[k] for row in rows], dtype=pl.String) for k in wanted}
        return Piece(columns, np.array(places, "int64"))

    def _take_flag(self, line: int | None, cells: list[str], wanted: Sequence[int]) -> None:
        """A word after a last column of numbers is no cell that a stray separator pushed out."""
        last, extra = len(self.names) - 1, layouts.trimmed(cells[len(self.names) :])
        if len(extra) != 1 or re.search(r"\d", extra[0]) or last in self.text_columns:
            raise self._ragged(line, cells)
        if last in wanted or not is_number(cells[last].strip()):
            raise TableError(
                str(self._ragged(line, cells)),
                f"If {extra[0]!r} is a flag, leave out column {last + 1} with --target and "
                "--columns",
            )
        self.flagged += 1

    def _ragged(self, line: int | None, cells: list[str]) -> InputError:
        width = len(self.names)
        cure = (
            f"column {len(cells) + 1} is absent. Complete the line, or start it with '# '"
            if len(cells) < width
            else f"column {width + 1} is one too many. Put quotes around a value that holds "
            "the separator, as a number with thousands marks may"
        )
        return InputError(
            f"{self.source}, line {line} has {counted(len(cells), 'field')}, but the table has "
            f"{counted(width, 'column')}: {cure}"
        )


def _whole_rows(file: BinaryIO) -> bytes:
    """The next piece, ending at the end of a line that is not inside quotes."""
    start = file.tell()  # the end is found first, so that the piece is copied only once
    file.seek(start + sizes.PIECE_BYTES - 1)
    size = sizes.PIECE_BYTES - 1 + len(file.readline())
    file.seek(start)
    data = file.read(size)
    more: list[bytes] = []
    inside = b'"' in data and data.count(b'"') % 2
    while inside and len(more) < _LONGEST_CELL and (line := file.readline()):  # or a stray quote
        more.append(line)
        inside ^= line.count(b'"') % 2
    return b"".join([data, *more]) if more else data
