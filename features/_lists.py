"""A list of images, which may differ in size."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, backend_of, host_array, namespace_of, on_host
from accel.backends.kernels import Feature
from accel.backends.kernels.host import map_list
from accel.core.finite import all_finite
from accel.features._batch import Batch, Needs, bounded_integer, float_type, pixel_type


def is_image_list(images: Any, channel_axis: int | None) -> bool:
    axes = 2 if channel_axis is None else 3
    return isinstance(images, list | tuple) and {getattr(x, "ndim", 0) for x in images} == {axes}


def one_of_each_type(images: Sequence[Array]) -> Iterable[Array]:
    return dict(zip(map(type, images), images, strict=True)).values()


class ImageList:
    """What `Batch` is for a stack. The list counts as the first axis for `channel_axis`."""

    def __init__(self, backend: Backend, images: Sequence[Array], channel_axis: int | None) -> None:
        self.backend, self.channel_axis = backend, channel_axis and -1
        self.on_host = all(map(on_host, one_of_each_type(images)))
        self.images = list(map(np.asarray if self.on_host else backend.asarray, images))
        if channel_axis is not None:
            axis = bounded_integer("channel_axis", channel_axis, -4, 3) % 4
            if axis == 0:
                raise InputError("channel_axis 0 is the list itself; for channels first, pass 1")
            if axis != 3:
                self.images = [namespace_of(x).moveaxis(x, axis - 1, -1) for x in self.images]
        examples: Any = {x.dtype: x for x in self.images}.values()
        examples = map(host_array, examples) if self.on_host else examples
        self.dtype = np.result_type(*(pixel_type(backend, x) for x in examples))
        self.float_type = float_type(self.dtype)
        self.shapes = np.array([side for x in self.images for side in x.shape])
        self.shapes = self.shapes.reshape(len(images), -1)
        self.channels = 1 if channel_axis is None else int(self.shapes[0, 2])
        if len(odd := np.flatnonzero(self.shapes[:, 2:] != self.channels)):
            raise InputError(
                f"item {odd[0]} of the list has {self.shapes[odd[0], 2]} channels, and item 0 has "
                f"{self.channels}; convert them all to one mode, such as RGB"
            )

    def compute(self, feature: Feature, out: Array | None, needs: Needs) -> Any:
        """One array where every result has one shape, whatever the size; else a list."""
        sizes = self.shapes[:, :2]
        if (sizes == sizes[0]).all():
            return self._stack(range(len(sizes))).compute(feature, out, needs)
        if out is not None:
            raise InputError("out= cannot be used with images of different sizes")
        shape = feature.spec.out_shape(*sizes.T)
        fixed_length = all(isinstance(side, int) for side in shape)
        computed = None
        if self.on_host and self.channels and (sizes >= needs.size).all():
            computed = map_list(self.backend, feature, self.images, sizes, self.dtype)
        if computed is None or not (computed.finite or all_finite(computed.values)):
            return self._by_size(feature, needs, fixed_length)  # which also says what is wrong
        if fixed_length:
            return computed.values.reshape(-1, *shape)
        ends = np.cumsum(math.prod(shape)).tolist()
        rows = [computed.values[a:b] for a, b in zip([0, *ends], ends, strict=False)]
        if len(shape) == 1:
            return rows
        return list(
            map(np.ndarray.reshape, rows, np.transpose(np.broadcast_arrays(*shape)).tolist())
        )

    def _stack(self, places: Sequence[int]) -> Batch:
        chosen, backend = [self.images[k] for k in places], self.backend
        if self.on_host:
            return Batch.of(backend, np.array(chosen, self.dtype), self.channel_axis)
        stacked = backend.xp.stack([backend.astype(x, self.dtype) for x in chosen])
        return Batch.of(backend, stacked, self.channel_axis)

    def _by_size(self, feature: Feature, needs: Needs, fixed_length: bool) -> Any:
        groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for k, image in enumerate(self.images):
            groups[tuple(image.shape)].append(k)

        def of(places: list[int]) -> Array:
            try:
                return self._stack(places).compute(feature, None, needs)
            except InputError as error:
                if len(places) == 1:
                    raise InputError(f"item {places[0]} of the list: {error}") from error
                for k in places:  # name the one at fault
                    of([k])
                raise

        results = [of(places) for places in groups.values()]
        order = np.argsort(np.concatenate(list(groups.values())))
        if fixed_length:
            home = backend_of(results[0])
            return home.take_rows(home.xp.concat(results), home.asarray(order))
        each = [result[k, ...] for result in results for k in range(result.shape[0])]
        return [each[k] for k in order]
