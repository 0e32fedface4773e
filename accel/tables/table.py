"""A table in a file: its columns, and its rows a piece at a time."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.tables.formats import Format

# A table that is larger than this, as text or as Parquet's numbers, is read again at each pass.
LARGE_BYTES = 256 << 20
PIECE_BYTES = 8 << 20
HEAD_LINES = 1000
GAPS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL")
# What R and pandas call a first column of row names that had no name of its own.
ROW_NAME_TITLES = ("", "Unnamed: 0", "rownames", "row.names", "...1")


class TableError(InputError):
    """A refused table. `options` is advice for the command line, and `problem` is all the rest."""

    def __init__(self, problem: str, options: str = "") -> None:
        super().__init__(f"{problem}. {options}" if options else problem)
        self.problem = problem


@dataclass(frozen=True)
class Reading:
    """What the user has said about a file. None leaves the choice to us."""

    layout: str | None = None  # "samples" or "variables": what one line holds
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None  # 0: there is no header
    gaps: tuple[str, ...] = GAPS
    encoding: str | None = None
    sheet: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    # What a saved model knows of the table that it was fitted on:
    widths: tuple[int, ...] = ()  # the numbers of variables that it can use
    fitted_layout: str | None = None
    fitted_decimal: str | None = None
    empty_rows: bool = False  # a row of empty cells counts, unless it ends the file

    @property
    def told_decimal(self) -> str | None:
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")


class Piece(NamedTuple):
    """Cells by column number, as numbers or still as text, and where each row is in the file."""

    columns: dict[int, pl.Series]
    places: np.ndarray

    def only(self, kept: np.ndarray | None) -> Self:
        if kept is None:
            return self
        mask = pl.Series(kept)
        return type(self)({k: c.filter(mask) for k, c in self.columns.items()}, self.places[kept])

    def slice(self, start: int, rows: int) -> Self:
        columns = {k: column.slice(start, rows) for k, column in self.columns.items()}
        return type(self)(columns, self.places[start : start + rows])


class Table:
    """Columns are numbered from 0 as in the file, row names included."""

    source: str  # what messages call it
    names: list[str]
    named = True  # the names are the file's own
    row_names: Collection[int] = ()
    text_columns: Collection[int] = ()  # those whose first rows hold mostly text
    category_columns: Collection[int] = ()  # those that the file itself calls categorical
    layout = "samples"
    is_text = False
    is_sheet = False
    decimal = "."
    decimal_is_known = True  # else `settle_decimal` looks at the columns in use, and at these:
    remembered_decimal: str | None = None
    usual_decimal = "."
    doubtful_cell: str | None = None  # such as 1.250, if all marks were like that
    # The lines that the latest reading took for no rows, by kind: "title", "units" and so on.
    passed_over: Mapping[str, int] = MappingProxyType({})
    large = False
    titled = False  # lines above the table were left out
    units: Mapping[int, str] = MappingProxyType({})  # from a row under the header
    reading = Reading()
    flagged = 0  # the rows of the latest reading that had a flag after their last column
    formats: dict[int, Format]  # of the numeric columns that are not plain numbers

    def __init__(self, source: str) -> None:
        self.source, self.formats = source, {}

    def format(self, column: int) -> Format:
        return self.formats.get(column, Format())

    def format_notes(self) -> dict[str, str]:
        """How each column that is no plain number is read, by name."""
        return {self.names[k]: x.describe() for k, x in sorted(self.formats.items()) if any(x)}

    def first_value(self, column: int, gaps: Sequence[str]) -> pl.Series | None:
        """The first cell that is no gap, in its own type; None if the column has none."""
        for cell in self.first_cells(column) if self.is_text else ():
            if cell and cell not in gaps:
                return pl.Series([cell])
        for cells in self._values(column):
            if cells.dtype == pl.String:
                cells = with_gaps_as_null(cells, gaps)
            if cells.count():
                return cells.drop_nulls().head(1)
        return None

    def _values(self, column: int) -> Iterator[pl.Series]:
        return (piece.columns[column] for piece in self.pieces([], [column]))

    def name_column(self, column: int, name: str) -> None:
        """Make a variable of row names."""
        self.names[column], self.row_names = name, [k for k in self.row_names if k != column]
        for cached in ("variables", "_alike"):
            vars(self).pop(cached, None)

    def pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        """Read these columns from the start. `numbers` may still come as text."""
        raise NotImplementedError

    def first_cells(self, column: int) -> list[str]:
        """A column's first rows as text."""
        raise NotImplementedError

    def may_hold_marks(self) -> bool:
        """False if a quick look shows that no cell has a point or a comma."""
        return True

    def as_written(self, place: int, column: int) -> str | None:
        """A cell's text, even if it is a mark for a gap. This is slow."""
        for piece in self._verbatim().pieces([], [column]):
            if len(found := piece.only(piece.places == place).columns[column]):
                return str(found[0]).strip() if isinstance(found[0], str) else None
        return None

    def _verbatim(self) -> "Table":
        return self

    def describe(self) -> str:
        """How the file is read, in words."""
        raise NotImplementedError

    def where(self, place: int, column: int) -> str:
        return f"{self.source}, {self.row_title(place)}, {self.title(column)}"

    def row_title(self, place: int) -> str:
        return f"row {place}"

    def advice(self, place: int) -> str:
        """Another cure for text at this place, if the table was perhaps laid out wrongly."""
        return ""

    def title(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({self.names[column]!r})" if self.named else "")

    @cached_property
    def variables(self) -> list[int]:
        return [k for k in range(len(self.names)) if k not in self.row_names]

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        alike: dict[str, list[int]] = {}
        for k in self.variables:
            alike.setdefault(folded(self.names[k]), []).append(k)
        return alike

    def called(self, name: str) -> int | None:
        """The column of this name; failing that, of this name in another letter case."""
        alike = self._alike.get(folded(name), [])
        found = [k for k in alike if self.names[k] == name] or alike
        if len(found) > 1:
            raise InputError(
                f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{name!r}; rename one"
            )
        return found[0] if found else None

    def select(self, option: str, lists: Iterable[str]) -> list[int]:
        """The columns in comma-separated lists of names, numbers from 1, and ranges like 2-7."""
        chosen: list[int] = []
        for text in lists:
            for word in [text] if text in self.names else text.split(","):
                chosen += self._select(option, word.strip())
        return list(dict.fromkeys(chosen))

    def _select(self, option: str, word: str) -> list[int]:
        if (column := self.called(word)) is not None:
            return [column]
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
        first, last = (int(span[1]), int(span[2] or span[1])) if span else (0, 0)
        if not 1 <= first <= last <= len(self.names):
            close = difflib.get_close_matches(word, self.names, 1) if self.named else []
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(f"{option}: {self.source} has no column {word!r}.{hint} {self.menu()}")
        for column in self.row_names:
            if first <= column + 1 <= last:
                raise InputError(
                    f"{option}: column {column + 1} of {self.source} holds row names, which are "
                    "never fitted; to use it, give it a name in the header"
                )
        return list(range(first - 1, last))

    def menu(self) -> str:
        if not self.named:
            return f"It has no header; its columns are 1 to {len(self.names)}"
        return f"Its columns are {listed([self.names[k] for k in self.variables])}"


def listed(words: Sequence[object], most: int = 20) -> str:
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(map(repr, words[:most])) + more


def folded(word: str) -> str:
    """What stays the same when a word is typed in another letter case or form."""
    return unicodedata.normalize("NFKC", word).casefold().strip()


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def in_words(passed_over: Mapping[str, int]) -> list[str]:
    return [counted(count, f"{kind} line") for kind, count in passed_over.items() if count]


def numbered(count: int) -> list[str]:
    """Names for columns that have none."""
    return [f"x_{k + 1}" for k in range(count)]


def with_gaps_as_null(cells: pl.Series, gaps: Sequence[str]) -> pl.Series:
    """The cells as text, without the spaces around them."""
    text = cells.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(["", *gaps]).fill_null(False), None)


def as_words(cells: pl.Series) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells]


class HeldTable(Table):
    """Columns that are already in memory."""

    def __init__(self, source: str, columns: Sequence[pl.Series], names: list[str] | None) -> None:
        super().__init__(source)
        self.columns = columns
        self.names, self.named = names or numbered(len(columns)), names is not None

    def first_cells(self, column: int) -> list[str]:
        return as_words(self.columns[column].head(HEAD_LINES))

    def pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        places = np.arange(1, len(self.columns[0]) + 1)
        yield Piece({k: self.columns[k] for k in (*numbers, *texts)}, places)
