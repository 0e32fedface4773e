"""Settling each column's format. What its first cells leave open, the whole column decides."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from accel.core.encoding import described
from accel.core.encoding.columns import columns_of
from accel.tables import dates
from accel.tables.decimals import settle_decimal, unit_of, without_unit
from accel.tables.formats import MARKS, SPACES, Format, grouped
from accel.tables.table import Table, TableError, listed, with_gaps_as_null

_MONTH = re.compile(r"(0[1-9]|1[0-2])\.(19|20)\d\d")


def settle_formats(
    table: Table,
    numbers: Sequence[int],
    gaps: Sequence[str],
    fitted: Mapping[int, Format] | None = None,
) -> None:
    """Set `table.formats` and the decimal mark. `fitted` is how a model's own table had them."""
    for k in numbers:
        known = None if fitted is None else fitted.get(k, Format())
        first = table.first_value(k, gaps)
        if first is None:
            form = known or Format()
        elif not (form := _time_format(table, k, first, gaps, known)).time:
            same_habits = table.usual_decimal == (table.remembered_decimal or ".")
            thousands = table.reading.thousands or (same_habits and known and known.thousands)
            unit = unit_of(first[0]) if first.dtype == pl.String else None
            form = Format(thousands=thousands or None, unit=unit)
        if known is not None:
            _require_alike(table, k, form, known)
        if any(form):
            table.formats[k] = form
    if fitted is None:
        _refuse_numbers_as_dates(table)
    settle_decimal(table, [k for k in numbers if not table.format(k).time], gaps)
    for k, form in table.formats.items():
        if form.thousands == table.decimal:  # this table shows that it has other habits
            table.formats[k] = form._replace(thousands=None)


def _told_pattern(table: Table, column: int) -> str | None:
    """`--date-format` is for any column that it suits, or as `NAME=PATTERN` for one."""
    told = table.reading.date_format or ""
    if named := re.fullmatch("([^%]+)=(.*)", told):
        return named[2] if column in table.select("--date-format", [named[1]]) else None
    return told or None


def _refuse_numbers_as_dates(table: Table) -> None:
    told = table.reading.date_format
    if told and re.fullmatch("(%.)+", told):
        suited = [table.names[k] for k, form in table.formats.items() if form.order == told]
        if len(suited) > 1:
            raise TableError(
                f"{table.source}: {listed(suited)} could each be dates like {told}",
                f"Name those that are, as in --date-format {f'{suited[0]}={told}'!r}",
            )


def _require_alike(table: Table, column: int, form: Format, known: Format) -> None:
    found, wanted = (described(x.time or "number") for x in (form, known))
    if form.unit and known.unit:
        found, wanted = form.unit, known.unit
    elif form.unit == "%" or (known.unit == "%" and table.is_sheet):
        raise TableError(
            f"{table.source}, {table.title(column)} and the table that was fitted do not both have "
            "percent signs, so 12% may be 12 in one and 0.12 in the other, as it is in a workbook. "
            "Save both in the same way"
        )
    if found != wanted:
        raise TableError(
            f"{table.source}, {table.title(column)} holds {found if any(form) else 'other values'}"
            f", but the model was fitted on {wanted}",
            "If they are dates, describe them with --date-format"
            * bool(known.time and not form.time),
        )


def _time_format(
    table: Table, column: int, first: pl.Series, gaps: Sequence[str], known: Format | None
) -> Format:
    told = _told_pattern(table, column) if known is None or known.time else None
    known = known or Format()
    if first.dtype.is_temporal():
        return Format(columns_of(first.to_frame())[0].kind)
    pattern = known.order if "%" in (known.order or "") else None
    if _holds_months(table, column, first, gaps):
        pattern = "%m.%Y"
    forms = dates.formats_of(str(first[0]), told or pattern)
    if known in forms and known.order != "ymd":  # ISO dates say nothing of other spellings
        return known
    if len(forms) < 2:
        return forms[0] if forms else Format()
    differ, ends = False, {form: list[float]() for form in forms}
    for cells in _whole_column(table, column, gaps):
        days = [dates.in_days(cells, form) for form in forms]
        faults = [each.null_count() for each in days]
        differ |= not all(each.equals(days[0]) for each in days)
        for form, each in zip(forms, days, strict=True):
            ends[form] += each.drop_nulls().sort().gather([0, -1]).to_list() if each.count() else []
        forms = [form for form, n in zip(forms, faults, strict=True) if n == min(faults)]
        if len(forms) == 1:
            break
    # A short year seldom comes first. It does not, if that would scatter the dates further.
    spans = [max(ends[form], default=0) - min(ends[form], default=0) for form in forms]
    if forms[-1].order == "ymd" and spans[-1] > min(spans):
        forms.pop()
    if len(forms) > 1 and differ:
        patterns = (repr(dates.pattern_for(str(form.order), first[0])) for form in forms)
        raise TableError(
            f"{table.source}, {table.title(column)}: no date shows the order of day and month, as "
            f"in {first[0]!r}. Write them as 2020-12-31",
            "Or pass " + " or ".join(f"--date-format {each}" for each in patterns),
        )
    return forms[0]


def _holds_months(table: Table, column: int, first: pl.Series, gaps: Sequence[str]) -> bool:
    """`11.2020` could be a number, but none is written as `01.2021`."""
    if first.dtype != pl.String or not _MONTH.fullmatch(first[0]):
        return False
    cells = [cell for cell in table.first_cells(column) if cell and cell not in gaps]
    return all(map(_MONTH.fullmatch, cells)) and any(cell.startswith("0") for cell in cells)


def _whole_column(table: Table, column: int, gaps: Sequence[str]) -> Iterator[pl.Series]:
    """The distinct cells of each piece. A copy reads them, since a pass may be under way."""
    for piece in copy.copy(table).pieces([], [column]):
        yield with_gaps_as_null(piece.columns[column], gaps).drop_nulls().unique()


def thousands_in(cell: str, decimal: str) -> str | None:
    """The mark, if this could be a number with its thousands set apart."""
    marks = MARKS.replace(decimal, "")
    if re.fullmatch(rf"{grouped(marks)}(?:[{decimal}][0-9]*)?", cell := without_unit(cell)):
        return next(x for x in cell if x in marks).translate(dict.fromkeys(map(ord, SPACES), " "))
    return None


def settle_thousands(table: Table, column: int, mark: str, gaps: Sequence[str]) -> bool:
    """Take `mark` for thousands if the column shows it: twice in a cell, or beside a decimal."""
    proof = rf"[{mark}].*[{mark}]|[{table.decimal}]"
    doubtful = rf"^[^.,]*[1-9][0-9]*[{table.decimal}][0-9]{{3}}[^.,0-9]*$"
    if mark in ".," and not any(
        (cells.str.contains(proof) & ~cells.str.contains(doubtful)).any()
        for cells in _whole_column(table, column, gaps)
    ):
        return False
    table.formats[column] = table.format(column)._replace(thousands=mark)
    return True
