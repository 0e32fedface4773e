"""The training samples in a table: which columns, checked and counted, whole or in pieces."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from accel._errors import InputError
from accel.core.encoding import MAX_CATEGORIES
from accel.core.encoding.categories import in_order, meaning
from accel.numerics.polynomials import Terms
from accel.tables import table as sizes
from accel.tables.cells import Cells, read_cells, refuse_gaps, require_above, take_logs
from accel.tables.notation import settle_formats
from accel.tables.recipe import Recipe, codes
from accel.tables.roles import Roles
from accel.tables.table import Piece, Table, counted, folded, listed
from accel.tables.totals import TotalsFinder

_SAMPLE_ROWS = 20_000
_MANY = 10  # rows: if each of so many has a category of its own, that is no chance


class Samples:
    """One pass checks every cell, counts the rows and finds the categories.

    A small table is kept from that pass. A large one is read again whenever it is asked for.
    """

    def __init__(
        self,
        table: Table,
        roles: Roles,
        gaps: Sequence[str],
        *,
        drop_missing: bool = False,
        keep_totals: bool = False,
        classify: bool = False,
        takes_gaps: bool = False,
        degree: int = 1,
        interactions: bool = False,
    ) -> None:
        polynomial = Terms(len(roles.inputs), degree, interactions)
        if not polynomial.plain:
            polynomial.check_size()  # before the rows are read
        self.table, self.roles, self._gaps, self._drop = table, roles, gaps, drop_missing
        labelled = {*roles.categorical, *[roles.target] * classify, roles.by}
        aside = [k for k in (roles.weights, roles.by) if k is not None]
        used = list(dict.fromkeys([*aside, *roles.inputs, roles.target]))
        self._numbers = [k for k in used if k not in labelled]
        self._texts = [k for k in used if k in labelled]
        self._needed = [*aside, roles.target] if takes_gaps and not drop_missing else used
        if roles.weights in self._texts or roles.weights in roles.logs:
            raise InputError("--weights needs a column of numbers that is taken as it is")
        settle_formats(table, self._numbers, gaps)
        for k in roles.logs:
            if k in self._texts or table.format(k).time:
                raise InputError(f"--log: {table.title(k)} holds classes or dates")
        self.totals: list[int] = []  # the places of rows that sum up the others
        summed = [k for k in self._numbers if not table.format(k).time]
        finder = None if keep_totals or not summed else TotalsFinder(table, summed)
        found = self._survey(finder)
        if finder is not None:
            self.totals = finder.places()
            if self.totals != finder.set_aside:
                found = self._survey(None)
        self._check_survey(found)
        self.passed_over = +Counter({**table.passed_over, "totals": len(self.totals)})
        self.classes = self._classes(found.pop(roles.target)) if classify else None
        expands = bool(found) and not takes_gaps
        called = {k: table.names[k] for k in roles.inputs}
        called[roles.target] = table.names[roles.target] if table.named else "y"
        formats = {name: table.format(k) for k, name in called.items() if any(table.format(k))}
        self.recipe = Recipe(
            inputs=[called[k] for k in roles.inputs],
            target=called[roles.target],
            formats=formats,
            units={
                called[k]: table.units[k] for k in self._numbers if k in called and k in table.units
            },
            times={called[k]: kind for k in roles.inputs if (kind := table.format(k).time)},
            logs=[called[k] for k in roles.logs],
            weights=None if roles.weights is None else table.names[roles.weights],
            categories={table.names[k]: labels for k, labels in found.items()},
            named=table.named and not roles.dated_index,
            places=np.searchsorted(table.variables, roles.inputs).tolist(),
            width=len(table.variables),
            gaps=list(gaps),
            coded=takes_gaps,
            degree=degree if expands else 1,
            interactions=interactions and expands,
            layout=table.layout,
            decimal=table.decimal if table.decimal_is_known and table.is_text else None,
        )
        self.names = self.recipe.names()
        for k, labels in found.items():
            if len(labels) < 2 and expands:
                raise InputError(
                    f"{table.source}, {table.title(k)} has only the category {listed(labels)}, "
                    "which explains nothing; leave it out with --columns"
                )
            if len(labels) == self.count >= _MANY:
                raise InputError(
                    f"{table.source}, {table.title(k)} has another value in every row, so as "
                    "categories it would fit anything. If it holds dates or numbers, take it out "
                    "of --categorical; otherwise leave it out with --columns"
                )
        self.large = table.large or 8 * self.count * len(self.names) > 4 * sizes.LARGE_BYTES

    def _read(self, finder: TotalsFinder | None = None) -> Iterator[tuple[Cells, int]]:
        """Each piece, and how many of its rows were dropped."""
        leave = "For a column of text, leave it out with --columns or name it in --categorical"
        cures = dict.fromkeys(self.roles.inputs, leave)
        cures[self.roles.target] = (
            "This column is the target: choose another with --target, or for classes use "
            "--model logistic"
        )
        pieces: Iterable[Piece]
        if finder is not None:
            pieces = self.table.pieces(self._numbers, [*self._texts, *finder.label_columns])
            pieces = finder.sifted(pieces)
        else:
            pieces = map(self._without_totals, self.table.pieces(self._numbers, self._texts))
        for cells in read_cells(self.table, self._numbers, self._texts, self._gaps, cures, pieces):
            if finder is not None:
                finder.add(cells)
            if not self._drop:
                cure = "leave out rows with gaps with --drop-missing"
                refuse_gaps(self.table, cells, self._needed, cure)
            kept = cells.only(cells.complete(self._needed))
            if self.roles.weights is not None:
                problem = "is no weight; need 0 or more"
                require_above(self.table, kept, self.roles.weights, problem, -math.ulp(0))
            kept = Cells(dict(kept.columns), kept.places)  # the finder keeps them as they were
            take_logs(self.table, kept, self.roles.logs)
            yield kept, len(cells.places) - len(kept.places)

    def _without_totals(self, piece: Piece) -> Piece:
        return piece.only(~np.isin(piece.places, self.totals)) if self.totals else piece

    def _survey(self, finder: TotalsFinder | None) -> dict[int, list[str]]:
        self.count = self.dropped = self.missing = 0
        self._held: list[Cells] = []
        self._step = 1  # of a large table, every so-manyth row is held
        found: dict[int, set[str]] = {k: set() for k in self._texts if k != self.roles.by}
        for cells, dropped in self._read(finder):
            self.dropped += dropped
            self.missing += sum(column.null_count() for column in cells.columns.values())
            for k, labels in found.items():
                labels.update(cells.columns[k].drop_nulls().unique().head(MAX_CATEGORIES + 1))
                if len(labels) > MAX_CATEGORIES:
                    raise InputError(
                        f"{self.table.source}, {self.table.title(k)} has more than "
                        f"{MAX_CATEGORIES:,} different values, the limit for categories or classes"
                    )
            self._hold(cells)
            self.count += len(cells.places)
        return {k: in_order(labels) for k, labels in found.items()}

    def _check_survey(self, found: dict[int, list[str]]) -> None:
        if not self.count:
            why = f": each of its {counted(self.dropped, 'row')} has a gap" * bool(self.dropped)
            raise InputError(f"{self.table.source} has no rows to fit{why}")
        for k, labels in found.items():
            self._warn_of_twins(k, labels)

    def _warn_of_twins(self, column: int, labels: list[str]) -> None:
        """`aa` and `Aa` can be two things, so they are not merged; but often they are a slip."""
        seen: dict[object, str] = {}
        for label in sorted(labels):
            if (twin := seen.setdefault(meaning(folded(label).rstrip(".")), label)) != label:
                warnings.warn(
                    f"{self.table.source}, {self.table.title(column)}: {twin!r} and {label!r} "
                    "count as two categories; spell them alike if they are one",
                    stacklevel=1,
                )
                return

    def _hold(self, cells: Cells) -> None:
        if not self.table.large:
            self._held.append(cells)
            return
        self._held.append(cells.only((self.count + np.arange(len(cells.places))) % self._step == 0))
        while sum(len(held.places) for held in self._held) > 2 * _SAMPLE_ROWS:
            self._step *= 2
            self._held = _thinned(self._held, 2)

    def _classes(self, labels: list[str]) -> list[str]:
        values = pl.Series(labels).str.replace(",", ".").cast(pl.Float64, strict=False)
        quantity = not values.has_nulls() and (values != values.round()).any()
        if quantity and self.roles.target not in self.roles.categorical:
            raise InputError(
                f"{self.table.source}, {self.table.title(self.roles.target)} holds fractions, but "
                "this model needs classes. Choose another --target or --model, or name the column "
                "in --categorical"
            )
        return labels

    def _arrays(self, parts: Sequence[dict[int, pl.Series]]) -> tuple[np.ndarray, np.ndarray]:
        targets = [part[self.roles.target] for part in parts]
        y = pl.concat(targets)
        X = np.empty((len(y), len(self.names)), order="F")
        blocks = np.split(X, np.cumsum([len(target) for target in targets[:-1]], dtype=int))
        for part, block in zip(parts, blocks, strict=True):
            self.recipe.matrix([part[k] for k in self.roles.inputs], block)
        if self.classes is None:
            return X, y.to_numpy()
        return X, _label_array(self.classes)[codes(y, self.classes).to_numpy()]

    def _cells(self) -> Iterator[Cells]:
        return (cells for cells, _ in self._read()) if self.table.large else iter(self._held)

    def _slices(self) -> Iterator[Cells]:
        rows = max(1, 4 * sizes.PIECE_BYTES // (8 * len(self.names)))
        for cells in self._cells():
            for start in range(0, len(cells.places), rows):
                yield cells.slice(start, rows)

    def pieces(self) -> Iterator[tuple[np.ndarray, ...]]:
        """`X`, `y` and any weights from the start, in pieces of bounded size."""
        weights = [] if self.roles.weights is None else [self.roles.weights]
        for cells in self._slices():
            yield *self._arrays([cells.columns]), *(cells.columns[k].to_numpy() for k in weights)

    def column(self, column: int | None) -> np.ndarray | None:
        """The weights or the groups of all the rows, if there are any."""
        if column is None:
            return None
        return pl.concat([cells.columns[column] for cells in self._cells()]).to_numpy()

    def places(self) -> np.ndarray:
        return np.concatenate([cells.places for cells in self._cells()])

    def whole(self) -> tuple[np.ndarray, np.ndarray]:
        return self._arrays([cells.columns for cells in self._cells()])

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spread rows, few enough to hold."""
        held = sum(len(cells.places) for cells in self._held)
        parts = _thinned(self._held, max(1, held // _SAMPLE_ROWS))
        return self._arrays([cells.columns for cells in parts])


def _thinned(parts: Sequence[Cells], step: int) -> list[Cells]:
    starts = np.cumsum([0, *(len(part.places) for part in parts)])
    return [
        part.only((start + np.arange(len(part.places))) % step == 0)
        for part, start in zip(parts, starts, strict=False)
    ]


def _label_array(labels: list[str]) -> np.ndarray:
    """Whole numbers if that loses nothing (it would lose the zeros of 007), else text."""
    whole = pl.Series(labels).cast(pl.Int64, strict=False)
    return whole.to_numpy() if whole.cast(pl.String).to_list() == labels else np.array(labels)
