"""Inner products of indexed rows, with no tensor of gathered vectors in between."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, soon, threads
from recbole_debias.kernels.strips import WIDTH, add_scaled, dot, prefetch, read, write, zeros


def gather_dot(vectors: Tensor, users: Tensor, items: Tensor, margins: bool = False) -> Tensor:
    """Scores ``[causes, K, B]`` from ``vectors [n, causes, d]`` and row numbers ``users [B]``, ``items [K, B]``.

    With ``margins`` they are ``[causes, K - 1, B]``: the first item's score less each other's.
    No row may be both a user and an item: their gradients are summed at the same time.
    """
    if vectors.is_cpu:
        return GatherDot.apply(vectors, users, items, margins)
    return gather_dot_torch(vectors, users, items, margins)


def gather_dot_torch(vectors: Tensor, users: Tensor, items: Tensor, margins: bool = False) -> Tensor:
    # Unlike indexing, `embedding` sums the gradients of a much repeated row quickly, and in a fixed order.
    products = F.embedding(users, vectors.flatten(1)) * F.embedding(items, vectors.flatten(1))
    scores = products.unflatten(2, vectors.shape[1:]).sum(3).permute(2, 0, 1)
    return scores[:, :1] - scores[:, 1:] if margins else scores


class GatherDot(torch.autograd.Function):
    """The kernels see the vectors as one list, where row n has its cause c at `causes n + c`."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, users: Tensor, items: Tensor, margins: bool) -> Tensor:
        ctx.shape = _, causes, size = vectors.shape
        ctx.arrays = array(vectors).reshape(-1, size), array(users), array(items)
        scores = np.empty((causes, len(items) - margins, len(users)), np.float32)
        _forward(*ctx.arrays, scores)
        return torch.from_numpy(scores)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        return GatherDot.add_gradient(ctx, upstream, torch.zeros(ctx.shape)), None, None, None

    @staticmethod
    def add_gradient(ctx: Any, upstream: Tensor, total: Tensor) -> Tensor:
        _backward(*ctx.arrays, array(upstream), total.numpy().reshape(-1, ctx.shape[2]), threads())
        return total


@parallel
def _forward(vectors: np.ndarray, users: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    causes, margins = len(scores), len(items) - scores.shape[1]
    for b in prange(len(users)):
        for cause in range(causes):
            for d in range(0, vectors.shape[1], WIDTH):
                user, first = read(vectors, causes * users[b] + cause, d), np.float32(0)
                for k in range(len(items)):
                    prefetch(vectors, causes * items[k, soon(b, len(users), 2)] + cause, d)
                    score = dot(user, read(vectors, causes * items[k, b] + cause, d))
                    if k < margins:
                        first = score
                    else:
                        before = scores[cause, k - margins, b] if d else np.float32(0)
                        scores[cause, k - margins, b] = before + (first - score if margins else score)


@parallel
def _backward(
    vectors: np.ndarray, users: np.ndarray, items: np.ndarray, upstream: np.ndarray, gradient: np.ndarray, workers: int
) -> None:
    causes, strips, margins = len(upstream), -(-vectors.shape[1] // WIDTH), len(items) > upstream.shape[1]
    # A job owns one strip of one cause and, if that leaves workers idle, one side or one residue class of items.
    shares = max(1, workers // (causes * strips))
    for job in prange(causes * strips * shares):
        share, column = divmod(np.int64(job), causes * strips)
        cause, d, classes = column // strips, column % strips * WIDTH, shares - 1
        has_users, has_items = share == 0, share > 0 or shares == 1
        for turn in range(len(users)):
            b = turn + column * len(users) // (causes * strips)  # Jobs in step would fight over the same rows.
            b -= len(users) * (b >= len(users))
            row = causes * users[b] + cause
            user, total, first = read(vectors, row, d), zeros(), np.float32(0)
            for k in range(len(items) - 1, -1, -1):
                weight = (-upstream[cause, k - 1, b] if k else first) if margins else upstream[cause, k, b]
                first -= weight
                item, coming = causes * items[k, b] + cause, causes * items[k, soon(b, len(users), 2)] + cause
                if has_users:
                    prefetch(vectors, coming, d)
                    total = add_scaled(total, weight, read(vectors, item, d))
                if has_items and (classes < 2 or items[k, b] % classes == share - 1):
                    prefetch(gradient, coming, d)
                    write(gradient, item, d, add_scaled(read(gradient, item, d), weight, user))
            if has_users:
                write(gradient, row, d, add_scaled(total, 1, read(gradient, row, d)))
