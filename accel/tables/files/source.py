"""The bytes of a table: its own file, or a temporary one once they are unpacked or recoded."""

import gzip
import io
import shutil
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, BinaryIO

from accel._errors import InputError
from accel.tables.table import TableError

_BLOCK = 1 << 20
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}  # likeliest first
# A gzip file may unpack to so many bytes, or to so many times its size. Tables pack 3 to 30 times.
MAX_UNPACKED, MAX_RATIO = 256 << 20, 200


@dataclass(frozen=True)
class Source:
    path: Path  # what messages call it
    copy: Path | None = None  # it is deleted along with this object
    steps: tuple[str, ...] = ()  # how the copy was made, in words

    @classmethod
    def of(cls, path: Path) -> "Source":
        if path.is_file():
            return cls(path)
        with path.open("rb") as pipe, cls(path).rewritten() as (copy, out):  # it is read only once
            shutil.copyfileobj(pipe, out)
        return copy

    @property
    def stored(self) -> Path:
        return self.copy or self.path

    def open(self) -> BinaryIO:
        return self.stored.open("rb")

    def magic(self) -> bytes:
        with self.open() as file:
            return file.read(4)

    @contextmanager
    def rewritten(self, *steps: str) -> Iterator[tuple["Source", IO[bytes]]]:
        """Another form of this table, and the file into which to write it."""
        with NamedTemporaryFile(prefix="accel-", delete=False) as out:
            copy = Source(self.path, Path(out.name), (*self.steps, *steps))
            weakref.finalize(copy, copy.stored.unlink, missing_ok=True)
            yield copy, out.file

    def unpacked(self) -> "Source":
        limit = max(MAX_UNPACKED, MAX_RATIO * self.stored.stat().st_size)
        with gzip.open(self.stored) as packed, self.rewritten("gzip") as (copy, out):
            try:
                while block := packed.read(_BLOCK):
                    out.write(block)
                    if out.tell() > limit:
                        raise InputError(
                            f"{self.path} unpacks to over {limit >> 20:,} MiB, the limit for a "
                            "file of its size; if it is sound, unpack it yourself"
                        )
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise InputError(f"{self.path} is a damaged gzip file: {error}") from error
        return copy

    def in_utf8(self, encoding: str | None) -> "Source":
        encoding = encoding or self._encoding()
        if encoding == "utf_8":
            return self
        name = _ENCODINGS.get(encoding, encoding)
        try:
            with (
                self.stored.open(encoding=encoding, newline="") as text,
                self.rewritten(name) as (copy, out),
                io.TextIOWrapper(out, "utf-8", newline="") as recoded,
            ):
                shutil.copyfileobj(text, recoded, _BLOCK)
        except LookupError:
            raise InputError(f"--encoding: there is no text encoding {encoding!r}") from None
        except UnicodeError as error:
            raise self.not_text(f" is not {name} text") from error
        return copy

    def not_text(self, problem: str) -> TableError:
        return TableError(
            f"{self.path}{problem}. Save the table as CSV in UTF-8",
            "Or name its encoding, as in --encoding cp1250",
        )

    def _encoding(self) -> str:
        """Judged by the first block that is more than ASCII, which most tables never are."""
        with self.open() as file:
            sample = file.read(_BLOCK)
            if b"\0" not in sample:
                while sample and sample.isascii():
                    sample = file.read(_BLOCK)
            if not sample:
                return "utf_8"
            sample += file.readline(_BLOCK)  # so that no character is cut
            sample += file.read(1) if b"\0" in sample and len(sample) % 2 else b""
        from charset_normalizer import from_bytes

        matches = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=float("inf"))
        possible = {name for match in matches for name in match.could_be_from_charset}
        for name in _ENCODINGS:
            if name in possible and (name == "utf_16" or b"\0" not in sample):
                return name
        raise self.not_text(f" is not text in {', '.join(_ENCODINGS.values())}")
