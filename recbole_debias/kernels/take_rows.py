"""Some rows of a large table, with a gradient for those rows alone."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, prefetch, soon


def take_rows(table: Tensor, rows: Tensor, sparse_gradient: bool) -> Tensor:
    """`table[rows]`, for distinct rows that are known to be in range."""
    if table.is_cpu and sparse_gradient:
        return _TakeRows.apply(table, rows)
    return F.embedding(rows, table, sparse=sparse_gradient)


class _TakeRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows, table.shape
        taken = table.new_empty(len(rows), table.shape[1])
        _take(array(table), array(rows), taken.numpy())
        return taken

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return torch.sparse_coo_tensor(ctx.rows[None], upstream, ctx.shape, check_invariants=False), None


@parallel
def _take(table: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> None:
    for n in prange(len(rows)):
        prefetch(table, soon(rows, n))
        row = rows[n]
        for d in range(table.shape[1]):
            taken[n, d] = table[row, d]
