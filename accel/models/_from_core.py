"""Public names of this package that are defined below it."""

from accel.core.folds import fold_numbers
from accel.core.streams import Stream

__all__ = ["Stream", "fold_numbers"]
