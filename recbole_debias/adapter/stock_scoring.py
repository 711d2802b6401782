"""Scores from a model that has only RecBole's `full_sort_predict` or `predict`."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_debias.config import Config

_PAIRS_A_CALL = 2**16
_GLOBAL_GENERATOR = threading.Lock()


def stock_scorer(model: Any, config: Config, n_items: int) -> Callable[[Interaction], Tensor]:
    """Asks the model as RecBole's trainer asks it."""
    device = config.device

    def by_pairs(queries: Interaction) -> Tensor:
        pairs = queries.repeat_interleave(n_items)
        pairs[config.typed.ITEM_ID_FIELD] = torch.arange(n_items, device=device).repeat(len(queries))
        blocks = (pairs[start : start + _PAIRS_A_CALL] for start in range(0, len(pairs), _PAIRS_A_CALL))
        return torch.cat([model.predict(block).flatten() for block in blocks])

    def score(queries: Interaction) -> Tensor:
        queries = queries.to(device)
        try:
            scores = model.full_sort_predict(queries)
        except NotImplementedError:
            scores = torch.cat([by_pairs(queries[n : n + 1]) for n in range(len(queries))])
        return scores.reshape(-1, n_items).to(torch.float32, copy=True)

    return _with_own_noise(score, config.typed.seed) if config.model == "ADMMSLIM" else score


def _with_own_noise(score: Callable[[Interaction], Tensor], seed: int) -> Callable[[Interaction], Tensor]:
    """ADMMSLIM breaks ties with torch's global generator, so the same request would get other lists each time."""
    state = torch.Generator().manual_seed(seed).get_state()

    def seeded(queries: Interaction) -> Tensor:
        with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
            torch.set_rng_state(state)
            return score(queries)

    return seeded
