"""From anyone's scores to those that are ranked."""

from collections.abc import Callable
from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.ranking.dial import Dial

Scorer = Callable[[Interaction], Tensor]  # A block of queries to new scores `[B, items]`.


def dial_of(model: Any) -> Dial | None:
    """Training leaves the dial on the model, whoever wrote its class."""
    return getattr(model, "dial", None)


def finished(scorer: Scorer, rows: Rows, dial: Dial | None, device: torch.device) -> Scorer:
    """Through the dial, if there is one, and without the items that the model's rows do not know of yet."""
    if dial is not None:
        return lambda queries: dial.applied_to(scorer(queries))
    if not rows.barred.any():
        return scorer
    barred = torch.from_numpy(rows.barred).to(device)
    return lambda queries: scorer(queries).add_(barred)


def most_popular(rows: Rows, device: torch.device) -> Scorer:
    """The fallback, for a user of whom nothing is known. The score is the item's training count."""
    counts = torch.from_numpy(rows.popularity + rows.barred).float().to(device)
    return lambda queries: counts.repeat(len(queries), 1)


def as_served(scorer: Scorer, config: Config, rows: Rows, dial: Dial | None = None) -> Scorer:
    """`finished`, with the fallback for a user who has no training row. A sequential query brings its own history."""
    final, fallback = finished(scorer, rows, dial, config.device), most_popular(rows, config.device)
    if config.is_sequential:
        return final
    is_new, user_field = torch.from_numpy(rows.activity == 0), config.typed.USER_ID_FIELD

    def score(queries: Interaction) -> Tensor:
        scores, new = final(queries), is_new[queries[user_field].cpu()]
        if new.any():
            scores[new.to(scores.device)] = fallback(queries[:1])
        return scores

    return score
