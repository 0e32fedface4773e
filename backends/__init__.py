"""The shim between accel's mathematics and NumPy, CuPy, JAX or PyTorch.

Code outside this package asks `computing(...)` for a `Backend`, writes against its `xp`
namespace, and never asks which library that is.
"""

from accel._errors import BackendError
from accel.backends.base import Backend, BlockFunction
from accel.backends.blocks import (
    Batches,
    as_arguments,
    batch_size,
    on_device,
    share_blocks,
    spans_of,
)
from accel.backends.library import Array
from accel.backends.placement import (
    asarray,
    backend_of,
    computing,
    for_many_passes,
    host_array,
    host_spans,
    is_dask,
    namespace_of,
    needs_widening,
    on_host,
    to_numpy,
)
from accel.backends.selection import NAMES, selected, survey, use_backend

__all__ = [
    "NAMES",
    "Array",
    "Backend",
    "BackendError",
    "Batches",
    "BlockFunction",
    "as_arguments",
    "asarray",
    "backend_of",
    "batch_size",
    "computing",
    "for_many_passes",
    "host_array",
    "host_spans",
    "is_dask",
    "namespace_of",
    "needs_widening",
    "on_device",
    "on_host",
    "selected",
    "share_blocks",
    "spans_of",
    "survey",
    "to_numpy",
    "use_backend",
]
