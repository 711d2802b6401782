"""The denominator of a softmax over a whole catalogue, with no queries × items tensor kept."""

from typing import Any

import torch
from torch import Tensor

_CELLS_A_BLOCK = 2**21


def log_partition(queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    """`Σ_b weights_b ln Σ_i exp <queries_b, keys_i>`. The weights get no gradient."""
    return _LogPartition.apply(queries, keys, weights) if keys.is_cpu else log_partition_torch(queries, keys, weights)


def log_partition_torch(queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    return weights.detach() @ (queries @ keys.T).logsumexp(1)


class _LogPartition(torch.autograd.Function):
    """The result is one number, so both gradients can be summed while a block of scores is still in the cache."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
        total, to_queries, to_keys = keys.new_zeros(()), [], torch.zeros_like(keys)
        size = max(64, _CELLS_A_BLOCK // len(keys))
        table = keys.bfloat16() if torch.is_autocast_enabled("cpu") else keys  # Cast once, not for each product.
        for block, weight in zip(queries.split(size), weights[:, None].split(size), strict=True):
            scores = block @ table.T
            shares = scores.softmax(1)
            total += (weight[:, 0] * (scores.amax(1).float() - shares.amax(1).float().log())).sum()
            to_queries.append(weight * (shares @ table))
            to_keys += shares.T @ (weight * block)
        ctx.save_for_backward(torch.cat(to_queries), to_keys)
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None]:
        to_queries, to_keys = ctx.saved_tensors
        return upstream * to_queries, upstream * to_keys, None
