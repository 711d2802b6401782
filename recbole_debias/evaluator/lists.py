"""Ranked lists beside the truth that they are scored against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.queries import Queries
from recbole_debias.ranking.blocks import best_items, hits_of
from recbole_debias.ranking.final_scores import Scorer


def head_items(popularity: np.ndarray, share: float) -> np.ndarray:
    """The most popular items, as many as it takes to hold `share` of the training rows."""
    order = np.argsort(-popularity, kind="stable")
    head = np.zeros(len(popularity), bool)
    head[order] = np.cumsum(popularity[order]) - popularity[order] < share * popularity.sum()
    return head


@dataclass
class Lists:
    """One recommender's lists for a held-out part. A metric is a function of these and a list length.

    Users and items have the run's own numbers, which count from 1.

    Attributes:
        items: The lists, best first, shape [queries, K]. 0 fills a list that ran out of items.
        users: The user of each query, shape [queries].
        targets: The held-out likes, queries × items.
        hidden: The items that a user's lists leave out, users × items.
        popularity: Each item's training count, shape [items].
        head_share: The share of the training rows that the head items hold.
    """

    items: np.ndarray
    users: np.ndarray
    targets: csr_array
    hidden: csr_array
    popularity: np.ndarray
    head_share: float

    @cached_property
    def hits(self) -> np.ndarray:
        """For each of `items`, is it a held-out like of its query."""
        return hits_of(self.items, self.targets)

    @cached_property
    def groups(self) -> np.ndarray:
        """[2, items]: is it a head item, is it a tail item. Padding is neither."""
        head = head_items(self.popularity, self.head_share)
        return np.stack([head, ~head]) & (np.arange(len(head)) > 0)

    def recall(self, k: int) -> np.ndarray:
        """Recall@k of each query, shape [queries]."""
        return self.hits[:, :k].sum(1) / np.diff(self.targets.indptr)


Metric = Callable[[Lists, int], float]


def smaller_is_better(metric: Metric) -> Metric:
    """Mark a metric that validation should bring down. RecBole's metrics carry the same mark."""
    metric.smaller = True  # type: ignore[attr-defined]
    return metric


def rank(scorers: Sequence[Scorer], held_out: HeldOut, k: int, most_queries: int | None = None) -> list[Lists]:
    """Each scorer's lists, for all queries or for a sample of them that is always the same."""
    return rank_queries(scorers, held_out.asked.sample(most_queries), held_out, k)


def rank_queries(scorers: Sequence[Scorer], asked: Queries, held_out: HeldOut, k: int) -> list[Lists]:
    """Each scorer's lists of length `k` for the `asked` queries of a held-out part."""
    config = held_out.config
    assert asked.targets is not None
    items = best_items(scorers, asked, k, config.device)
    popularity = held_out.training.popularity
    return [
        Lists(best, asked.users, asked.targets, asked.hidden, popularity, config.typed.head_share) for best in items
    ]
