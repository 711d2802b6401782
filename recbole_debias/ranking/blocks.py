"""The one door from scores to lists: evaluation, choices on validation and recommending all pass through it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.data.queries import Queries
from recbole_debias.kernels.memory import reusing_memory
from recbole_debias.kernels.top_k import top_k
from recbole_debias.ranking.final_scores import Scorer

_MANY_SCORES = 2**26


def blocks(count: int, n_items: int, device: torch.device) -> Iterator[slice]:
    """On a CPU a block of scores should stay in the cache between the product and the selection."""
    size = max(256, (2**20 if device.type == "cpu" else 2**25) // n_items)
    with reusing_memory() if count * n_items > _MANY_SCORES else nullcontext():
        for start in range(0, count, size):
            yield slice(start, start + size)


def restrict(scores: Tensor, candidates: csr_array | None, block: slice) -> Tensor:
    """The scores of a block of queries, with -inf for each item that is not among its query's candidates."""
    if candidates is None:
        return scores
    allowed = tuple(torch.from_numpy(places).to(scores.device).long() for places in candidates[block].nonzero())
    return torch.full_like(scores, -torch.inf).index_put_(allowed, scores[allowed])


@torch.no_grad()
def rank_blocks(
    scorers: Sequence[Scorer],
    queries: Interaction,
    users: np.ndarray,
    hidden: csr_array,
    k: int,
    device: torch.device,
    candidates: csr_array | None = None,
) -> Iterator[tuple[slice, list[tuple[np.ndarray, np.ndarray]]]]:
    """For each block of queries, each scorer's items and scores `[B, k]`. Query n never gets `hidden[users[n]]`."""
    for block in blocks(len(users), hidden.shape[1], device):
        asked = queries[block]
        yield block, [top_k(restrict(scorer(asked), candidates, block), hidden, users[block], k) for scorer in scorers]


def best_items(scorers: Sequence[Scorer], queries: Queries, k: int, device: torch.device) -> np.ndarray:
    """Each scorer's list for each query, shape [scorers, queries, k]."""
    items = np.empty((len(scorers), len(queries), k), np.int32)
    ranked = rank_blocks(scorers, queries.inputs, queries.users, queries.hidden, k, device, queries.candidates)
    for block, lists in ranked:
        items[:, block] = [best for best, _ in lists]
    return items


class Ranked(NamedTuple):
    """Each query's list, best first. All three have the shape [queries, k]."""

    items: np.ndarray  # 0 fills a list that ran out of items.
    scores: np.ndarray  # The final ones.
    own_scores: np.ndarray  # Before they were adjusted; 0 for the filling.


def rank_adjusted(
    scorer: Scorer, adjusted: Callable[[Tensor], Tensor], queries: Queries, k: int, device: torch.device
) -> Ranked:
    """The lists by `adjusted` scores, with the scorer's own. Those hold only if `adjusted` makes a new tensor."""
    own = torch.empty(0)  # Those of the block that is being ranked.

    def final(asked: Interaction) -> Tensor:
        nonlocal own
        own = scorer(asked)
        return adjusted(own)

    shape = (len(queries), k)
    ranked = Ranked(np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(shape, np.float32))
    lists = rank_blocks([final], queries.inputs, queries.users, queries.hidden, k, device, queries.candidates)
    for block, [(items, scores)] in lists:
        own_scores = own.gather(1, torch.from_numpy(items).to(own.device)).cpu().numpy()
        ranked.items[block], ranked.scores[block] = items, scores
        ranked.own_scores[block] = np.where(items > 0, own_scores, 0)
    return ranked


def hits_of(items: np.ndarray, targets: csr_array) -> np.ndarray:
    """For each of `items [queries, n]`, is it among its query's targets."""
    queries = np.repeat(np.arange(len(items), dtype=np.int32), items.shape[1])
    return targets[queries, items.ravel()].reshape(items.shape) > 0
