"""The shim between accel's mathematics and NumPy, CuPy or JAX.

Code outside this package asks `computing(...)` for a `Backend`, writes against its `xp`
namespace, and never asks which library that is.
"""

from accel.backends.base import Backend, BackendError, BlockFunction
from accel.backends.kernels import Buffer, Kernel, Ops
from accel.backends.library import Array
from accel.backends.placement import (
    asarray,
    computing,
    host_array,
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
    "BlockFunction",
    "Buffer",
    "Kernel",
    "Ops",
    "asarray",
    "computing",
    "host_array",
    "namespace_of",
    "needs_widening",
    "on_host",
    "selected",
    "survey",
    "to_numpy",
    "use_backend",
]
