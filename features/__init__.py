"""Image features over whole batches.

`images` is an array `(..., height, width)` of booleans, integers or floats, on any backend. Leading
axes are the batch, and come back in the result. It may also be a Dask array, or a list of images of
different sizes.

`out` is a C-contiguous NumPy or CuPy array, memory-mapped or not, of exactly the result's shape and
type.
"""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from accel.features._deskew import deskew
    from accel.features._directions import direction_histograms
    from accel.features._hog import hog
    from accel.features._moments import central_moments, hu_moments, normalized_moments, raw_moments
    from accel.features._shape import (
        Shape,
        arc_length,
        contour_count,
        enclosed_area,
        shape_features,
    )
    from accel.features._transformers import HOG, Moments, ShapeFeatures
    from accel.features.regions.table import regionprops_table

__all__ = [
    "HOG",
    "Moments",
    "Shape",
    "ShapeFeatures",
    "arc_length",
    "central_moments",
    "contour_count",
    "deskew",
    "direction_histograms",
    "enclosed_area",
    "hog",
    "hu_moments",
    "normalized_moments",
    "raw_moments",
    "regionprops_table",
    "shape_features",
]
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "_deskew": ["deskew"],
        "_directions": ["direction_histograms"],
        "_hog": ["hog"],
        "_moments": ["central_moments", "hu_moments", "normalized_moments", "raw_moments"],
        "_shape": ["Shape", "arc_length", "contour_count", "enclosed_area", "shape_features"],
        "regions.table": ["regionprops_table"],
        "_transformers": ["HOG", "Moments", "ShapeFeatures"],
    },
)
