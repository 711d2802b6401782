"""The one door to ranking: evaluation, choices on validation and recommending all pass through it."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

from recbole_debias.adapter.stock_scoring import stock_scorer
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.kernels.memory import reusing_memory
from recbole_debias.kernels.top_k import top_k
from recbole_debias.model.base import Model, Scorer, with_fallback

_MANY_SCORES = 2**26


def scorer_of(model: Any, config: Config, rows: Rows) -> Scorer:
    """Our models bring a scorer; a stock one is asked as RecBole's trainer asks it."""
    if isinstance(model, Model):
        return model.scorer(model.choices)
    score = stock_scorer(model, config, rows.shape[1])
    return score if config.is_sequential else with_fallback(score, rows, config["USER_ID_FIELD"])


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
    # On a CPU a block of scores should stay in the cache between the product and the selection.
    size = max(256, (2**20 if device.type == "cpu" else 2**25) // hidden.shape[1])
    with reusing_memory() if len(users) * hidden.shape[1] > _MANY_SCORES else nullcontext():
        for start in range(0, len(users), size):
            block = slice(start, start + size)
            asked, lists = queries[block], []
            for scorer in scorers:
                scores = scorer(asked)
                if candidates is not None:
                    allowed = tuple(
                        torch.from_numpy(places).to(scores.device).long() for places in candidates[block].nonzero()
                    )
                    scores = torch.full_like(scores, -torch.inf).index_put_(allowed, scores[allowed])
                lists.append(top_k(scores, hidden, users[block], k))
            yield block, lists
