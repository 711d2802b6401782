"""The denominator of a softmax over a whole catalogue, with no queries × items tensor kept."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.exponentials import exponentials

_CELLS_A_BLOCK = 2**21
_LEAST_QUERIES_A_BLOCK = 64


def log_partition(queries: Tensor, keys: Tensor, weights: Tensor, offsets: Tensor | None = None) -> Tensor:
    """The weighted sum, over the queries, of `log(sum(exp(query @ keys.T + offsets)))`.

    Args:
        queries: `[queries, size]`.
        keys: `[keys, size]`.
        weights: `[queries]`. They get no gradient.
        offsets: `[keys]`, if there are any. They get no gradient either.

    Returns:
        One number.
    """
    if keys.is_cpu:
        return _LogPartition.apply(queries, keys, weights, keys.new_zeros(len(keys)) if offsets is None else offsets)
    return log_partition_torch(queries, keys, weights, offsets)


def log_partition_torch(queries: Tensor, keys: Tensor, weights: Tensor, offsets: Tensor | None = None) -> Tensor:
    """`log_partition` with all scores in memory at once."""
    return weights.detach() @ F.linear(queries, keys, offsets).logsumexp(1)


class _LogPartition(torch.autograd.Function):
    """The result is one number, so both gradients can be summed while a block of scores is still in the cache."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        total = keys.new_zeros(())
        query_gradients = []
        key_gradient = torch.zeros_like(keys)
        if torch.is_autocast_enabled("cpu"):
            keys = keys.bfloat16()  # Cast once, not for each product.
        block_size = max(_LEAST_QUERIES_A_BLOCK, _CELLS_A_BLOCK // len(keys))
        for block, block_weights in zip(queries.split(block_size), weights.split(block_size), strict=True):
            numerators, denominators, tops = exponentials(block @ keys.T, offsets)
            total += (block_weights * (tops + denominators.log())).sum()
            # Dividing here, and not the numerators, saves a pass over the block.
            factors = (block_weights / denominators)[:, None]
            query_gradients.append(factors * (numerators @ keys))
            key_gradient += numerators.T @ (factors * block)
        ctx.save_for_backward(torch.cat(query_gradients), key_gradient)
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query_gradient, key_gradient = ctx.saved_tensors
        return upstream * query_gradient, upstream * key_gradient, None, None
