"""Choosing how a text table is laid out, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from accel.tables.dates import formats_of
from accel.tables.decimals import without_unit
from accel.tables.formats import MARKS, grouped
from accel.tables.table import ROW_NAME_TITLES, Reading, TableError, counted

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_LONG_LINE = 10  # times as many values as there are lines
BLANK = " ,;\t\r\n"  # all that an empty row holds
_NUMBER = re.compile(r"[+−-]?(?:(?:\d+(?:[.,]\d+)*\.?|[.,]\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I)
_GROUPED = re.compile(rf"{grouped(MARKS)}(?:[.,]\d+)?")
HASHED = re.compile(r"\s*#[^\s#]")
_UNIT = re.compile(
    r"(?!\d+[^/\d]|[#<>≤≥~]|(n\W?[ad]|nan|nil|none|null|missing|unknown|error)\W*$).{1,24}", re.I
)
# A spreadsheet's error value in the first column is a cell, and must not vanish as a comment.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z_/0]+[!?]\s*(?:[,;|\t]|$| +[-\d])|#{3,}[,;\t])")


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and with no empty ones at the end
    fields: int  # how many there were with those
    quoted: bool  # the first cell was in quotes
    last_line: int  # a quoted cell may span lines


class LineShape(NamedTuple):
    """What the rows of data have in common."""

    fields: int
    width: int
    numeric: list[int]


def is_number(cell: str) -> bool:
    """Whether this looks like a number, in any country's spelling."""
    if _NUMBER.fullmatch(cell):
        return True
    bare = without_unit(cell)
    return bool(_NUMBER.fullmatch(bare) or _GROUPED.fullmatch(bare))


def is_comment(line: str) -> bool:
    return "#" in line and _COMMENT.match(line) is not None


def kind_of_unused(line: str) -> str:
    """What to call a line that is neither a row nor the header."""
    return "comment" if is_comment(line) else "title" if line.strip(BLANK) else "blank"


def row_like_comment(line: str, separator: str, width: int) -> list[str] | None:
    """The cells of a comment that could as well be a row, as `#1002,2` could; else None."""
    if HASHED.match(line):
        for row in split([(0, line)], separator):
            if len(row.cells) <= width <= row.fields:
                return row.cells
    return None


def prepared(line: str, separator: str) -> str:
    """In a file aligned with spaces, tabs are spaces too, and margins are no cells."""
    return line.replace("\t", " ").strip() + "\n" if separator == " " else line


