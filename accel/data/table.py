"""A table in a file: its columns, and its rows a piece at a time."""

import difflib
import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.backends.forks import refuse_after_fork

# A table that is larger than this, as text or as Parquet's numbers, is read again at each pass.
LARGE_BYTES = 256 << 20
PIECE_BYTES = 8 << 20
GAPS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL")
# What R and pandas call a first column of row names that had no name of its own.
ROW_NAME_TITLES = ("", "Unnamed: 0", "rownames", "row.names", "...1")


@dataclass(frozen=True)
class Reading:
    """What the user has said about a file. None leaves the choice to us."""

    layout: str | None = None  # "samples" or "variables": what one line holds
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None  # 0: there is no header
    gaps: tuple[str, ...] = GAPS
    widths: tuple[int, ...] = ()  # the numbers of variables that a saved model can use
    empty_rows: bool = False  # a row of empty cells counts, unless it ends the file


class Piece(NamedTuple):
    """Cells by column number, as numbers or still as text, and where each row is in the file."""

    columns: dict[int, pl.Series]
    places: np.ndarray


class Table:
    """Columns are numbered from 0 as in the file, row names included."""

    source: str  # what messages call it
    names: list[str]
    named = True  # the names are the file's own
    row_names: Collection[int] = ()
    text_columns: Collection[int] = ()  # those whose first rows hold mostly text
    layout = "samples"
    decimal = "."
    large = False
    titled = False  # lines above the table were left out

    def pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        """Read these columns from the start. `numbers` may still come as text."""
        raise NotImplementedError

    def describe(self) -> str:
        """How the file is read, in words."""
        raise NotImplementedError

    def where(self, place: int, column: int) -> str:
        return f"{self.source}, row {place}, {self.title(column)}"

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


def numbered(count: int) -> list[str]:
    """Names for columns that have none."""
    return [f"x_{k + 1}" for k in range(count)]


class HeldTable(Table):
    """Columns that are already in memory."""

    def __init__(self, source: str, columns: Sequence[pl.Series], names: list[str] | None) -> None:
        self.source, self.columns = source, columns
        self.names, self.named = names or numbered(len(columns)), names is not None

    def pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        places = np.arange(1, len(self.columns[0]) + 1)
        yield Piece({k: self.columns[k] for k in (*numbers, *texts)}, places)


class ParquetTable(Table):
    def __init__(self, path: Path, content: bytes | None) -> None:
        self.source = str(path)
        origin = path.absolute() if content is None else content
        self._scan = pl.scan_parquet(origin, glob=False, hive_partitioning=False)
        try:
            schema = self._scan.collect_schema()
            self._count = self._scan.select(pl.len()).collect().item()
            pandas = json.loads(pl.read_parquet_metadata(origin).get("pandas", "{}"))
        except pl.exceptions.PolarsError as error:
            raise self._damaged(error) from error
        # pandas stores its index last, where it would be taken for the target.
        self.names = sorted(schema, key=lambda name: name not in pandas.get("index_columns", ()))
        self.row_names = [
            k
            for k, name in enumerate(self.names)
            if name.startswith("__index_level_") or (k == 0 and name in ROW_NAME_TITLES)
        ]
        self.text_columns = {k for k, n in enumerate(self.names) if not schema[n].is_numeric()}
        self.large = 8 * self._count * len(self.names) > LARGE_BYTES

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.source} is a damaged Parquet file: {str(error).splitlines()[0]}")

    def describe(self) -> str:
        return "Parquet, one sample per row" + "; row names left out" * bool(self.row_names)

    def pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        wanted = [*numbers, *texts]
        place = {name: k for k, name in enumerate(self._scan.collect_schema())}
        scan = self._scan.select(pl.nth([place[self.names[k]] for k in wanted]))
        # Slices are asked for one by one, so nothing is read ahead of a slow fit.
        rows = max(1, 4 * PIECE_BYTES // (8 * len(wanted)))
        for start in range(0, self._count, rows):
            try:
                frame = scan.slice(start, rows).collect()
            except pl.exceptions.PolarsError as error:
                raise self._damaged(error) from error
            places = start + 1 + np.arange(frame.height)
            yield Piece(dict(zip(wanted, frame.get_columns(), strict=True)), places)


def open_table(path: str | os.PathLike[str], reading: Reading | None = None) -> Table:
    """Find out how a Parquet or text file is laid out. Its rows are read later."""
    from accel.data.table_text import open_text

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
