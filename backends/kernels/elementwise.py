"""`Backend.update` in one pass on the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from accel.backends import kernels
from accel.backends.kernels.assembly import Program, address_of, defined
from accel.backends.kernels.demand import demand_for

_ELEMENTS_PER_PIXEL = 8  # that take the array form as long as a pixel of HOG
_RUN = """
def run(count, scalars_at, fed_at, {addresses}):
    scalars = pointer(scalars_at, real)
    fed = pointer(fed_at, real)
    {arrays}, = {pointers},
    {scalars}, = {values},
    for i in range(count):
        {items}, = fn(sqrt, {items}, fed[i], {scalars})
    return 0
"""


def update_in_place(
    fn: Callable[..., Any], state: Sequence[np.ndarray], fed: np.ndarray, scalars: Sequence[Any]
) -> bool:
    """Whether that was done. It equals the array form bit for bit, so a fit may change midway."""
    dtype = fed.dtype
    demand = demand_for(_program, fn, dtype, len(state), len(scalars))
    run = kernels.enabled() and demand.function(fed.size // _ELEMENTS_PER_PIXEL)
    if not run or not all(x.flags.c_contiguous and x.dtype == dtype for x in (fed, *state)):
        return False
    values = np.array(scalars, dtype)
    run(fed.size, address_of(values), address_of(fed), *map(address_of, state))
    return True


def _program(fn: Callable[..., Any], dtype: np.dtype, arrays: int, scalars: int) -> Program:
    def listed(pattern: str, count: int) -> str:
        return ", ".join(map(pattern.format, range(count)))

    source = _RUN.format(
        addresses=listed("at_{}", arrays),
        arrays=listed("state_{}", arrays),
        pointers=listed("pointer(at_{}, real)", arrays),
        items=listed("state_{}[i]", arrays),
        scalars=listed("scalar_{}", scalars),
        values=listed("scalars[{}]", scalars),
    )
    return Program(defined(source, {"fn": fn, "sqrt": np.sqrt, "real": dtype.type}), reorder=False)
