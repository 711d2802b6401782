"""Lists for a request. One user and all users take the same steps, and all that does not depend on them is kept."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data.queries import Histories, Queries, model_inputs
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.model.ranker import ScoreParts
from recbole_debias.ranking.blocks import rank_adjusted
from recbole_debias.ranking.dial import Dial
from recbole_debias.ranking.final_scores import Scorer, fallback_scorer, finished
from recbole_debias.serving.known import AS_TESTED, Kinds, Known
from recbole_debias.serving.request import Events, Request
from recbole_debias.serving.tables import Columns, TextColumn, Texts

logger = logging.getLogger(__name__)

_SOURCES = Texts(("model", "history", "fallback"))
_MODEL, _HISTORY, _FALLBACK = range(3)
LINES_A_BLOCK = 2**18


class _Route(NamedTuple):
    """How the users of one source are ranked."""

    scorer: Scorer
    dial: Dial | None
    parts_of: ScoreParts | None


class _Plan(NamedTuple):
    """A request, ready to be ranked. Each array has an entry for each place in it."""

    names: Texts
    sources: np.ndarray
    routes: dict[int, _Route]  # By source.
    keys: np.ndarray  # What the user's scorer is asked with: a user id, or a row of the histories that it holds.
    sequences: Histories | None
    hidden: csr_array
    hidden_rows: np.ndarray


class Recommender:
    """The lists of one model, which was trained on `rows`. Requests only read it, so threads may share it."""

    def __init__(self, model: Any, config: Config, rows: Rows, known: Known) -> None:
        self.config, self.rows, self.known, self.device = config, rows, known, config.device
        self.ranker = ranker_of(model, config, rows)
        self.listable = rows.barred == 0
        dial, parts_of = self.ranker.dial, self.ranker.score_parts(None)
        by_model = _Route(undialled_scorer(model, config, rows), dial, parts_of)
        by_fallback = _Route(fallback_scorer(rows, dial, self.device), dial=None, parts_of=None)
        self._routes = {_MODEL: by_model, _HISTORY: by_model, _FALLBACK: by_fallback}
        # Lists have the same columns whoever is asked for.
        self._part_names = list(parts_of(np.zeros(1, np.int64), np.zeros((1, 1), np.int32), np.zeros((1, 1))))
        if dial:
            self._part_names.append("dial")

    def lists(self, request: Request, top: int, exclude: Kinds, barred: np.ndarray | None) -> Iterator[Columns]:
        """The lists, a block of users at a time. `barred` is added to the final scores. Errors come at once."""
        plan, top = self._plan(request, exclude), min(top, self.rows.shape[1] - 1)
        if len(new := np.flatnonzero(plan.sources == _FALLBACK)):
            message = "%d user(s), such as '%s', have no likes that the model knows: they get what is popular now."
            logger.warning(message, len(new), request.names[new[0]])
        places, step = np.arange(len(request.users)), max(1, LINES_A_BLOCK // top)
        return (self._block(plan, places[start : start + step], top, barred) for start in places[::step])

    def _plan(self, request: Request, exclude: Kinds) -> _Plan:
        users, likes, as_tested = request.users, request.events.likes(), exclude == AS_TESTED
        routes, keys, sequences = self._routes, users, None
        if self.config.is_sequential:
            sequences = self.known.histories(as_tested).take(users)
            if len(likes.items):
                sequences = sequences.followed_by(likes.places, likes.items)
            is_known = np.diff(sequences.starts) > 0
        else:
            is_known = self.rows.activity[users] > 0
            if len(likes.items):
                places, route = self._route_by_history(users, likes, as_tested)
                routes, keys = routes | {_HISTORY: route}, users.copy()
                keys[places] = np.arange(len(places))
        sources = np.where(is_known, _MODEL, _FALLBACK)
        sources[likes.places] = _HISTORY

        hidden, hidden_rows = self.known.excluded(exclude), users
        if len(request.events.items):
            hidden, hidden_rows = request.events.added_to(hidden[users]), np.arange(len(users))
        return _Plan(Texts(request.names), sources, routes, keys, sequences, hidden, hidden_rows)

    def _route_by_history(self, users: np.ndarray, likes: Events, as_tested: bool) -> tuple[np.ndarray, _Route]:
        """The places of the users who bring new likes, and a route from those and their stored ones."""
        if not self.ranker.ranks_from_history:
            raise InputError(f"RecBole's {self.config.model} cannot rank from a given history. Our own models can.")
        places, among_them = np.unique(likes.places, return_inverse=True)
        histories = likes._replace(places=among_them).added_to(self.known.likes(as_tested)[users[places]])
        score, field = self.ranker.score_users(self.ranker.choices, histories), self.config.typed.USER_ID_FIELD
        scorer = finished(lambda queries: score(queries[field]), self.rows, None, self.device)
        return places, _Route(scorer, self.ranker.dial, self.ranker.score_parts(histories))

    def _block(self, plan: _Plan, places: np.ndarray, top: int, barred: np.ndarray | None) -> Columns:
        sources, shape = plan.sources[places], (len(places), top)
        items = np.empty(shape, np.int32)
        numbers = {name: np.full(shape, np.nan, np.float32) for name in ("score", *self._part_names)}
        for source, route in plan.routes.items():
            if len(chosen := np.flatnonzero(sources == source)):
                items[chosen], found = self._rank(plan, route, places[chosen], top, barred)
                for name, values in found.items():
                    numbers[name][chosen] = values

        is_real = items > 0  # A list that has run out of items is filled with 0.
        line_places, ranks = is_real.nonzero()
        columns: Columns = {
            "user_id": TextColumn(plan.names, places[line_places]),
            "rank": ranks + 1,
            "item_id": TextColumn(self.known.items, items[is_real]),
            "score": numbers.pop("score")[is_real],
        }
        if self.known.titles:
            columns["title"] = TextColumn(self.known.titles, items[is_real])
        columns["source"] = TextColumn(_SOURCES, sources[line_places])
        return columns | {name: values[is_real] for name, values in numbers.items()}

    def _rank(
        self, plan: _Plan, route: _Route, places: np.ndarray, top: int, barred: np.ndarray | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The items for some places of one source, and their scores with the parts of those."""
        inputs = model_inputs(self.config, plan.keys[places], plan.sequences and plan.sequences.take(places))
        queries = Queries(inputs, plan.hidden_rows[places], plan.hidden)
        ranked = rank_adjusted(route.scorer, adjustment(route.dial, barred), queries, top, self.device)
        numbers = {"score": ranked.scores}
        if route.parts_of:
            numbers |= route.parts_of(plan.keys[places], ranked.items, ranked.own_scores)
        if route.dial:
            numbers["dial"] = ranked.scores - ranked.own_scores
        return ranked.items, numbers


def adjustment(dial: Dial | None, barred: np.ndarray | None) -> Callable[[Tensor], Tensor]:
    """From a scorer's own scores to the final ones. Items are barred before the best are picked, so lists stay full."""

    def adjusted(own: Tensor) -> Tensor:
        final = dial.applied_to(own) if dial else own.clone()
        return final if barred is None else final.add_(torch.from_numpy(barred).to(final.device))

    return adjusted
