"""The one door to ranking: evaluation, choices on validation and recommending all pass through it."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.kernels.memory import reusing_memory
from recbole_debias.kernels.top_k import top_k
from recbole_debias.model.ranker import Choices
from recbole_debias.ranking.final_scores import Scorer, as_served, dial_of

_MANY_SCORES = 2**26


def scorer_of(model: Any, config: Config, rows: Rows) -> Scorer:
    """The final scores of a model that was trained on `rows`: its own, through its dial if it has one."""
    return as_served(_own_scorer(model, config, rows, None), config, rows, dial_of(model))


def undialled_scorer(model: Any, config: Config, rows: Rows, choices: Choices | None = None) -> Scorer:
    """The model's scores under `choices`, by default its own, as they rank with no dial."""
    return as_served(_own_scorer(model, config, rows, choices), config, rows)


def _own_scorer(model: Any, config: Config, rows: Rows, choices: Choices | None) -> Scorer:
    ranker = ranker_of(model, config, rows)
    return ranker.scorer(ranker.choices if choices is None else choices)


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
