"""SciPy's sparse matrices, as host arrays that become dense a block at a time."""

from functools import cached_property
from typing import Any

import numpy as np


def is_sparse(x: Any) -> bool:
    return hasattr(type(x), "tocsr")


class DenseOnDemand:
    """Indexing gives a dense array of just the rows, or the column, that were asked for."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix.tocsr()
        self.shape: tuple[int, int] = matrix.shape
        self.dtype: np.dtype = matrix.dtype

    @cached_property
    def _by_column(self) -> Any:
        return self._matrix.tocsc()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, column = index if isinstance(index, tuple) else (index, ...)
        if column is not ...:
            return self._by_column[:, column : column + 1].toarray()[rows, 0]
        return self._matrix[rows].toarray()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._matrix.toarray(), dtype)
