"""Scattered rows of a large table."""

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, index_ahead, parallel, prange, takes_fast_path
from recbole_debias.kernels.strips import WIDTH, prefetch, read, write

_ROWS_AHEAD = 12  # Between the row that is prefetched and the row that is copied.


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]` without a gradient.

    Args:
        table: `[table rows, size]`.
        rows: Row numbers that are known to be in range, `[rows]`.

    Returns:
        A copy of those rows, `[rows, size]`.
    """
    if not takes_fast_path(table):
        return table.detach().index_select(0, rows)
    taken = torch.empty(len(rows), table.shape[1])
    _take(array(table), array(rows), taken.numpy())
    return taken


@parallel
def _take(table: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> None:
    for n in prange(len(rows)):
        coming_row = rows[index_ahead(n, len(rows), _ROWS_AHEAD)]
        for column in range(0, table.shape[1], WIDTH):
            prefetch(table, coming_row, column)
            write(taken, n, column, read(table, rows[n], column))
