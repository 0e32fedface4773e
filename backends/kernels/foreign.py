"""The CUDA kernels on another library's arrays, where CuPy is installed."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from accel._errors import BackendError
from accel.backends.kernels import Feature, takes


@cache
def _has_cupy(device: int) -> bool:
    try:
        import cupy

        with cupy.cuda.Device(device):  # CuPy imports without a driver or a compiler
            return bool(cupy.arange(2)[1])
    except Exception:
        return False


def serves(feature: Feature, shape: tuple[int, ...], pixel: np.dtype, device: int) -> bool:
    """Whether there are kernels for images of this shape on this CUDA device."""
    if not (takes(pixel) and _has_cupy(device)):
        return False
    import cupy

    from accel.backends.kernels import cuda

    with cupy.cuda.Device(device):
        return cuda.plans_for(feature, shape, pixel) is not None


def launch(
    feature: Feature, shape: tuple[int, ...], images: Any, out: Any, device: int, stream: int
) -> None:
    """Fill `out` on its owner's stream. Both arrays are contiguous, and are used with no copy."""
    import cupy

    from accel.backends.kernels import cuda

    owners = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
    with cupy.cuda.Device(device), cupy.cuda.Stream.from_external(owners):
        pixels = cupy.asarray(images).reshape(-1, *shape)
        plans = cuda.plans_for(feature, shape, pixels.dtype)
        if plans is None:
            raise BackendError("this function was compiled with kernels, which are now turned off")
        cuda.launch(plans, pixels, cupy.asarray(out).reshape(len(pixels), -1))
