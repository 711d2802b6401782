"""Harder negatives from within a batch.

In a large, sparse catalogue almost every drawn item has nothing to do with its user, and teaches nothing. So the rows
of a batch share their draws, and each keeps those that it scores highest. Under a softmax that comes close to having
all the shared draws as negatives, at the cost of one matrix product that needs no gradient.
"""

from dataclasses import replace

import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.pairs import Pairs
from recbole_debias.kernels.products import all_products
from recbole_debias.model.batch import Batch

_ROWS_A_GROUP = 512  # They share their draws. With more, fewer items are anyone's negative in a step.


class HardNegatives:
    """Replaces each of a row's `count` negatives by the highest scored of `hardness` draws of its batch."""

    def __init__(self, train: csr_array, count: int, hardness: int, device: torch.device) -> None:
        self.count, self.hardness = count, hardness
        self.n_users, self.likes = train.shape[0], Pairs(train, device)

    @torch.no_grad()
    def harden(self, batch: Batch) -> Batch:
        """The batch with harder negatives. Where the hardest is one of the user's likes, the row keeps its own draw."""
        negatives = slice(1, 1 + self.count)  # A method may have added items of its own after them.
        drawn, vectors = batch.items[negatives], batch.vectors.flatten(1)
        groups = zip(batch.users.split(_ROWS_A_GROUP), drawn.split(_ROWS_A_GROUP, 1), strict=True)
        hardest = torch.cat([self._hardest(vectors, users, draws) for users, draws in groups])
        is_liked = self.likes.contain(batch.nodes[batch.users, None], batch.nodes[hardest] - self.n_users)
        items = batch.items.clone()
        items[negatives] = torch.where(is_liked.T, drawn, hardest.T)
        return replace(batch, items=items, item_ids=batch.nodes[items] - self.n_users)

    def _hardest(self, vectors: Tensor, users: Tensor, draws: Tensor) -> Tensor:
        """`[rows, count]` from `draws [count, rows]`: each row's best in each of `count` sets of shared draws."""
        size = min(self.hardness, len(users))
        shared = draws.flatten()[: self.count * size]
        scores = all_products(vectors.index_select(0, users), vectors.index_select(0, shared))
        best = scores.view(len(users), self.count, size).max(2).indices
        return shared.view(self.count, size).T.gather(0, best)
