"""Inner products of indexed rows, with no tensor of gathered vectors in between."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, prefetch, threads

_CACHED = 2**22  # Up to this many numbers stay in the cache, where prefetching only costs.


def gather_dot(vectors: Tensor, users: Tensor, items: Tensor) -> Tensor:
    """Scores ``[causes, K, B]`` from ``vectors [n, causes, d]`` and row numbers ``users [B]``, ``items [K, B]``.

    No row may be both a user and an item: their gradients are summed at the same time.
    """
    if vectors.is_cpu:
        return _GatherDot.apply(vectors, users, items)
    return gather_dot_torch(vectors, users, items)


def gather_dot_torch(vectors: Tensor, users: Tensor, items: Tensor) -> Tensor:
    # Unlike indexing, `embedding` sums the gradients of a much repeated row quickly, and in a fixed order.
    products = F.embedding(users, vectors.flatten(1)) * F.embedding(items, vectors.flatten(1))
    return products.unflatten(2, vectors.shape[1:]).sum(3).permute(2, 0, 1)


class _GatherDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, users: Tensor, items: Tensor) -> Tensor:
        ctx.save_for_backward(vectors, users, items)
        scores = vectors.new_empty(vectors.shape[1], *items.shape)
        _forward(array(vectors), array(users), array(items), scores.numpy())
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        vectors, users, items = ctx.saved_tensors
        gradient = vectors.new_zeros(vectors.shape)
        _backward(array(vectors), array(users), array(items), array(upstream), gradient.numpy(), threads())
        return gradient, None, None


@parallel
def _forward(vectors: np.ndarray, users: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    _, causes, size = vectors.shape
    for b in prange(len(users)):
        user, after = np.uint64(users[b]), (np.int64(b) + 1) % len(users)
        for k in range(len(items)):
            if vectors.size > _CACHED:
                prefetch(vectors, items[k, after])
            item = np.uint64(items[k, b])
            for cause in range(causes):
                total = np.float32(0)
                for d in range(size):
                    total += vectors[user, cause, d] * vectors[item, cause, d]
                scores[cause, k, b] = total


@parallel
def _backward(
    vectors: np.ndarray, users: np.ndarray, items: np.ndarray, upstream: np.ndarray, gradient: np.ndarray, workers: int
) -> None:
    _, causes, size = vectors.shape
    # A job owns one side, users or items, for a residue class of rows.
    classes = max(1, workers // 2)
    for job in prange(2 * classes):
        for b in range(len(users)):
            user = np.uint64(users[b])  # Unsigned, an index needs no check for counting from the end.
            after = min(b + 1, len(users) - 1)
            for k in range(len(items)):
                if vectors.size > _CACHED:
                    prefetch(vectors if job % 2 == 0 else gradient, items[k, after])
                item = np.uint64(items[k, b])
                target, source = (user, item) if job % 2 == 0 else (item, user)
                if classes == 1 or np.int64(target) % classes == np.int64(job) // 2:
                    for cause in range(causes):
                        weight = upstream[cause, k, b]
                        for d in range(size):
                            gradient[target, cause, d] += weight * vectors[source, cause, d]