def trimmed(cells: Iterable[str]) -> list[str]:
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def split(lines: Sequence[tuple[int, str]], separator: str) -> list[Row]:
    """The rows in numbered lines. Bad quoting ends them: it is reported when the rows are read."""
    texts = (prepared(text, separator) for _, text in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    rows, taken = [], 0
    try:
        for cells in reader:
            line, text = lines[taken]
            if kept := trimmed(cells):
                quoted, last = text.lstrip().startswith('"'), lines[reader.line_num - 1][0]
                rows.append(Row(line, kept, len(cells), quoted, last))
            taken = reader.line_num
    except csv.Error:
        pass
    return rows


def choose_separator(lines: Sequence[tuple[int, str]]) -> str:
    """The separator that sets numbers apart. Spaces count only where no other does."""
    lines = [(line, text[:2000]) for line, text in lines[:100]]
    if lines and all(formats_of(text.strip()) for _, text in lines[1:] or lines):
        return ";"  # a single column of dates, whatever spaces and commas they hold
    rows = {mark: [r for r in split(lines, mark) if r.fields > 1] for mark in SEPARATORS}
    numbers = {mark: [sum(map(is_number, r.cells)) for r in rows[mark]] for mark in SEPARATORS}
    good = {mark: sum(map(bool, numbers[mark])) for mark in SEPARATORS}
    most = max(good.values())
    if 2 * most < max(len(rows[mark]) for mark in SEPARATORS) or not most:  # a table of words
        return next((mark for mark in SEPARATORS if 2 * len(rows[mark]) > len(lines)), ",")
    marks = [mark for mark in SEPARATORS if mark != " " and 2 * good[mark] >= most]
    return max(marks, key=lambda mark: sum(numbers[mark]), default=" ")


def shape_of(rows: Sequence[Row], gaps: Collection[str]) -> LineShape:
    body = [row for row in rows if any(map(is_number, row.cells))]
    body = body if 2 * len(body) >= len(rows) or rows[-1] in body else list(rows)
    fields = Counter(row.fields for row in reversed(body)).most_common(1)[0][0]
    body = [row for row in body if row.fields == fields]
    width = max(len(row.cells) for row in body)
    votes = [0] * width
    for row in body[-100:]:
        for k, cell in enumerate(row.cells):
            votes[k] += 2 if is_number(cell) else -1 if cell and cell not in gaps else 0
    return LineShape(fields, width, [k for k in range(width) if votes[k] > 0])


def holds_data(row: Row, shape: LineShape, gaps: Collection[str]) -> bool:
    """Whether every numeric column has a number or a gap here."""
    cells = [row.cells[k] for k in shape.numeric if k < len(row.cells)]
    whole = row.fields >= shape.width and any(cells)
    return whole and all(is_number(cell) or not cell or cell in gaps for cell in cells)


def _counts_rows(rows: Sequence[Row]) -> bool:
    first = [row.cells[0] for row in rows]
    return any(first == [str(start + k) for k in range(len(first))] for start in (0, 1))


def names_in(row: Row, below: Sequence[Row], shape: LineShape, separator: str) -> list[str] | None:
    """The column names, if this row could be the header of those below."""
    cells = row.cells
    if any(is_number(cells[k]) for k in shape.numeric if k < len(cells)):
        return None
    filled = sum(map(bool, cells))
    if row.fields == shape.fields or len(cells) == shape.width:
        enough = filled >= max(2, shape.width - 1) or len(cells) == shape.width
        return cells + [""] * (shape.width - len(cells)) if enough else None
    if filled == shape.width - 1 > 1 and _has_row_names(below, shape, separator):
        return ["", *cells]  # R's write.table gives the row names no place in the header
    return None


def _has_row_names(rows: Sequence[Row], shape: LineShape, separator: str) -> bool:
    if len({row.cells[0] for row in rows}) < len(rows):
        return False
    # The extra field could instead come from a title's words, or from a decimal comma.
    pointed = any("." in cell for row in rows for cell in row.cells)
    counting = separator != " " and (separator != "," or pointed) and _counts_rows(rows)
    return counting or 0 not in shape.numeric or all(row.quoted for row in rows)


def find_header(
    rows: Sequence[Row], shape: LineShape, separator: str, gaps: Collection[str]
) -> tuple[int, list[str]] | None:
    """The header's place among `rows`, and its names. What is above it is a title."""
    if rows[0].cells == ["", *map(str, range(shape.width - 1))] and _counts_rows(rows[1:]):
        return 0, rows[0].cells  # pandas' own names for its index and columns
    first = next((k for k, row in enumerate(rows) if holds_data(row, shape, gaps)), None)
    top = rows[: 20 if first is None else first]
    found = [
        (k, names)
        for k, row in enumerate(top)
        if (names := names_in(row, rows[k + 1 :], shape, separator))
    ]
    if first is None:  # among words, a header is a row whose words do not come again
        for k, names in found[:1]:
            again = (a == b for r in rows[k + 1 :] for a, b in zip(names, r.cells, strict=False))
            return None if any(again) or any(map(formats_of, names)) else (k, names)
    for k, names in found[-1:]:  # a header with some numbers, over units
        above = rows[k - 1]
        if k and len(found) == 1 and above.last_line == rows[k].line - 1:
            distinct = len(set(above.cells) - {""}) == len(above.cells) == len(names)
            if distinct and len(set(names)) < len(names):
                return k - 1, above.cells
    # A blank line sets the table apart from notes that happen to have as many fields.
    apart = [(k, names) for k, names in found if k and rows[k].line > rows[k - 1].line + 1]
    return apart[-1] if apart else found[0] if found else None


def holds_units(row: Row, below: Sequence[Row], shape: LineShape, gaps: Collection[str]) -> bool:
    """Whether the row under a header has words where all the others have numbers."""
    cells = row.cells + [""] * (shape.width - len(row.cells))
    if not below or len(cells) > shape.width or any(is_number(x) or formats_of(x) for x in cells):
        return False
    words = [cells[k] for k in shape.numeric if cells[k].strip("-?. ") and cells[k] not in gaps]
    if not words or not all(map(_UNIT.fullmatch, words)) or not holds_data(below[0], shape, gaps):
        return False
    labels = [k for k in range(shape.width) if k not in shape.numeric and cells[k]]
    if any(cells[k] in other.cells for k in labels for other in below):
        return False
    # One word beside a name is more likely a faulty sample.
    dated = all(formats_of(below[0].cells[k]) for k in labels if k < len(below[0].cells))
    return len(words) > 1 or (dated and shape.width > 1)


def first_of_data(rows: Sequence[Row], shape: LineShape) -> int:
    """Where a table with no header starts. A title has no numbers, and does not fill a row."""
    for k, row in enumerate(rows):
        if any(map(is_number, row.cells)) or len(row.cells) == shape.width:
            return k
    return 0


def labelled(rows: Sequence[Row], gaps: Collection[str]) -> bool:
    """Whether every line starts with a word, as a variable starts with its name."""
    firsts = [row.cells[0] for row in rows]
    numbers = any(is_number(cell) for cell in rows[0].cells[1:])
    return numbers and all(c and not is_number(c) and c not in gaps for c in firsts)


def refuse_doubtful_start(source: str, rows: Sequence[Row], start: int, separator: str) -> None:
    """Stop where a table that seems to have no header may well have one."""
    first, above = rows[start], rows[start - 1]
    adjacent = start and above.line == first.line - 1
    if adjacent and separator != " " and sum(map(bool, above.cells)) > 1:
        raise TableError(
            f"{source}, line {above.line} has {counted(len(above.cells), 'name')}, but line "
            f"{first.line} has {counted(first.fields, 'field')}. Give each column a name",
            f"Or pass --header-line 0 if line {above.line} is a title",
        )
    if _numbers_as_names(first, rows[start + 1 :]):
        raise TableError(
            f"{source}, line {first.line} could be data, or a header of numbers",
            f"Pass --header-line {first.line} for a header, or --header-line 0 for data",
        )


def _numbers_as_names(first: Row, below: Sequence[Row]) -> bool:
    """Whether a row is 0, 1, 2 as pandas names columns, or years, unlike all that is below it."""
    later = [cell for row in below for cell in row.cells if is_number(cell)]
    numbers = [cell for cell in first.cells if is_number(cell)]
    if len(numbers) < 2 or not later:
        return False
    if first.cells == [str(k) for k in range(first.fields)]:
        return all("." in cell for cell in later)
    year = re.compile(r"(19|20)\d\d").fullmatch
    return all(map(year, numbers)) and 2 * sum(map(bool, map(year, later))) < len(below)


def choose_layout(source: str, lines: int, fields: int, reading: Reading, named: bool) -> str:
    """With no header, the longer side is the samples, unless a saved model fits only one way.

    `named` says that each line starts with a name.
    """
    size, widths = f"{counted(lines, 'line')} of {counted(fields, 'value')}", reading.widths
    if lines == fields == 1 or (fields in widths and lines not in widths):
        return "samples"
    if not widths and lines != fields:
        return "samples" if lines > fields else "variables"
    if lines not in widths and lines > fields:
        return "samples"
    # A few rows with the wrong number of columns must not pass for a table on its side.
    expected = named or reading.fitted_layout == "variables"
    if widths and fields not in widths and (expected or lines == 1 or fields >= _LONG_LINE * lines):
        return "variables"
    needs = ""
    if widths and fields not in widths:
        needs = f": the model needs its {counted(widths[0], 'input')} in order"
    raise TableError(
        f"{source} has no header and {size}, so it is ambiguous{needs}",
        "Pass --layout samples if each line is a sample, or --layout variables if each line is a "
        "variable",
    )


def row_name_columns(names: Sequence[str]) -> list[int]:
    """Files that were saved twice have two."""
    count = 0
    while count < len(names) - 1 and re.sub(r"(?<=: 0)\.\d+$", "", names[count]) in ROW_NAME_TITLES:
        count += 1
    return list(range(count))
