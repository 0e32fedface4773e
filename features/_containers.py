"""The forms in which images come: one array, a list of them, or a Dask array."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from accel._errors import InputError
from accel.backends import Array, computing, is_dask, on_host
from accel.backends.dask.arrays import map_lazily
from accel.features._batch import Batch
from accel.features._lists import ImageList, is_image_list, one_of_each_type

Function = TypeVar("Function", bound=Callable[..., Any])


class batch_of(computing):
    """Enter the backend for these images, and check them."""

    def __init__(self, images: Any, out: Array | None = None, channel_axis: int | None = None):
        self._given = images, channel_axis
        self._kind: Any = Batch.of
        placed = {"images": images}
        if is_image_list(images, channel_axis):
            self._kind = ImageList
            if not all(map(on_host, one_of_each_type(images))):
                placed = {f"image {k}": image for k, image in enumerate(images)}
        super().__init__(**placed, out=out)

    def __enter__(self) -> Batch | ImageList:  # type: ignore[override]
        backend = super().__enter__()
        try:
            return self._kind(backend, *self._given)
        except BaseException:
            self.__exit__(None, None, None)
            raise


def lazy_on_dask(feature: Function) -> Function:
    """Let a feature take a Dask array. Each worker uses the backend that it selects."""

    @functools.wraps(feature)
    def run(images: Any, *args: Any, **options: Any) -> Any:
        if not is_dask(images):
            return feature(images, *args, **options)
        if options.get("out") is not None:
            raise InputError("out= cannot be used with a Dask array; use dask.array.store")
        core = 2
        if (axis := options.get("channel_axis")) is not None:
            images, options["channel_axis"], core = np.moveaxis(images, axis, -1), -1, 3
        return map_lazily(functools.partial(_on_block, run, args, options), images, core)

    return cast(Function, run)


def _on_block(feature: Callable[..., Any], args: Any, options: Any, block: Any) -> Any:
    return feature(block, *args, **options)
