"""Who is asked for, what they have done, and what their lists leave out: from raw ids to row numbers."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recbole_debias.config import Config
from recbole_debias.data.feedback import ratings
from recbole_debias.data.feedback.standing import settle
from recbole_debias.data.reading.interactions import read_interactions
from recbole_debias.data.rows import PARTS, Part, Rows
from recbole_debias.errors import InputError, nearest
from recbole_debias.outputs import expanded

logger = logging.getLogger(__name__)

Ids = Iterable[object] | str | int
History: TypeAlias = Mapping[Any, Iterable[object]] | pd.DataFrame | str | os.PathLike[str]
EVERYTHING = frozenset([*PARTS, "disliked"])


def parse_exclude(exclude: Iterable[str] | str | None) -> frozenset[str]:
    """The kinds of known item that lists leave out, from what the user wrote."""
    if exclude is None:
        return EVERYTHING
    names = exclude.split(",") if isinstance(exclude, str) else exclude
    chosen = frozenset(name.strip() for name in names)
    options = [*PARTS, "disliked", "all", "none"]
    if unknown := chosen.difference(options):
        raise InputError(f"Bad value '{min(unknown)}' for 'exclude'. {nearest(min(unknown), options)}")
    return EVERYTHING if "all" in chosen else chosen - {"none"}


def rows_of(rows: Rows, names: frozenset[str]) -> np.ndarray:
    """A mask of the rows of these kinds. A like that is in no part counts with training."""
    parts = [PARTS[name] for name in names & PARTS.keys()]
    if "train" in names:
        parts.append(Part.EXCLUDED)
    in_no_part = np.where(rows.liked_in_the_end, "train" in names, "disliked" in names)
    return np.where(rows.liked, rows.likes(*parts), in_no_part)


@dataclass
class Request:
    names: list[str]  # The raw ids of the users asked for.
    users: np.ndarray  # Their ids in the run; 0 for one that it does not know.
    events: pd.DataFrame  # The given history in time order: `place` among the users asked for, `item`, `liked`.

    def matrix(self, events: pd.DataFrame, n_items: int) -> csr_array:
        entries = (
            np.ones(len(events), np.float32),
            (events["place"].astype(np.int32), events["item"].astype(np.int32)),
        )
        return csr_array(entries, shape=(len(self.users), n_items))


def _as_text(ids: Ids) -> list[str]:
    return [str(ids)] if isinstance(ids, str | int | np.integer) else [str(one) for one in ids]


def _ids(names: Iterable[str], known: list[str]) -> np.ndarray:
    return pd.Index(known[1:]).get_indexer(pd.Index(list(names), dtype=object)) + 1


def _read_history(history: History, config: Config, rows: Rows) -> pd.DataFrame:
    if isinstance(history, Mapping):
        pairs = [(str(user), item) for user, items in history.items() for item in _as_text(items)]
        return pd.DataFrame(pairs, columns=["user", "item"]).assign(liked=True, says_something=True)
    table = history if isinstance(history, pd.DataFrame) else expanded(history)
    read = read_interactions(table, config.typed, is_history=True)
    for reason, count in read.dropped.items():
        logger.warning("Left out %s history rows %s.", f"{count:,}", reason)
    events = read.events
    if "rating" in events and events["rating"].notna().any() and ratings.is_judged_by_scale(config.typed):
        # A few ratings do not show their scale; the run's ratings do.
        known = events["rating"].to_numpy() if rows.rating is None or np.isnan(rows.rating).all() else rows.rating
        events["verdict"], _ = ratings.with_scale_applied(events, known)
    pairs = settle(events, config.typed.rm_dup_inter).sort_index()
    if "time" in pairs:
        pairs = pairs.sort_values("time", kind="stable")
    return pairs.astype({"user": str, "item": str})


def _default_users(history: History | None, events: pd.DataFrame, rows: Rows) -> Ids:
    if history is None:
        return rows.user_ids[1:]
    return history.keys() if isinstance(history, Mapping) else events["user"]  # A mapping may give a user no items.


def make_request(users: Ids | None, history: History | None, config: Config, rows: Rows) -> Request:
    """`users` defaults to those of `history`, or else to all. History items that the run does not know are left out."""
    events = _read_history({} if history is None else history, config, rows)
    if users is None:
        users = _default_users(history, events, rows)
    names = list(dict.fromkeys(_as_text(users)))
    if not names:
        raise InputError("No user was asked for.")
    events = events.assign(place=pd.Index(names).get_indexer(events["user"]), raw=events["item"])
    events = events[(events["place"] >= 0) & events["says_something"]].drop_duplicates(["user", "item"], keep="last")
    events = events.assign(item=_ids(events["raw"], rows.item_ids))
    if len(unknown := events["raw"][events["item"] == 0]):
        logger.warning(
            "Left out %d history item(s) that the run does not know, such as '%s'.", len(unknown), unknown.iloc[0]
        )
    return Request(names, _ids(names, rows.user_ids), events[events["item"] > 0])
