"""How a column's numbers are written, where they are more than digits and a decimal mark."""

from typing import Any, NamedTuple

from accel.core.encoding.columns import TIMES
from accel.core.state import State

_ORDERS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
# Patterns that Python and polars read alike.
UNIT = r"(?:[A-Z]{0,2}[$]|[£¥€₹₩₽₺₪₫฿¢%‰])"
SPACES = " \u00a0\u202f"
MARKS = ",.'’" + SPACES


def grouped(marks: str) -> str:
    """The pattern of a number whose thousands are set apart, the Indian way too."""
    return rf"[+−-]?[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{2,3}})*[{marks}][0-9]{{3}}"


class Format(NamedTuple):
    time: str | None = None  # its kind, if this is a column of times
    order: str | None = None  # of year, month and day; or else a pattern for `strptime`
    thousands: str | None = None
    unit: str | None = None

    @classmethod
    def from_state(cls, state: State) -> "Format":
        fields: dict[str, Any] = {k: state.value(k, str) for k in cls._fields if k in state}
        state.require(fields.get("time", "date") in TIMES, "time")
        state.require(fields.get("thousands", ",") in list(MARKS), "thousands")
        return cls(**fields)

    @property
    def is_date(self) -> bool:
        return self.time in ("date", "instant")

    def describe_times(self) -> str:
        if not self.is_date:
            return "times of day or durations"
        return f"dates, {_ORDERS.get(self.order, self.order)}" if self.order else "dates"

    def describe(self) -> str:
        if self.time:
            origin = " since 1970-01-01" * self.is_date + " UTC" * (self.time == "instant")
            return f"{self.describe_times()}, in days{origin}"
        parts = [f"{self.thousands!r} marks thousands"] * bool(self.thousands)
        return ", ".join(parts + [f"in {self.unit}, taken as written"] * bool(self.unit))
