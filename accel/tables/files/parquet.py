"""A table in a Parquet file."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.tables import table as sizes
from accel.tables.files.source import Source
from accel.tables.table import HEAD_LINES, ROW_NAME_TITLES, Piece, Table, as_words


class ParquetTable(Table):
    def __init__(self, file: Source) -> None:
        super().__init__(str(file.path))
        self._file, origin = file, file.stored.absolute()
        self._scan = pl.scan_parquet(origin, glob=False, hive_partitioning=False)
        try:
            schema = self._scan.collect_schema()
            self._count = self._scan.select(pl.len()).collect().item()
            pandas = json.loads(pl.read_parquet_metadata(origin).get("pandas", "{}"))
        except pl.exceptions.PolarsError as error:
            raise self._damaged(error) from error
        # pandas stores its index last, where it would be taken for the target.
        self.names = sorted(schema, key=lambda name: name not in pandas.get("index_columns", ()))
        stored_at = {name: k for k, name in enumerate(schema)}
        self._stored_at = [stored_at[name] for name in self.names]
        self.row_names = [
            k
            for k, name in enumerate(self.names)
            if name.startswith("__index_level_") or (k == 0 and name in ROW_NAME_TITLES)
        ]
        self.text_columns = {k for k, n in enumerate(self.names) if not schema[n].is_numeric()}
        # polars reads pandas' categories of numbers as plain numbers.
        kinds = {c["field_name"]: c["pandas_type"] for c in pandas.get("columns", ())}
        self.category_columns = {
            k
            for k, name in enumerate(self.names)
            if schema[name] in (pl.Categorical, pl.Enum) or kinds.get(name) == "categorical"
        }
        self.large = 8 * self._count * len(self.names) > sizes.LARGE_BYTES

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.source} is a damaged Parquet file: {str(error).splitlines()[0]}")

    def first_cells(self, column: int) -> list[str]:
        return as_words(self._read([column], 0, HEAD_LINES)[0])

    def _values(self, column: int) -> Iterator[pl.Series]:
        if column not in self.text_columns:  # its type says all, and each read has a cost
            yield pl.Series([0])
        yield from self._read([column], 0, HEAD_LINES)
        yield from super()._values(column)

    def describe(self) -> str:
        return "Parquet, one sample per row" + "; row names left out" * bool(self.row_names)

    def pieces(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Piece]:
        wanted = list(dict.fromkeys([*numbers, *texts]))
        # Slices are asked for one by one, so nothing is read ahead of a slow fit.
        rows = max(1, 4 * sizes.PIECE_BYTES // (8 * len(wanted)))
        for start in range(0, self._count, rows):
            columns = self._read(wanted, start, rows)
            places = start + 1 + np.arange(len(columns[0]))
            yield Piece(dict(zip(wanted, columns, strict=True)), places)

    def _read(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]:
        scan = self._scan.select(pl.nth([self._stored_at[k] for k in columns]))
        try:
            return scan.slice(start, rows).collect().get_columns()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self._damaged(error) from error
