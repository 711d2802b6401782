"""Each node's product with one vector of weights. It comes with the scores, so that both send back one gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.gather_dot import GatherDot, gather_dot_torch
from recbole_debias.kernels.runtime import array, serial, takes_fast_path
from recbole_debias.kernels.strips import WIDTH, add_scaled, dot, read, write, zeros


def scores_and_projections(
    vectors: Tensor, users: Tensor, items: Tensor, n_users: int, user_weights: Tensor, item_weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The scores of `gather_dot`, and the product of each of their users and items with the weights of its side.

    Args:
        vectors: `[nodes, 1, size]`, the users first.
        users: Row numbers of `vectors`, `[batch]`.
        items: Row numbers of `vectors`, `[candidates, batch]`.
        n_users: How many of the nodes are users.
        user_weights: `[1, size]`.
        item_weights: `[1, size]`.

    Returns:
        The scores `[candidates, batch]`, the users' products `[batch]`, and the items' `[candidates, batch]`.
    """
    form = _ScoresAndProjections.apply if takes_fast_path(vectors) else scores_and_projections_torch
    return form(vectors, users, items, n_users, user_weights, item_weights)


def scores_and_projections_torch(
    vectors: Tensor, users: Tensor, items: Tensor, n_users: int, user_weights: Tensor, item_weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """`scores_and_projections` in plain torch."""
    products = torch.cat([vectors[:n_users, 0] @ user_weights[0], vectors[n_users:, 0] @ item_weights[0]])
    of_users, of_items = (products.index_select(0, places.flatten()).view_as(places) for places in (users, items))
    return gather_dot_torch(vectors, users, items)[0], of_users, of_items


class _ScoresAndProjections(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, users: Tensor, items: Tensor, n_users: int, *weights: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores = GatherDot.forward(ctx, vectors, users, items, margins=False)
        ctx.n_users, ctx.weights = n_users, array(torch.cat(weights))
        products = _forward(ctx.vectors, n_users, ctx.weights)
        return scores[0], torch.from_numpy(products.take(ctx.users)), torch.from_numpy(products.take(ctx.items))

    @staticmethod
    def backward(ctx: Any, of_scores: Tensor, of_users: Tensor, of_items: Tensor) -> tuple[Tensor | None, ...]:
        upstream = _sum_by_node(len(ctx.vectors), ctx.users, array(of_users), ctx.items, array(of_items))
        gradient, of_weights = torch.empty(ctx.shape), np.empty_like(ctx.weights)
        as_list = gradient.numpy().reshape(ctx.vectors.shape)
        _backward(ctx.vectors, ctx.n_users, ctx.weights, upstream, as_list, of_weights)
        GatherDot.add_gradient(ctx, of_scores[None], gradient)
        return gradient, None, None, None, torch.from_numpy(of_weights[:1]), torch.from_numpy(of_weights[1:])


@serial
def _forward(vectors: np.ndarray, n_users: int, weights: np.ndarray) -> np.ndarray:
    """Each node's product with its side's row of `weights [2, size]`, `[nodes]`."""
    products = np.zeros(len(vectors), np.float32)
    for node in range(len(vectors)):
        side = 0 if node < n_users else 1
        for column in range(0, vectors.shape[1], WIDTH):
            products[node] += dot(read(vectors, node, column), read(weights, side, column))
    return products


@serial
def _sum_by_node(
    n_nodes: int, users: np.ndarray, of_users: np.ndarray, items: np.ndarray, of_items: np.ndarray
) -> np.ndarray:
    sums = np.zeros(n_nodes, np.float32)
    for example in range(len(users)):
        sums[users[example]] += of_users[example]
        for candidate in range(len(items)):
            sums[items[candidate, example]] += of_items[candidate, example]
    return sums


@serial
def _backward(
    vectors: np.ndarray,
    n_users: int,
    weights: np.ndarray,
    upstream: np.ndarray,
    gradient: np.ndarray,
    of_weights: np.ndarray,
) -> None:
    """Fill `gradient [nodes, size]` and `of_weights [2, size]` from that of the products, `upstream [nodes]`."""
    for side, (start, end) in enumerate(((0, n_users), (n_users, len(vectors)))):
        for column in range(0, vectors.shape[1], WIDTH):
            weight, total = read(weights, side, column), zeros()
            for node in range(start, end):
                write(gradient, node, column, add_scaled(zeros(), upstream[node], weight))
                total = add_scaled(total, upstream[node], read(vectors, node, column))
            write(of_weights, side, column, total)
