"""Arrays on a mesh with explicit axes, which is what `jax.make_mesh` gives.

On those, JAX wants to be told the sharding of every product, slice and gather. accel's block
functions say nothing of it, so the compiler is left to choose while they run.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec, auto_axes

from accel.backends.library import Array


def with_automatic_axes(run: Callable[..., Any], *arrays: Any, rows_like: Array = None) -> Any:
    """`run(*arrays)`. The result's rows are sharded as those of `rows_like`, or else replicated."""
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(arrays))
    mesh = next((mesh for mesh in meshes if AxisType.Explicit in mesh.axis_types), None)
    if mesh is None:
        return run(*arrays)
    rows = () if rows_like is None else jax.typeof(rows_like).sharding.spec[:1]
    with jax.sharding.use_abstract_mesh(mesh):
        return _compiled(run, NamedSharding(mesh, PartitionSpec(*rows)))(*arrays)


@lru_cache(maxsize=256)
def _compiled(run: Callable[..., Any], sharding: NamedSharding) -> Any:
    return jax.jit(auto_axes(run, out_sharding=sharding))
