"""From anyone's scores to those that are ranked."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.data.training_rows import TrainingRows
from recbole_debias.ranking.dial import Dial
from recbole_debias.ranking.fallback import fallback_scores

Scorer = Callable[[Interaction], Tensor]  # A block of queries to new scores `[B, items]`.


def dial_of(model: Any) -> Dial | None:
    """Training leaves the dial on the model, whoever wrote its class."""
    return getattr(model, "dial", None)


def finished(scorer: Scorer, rows: Rows | TrainingRows, dial: Dial | None, device: torch.device) -> Scorer:
    """Through the dial, if there is one, and without the items that the model's rows do not know of yet."""
    if dial is not None:
        return lambda queries: dial.apply(scorer(queries))
    if not rows.barred.any():
        return scorer
    barred = torch.from_numpy(rows.barred).to(device)
    return lambda queries: scorer(queries).add_(barred)


def scoring_once(scorer: Scorer) -> Scorer:
    """For scorers that are ranked together and start from the same scores: each gets a copy of the block's."""
    latest = functools.lru_cache(maxsize=1)(scorer)
    return lambda queries: latest(queries).clone()


def same_for_all(by_item: np.ndarray, device: torch.device) -> Scorer:
    """Gives every query these scores, of shape [items]."""
    scores = torch.from_numpy(by_item).float().to(device)
    return lambda queries: scores.repeat(len(queries), 1)


def fallback_scorer(rows: Rows | TrainingRows, dial: Dial | None, device: torch.device) -> Scorer:
    """The final scores for a user of whom nothing is known."""
    return same_for_all(fallback_scores(rows, dial), device)


def as_served(scorer: Scorer, config: Config, rows: Rows, dial: Dial | None = None) -> Scorer:
    """`finished`, with the fallback for a user who has no training row. A sequential query brings its own history."""
    final = finished(scorer, rows, dial, config.device)
    if config.is_sequential:
        return final
    return with_fallback(final, rows, dial, config.typed.USER_ID_FIELD, config.device)


def with_fallback(
    final: Scorer, rows: Rows | TrainingRows, dial: Dial | None, user_field: str, device: torch.device
) -> Scorer:
    """The scores of `final`, and the fallback's for a user who has no training row."""

    @functools.cache
    def fallback() -> Scorer:  # It reads every row, and most callers never meet a new user.
        return fallback_scorer(rows, dial, device)

    def score(queries: Interaction) -> Tensor:
        scores, is_new = final(queries), rows.activity[queries[user_field].cpu().numpy()] == 0
        if is_new.any():
            scores[torch.from_numpy(is_new).to(scores.device)] = fallback()(queries[:1])
        return scores

    return score
