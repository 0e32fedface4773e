"""Images that are not one array in memory: Dask arrays, and lists of different sizes."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from accel._errors import InputError
from accel.backends import Array, backend_of, computing, host_array, is_dask, namespace_of, on_host
from accel.backends.dask.arrays import map_lazily

Feature = TypeVar("Feature", bound=Callable[..., Any])


def any_container(*, fixed_length: bool) -> Callable[[Feature], Feature]:
    """Let a feature take a Dask array or a list of images.

    With `fixed_length`, an image's result does not depend on its size, so a list gives one array.
    """

    def decorate(feature: Feature) -> Feature:
        @functools.wraps(feature)
        def run(images: Any, *args: Any, **options: Any) -> Any:
            if is_dask(images):
                return _lazily(run, images, args, options)
            if isinstance(images, list | tuple):
                core = 2 if options.get("channel_axis") is None else 3
                if images and all(getattr(image, "ndim", 0) == core for image in images):
                    return _of_list(feature, images, args, options, fixed_length)
            return feature(images, *args, **options)

        return cast(Feature, run)

    return decorate


def _lazily(feature: Callable[..., Any], images: Any, args: Any, options: Any) -> Any:
    """Each worker uses the backend that it selects."""
    if options.get("out") is not None:
        raise InputError("out= cannot be used with a Dask array; use dask.array.store")
    core = 2
    if (axis := options.get("channel_axis")) is not None:
        images, options["channel_axis"], core = np.moveaxis(images, axis, -1), -1, 3
    return map_lazily(functools.partial(_on_block, feature, args, options), images, core)


def _on_block(feature: Callable[..., Any], args: Any, options: Any, block: Any) -> Any:
    return feature(block, *args, **options)


def _of_list(
    feature: Callable[..., Any],
    images: Sequence[Array],
    args: Any,
    options: Any,
    fixed_length: bool,
) -> Any:
    """One call for each size."""
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for k, image in enumerate(images):
        groups[tuple(image.shape)].append(k)
    if len(groups) == 1:
        return feature(_stacked(images), *args, **options)
    if options.get("out") is not None:
        raise InputError("out= cannot be used with images of different sizes")
    if options.get("channel_axis") in (0, -4):
        raise InputError("channel_axis 0 is the list itself; for channels first, pass 1")

    def of(places: list[int]) -> Any:
        try:
            return feature(_stacked([images[k] for k in places]), *args, **options)
        except InputError as error:
            if len(places) == 1:
                raise InputError(f"item {places[0]} of the list: {error}") from error
            for k in places:  # name the one at fault
                of([k])
            raise

    results = [of(places) for places in groups.values()]
    order = np.argsort(np.concatenate(list(groups.values())))
    if not fixed_length:
        each = [result[k, ...] for result in results for k in range(result.shape[0])]
        return [each[k] for k in order]
    if isinstance(results[0], tuple):
        return type(results[0])(*(_joined(parts, order) for parts in zip(*results, strict=True)))
    return _joined(results, order)


def _stacked(images: Sequence[Array]) -> Array:
    if all(map(on_host, images)):
        return np.array([host_array(image) for image in images])
    with computing(**{f"image {k}": image for k, image in enumerate(images)}) as backend:
        return backend.xp.stack([backend.asarray(image) for image in images])


def _joined(parts: Sequence[Array], order: np.ndarray) -> Array:
    backend = backend_of(parts[0])
    with backend.scope():
        return backend.take_rows(namespace_of(parts[0]).concat(parts), backend.asarray(order))
