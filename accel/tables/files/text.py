"""Opening a text table: its separator, header and layout."""

import re
from itertools import islice

from accel._errors import InputError
from accel.tables.dates import formats_of
from accel.tables.decimals import sure_mark
from accel.tables.files import layout as layouts
from accel.tables.files.layout import LineShape, Row, is_number
from accel.tables.files.lines import SampleLines, Spelling, TextFile, VariableLines
from accel.tables.files.source import Source
from accel.tables.table import HEAD_LINES, Reading, Table

_HEAD_CHARACTERS = 1 << 18
LONGEST_ROW = 1 << 20  # characters; a longer line can only be a variable


def open_text(origin: Source, reading: Reading) -> Table:
    file, path, source = TextFile(origin), origin.path, str(origin.path)
    head, separator = _head(file, reading)
    if _all_start_with_hash(file, head):
        file.hashes = True
        head, separator = _head(file, reading)
    separator = separator or _separator(head, reading)
    if long := [(line, text) for line, text in head if len(text) > LONGEST_ROW]:
        if reading.layout == "samples" or reading.header_line:
            raise InputError(
                f"{path}, line {long[0][0]} is too long for a sample; the limit is "
                f"{LONGEST_ROW:,} characters"
            )
        head[-1] = (long[0][0], long[0][1][:_HEAD_CHARACTERS].rpartition(separator)[0])
    rows = layouts.split(head, separator)
    if not rows:
        raise InputError(f"{path} holds no table: it has only blank lines and # comments, if any")
    shape = layouts.shape_of(rows, reading.gaps)
    header = None if long else _header(file, rows, shape, separator, reading)
    start = layouts.first_of_data(rows, shape) if header is None else header[0]
    if start == len(rows):
        raise InputError(f"{path} has a header but no rows of data")
    decimal = sure_mark(cell for row in rows[start:] for cell in row.cells)
    layout = "samples" if header else "variables" if long else reading.layout
    dates_alone = shape.width == 1 and bool(formats_of(rows[start].cells[0]))
    if layout is None and not dates_alone:
        lines = sum(
            1 for _ in islice(file.content_lines(rows[start].line), _enough(shape, reading))
        )
        labelled = layouts.labelled(rows[start:], reading.gaps) and lines < shape.width
        layout = layouts.choose_layout(source, lines, shape.width - labelled, reading, labelled)
    if layout == "variables":
        spelling = Spelling(separator, reading, start > 0, decimal, origin.steps)
        return VariableLines(file, rows[start:], spelling)
    if header is None and reading.header_line is None:
        layouts.refuse_doubtful_start(source, rows, start, separator)
    names = None if header is None else header[1]
    spelling = Spelling(separator, reading, start > (header is not None), decimal, origin.steps)
    if header and start:
        header_lines = range(rows[start - 1].line, rows[start - 1].last_line + 1)
        line = header_lines.stop
    elif header:  # it is a comment
        line = (reading.header_line or rows[0].line - 1) + 1
        header_lines = range(line - 1, line)
    elif dates_alone and rows[start].line == 2:  # pandas heads an index with an empty name
        header_lines, line = range(0), 2
    else:
        header_lines, line = range(0), _first_line(file, rows, start, shape, spelling)
    units = None
    if header and layouts.holds_units(rows[start], rows[start + 1 :], shape, reading.gaps):
        units, line, start = rows[start], rows[start].last_line + 1, start + 1
    return SampleLines(file, rows[start:], line, header_lines, names, shape, spelling, units)


def _all_start_with_hash(file: TextFile, head: list[tuple[int, str]]) -> bool:
    """Whether, but for a header and a title, all the lines are like `#1002,2`."""
    if len(head) > 3 or any(
        is_number(x) for _, text in head[-1:] for x in re.split("[,;|\t]", text.strip())
    ):
        return False
    below = islice(file.lines(), head[-1][0] if head else 0, HEAD_LINES)
    hashed = [text for _, text, _ in below if layouts.HASHED.match(text)]
    return len(hashed) >= len(head) and any(re.search(r"[,;|\s]\W*\d", text) for text in hashed)


def _first_line(
    file: TextFile, rows: list[Row], start: int, shape: LineShape, spelling: Spelling
) -> int:
    """Where the rows of a table with no header begin. The first may be empty, or start with #."""
    after = rows[start - 1].last_line if start else 0
    for number, text, _ in islice(file.lines(), after, rows[start].line - 1):
        cells = layouts.row_like_comment(text, spelling.separator, shape.width) or []
        is_empty_row = bool(text.strip()) and not text.strip(layouts.BLANK + '"')
        if any(map(is_number, cells)) or (is_empty_row and not spelling.titled):
            return number
    return rows[start].line


def _separator(head: list[tuple[int, str]], reading: Reading) -> str:
    separator = layouts.choose_separator(head)
    if separator == "," and "," in (reading.decimal, reading.fitted_decimal):
        cells = [text.strip() for _, text in head]
        has_header = bool(cells) and "," not in cells[0]
        if all(cell.count(",") < 2 and is_number(cell) for cell in cells[has_header:]):
            return ";"  # a single column, with decimal commas
    return separator


def _enough(shape: LineShape, reading: Reading) -> int:
    """Counting lines can stop here: more would not change the layout."""
    return max((shape.width, *reading.widths)) + 1


def _head(file: TextFile, reading: Reading) -> tuple[list[tuple[int, str]], str | None]:
    """The first lines, and the separator if the user or Excel's `sep=` line has named it."""
    head: list[tuple[int, str]] = []
    separator, size = reading.separator, 0
    for number, text in file.content_lines(reading.header_line or 1):
        if number == 1 and (told := re.fullmatch(r'"?sep=([\t -~])"?\s*', text)):
            separator = separator or told[1]
            continue
        head.append((number, text))
        size += len(text)
        full = len(head) == HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) > 4)
        if full or len(text) > LONGEST_ROW:
            break
    return head, separator


def _header(
    file: TextFile, rows: list[Row], shape: LineShape, separator: str, reading: Reading
) -> tuple[int, list[str]] | None:
    """Where the data starts among `rows`, and the names above it."""
    if reading.header_line and reading.layout == "variables":
        raise InputError(
            "--header-line is for tables with one sample per line; drop it or --layout"
        )
    if reading.header_line == 0 or reading.layout == "variables":
        return None
    if reading.header_line == rows[0].line:
        names = layouts.names_in(rows[0], rows[1:], shape, separator)
        return 1, names or rows[0].cells
    told = reading.header_line is not None
    if not told and (found := layouts.find_header(rows, shape, separator, reading.gaps)):
        return found[0] + 1, found[1]
    # NumPy's savetxt writes the header as a comment. Any words have spaces between them, though.
    if told or (separator != " " and len(rows) > shape.width > 1):
        line = reading.header_line or rows[0].line - 1
        for number, text, _ in islice(file.lines(), max(0, line - 1), line):
            for row in layouts.split([(number, re.sub(r"^\s*#(?! of )", "", text))], separator):
                if len(row.cells) == shape.width and not any(map(is_number, row.cells)):
                    return 0, row.cells
    if told:
        raise InputError(f"--header-line: line {line} of {file.path} has no name for each column")
    return None
