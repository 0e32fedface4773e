"""Data sets and the files that they come in."""

from typing import TYPE_CHECKING

from accel._lazy import lazy_names

if TYPE_CHECKING:
    from accel.data.folders import load_dataset
    from accel.data.framing import frame, read_framed
    from accel.data.idx import read_idx
    from accel.data.images import read_image
    from accel.data.mnist import Dataset, load_mnist

__all__ = [
    "Dataset",
    "frame",
    "load_dataset",
    "load_mnist",
    "read_framed",
    "read_idx",
    "read_image",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "folders": "load_dataset",
        "framing": "frame read_framed",
        "idx": "read_idx",
        "images": "read_image",
        "mnist": "Dataset load_mnist",
    },
)
