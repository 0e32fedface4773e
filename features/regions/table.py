"""`regionprops_table`: checking its input, and naming its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from accel._errors import InputError
from accel.backends import Array, Backend, computing, spans_of
from accel.core import validation
from accel.features.regions.measures import (
    INTENSITY_PROPERTIES,
    SHAPE_PROPERTIES,
    Intensities,
    Shapes,
)
from accel.features.regions.runs import Runs

_BLOCK_PIXELS = 1 << 22  # of a stack, at a time


def regionprops_table(
    label_image: Any, intensity_image: Any = None, properties: Sequence[str] = ("label", "bbox")
) -> dict[str, Array]:
    """Measure every labelled region, as `skimage.measure.regionprops_table` does in two dimensions.

    The table's length depends on the data, so this cannot be traced or differentiated.

    Parameters
    ----------
    label_image : integer array of shape (height, width) or (count, height, width)
        Labels above zero are regions, however large or sparse. Three axes are separate images, not
        a volume, and add the column `image`.
    intensity_image : array, default=None
        Of the same shape, with or without a last axis of channels.
    properties : sequence of str, default=("label", "bbox")
        Any of `label`, `area`, `bbox`, `centroid`, `moments_central`, `moments_normalized`,
        `moments_hu`, `orientation`, `eccentricity`, `axis_major_length`, `axis_minor_length`,
        `equivalent_diameter_area`, `extent`, `perimeter` and `euler_number`. With intensities, also
        `centroid_weighted`, `intensity_mean`, `intensity_min`, `intensity_max` and `intensity_std`.

    Returns
    -------
    dict of str to array of shape (n_regions,)
        Rows are in the order of the images and then of the labels. As in scikit-image, normalised
        moments below order two are NaN, and so is the weighted centroid of a region with no
        intensity.

    Examples
    --------
    >>> from accel.features import regionprops_table
    >>> regionprops_table(np.array([[1, 1, 0], [0, 0, 5]]), properties=["label", "area"])
    {'label': array([1, 5]), 'area': array([2., 1.])}
    """
    properties = [properties] if isinstance(properties, str) else list(properties)
    _check_properties(properties, intensity_image is not None)
    with computing(
        fitting=True, label_image=label_image, intensity_image=intensity_image
    ) as backend:
        labels, pixels = _checked(backend, label_image, intensity_image)
        if stacked := labels.ndim == 3:
            count, height, width = labels.shape
            spans: list[Any] = spans_of(count, max(1, _BLOCK_PIXELS // (height * width)))
        else:
            spans = [None]
        blocks = []
        for span in spans:
            runs = Runs(backend, backend.asarray(labels[span, ...]))
            block = None if pixels is None else backend.asarray(pixels[span, ...])
            columns = {"image": runs.image + span.start} if stacked else {}
            blocks.append(columns | _measured(runs, block, properties))
        return {
            name: backend.export(np.concatenate([b[name] for b in blocks])) for name in blocks[0]
        }


def _measured(runs: Runs, pixels: Array | None, properties: list[str]) -> dict[str, np.ndarray]:
    shapes, channels, columns = Shapes(runs), [], {}
    coloured = pixels is not None and pixels.ndim == 4
    if pixels is not None:
        planes = [pixels[..., k] for k in range(pixels.shape[3])] if coloured else [pixels]
        channels = [Intensities(shapes, plane) for plane in planes]
    for name in properties:
        if name in SHAPE_PROPERTIES:
            values = getattr(shapes, name)()
        else:
            each = [getattr(channel, name)() for channel in channels]
            values = np.stack(each, axis=-1) if coloured else each[0]
        for index in np.ndindex(values.shape[1:]):
            columns["-".join([name, *map(str, index)])] = values[:, *index]
    return columns


def _check_properties(properties: list[str], has_intensity: bool) -> None:
    known = SHAPE_PROPERTIES + INTENSITY_PROPERTIES
    for name in properties:
        if name not in known:
            raise InputError(f"properties has {name!r}; need some of {', '.join(known)}")
        if name in INTENSITY_PROPERTIES and not has_intensity:
            raise InputError(f"the property {name!r} needs intensity_image")


def _checked(
    backend: Backend, label_image: Any, intensity_image: Any
) -> tuple[Array, Array | None]:
    labels = validation.numeric(backend, "label_image", label_image)
    if (dtype := backend.dtype_of(labels)).kind not in "iu":
        raise TypeError(
            f"label_image has type {dtype}; need integers. For a mask, number its regions with "
            "scipy.ndimage.label, or convert it to integers to measure it as one region"
        )
    shape = tuple(labels.shape)
    if len(shape) not in (2, 3) or 0 in shape[-2:]:
        raise InputError(
            f"label_image has shape {shape}; need (height, width) or (count, height, width)"
        )
    if intensity_image is None:
        return labels, None
    pixels = validation.numeric(backend, "intensity_image", intensity_image)
    if shape not in (tuple(pixels.shape), tuple(pixels.shape[:-1])) or 0 in pixels.shape[-1:]:
        raise InputError(
            f"intensity_image has shape {tuple(pixels.shape)}; need that of label_image, {shape}, "
            "with or without a last axis of channels"
        )
    return labels, pixels
