"""Ranked lists beside the truth that they are scored against."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recbole_debias.data.held_out import HeldOut
from recbole_debias.evaluator.ranking import rank_blocks
from recbole_debias.model.base import Scorer


def head_items(popularity: np.ndarray, share: float) -> np.ndarray:
    """The most popular items, as many as it takes to hold `share` of the training rows."""
    order = np.argsort(-popularity, kind="stable")
    head = np.zeros(len(popularity), bool)
    head[order] = np.cumsum(popularity[order]) - popularity[order] < share * popularity.sum()
    return head


@dataclass
class Lists:
    items: np.ndarray  # [queries, K]; 0 fills a list that ran out of items.
    users: np.ndarray
    targets: csr_array  # By query.
    hidden: csr_array  # By user id.
    popularity: np.ndarray
    head_share: float

    @cached_property
    def hits(self) -> np.ndarray:
        queries = np.repeat(np.arange(len(self.items), dtype=np.int32), self.items.shape[1])
        return self.targets[queries, self.items.ravel()].reshape(self.items.shape) > 0

    @cached_property
    def groups(self) -> np.ndarray:
        """[2, items]: is it a head item, is it a tail item. Padding is neither."""
        head = head_items(self.popularity, self.head_share)
        return np.stack([head, ~head]) & (np.arange(len(head)) > 0)

    def recall(self, k: int) -> np.ndarray:
        """Each query's."""
        return self.hits[:, :k].sum(1) / np.diff(self.targets.indptr)


def rank(scorers: Sequence[Scorer], held_out: HeldOut, k: int, most_queries: int | None = None) -> list[Lists]:
    """Each scorer's lists, for all queries or for a sample of them that is always the same."""
    queries, users, targets, candidates = held_out.queries, held_out.users, held_out.targets, held_out.candidates
    if most_queries and most_queries < len(users):
        chosen = np.sort(np.random.default_rng(0).choice(len(users), most_queries, replace=False))
        queries, users, targets = queries[chosen], users[chosen], targets[chosen]
        candidates = None if candidates is None else candidates[chosen]
    config, items = held_out.config, np.empty((len(scorers), len(users), k), np.int32)
    for block, lists in rank_blocks(scorers, queries, users, held_out.hidden, k, config["device"], candidates):
        items[:, block] = [best for best, _ in lists]
    popularity = held_out.dataset.rows.popularity
    return [Lists(best, users, targets, held_out.hidden, popularity, config["head_share"]) for best in items]
