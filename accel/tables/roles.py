"""Which column of a table is the target, and which are the inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from accel._errors import InputError
from accel.tables.dates import formats_of
from accel.tables.files.layout import is_number
from accel.tables.table import Table, listed

_ID = re.compile(r"(?i:id|ids|uid|uuid|rowid|.*[ ._-]id|id[ ._-].*)|.*[a-z0-9](Id|ID)")
# These may as well name a quantity, so they must also count the rows.
_COUNTER = re.compile(
    r"(#|№|index|idx|level_0|(s|sl|sr)?\W*(no|nr)|(row|obs|observation|case|record|serial)"
    r"([ ._-]*(no|nr|num|number|#))?)\.?",
    re.I,
)


@dataclass(frozen=True)
class Roles:
    """What each column is for."""

    target: int
    inputs: list[int]
    categorical: list[int]  # may hold the target
    identifiers: Sequence[int] = ()  # left out, because they only name the rows
    logs: Sequence[int] = ()  # may hold the target
    weights: int | None = None
    by: int | None = None
    dated_index: bool = False  # the input is dates that the table gave no name

    @classmethod
    def choose(
        cls,
        table: Table,
        target: str | None,
        columns: Sequence[str],
        categorical: Sequence[str],
        log: Sequence[str] = (),
        weights: str | None = None,
        by: str | None = None,
    ) -> "Roles":
        """By default the last column is the target, and the others are the inputs."""
        kinds = table.select("--categorical", categorical)
        chosen = table.select("--columns", columns)
        logs = table.select("--log", log)
        goal = _single(table, "--target", target)
        weighting, grouping = _single(table, "--weights", weights), _single(table, "--by", by)
        aside = [weighting, grouping]
        asked = {*kinds, *chosen, *logs, goal, *aside}
        identifiers = [k for k in table.variables if k not in asked and _names_rows(table, k)]
        variables = [k for k in table.variables if k not in [*identifiers, *aside]]
        targets = variables[-1:] if goal is None else [goal]
        if goal is not None and goal in aside:
            raise InputError("--weights and --by cannot name the target")
        inputs = [k for k in dict.fromkeys([*(chosen or variables), *kinds]) if k not in targets]
        inputs = [k for k in inputs if k != grouping]
        dated_index = not inputs and bool(targets) and use_dated_index(table)
        inputs = table.variables[:1] if dated_index else inputs
        if not inputs:
            cure = f"It was read as {table.describe()}; see --separator and --layout"
            if columns:
                cure = "Name other columns in --columns, or another --target"
            elif identifiers:
                names = listed([table.names[k] for k in identifiers])
                cure = f"{names} was taken for row names; to fit it, name it in --columns"
            raise InputError(f"{table.source} has no input beside the target. {cure}")
        if len(set(table.names)) < len(table.names):
            for k in [*inputs, *targets]:
                table.called(table.names[k])  # refuses a name that two columns share
        kinds += [k for k in inputs if k in table.category_columns and k not in kinds]
        for k in logs:
            if k in kinds or k not in [*inputs, *targets]:
                raise InputError(f"--log: {table.title(k)} is no numeric input, nor the target")
        left_out = [] if columns else identifiers
        return cls(targets[0], inputs, kinds, left_out, logs, weighting, grouping, dated_index)


def _single(table: Table, option: str, name: str | None) -> int | None:
    if name is None:
        return None
    if len(found := table.select(option, [name])) != 1:
        raise InputError(f"{option} names {len(found)} columns; need one")
    return found[0]


def use_dated_index(table: Table) -> bool:
    """If the row names are dates, as in a series from pandas, make them the column `date`."""
    for k in list(table.row_names)[-1:]:
        if formats_of(table.first_cells(k)[0]) and table.called("date") is None:
            table.name_column(k, "date")
            return True
    return False


def _names_rows(table: Table, column: int) -> bool:
    """Whether a column is called something like `id`, and tells its first rows apart."""
    name = table.names[column]
    if column == 0 and column in table.text_columns and table.is_text:
        cells = table.first_cells(column)
        if all(cell.startswith("#") for cell in cells) and len(set(cells)) == len(cells):
            return True
    if not (table.named and (_ID.fullmatch(name) or _COUNTER.fullmatch(name))):
        return False
    cells = [re.sub(r"[.,]0*$", "", cell) for cell in table.first_cells(column) if cell]
    if len(set(cells)) < max(len(cells), 2):
        return False
    if any(is_number(cell) and not cell.isdecimal() for cell in cells):
        return False
    if _ID.fullmatch(name):
        return True
    counts = [int(cell) for cell in cells if cell.isdecimal()]
    counts = sorted(counts[:-1] if len(counts) > 3 else counts)  # the last may be their total
    return len(counts) > 1 and all(b - a <= 2 for a, b in pairwise(counts)) and counts[0] <= 1
