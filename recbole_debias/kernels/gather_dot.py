"""Inner products of indexed rows, with no tensor of gathered vectors in between."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.runtime import array, index_ahead, parallel, prange, takes_fast_path, threads
from recbole_debias.kernels.strips import WIDTH, add_scaled, dot, prefetch, read, write, zeros

_EXAMPLES_AHEAD = 2  # Between the example whose items are prefetched and the one that is computed.


def gather_dot(vectors: Tensor, users: Tensor, items: Tensor, margins: bool = False) -> Tensor:
    """Score each example's user against each of its candidate items, for each cause.

    No row may be both a user and an item: their gradients are summed at the same time.

    Args:
        vectors: `[nodes, causes, size]`.
        users: Row numbers of `vectors`, `[batch]`.
        items: Row numbers of `vectors`, `[candidates, batch]`.
        margins: Whether to return the first candidate's score less each other candidate's.

    Returns:
        The inner products, `[causes, candidates, batch]`, or the margins, `[causes, candidates - 1, batch]`.
    """
    if takes_fast_path(vectors):
        return GatherDot.apply(vectors, users, items, margins)
    return gather_dot_torch(vectors, users, items, margins)


def gather_dot_torch(vectors: Tensor, users: Tensor, items: Tensor, margins: bool = False) -> Tensor:
    """`gather_dot` in plain torch."""
    # Unlike indexing, `embedding` sums the gradients of a much repeated row quickly, and in a fixed order.
    products = F.embedding(users, vectors.flatten(1)) * F.embedding(items, vectors.flatten(1))
    scores = products.unflatten(2, vectors.shape[1:]).sum(3).permute(2, 0, 1)
    return scores[:, :1] - scores[:, 1:] if margins else scores


class GatherDot(torch.autograd.Function):
    """The compiled form of `gather_dot`.

    Its kernels see the vectors as one list, `[nodes * causes, size]`, where a vector's row is `causes * node + cause`.
    """

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, users: Tensor, items: Tensor, margins: bool) -> Tensor:
        """The result of `gather_dot`. `ctx` keeps the inputs as the kernels take them."""
        _, causes, size = vectors.shape
        ctx.shape, ctx.margins = vectors.shape, margins
        ctx.vectors, ctx.users, ctx.items = array(vectors).reshape(-1, size), array(users), array(items)
        n_scores = len(items) - 1 if margins else len(items)
        scores = np.empty((causes, n_scores, len(users)), np.float32)
        _forward(ctx.vectors, ctx.users, ctx.items, margins, scores)
        return torch.from_numpy(scores)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        """The gradient of the vectors, `[nodes, causes, size]`, from that of the scores."""
        gradient = torch.zeros(ctx.shape)
        GatherDot.add_gradient(ctx, upstream, gradient)
        return gradient, None, None, None

    @staticmethod
    def add_gradient(ctx: Any, upstream: Tensor, gradient: Tensor) -> None:
        """Add what `backward` returns to a contiguous `gradient [nodes, causes, size]`, in place."""
        as_list = gradient.numpy().reshape(ctx.vectors.shape)
        _backward(ctx.vectors, ctx.users, ctx.items, ctx.margins, array(upstream), as_list, threads())


@parallel
def _forward(vectors: np.ndarray, users: np.ndarray, items: np.ndarray, margins: bool, scores: np.ndarray) -> None:
    causes = len(scores)
    first_scored = 1 if margins else 0  # The candidate whose result is first in `scores`.
    for example in prange(len(users)):
        coming = index_ahead(example, len(users), _EXAMPLES_AHEAD)
        for cause in range(causes):
            for column in range(0, vectors.shape[1], WIDTH):
                user = read(vectors, causes * users[example] + cause, column)
                first_product = np.float32(0)
                for candidate in range(len(items)):
                    prefetch(vectors, causes * items[candidate, coming] + cause, column)
                    product = dot(user, read(vectors, causes * items[candidate, example] + cause, column))
                    if candidate < first_scored:
                        first_product = product
                        continue
                    score = first_product - product if margins else product
                    if column > 0:
                        score += scores[cause, candidate - first_scored, example]
                    scores[cause, candidate - first_scored, example] = score


@parallel
def _backward(
    vectors: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    margins: bool,
    upstream: np.ndarray,
    gradient: np.ndarray,
    workers: int,
) -> None:
    """Add to `gradient` in jobs that never write the same number.

    A band is one strip of one cause, in all rows. With few workers, each band is a job. With more, a band has several
    jobs: the first takes the users, and the others share the items by the remainder of their row number.
    """
    causes, batch = len(upstream), len(users)
    strips = math.ceil(vectors.shape[1] / WIDTH)
    bands = causes * strips
    jobs_a_band = max(1, workers // bands)
    item_jobs = jobs_a_band - 1
    for job in prange(bands * jobs_a_band):
        job_in_band, band = divmod(np.int64(job), bands)
        cause, strip = divmod(band, strips)
        column = strip * WIDTH
        takes_users = job_in_band == 0
        takes_items = job_in_band > 0 or jobs_a_band == 1
        first_example = band * batch // bands  # Bands that went in step would fight over the same rows.
        for step in range(batch):
            example = first_example + step
            if example >= batch:
                example -= batch
            coming = index_ahead(example, batch, _EXAMPLES_AHEAD)
            user_row = causes * users[example] + cause
            user = read(vectors, user_row, column)
            user_gradient = zeros()
            # The first candidate is in every margin, so it comes last, when their gradients have been summed.
            first_weight = np.float32(0)
            for candidate in range(len(items) - 1, -1, -1):
                if not margins:
                    weight = upstream[cause, candidate, example]
                elif candidate > 0:
                    weight = -upstream[cause, candidate - 1, example]
                    first_weight -= weight
                else:
                    weight = first_weight
                item = items[candidate, example]
                item_row = causes * item + cause
                coming_row = causes * items[candidate, coming] + cause
                if takes_users:
                    prefetch(vectors, coming_row, column)
                    user_gradient = add_scaled(user_gradient, weight, read(vectors, item_row, column))
                if takes_items and (item_jobs < 2 or item % item_jobs == job_in_band - 1):
                    prefetch(gradient, coming_row, column)
                    write(gradient, item_row, column, add_scaled(read(gradient, item_row, column), weight, user))
            if takes_users:
                write(gradient, user_row, column, add_scaled(user_gradient, 1, read(gradient, user_row, column)))
