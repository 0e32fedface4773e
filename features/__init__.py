"""Image features over whole batches. Images are `(..., height, width)`."""

from accel.features._deskew import deskew
from accel.features._hog import hog
from accel.features._moments import central_moments, hu_moments, normalized_moments, raw_moments

__all__ = ["central_moments", "deskew", "hog", "hu_moments", "normalized_moments", "raw_moments"]
