"""Lists for a request, as blocks of a table in the user's own ids."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.data.sequences import timelines, windows
from recbole_debias.errors import InputError
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.kernels.top_k import top_k
from recbole_debias.ranking.blocks import blocks
from recbole_debias.ranking.final_scores import finished, most_popular
from recbole_debias.serving.request import Request

logger = logging.getLogger(__name__)

SOURCES = ("model", "history", "fallback")
_MODEL, _HISTORY, _FALLBACK = range(3)
_PLACE = "place"  # A query's place in the request.
_LINES_A_BLOCK = 2**18


class Recommender:
    """`rows` are those that the model was trained on; `past` marks the ones that count as a user's history."""

    def __init__(self, model: Any, config: Config, rows: Rows, request: Request, past: np.ndarray) -> None:
        self.config, self.rows, self.request = config, rows, request
        self.ranker = ranker_of(model, config, rows)
        self.dial = self.ranker.dial
        users, places = torch.from_numpy(request.users), torch.arange(len(request.users))
        self.queries = Interaction({config.typed.USER_ID_FIELD: users, _PLACE: places})
        by_model = undialled_scorer(model, config, rows)
        self.scorers = {_MODEL: by_model, _HISTORY: by_model, _FALLBACK: most_popular(rows, config.device)}
        self.histories: csr_array | None = None

        given_likes = request.events[request.events["liked"]]
        is_known = self._add_sequences(past, given_likes) if config.is_sequential else rows.activity[request.users] > 0
        self.source = np.where(is_known, _MODEL, _FALLBACK)
        self.source[given_likes["place"]] = _HISTORY
        if len(given_likes) and not config.is_sequential:
            self._add_histories(past, given_likes)
        if len(new := np.flatnonzero(self.source == _FALLBACK)):
            message = "%d user(s), such as '%s', have no likes that the model knows: they get the most popular items."
            logger.warning(message, len(new), request.names[new[0]])

    def _add_histories(self, past: np.ndarray, given: pd.DataFrame) -> None:
        """Score the users who bring new likes from those and their stored ones."""
        rows, request = self.rows, self.request
        if not self.ranker.ranks_from_history:
            raise InputError(f"RecBole's {self.config.model} cannot rank from a given history. Our own models can.")
        self.histories = (rows.matrix(past)[request.users] + request.matrix(given, rows.shape[1])).sign()
        from_history = self.ranker.score_users(self.ranker.choices, self.histories)
        self.scorers[_HISTORY] = finished(lambda queries: from_history(queries[_PLACE]), rows, None, self.config.device)

    def _add_sequences(self, past: np.ndarray, given: pd.DataFrame) -> np.ndarray:
        """Each user's stored history, then the given one. Returns who has any."""
        rows, request = self.rows, self.request
        order, _ = timelines(rows, past)
        place = np.full(rows.shape[0], -1)
        place[request.users] = np.arange(len(request.users))
        events = pd.DataFrame({"place": place[rows.user[order]], "item": rows.item[order]})
        events = pd.concat([events[events["place"] >= 0], given[["place", "item"]]]).drop_duplicates(keep="last")
        events = events.sort_values("place", kind="stable").astype(np.int64)
        counts = np.bincount(events["place"], minlength=len(request.users))
        histories, lengths = windows(
            events["item"].to_numpy(), np.cumsum(counts), counts, self.config.typed.MAX_ITEM_LIST_LENGTH
        )
        self.queries[self.config.typed.ITEM_ID_FIELD + self.config["LIST_SUFFIX"]] = torch.from_numpy(histories)
        self.queries[self.config["ITEM_LIST_LENGTH_FIELD"]] = torch.from_numpy(lengths)
        return counts > 0

    def _undialled(self, queries: Interaction) -> Tensor:
        source = self.source[queries[_PLACE].numpy()]
        if (source == source[0]).all():
            return self.scorers[source[0]](queries)
        scores = torch.empty(len(source), self.rows.shape[1], device=self.config.device)
        for kind in np.unique(source):
            places = np.flatnonzero(source == kind)
            scores[places] = self.scorers[kind](queries[places]).to(scores.device)
        return scores

    @torch.no_grad()
    def _rank(self, places: np.ndarray, hidden: csr_array, top: int) -> tuple[np.ndarray, ...]:
        """Each place's items, their final scores, and their scores before the dial."""
        ranked = []
        for block in blocks(len(places), self.rows.shape[1], self.config.device):
            final = undialled = self._undialled(self.queries[places[block]])
            if self.dial:
                final = self.dial.applied_to(undialled)
                is_fallback = torch.from_numpy(self.source[places[block]] == _FALLBACK).to(final.device)
                final[is_fallback] = undialled[is_fallback]
            items, scores = top_k(final, hidden, places[block], top)
            ranked.append((items, scores, undialled.gather(1, torch.from_numpy(items).to(final.device)).cpu().numpy()))
        return tuple(map(np.concatenate, zip(*ranked, strict=True)))

    def tables(self, top: int, excluded: np.ndarray) -> Iterator[pa.Table]:
        """The lists, a block of users at a time. `excluded` marks the rows whose items their user is not shown."""
        rows, request = self.rows, self.request
        hidden = rows.matrix(excluded)[request.users] + request.matrix(request.events, rows.shape[1])
        everyone, top = np.arange(len(request.users)), min(top, rows.shape[1] - 1)
        names, item_ids = pa.array(request.names), pa.array(rows.item_ids)
        titles = pa.array(rows.titles) if rows.titles else None
        explain = self.ranker.score_parts(request.users, self.histories, self.source == _HISTORY)
        step = max(1, _LINES_A_BLOCK // top)
        for start in everyone[::step]:
            places = everyone[start : start + step]
            items, scores, undialled = self._rank(places, hidden, top)
            real = items > 0  # A list that has run out of items is padded with 0.
            place, rank = real.nonzero()
            columns = {"user_id": names.take(places[place]), "rank": rank + 1, "item_id": item_ids.take(items[real])}
            columns["score"] = scores[real]
            if titles:
                columns["title"] = titles.take(items[real])
            columns["source"] = pa.array(SOURCES).take(self.source[places[place]])
            parts = {name: part[real] for name, part in explain(places, items, undialled).items()}
            if self.dial:
                parts["dial"] = scores[real] - undialled[real]
            for name, part in parts.items():
                columns[name] = pa.array(part, mask=self.source[places[place]] == _FALLBACK)
            yield pa.table(columns)
