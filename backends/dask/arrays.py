"""Dask arrays: lazy maps and tree reductions over their blocks of rows."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends.placement import computing, is_dask, namespace_of

_FAN_IN = 8


def map_lazily(fn: Callable[[Any], Any], x: Any, core: int) -> Any:
    """`fn` over blocks of `x` that are whole in their last `core` axes, which `fn` may replace.

    `fn` is tried at once on one item of zeros, so bad arguments fail now and not on a worker.
    It returns an array, or a tuple of arrays of one shape.
    """
    import dask.array as da

    lead = x.ndim - core
    if lead < 0 or np.isnan(x.shape[lead:]).any():
        raise InputError(f"the Dask array has shape {x.shape}; need {core} last axes of known size")
    sample = fn(np.zeros((1,) * lead + x.shape[lead:], x.dtype))
    if isinstance(sample, tuple):
        stacked = map_lazily(partial(_stacked, fn), x, core)
        parts = [stacked[..., k].astype(part.dtype) for k, part in enumerate(sample)]
        return getattr(type(sample), "_make", tuple)(parts)
    whole = x.rechunk({axis: -1 for axis in range(lead, x.ndim) if x.numblocks[axis] > 1})
    added = {x.ndim + k: size for k, size in enumerate(sample.shape[lead:])}
    like = x._meta if sample.dtype.kind in "buif" else sample
    meta = np.empty_like(like, dtype=sample.dtype, shape=(0,) * sample.ndim)
    axes = (*range(lead), *added)
    return da.blockwise(
        fn, axes, whole, tuple(range(x.ndim)), new_axes=added, concatenate=True, meta=meta
    )


def _stacked(fn: Callable[[Any], Any], block: Any) -> Any:
    parts, xp = fn(block), namespace_of(block)
    with computing(block=block):  # on the block's own device
        return xp.stack(parts, axis=-1)


def row_blocks(arrays: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Delayed blocks of whole rows, cut alike from a Dask array and Dask or NumPy ones after it."""
    import dask.array as da

    first = arrays[0]
    unknown = np.isnan(first.shape[0])
    columns = []
    for x in arrays:
        if x is None:
            columns.append([None] * first.numblocks[0])
            continue
        x = x if is_dask(x) else da.from_array(x, name=False)
        if np.isnan(x.shape[0]) != unknown or (unknown and x.numblocks[0] != first.numblocks[0]):
            raise InputError(
                "the Dask arrays have blocks of unknown size that cannot be matched; call "
                "compute_chunk_sizes() on them first"
            )
        cuts = dict.fromkeys(range(1, x.ndim), -1) | ({} if unknown else {0: first.chunks[0]})
        columns.append(x.rechunk(cuts).to_delayed().ravel().tolist())
    return list(zip(*columns, strict=True))


def reduce_blocks(
    fn: Callable[[Any], Any], merge: Callable[[Any, Any], Any], blocks: Sequence[Any]
) -> Any:
    """Compute `fn` of every block on the current scheduler, and merge the results as a tree."""
    from dask import delayed

    shared = delayed(fn, traverse=False)  # one copy in the graph, however many blocks
    level = [delayed(_call)(shared, block) for block in blocks]
    while len(level) > 1:
        groups = (level[k : k + _FAN_IN] for k in range(0, len(level), _FAN_IN))
        level = [delayed(reduce)(merge, group) for group in groups]
    return level[0].compute()


def _call(fn: Callable[[Any], Any], block: Any) -> Any:
    return fn(block)
