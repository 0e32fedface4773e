"""Dates and times in text, as days since the start of 1970, and back."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
import polars as pl

from accel.core.encoding.columns import columns_of
from accel.tables.formats import Format

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(k) for k, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_PART = rf"(?:[0-9]{{1,4}}|{'|'.join(_MONTH_NUMBERS)})"
# Python and polars read this alike.
_PATTERN = (
    rf"(?i)^(?:(?P<a>{_PART})(?P<mark>[-/. ]) ?(?P<b>{_PART})(?:[-/., ] ?(?P<c>[0-9]{{1,4}}))?)?"
    r"(?:(?:^|T|,? +)(?P<hour>[01]?[0-9]|2[0-4]):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?\s?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_PIVOT = 69  # as in `strptime`, a year of two digits is from 1969 to 2068
_DAY = 86_400
_STRPTIME_START = -25_567  # 1900-01-01, the date that it gives a time with none


def formats_of(cell: str, told: str | None = None) -> list[Format]:
    """The ways in which a column that holds this cell could be times. `told` is a pattern."""
    found = re.match(_PATTERN, cell) if cell else None
    orders = _orders(found) if found and found["a"] else []
    kind = "instant" if found and found["zone"] else "date"
    order = "".join(re.findall("%([dmy])", re.sub("%[bB]", "%m", told or "").replace("Y", "y")))
    if told and not (order in orders and order != "ymd") and _by_pattern(cell, told) is not None:
        dated = re.search("%[dmyYbBjGcx]", told)
        return [Format("instant" if "%z" in told else "date" if dated else "duration", told)]
    if found and not found["a"]:
        return [Format("duration")]
    return [Format(kind, each) for each in ([order] if order in orders else orders)]


def _orders(found: re.Match[str]) -> list[str]:
    a, mark, b, c = found.group("a", "mark", "b", "c")
    if (a + b).isdigit() and (mark == " " or 3 in (len(a), len(b))):  # a number in groups
        return []
    if c is None:  # a month; 2020.01 and 1.2020 are numbers
        if mark == "." or len(a if a.isdigit() and len(a) > 2 else b) != 4:
            return []
        return ["ymd" if a.isdigit() and len(a) == 4 else "mdy"]
    if not a.isdigit():
        return ["mdy"]
    if len(a) == 4 or len(c) not in (2, 4):
        return ["ymd"] * (len(a) == 4)
    if not b.isdigit():
        return ["dmy"]
    return ["dmy", "mdy", *["ymd"] * (len(a) == len(c) == 2)]


def pattern_for(order: str, cell: str) -> str:
    """What to tell `--date-format`, for a column that starts with this cell."""
    found = re.match(_PATTERN, cell)
    assert found is not None
    year = "%Y" if re.match(r"\S*\d{4}", cell) else "%y"
    return found["mark"].join(year if part == "y" else f"%{part}" for part in order)


def in_days(cells: pl.Series, form: Format) -> pl.Series:
    """Null for a cell that is no time in this format."""
    if cells.dtype.is_temporal():
        return pl.Series(columns_of(cells.to_frame())[0].values).fill_nan(None)
    text = cells.cast(pl.String).str.strip_chars()
    if form.order and "%" in form.order:
        days = {cell: _by_pattern(cell, form.order) for cell in text.drop_nulls().unique()}
        found = text.replace_strict(days, default=None, return_dtype=pl.Float64)
        return found - _STRPTIME_START * (form.time == "duration")
    if form.time == "date" and (quick := _of_one_shape(text, form.order or "ymd")) is not None:
        return quick
    parts = text.str.extract_groups(_PATTERN).struct.unnest().lazy()
    zoned = pl.col("zone").is_not_null() == (form.time == "instant")
    day = _day(form.order or "ymd")
    if form.time == "duration":
        day = pl.when(pl.col("a").is_null() & pl.col("hour").is_not_null()).then(0)
    return parts.select(pl.when(zoned).then(day + _seconds() / _DAY)).collect().to_series()


def _of_one_shape(text: pl.Series, order: str) -> pl.Series | None:
    """Ten times as fast, where all cells are padded digits, as programs write them."""
    first = "".join(text.drop_nulls().head(1))
    parts = (r"\d{4}" if part == "y" else r"\d\d" for part in order)
    found = re.fullmatch(r"[-/.]".join(parts) + r"(?:([T ])\d\d:\d\d(:\d\d)?)?", first)
    if not found or not formats_of(first) or (text.str.len_bytes() != len(first)).any():
        return None
    clock = f"{found[1]}%H:%M{':%S' * bool(found[2])}" if found[1] else ""
    times = text.str.to_datetime(pattern_for(order, first) + clock, strict=False, cache=False)
    return times.dt.epoch("s") / _DAY if times.count() == text.count() else None


def _by_pattern(cell: str, pattern: str) -> float | None:
    if re.search("%[UVW]", pattern) and not re.search("%[aAuw]", pattern):
        cell, pattern = f"{cell} 1", f"{pattern} %u"  # without a weekday, a week would be ignored
    if re.search("%[dbBm]", pattern) and not re.search("%[yY]", pattern):
        cell, pattern = f"{cell} 1972", f"{pattern} %Y"  # any leap year
    try:
        time = datetime.strptime(cell, pattern)
    except (ValueError, re.error):
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / _DAY


def _day(order: str) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    if order == "ymd":
        year, month, day = a, b, c.fill_null("1")
    elif order == "mdy":
        year, month, day = c.fill_null(b), a, pl.when(c.is_null()).then(pl.lit("1")).otherwise(b)
    else:
        year, month, day = c, b, a
    number, digits = year.cast(pl.Int32, strict=False), year.str.len_bytes()
    short = (number - _PIVOT + 100) % 100 + 1900 + _PIVOT
    full = (
        pl.when(digits == 4).then(year).when((digits == 2) & c.is_not_null()).then(short.cast(str))
    )
    month = month.str.to_lowercase().replace(_MONTH_NUMBERS)
    date = pl.concat_str(full, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Float64)


def _seconds() -> pl.Expr:
    def number(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.Float64, strict=False).fill_null(0)

    hour, half = number(pl.col("hour")), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(int))
    zone = pl.col("zone").str.replace(":", "")
    ahead = 60 * number(zone.str.slice(0, 3)) + number(zone.str.head(1) + zone.str.slice(3))
    second = number(pl.col("second").str.replace(",", "."))
    return 3600 * hour + 60 * (number(pl.col("minute")) - ahead) + second


def as_written(days: Iterable[float], kind: str) -> np.ndarray:
    """ISO 8601, to the millisecond or as much less finely as loses nothing."""
    times = np.round(np.asarray(days) * _DAY * 1000).astype("M8[ms]")
    units = ["s", "ms"] if kind == "instant" else ["D", "s", "ms"]
    unit = next(x for x in units if np.array_equal(times.astype(f"M8[{x}]"), times, equal_nan=True))
    zone = "UTC" if kind == "instant" else "naive"
    written = np.datetime_as_string(times, unit, zone)  # type: ignore[call-overload]
    return np.where(np.isnat(times), "", written)
