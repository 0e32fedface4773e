"""Data sets and the files that they come in."""

from accel.data.idx import read_idx
from accel.data.mnist import Dataset, load_mnist

__all__ = ["Dataset", "load_mnist", "read_idx"]
