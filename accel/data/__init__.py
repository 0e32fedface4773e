"""Data sets and the files that they come in."""

from typing import TYPE_CHECKING

import lazy_loader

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
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submodules=["folders", "framing", "idx", "images", "mnist"],
    submod_attrs={
        "folders": ["load_dataset"],
        "framing": ["frame", "read_framed"],
        "idx": ["read_idx"],
        "images": ["read_image"],
        "mnist": ["Dataset", "load_mnist"],
    },
)
