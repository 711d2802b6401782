"""Lists for a request. One user and all users take the same steps, and all that does not depend on them is kept."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from recbole_debias.cluster.blocks import map_on_cluster
from recbole_debias.cluster.parcel import WithOutsideCode
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.serving.known import AS_TESTED, Kinds, Known
from recbole_debias.serving.request import Request
from recbole_debias.serving.routes import FALLBACK, HISTORY, MODEL, SOURCES, Listed, Plan, Ranking, Routes
from recbole_debias.serving.tables import Columns, TextColumn, Texts, blocks_of_lists

logger = logging.getLogger(__name__)

_SOURCES = Texts(SOURCES)


class Recommender:
    """The lists of one model, which was trained on `rows`. Requests only read it, so threads may share it."""

    def __init__(self, model: Any, config: Config, rows: Rows, known: Known) -> None:
        self.config, self.rows, self.known = config, rows, known
        self.listable = rows.barred == 0
        self._routes = Routes(model, config, rows)

    def lists(
        self, request: Request, top: int, exclude: Kinds, barred: np.ndarray | None, ray_address: str | None
    ) -> Iterator[Columns]:
        """The lists, a block of users at a time. `barred` is added to the final scores. A bad request fails at once."""
        plan = self._plan(request, min(top, self.rows.shape[1] - 1), exclude, barred)
        if len(new := np.flatnonzero(plan.sources == FALLBACK)):
            message = "%d user(s), such as '%s', have no likes that the model knows: they get what is popular now."
            logger.warning(message, len(new), request.names[new[0]])
        ranking, blocks = Ranking(self._routes, plan), blocks_of_lists(len(request.users), plan.top)
        ranked = map_on_cluster(ray_address, WithOutsideCode(ranking), blocks) if ray_address else map(ranking, blocks)
        names = Texts(request.names)
        return (self._columns(names, plan, block, listed) for block, listed in zip(blocks, ranked, strict=True))

    def _plan(self, request: Request, top: int, exclude: Kinds, barred: np.ndarray | None) -> Plan:
        users, likes, as_tested = request.users, request.events.likes(), exclude == AS_TESTED
        keys, histories, sequences = users, None, None
        if self.config.is_sequential:
            sequences = self.known.histories(as_tested).take(users)
            if len(likes.items):
                sequences = sequences.followed_by(likes.places, likes.items)
            is_known = np.diff(sequences.starts) > 0
        else:
            is_known = self.rows.activity[users] > 0
            if len(likes.items):
                if not self._routes.ranker.ranks_from_history:
                    model = self.config.model
                    raise InputError(f"RecBole's {model} cannot rank from a given history. Our own models can.")
                places, among_them = np.unique(likes.places, return_inverse=True)
                histories = likes._replace(places=among_them).added_to(self.known.likes(as_tested)[users[places]])
                keys = users.copy()
                keys[places] = np.arange(len(places))
        sources = np.where(is_known, MODEL, FALLBACK)
        sources[likes.places] = HISTORY

        hidden, hidden_rows = self.known.excluded(exclude), users
        if len(request.events.items):
            hidden, hidden_rows = request.events.added_to(hidden[users]), np.arange(len(users))
        return Plan(sources, keys, histories, sequences, hidden, hidden_rows, top, barred)

    def _columns(self, names: Texts, plan: Plan, block: range, listed: Listed) -> Columns:
        is_real = listed.items > 0
        in_block, ranks = is_real.nonzero()
        places, items = block.start + in_block, listed.items[is_real]
        numbers = {name: values[is_real] for name, values in listed.numbers.items()}
        columns: Columns = {
            "user_id": TextColumn(names, places),
            "rank": ranks + 1,
            "item_id": TextColumn(self.known.items, items),
            "score": numbers.pop("score"),
        }
        if self.known.titles:
            columns["title"] = TextColumn(self.known.titles, items)
        columns["source"] = TextColumn(_SOURCES, plan.sources[places])
        return columns | numbers
