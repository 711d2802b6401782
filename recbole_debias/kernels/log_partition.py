"""The denominator of a softmax over a whole catalogue, with no queries × items tensor kept."""

from typing import Any

import torch
from torch import Tensor

_CELLS_A_BLOCK = 2**21
_LEAST_QUERIES_A_BLOCK = 64


def log_partition(queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum, over the queries, of `log(sum(exp(query @ keys.T)))`.

    Args:
        queries: `[queries, size]`.
        keys: `[keys, size]`.
        weights: `[queries]`. They get no gradient.

    Returns:
        One number.
    """
    if keys.is_cpu:
        return _LogPartition.apply(queries, keys, weights)
    return log_partition_torch(queries, keys, weights)


def log_partition_torch(queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    """`log_partition` with all scores in memory at once."""
    return weights.detach() @ (queries @ keys.T).logsumexp(1)


class _LogPartition(torch.autograd.Function):
    """The result is one number, so both gradients can be summed while a block of scores is still in the cache."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
        total = keys.new_zeros(())
        query_gradients = []
        key_gradient = torch.zeros_like(keys)
        if torch.is_autocast_enabled("cpu"):
            keys = keys.bfloat16()  # Cast once, not for each product.
        block_size = max(_LEAST_QUERIES_A_BLOCK, _CELLS_A_BLOCK // len(keys))
        for block, block_weights in zip(queries.split(block_size), weights.split(block_size), strict=True):
            scores = block @ keys.T
            shares = scores.softmax(1)
            # Any score less the log of its share is the log of the denominator. The highest is the most precise.
            log_denominators = scores.amax(1).float() - shares.amax(1).float().log()
            total += (block_weights * log_denominators).sum()
            query_gradients.append(block_weights[:, None] * (shares @ keys))
            key_gradient += shares.T @ (block_weights[:, None] * block)
        ctx.save_for_backward(torch.cat(query_gradients), key_gradient)
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None]:
        query_gradient, key_gradient = ctx.saved_tensors
        return upstream * query_gradient, upstream * key_gradient, None
