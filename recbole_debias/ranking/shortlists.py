"""Each query's best few hundred items with the model's own scores. Settings are tried on these, with no new scoring."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array

from recbole_debias.data.queries import Queries
from recbole_debias.kernels.rerank import rerank
from recbole_debias.ranking.blocks import hits_of, rank_adjusted
from recbole_debias.ranking.dial import Dial, Setting
from recbole_debias.ranking.final_scores import Scorer

_ITEMS_A_DEEPENING = 100  # Beyond the length of a list.
_PROBES = 128


@dataclass
class Shortlists:
    """Some items for each query, in no order that matters."""

    items: np.ndarray  # [queries, width]; 0 fills a row that ran out of items.
    scores: np.ndarray  # The model's own, of the same shape.

    def on_log_scale(self, setting: Setting) -> Self:
        return type(self)(self.items, setting.on_log_scale(torch.tensor(self.scores)).numpy())

    def joined(self, other: Self) -> Self:
        """Each query's items of both."""
        return type(self)(np.hstack([self.items, other.items]), np.hstack([self.scores, other.scores]))

    def as_matrix(self, n_items: int) -> csr_array:
        """Which items each query has, queries × items."""
        starts = np.arange(len(self.items) + 1, dtype=np.int32) * self.items.shape[1]
        entries = np.ones(self.items.size, np.float32), self.items.flatten(), starts
        return csr_array(entries, shape=(len(self.items), n_items))


def shortlist(
    scorer: Scorer, dial: Dial, queries: Queries, width: int, besides: Shortlists | None = None
) -> Shortlists:
    """The `width` best items under `dial` that each query may get, leaving out those of `besides`."""
    n_items = len(dial.offsets)
    if besides is not None:
        hidden = queries.hidden[queries.users] + besides.as_matrix(n_items)
        queries = replace(queries, users=np.arange(len(queries)), hidden=hidden)
    ranked = rank_adjusted(scorer, dial.applied_to, queries, min(width, n_items - 1), dial.offsets.device)
    return Shortlists(ranked.items, ranked.own_scores)


class CandidatePool:
    """Shortlists on a setting's log scale, which give lists of length `k` under any offsets."""

    def __init__(self, scorer: Scorer, setting: Setting, queries: Queries, k: int, device: torch.device) -> None:
        self.scorer, self.setting, self.queries, self.k, self.device = scorer, setting, queries, k, device
        self.found = Shortlists(np.empty((len(queries), 0), np.int32), np.empty((len(queries), 0), np.float32))
        self.deepenings = 0

    def _dial(self, offsets: np.ndarray) -> Dial:
        return Dial(self.setting, torch.from_numpy(offsets).to(self.device))

    def deepen(self, offsets: np.ndarray) -> None:
        """Add the best items under these offsets that are still missing. It takes scoring every item again."""
        more = shortlist(self.scorer, self._dial(offsets), self.queries, self.k + _ITEMS_A_DEEPENING, self.found)
        self.found = self.found.joined(more.on_log_scale(self.setting))
        self.deepenings += 1

    def best(self, offsets: np.ndarray) -> np.ndarray:
        """The lists, shape [queries, k]."""
        return rerank(self.found.items, self.found.scores, offsets, self.k)

    def missed(self, offsets: np.ndarray) -> float:
        """The share of the true lists' slots, for a few of the queries, that goes to items outside the shortlists."""
        probes = np.unique(np.linspace(0, len(self.queries) - 1, _PROBES).astype(int))
        true = shortlist(self.scorer, self._dial(offsets), self.queries.take(probes), self.k).items
        known = Shortlists(self.found.items[probes], self.found.scores[probes]).as_matrix(len(offsets))
        return float(np.mean(~hits_of(true, known) & (true > 0)))
