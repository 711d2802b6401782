"""Scattered rows of a large table."""

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, soon
from recbole_debias.kernels.strips import WIDTH, prefetch, read, write


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]` without a gradient, for rows that are known to be in range."""
    if not table.is_cpu:
        return table.detach().index_select(0, rows)
    taken = torch.empty(len(rows), table.shape[1])
    _take(array(table), array(rows), taken.numpy())
    return taken


@parallel
def _take(table: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> None:
    for n in prange(len(rows)):
        for d in range(0, table.shape[1], WIDTH):
            prefetch(table, rows[soon(n, len(rows), 12)], d)
            write(taken, n, d, read(table, rows[n], d))
