"""Cutting a batch into blocks of rows, and the constants that go with every block."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from accel.backends.library import Array, DTypeLike

if TYPE_CHECKING:
    from accel.backends.base import Backend


class Batches(NamedTuple):
    """A feed for `Backend.loop`: step `i` gets the rows `index[i]` of each array in `data`."""

    index: Array
    data: tuple[Array | None, ...]
    light: bool = False  # a step does little more than read its batch


def spans_of(count: int, rows: int) -> list[slice]:
    """Cut `count` rows into blocks. An empty batch is one empty block."""
    return [slice(start, min(start + rows, count)) for start in range(0, max(count, 1), rows)]


def on_device(backend: "Backend", arrays: Any, dtype: DTypeLike | None = None) -> Any:
    """`backend.asarray` of an array, or of each one in nested tuples, named or not. None stays."""
    if not isinstance(arrays, tuple):
        return None if arrays is None else backend.asarray(arrays, dtype)
    parts = [on_device(backend, part, dtype) for part in arrays]
    return getattr(arrays, "_make", tuple)(parts)


def as_arguments(backend: "Backend", arrays: Any) -> Any:
    """`on_device` for arrays that only go to `Backend.loop`, which may have a quicker way in."""
    return backend._last_arguments(arrays)[0]


def gpu_block_bytes(available: int) -> int:
    """The working memory of one block, on a GPU that has this much to give."""
    # A power of two, so that a little more or less free memory changes no sum's order.
    return min(2 << 30, 1 << max(available // 8, 1).bit_length() - 1)


def share_blocks(
    backend: "Backend", work: Callable[[Iterable[slice]], Any], count: int, *, row_bytes: int
) -> None:
    """Call `work` on runs of blocks of `count` rows, on as many threads as suit the backend."""
    backend._share_out(work, backend._spans(count, backend._block_rows(row_bytes, 1, count)))


def batch_size(backend: "Backend", needed: int, current: int) -> int:
    """How many rows to go on with, when only some are still needed. A new size may compile anew."""
    return backend._batch_size(needed, current)
