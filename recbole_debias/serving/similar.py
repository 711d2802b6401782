"""The items that are most like an item, by whatever the model can tell of that. The dial takes no part."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array, eye_array
from torch import Tensor

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data.queries import Histories, Queries, everyone, model_inputs
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.kernels.products import all_products
from recbole_debias.model.ranker import Ranker
from recbole_debias.ranking.blocks import rank_adjusted
from recbole_debias.serving.known import Known
from recbole_debias.serving.request import Ids, as_text
from recbole_debias.serving.routes import adjustment
from recbole_debias.serving.tables import Columns, TextColumn, blocks_of_lists

logger = logging.getLogger(__name__)

Likeness = Callable[[Tensor], Tensor]  # A block of item ids to new scores `[B, items]`.
_ASKED = "asked item"
_MOST_FANS, _USUAL_USERS = 32, 256


class SimilarItems:
    """The similar items of one model, which was trained on `rows`. Requests only read it, so threads may share it."""

    def __init__(self, model: Any, config: Config, rows: Rows, known: Known) -> None:
        self.rows, self.known, self.device = rows, known, config.device
        self.listable = (rows.barred == 0) & (rows.popularity > 0)  # A model knows nothing of an item with no like.
        self._barred = np.where(self.listable, np.float32(0), np.float32(-np.inf))
        self._itself = eye_array(rows.shape[1], dtype=np.float32, format="csr")
        with torch.no_grad():
            self._likeness = _likeness(ranker_of(model, config, rows), config, rows, self._itself)

    def lists(self, asked: Ids | None, top: int, barred: np.ndarray | None) -> Iterator[Columns]:
        """The lists, a block of items at a time. `barred` takes the place of the run's limits. Errors come at once."""
        items = np.flatnonzero(self.rows.popularity) if asked is None else self._numbers_of(asked)
        top, barred = min(top, self.rows.shape[1] - 1), self._barred if barred is None else barred
        return (self._block(items[block], top, barred) for block in blocks_of_lists(len(items), top))

    def _numbers_of(self, asked: Ids) -> np.ndarray:
        names = list(dict.fromkeys(as_text(asked)))
        if not names:
            raise InputError("No item was asked for.")
        items = self.known.items.numbers_of(names)
        is_known = self.rows.popularity[items] > 0
        if len(unknown := np.flatnonzero(~is_known)):
            problem = f"The model knows no like of {len(unknown):,} of the {len(names):,} item(s) asked for"
            if not is_known.any():
                raise InputError(f"{problem}, such as '{names[0]}'.")
            logger.warning("%s, such as '%s': they get no list.", problem, names[unknown[0]])
        return items[is_known]

    def _block(self, items: np.ndarray, top: int, barred: np.ndarray) -> Columns:
        queries = Queries(Interaction({_ASKED: torch.from_numpy(items)}), items, hidden=self._itself)
        ranked = rank_adjusted(
            lambda block: self._likeness(block[_ASKED]),
            adjustment(None, barred, self.device),
            queries,
            top,
            self.device,
        )
        is_real = ranked.items > 0
        places, ranks = is_real.nonzero()
        return {
            "item_id": TextColumn(self.known.items, items[places]),
            "rank": ranks + 1,
            "similar_item_id": TextColumn(self.known.items, ranked.items[is_real]),
            "score": ranked.scores[is_real],
        }


def _likeness(ranker: Ranker, config: Config, rows: Rows, one_like_each: csr_array) -> Likeness:
    if config.is_sequential:
        return _as_next_item(ranker, config)
    if ranker.is_inner_product(ranker.choices):
        return _by_cosine(ranker)
    if ranker.ranks_from_history:  # The scores for a visitor whose only like is the item.
        return ranker.score_users(ranker.choices, one_like_each)
    return _by_fans(ranker, config, rows)


def _as_next_item(ranker: Ranker, config: Config) -> Likeness:
    """The scores after a history that holds only the item."""
    scorer = ranker.scorer(ranker.choices)

    def likeness(items: Tensor) -> Tensor:
        histories = Histories(items.numpy(), starts=np.arange(len(items) + 1))
        return scorer(model_inputs(config, np.zeros(len(items), np.int64), histories))

    return likeness


def _by_cosine(ranker: Ranker) -> Likeness:
    """The cosine of the items' vectors."""
    directions = F.normalize(ranker.ranking_factors(ranker.choices)[1])
    return lambda items: all_products(directions[items.to(directions.device)], directions)


def _by_fans(ranker: Ranker, config: Config, rows: Rows) -> Likeness:
    """For a model that only scores its own users: how far above their usual it scores items for the item's fans."""
    scorer = ranker.scorer(ranker.choices)
    spread, usual = torch.std_mean(scorer(everyone(config, rows).sample(_USUAL_USERS).inputs), dim=0, correction=0)
    if not spread[1:].any():
        raise InputError(f"{config.model} gives every user the same scores, so it cannot tell which items are alike.")
    spread += spread[1:].mean()  # Or else the items whose scores hardly ever move would lead every list.
    by_activity = np.argsort(rows.activity, kind="stable")  # A fan with few other likes says the most about an item.
    fans = rows.train[by_activity].T.tocsr()

    def of_item(item: int) -> Tensor:
        users = by_activity[fans.indices[fans.indptr[item] : fans.indptr[item + 1]][:_MOST_FANS]]
        return scorer(model_inputs(config, users)).mean(0)

    return lambda items: (torch.stack([of_item(item) for item in items.tolist()]) - usual) / spread
