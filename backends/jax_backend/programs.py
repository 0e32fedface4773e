"""What the JAX backend compiles: loops over steps and over blocks, and picks of rows."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from accel.backends.base import Backend
from accel.backends.library import Array


def take_rows(_: Backend, __: None, x: Array, index: Array) -> Array:
    return jnp.take(x, index, axis=0, mode="clip")


def slice_rows(_: Backend, bounds: tuple[Any, ...], x: Array) -> Array:
    return x[slice(*bounds)]


def scan(backend: Backend, static: Any, state: Any, feed: Array, consts: Any) -> Any:
    step, spec = static

    def advance(now: Any, fed: Array) -> tuple[Any, Array]:
        after, record = step(backend, spec, now, fed, consts)
        return after, backend._stack(record)

    return jax.lax.scan(advance, state, feed)


def map_blocks(backend: Backend, static: Any, batch: Sequence[Array], last: Any) -> Array:
    fn, spec, rows = static
    count = batch[0].shape[0]
    if count <= rows:
        return fn(backend, spec, *batch, *last)

    def block_at(start: Array) -> Array:
        blocks = [jax.lax.dynamic_slice_in_dim(x, start, rows) for x in batch]
        return fn(backend, spec, *blocks, *last)

    # Slices are clamped, so the last block overlaps the one before and has the same shape.
    def fill(k: Array, out: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(out, block_at(k * rows), k * rows, 0)

    like = jax.eval_shape(block_at, 0)
    out = jnp.zeros((count, *like.shape[1:]), like.dtype)
    return jax.lax.fori_loop(0, -(-count // rows), fill, out)


def sum_blocks(backend: Backend, static: Any, arrays: Sequence[Array | None], last: Any) -> Any:
    """Inside one compiled loop a block is read in place, where a slice outside it is a copy."""
    fn, spec, rows = static
    count = next(x for x in arrays if x is not None).shape[0]
    first = count % rows or min(count, rows)

    def sums(start: Array, size: int) -> list[Array]:
        blocks = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, size), arrays)
        return [backend.astype(x, backend.float64) for x in fn(backend, spec, *blocks, *last)]

    def add(k: Array, totals: list[Array]) -> list[Array]:
        return jax.tree.map(jnp.add, totals, sums(first + k * rows, rows))

    totals = sums(0, first)
    return totals if count == first else jax.lax.fori_loop(0, (count - first) // rows, add, totals)
