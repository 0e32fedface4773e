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

    def describe(self) -> str:
        if self.time == "duration":
            return "times of day or durations, in days"
        if self.time:
            order = f", {_ORDERS.get(self.order, self.order)}" if self.order else ""
            return f"dates{order}, in days since 1970-01-01" + " UTC" * (self.time == "instant")
        parts = [f"{self.thousands!r} marks thousands"] * bool(self.thousands)
        return ", ".join(parts + [f"in {self.unit}, taken as written"] * bool(self.unit))
