"""Work on a few rows at a time, so that wide intermediate arrays stay small."""

from collections.abc import Callable

import numpy as np

CHUNK_ROWS = 2048


def row_chunks(n_rows: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, n_rows, CHUNK_ROWS)]


def in_chunks(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """`function(x)`, for a function that treats each row on its own."""
    if len(x) <= CHUNK_ROWS:
        return function(x)
    return np.concatenate([function(x[rows]) for rows in row_chunks(len(x))])


def is_broadcast(array: np.ndarray) -> bool:
    """Whether the array is one row repeated without a copy, as the weights of an unweighted log are."""
    return array.strides[0] == 0
