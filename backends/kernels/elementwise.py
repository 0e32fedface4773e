"""`Backend.update` and `Backend.scatter`, compiled for the CPU."""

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
_SCATTER = """
def run(count, size, target_at, index_at, values_at):
    target = pointer(target_at, float64)
    index = pointer(index_at, int64)
    values = pointer(values_at, float64)
    for i in range(count):
        if uint64(index[i]) >= uint64(size):
            return i
        target[index[i]] += values[i]
    return count
"""


def add_at(target: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    """`numpy.add.at`, bit for bit. That holds Python's lock, and so leaves the pool on one core."""
    plain = (target.dtype, index.dtype, values.dtype) == ("float64", "int64", "float64")
    plain &= all(x.ndim == 1 and x.flags.c_contiguous and x.size for x in (target, index, values))
    run = (
        plain
        and kernels.enabled()
        and demand_for(_scatter).function(index.size // _ELEMENTS_PER_PIXEL)
    )
    done = 0
    if run and len(index) == len(values):
        done = run(len(index), len(target), *map(address_of, (target, index, values)))
    if done < len(index):
        np.add.at(target, index[done:], values[done:])


def _scatter() -> Program:
    types = {each.__name__: each for each in (np.float64, np.int64, np.uint64)}
    return Program(defined(_SCATTER, types), reorder=False)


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
