"""Which fold of a cross-validation each row is in."""

import numbers
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from accel._errors import InputError
from accel.core import options
from accel.core.labels import factorised

MAX_FOLDS = 100
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def fold_numbers(rows: int, cv: int = 5, first_row: int = 0) -> np.ndarray:
    """Give each row's fold, as cross-validation with an integer `cv` assigns it.

    Each run of `cv` rows gives one to every fold, starting from a fold that looks random. So rows
    that are sorted, or that repeat with some period, are still spread evenly.

    Parameters
    ----------
    rows : int
        The number of rows.
    cv : int, default=5
        The number of folds, from 2 to 100.
    first_row : int, default=0
        The index of the first row, for a piece of a longer table.

    Returns
    -------
    ndarray of shape (rows,)

    Examples
    --------
    >>> from accel.models import fold_numbers
    >>> np.bincount(fold_numbers(100, cv=4))
    array([25, 25, 25, 25])
    """
    cv = options.integer("cv", cv, 2, MAX_FOLDS)
    runs = np.arange(first_row // cv, -(-(first_row + rows) // cv), dtype="uint64") * _MIXER
    mixed = (runs ^ runs >> np.uint64(32)) * _MIXER >> np.uint64(32)
    rotations = ((np.arange(cv) + np.arange(cv)[:, None]) % cv).astype("uint8")
    starts = mixed * np.uint64(cv) >> np.uint64(32)
    return rotations.take(starts.view("int64"), axis=0).ravel()[first_row % cv :][:rows]


class Folds(NamedTuple):
    size: int
    given: np.ndarray | None = None  # each row's fold, where the caller chose them

    @classmethod
    def of(cls, cv: Any, rows: int | None) -> "Folds":
        """`cv` is a number, a fold's label for each row, a splitter such as scikit-learn's, or
        its splits.

        `rows` is how many there are, if they are in memory.
        """
        if isinstance(cv, numbers.Real | str) or cv is None:
            return cls(options.integer("cv", cv, 2, MAX_FOLDS))
        if rows is None:
            raise InputError("with a Stream or a Dask array, cv must be a number of folds")
        if hasattr(cv, "split"):
            try:
                cv = list(islice(cv.split(np.empty((rows, 0))), MAX_FOLDS + 1))
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"cv cannot split these rows ({error}); pass list(cv.split(X, y, groups))"
                ) from error
        cv = list(cv) if isinstance(cv, Iterator) else cv
        if isinstance(cv, list | tuple) and cv and isinstance(cv[0], list | tuple):
            cv = _from_splits(cv, rows)
        labels, given = factorised("cv", cv, rows)
        return cls(options.integer("the number of folds in cv", len(labels), 2, MAX_FOLDS), given)

    def of_rows(self, first_row: int, rows: int) -> np.ndarray:
        return fold_numbers(rows, self.size, first_row) if self.given is None else self.given


def _from_splits(splits: Any, rows: int) -> np.ndarray:
    folds, uses = np.zeros(rows, "intp"), np.zeros(rows, "intp")
    for k, (train, test) in enumerate(splits):
        folds[test] = k
        uses[test] += 1 if len(train) + len(test) == rows and k <= MAX_FOLDS else 2
    if (uses != 1).any():
        raise InputError(
            f"cv must hold out each row once and train on all the others, in at most {MAX_FOLDS} "
            "folds, as KFold does"
        )
    return folds
