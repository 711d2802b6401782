"""Ranking the users of a request, each by the route that suits what is known of them. A cluster's workers run this."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data.queries import Histories, Queries, model_inputs
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.model.ranker import ScoreParts
from recbole_debias.ranking.blocks import rank_adjusted
from recbole_debias.ranking.dial import Dial
from recbole_debias.ranking.final_scores import Scorer, fallback_scorer, finished

SOURCES = ("model", "history", "fallback")
MODEL, HISTORY, FALLBACK = range(3)


class Plan(NamedTuple):
    """A request, ready to be ranked. `sources`, `keys` and `hidden_rows` have an entry for each place in it."""

    sources: np.ndarray
    keys: np.ndarray  # What the user's scorer is asked with: a user id, or a row of `histories`.
    histories: csr_array | None  # For a general model, all likes of the users who bring new ones.
    sequences: Histories | None  # For a sequential model, the likes of each place.
    hidden: csr_array
    hidden_rows: np.ndarray
    top: int
    barred: np.ndarray | None  # Added to the final scores.


class Listed(NamedTuple):
    """The lists of some places. Each array has the shape [places, top]."""

    items: np.ndarray  # 0 fills a list that has run out of items.
    numbers: dict[str, np.ndarray]  # The score and its parts.


class Route(NamedTuple):
    """How the users of one source are ranked."""

    scorer: Scorer
    dial: Dial | None
    parts_of: ScoreParts | None


class Routes:
    """The routes of one model, which was trained on `rows`. Requests only read it, so threads may share it."""

    def __init__(self, model: Any, config: Config, rows: Rows) -> None:
        self.model, self.config, self.rows = model, config, rows
        self.ranker = ranker_of(model, config, rows)
        dial, parts_of = self.ranker.dial, self.ranker.score_parts(None)
        self._by_model = Route(undialled_scorer(model, config, rows), dial, parts_of)
        self._by_fallback = Route(fallback_scorer(rows, dial, config.device), dial=None, parts_of=None)
        # Lists have the same columns whoever is asked for.
        self.part_names = list(parts_of(np.zeros(1, np.int64), np.zeros((1, 1), np.int32), np.zeros((1, 1))))
        if dial:
            self.part_names.append("dial")

    def __reduce__(self) -> tuple[Any, ...]:
        """Scorers cannot be pickled, so a copy in another process makes its own."""
        return Routes, (self.model, self.config, self.rows)

    def by_source(self, histories: csr_array | None) -> dict[int, Route]:
        """For a request with these `Plan.histories`."""
        by_history = self._by_model if histories is None else self._by_history(histories)
        return {MODEL: self._by_model, HISTORY: by_history, FALLBACK: self._by_fallback}

    def _by_history(self, histories: csr_array) -> Route:
        score, field = self.ranker.score_users(self.ranker.choices, histories), self.config.typed.USER_ID_FIELD
        scorer = finished(lambda queries: score(queries[field]), self.rows, None, self.config.device)
        return Route(scorer, self.ranker.dial, self.ranker.score_parts(histories))


class Ranking:
    """The work of one request: from a block of its places to their lists."""

    def __init__(self, routes: Routes, plan: Plan) -> None:
        self.routes, self.plan = routes, plan
        self._by_source = routes.by_source(plan.histories)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ranking, (self.routes, self.plan)

    def __call__(self, block: range) -> Listed:
        places = np.arange(block.start, block.stop)
        sources, shape = self.plan.sources[places], (len(places), self.plan.top)
        items = np.empty(shape, np.int32)
        numbers = {name: np.full(shape, np.nan, np.float32) for name in ("score", *self.routes.part_names)}
        for source, route in self._by_source.items():
            if len(chosen := np.flatnonzero(sources == source)):
                items[chosen], found = self._rank(route, places[chosen])
                for name, values in found.items():
                    numbers[name][chosen] = values
        return Listed(items, numbers)

    def _rank(self, route: Route, places: np.ndarray) -> Listed:
        """The lists of some places of one source."""
        plan, config = self.plan, self.routes.config
        inputs = model_inputs(config, plan.keys[places], plan.sequences and plan.sequences.take(places))
        queries = Queries(inputs, plan.hidden_rows[places], plan.hidden)
        adjusted = adjustment(route.dial, plan.barred, config.device)
        ranked = rank_adjusted(route.scorer, adjusted, queries, plan.top, config.device)
        numbers = {"score": ranked.scores}
        if route.parts_of:
            numbers |= route.parts_of(
                plan.keys[places], ranked.items, ranked.own_scores if route.dial else ranked.scores
            )
        if route.dial:
            numbers["dial"] = ranked.scores - ranked.own_scores
        return Listed(ranked.items, numbers)


def adjustment(dial: Dial | None, barred: np.ndarray | None, device: torch.device) -> Callable[[Tensor], Tensor]:
    """From a scorer's own scores to the final ones. Items are barred before the best are picked, so lists stay full.

    Without a dial a listed item's final score is its own, so the scores are not copied.
    """
    if barred is None:
        return dial.applied_to if dial else lambda own: own
    offsets = torch.from_numpy(barred).to(device)
    return replace(dial, offsets=dial.offsets + offsets).applied_to if dial else lambda own: own.add_(offsets)
