"""A feature of images in the host's memory: by kernels, and by the array form until they come."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from accel.backends.kernels import Computed, Feature, cpu, takes
from accel.backends.kernels.demand import CALL_WORK

_WORK_PER_LOOK = 50_000_000  # a long call looks for its kernels about four times a second


def ready(feature: Feature, images: Any) -> list[Any] | None:
    """The machine code for a batch, or None. Asking counts as demand for it."""
    if not takes(images.dtype):
        return None
    work = images.size * feature.cost + CALL_WORK
    compiled = cpu.functions(feature, images.dtype, work)
    return compiled if compiled and cpu.fits(feature, *images.shape[1:3]) else None


def map_images(
    feature: Feature,
    images: np.ndarray,
    out: np.ndarray | None,
    array_form: Callable[[Feature, np.ndarray, np.ndarray | None], np.ndarray],
) -> Computed:
    compiled, (count, results) = ready(feature, images), feature.flat_shape(images)
    if compiled is not None:
        out = np.empty((count, results), feature.spec.out_type) if out is None else out
        return Computed(out, cpu.launch(feature, compiled, images, out))
    rows = max(1, _WORK_PER_LOOK // (prod(images.shape[1:]) * feature.cost))
    if count <= rows or not takes(images.dtype):
        return Computed(array_form(feature, images, out))
    out = np.empty((count, results), feature.spec.out_type) if out is None else out
    for start in range(0, count, rows):
        if compiled := ready(feature, images):
            cpu.launch(feature, compiled, images[start:], out[start:])
            break
        array_form(feature, images[start : start + rows], out[start : start + rows])
    return Computed(out)


def map_list(
    backend: Any, feature: Feature, images: Sequence[np.ndarray], sizes: np.ndarray, dtype: np.dtype
) -> Computed | None:
    """The results of host images of these `sizes`, end to end; or None where no kernel serves."""
    if backend.is_gpu or not takes(dtype):
        return None
    work = int(sizes.prod(axis=1).sum()) * feature.cost + CALL_WORK * len(images)
    compiled = cpu.functions(feature, dtype, work)
    if compiled is None or not cpu.suits_a_list(sizes):
        return None
    return Computed(*cpu.launch_list(feature, compiled, images, sizes, dtype))
