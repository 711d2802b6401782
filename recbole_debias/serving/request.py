"""Who is asked for and what they have done, from raw ids to the run's numbers."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recbole_debias.config import Config
from recbole_debias.data.feedback import ratings
from recbole_debias.data.feedback.standing import settle
from recbole_debias.data.reading.interactions import read_interactions
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.outputs import expanded
from recbole_debias.serving.known import Known

logger = logging.getLogger(__name__)

Ids = Iterable[object] | str | int
type History = Mapping[Any, Iterable[object]] | pd.DataFrame | str | os.PathLike[str]
_Verdicts = dict[tuple[str, str], bool]  # For raw pairs of a user and an item, oldest first: is it a like.


class Events(NamedTuple):
    """The history that a request brings, oldest first. Each field has the shape [events]."""

    places: np.ndarray  # Of their users, among those asked for.
    items: np.ndarray
    liked: np.ndarray

    def likes(self) -> Events:
        return Events(self.places[self.liked], self.items[self.liked], self.liked[self.liked])

    def added_to(self, matrix: csr_array) -> csr_array:
        """A matrix of ones, places × items, with an entry for each of these events too."""
        entries = np.ones(len(self.items), np.float32), (self.places.astype(np.int32), self.items.astype(np.int32))
        return (matrix + csr_array(entries, shape=matrix.shape)).sign()


@dataclass
class Request:
    names: list[str]  # The raw ids of the users asked for.
    users: np.ndarray  # Their ids in the run; 0 for one that it does not know.
    events: Events


def as_text(values: object) -> list[str]:
    """One id or value, or several, as text."""
    if isinstance(values, pd.DataFrame):  # Going through one gives the names of its columns.
        raise InputError(f"Give one column of the DataFrame, not all of {values.columns.tolist()}.")
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(one) for one in values]


def check_top(top: object) -> None:
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"Bad value {top!r} for 'top': it must be a whole number from 1.")


def make_request(users: Ids | None, history: History | None, config: Config, known: Known) -> Request:
    """`users` defaults to those of `history`, or else to all. History items that the run does not know are left out."""
    usual_users: Ids
    if history is None:
        usual_users, verdicts = known.rows.user_ids[1:] if users is None else [], {}
    elif isinstance(history, Mapping):
        usual_users, verdicts = history.keys(), _read_mapping(history)
    elif isinstance(history, pd.DataFrame | str | os.PathLike):
        usual_users, verdicts = _read_table(history, config, known.rows)
    else:
        raise InputError(
            f"'history' takes a mapping from users to their items, a DataFrame or a file, not {type(history).__name__}."
        )
    names = list(dict.fromkeys(as_text(usual_users if users is None else users)))
    if not names:
        raise InputError("No user was asked for.")
    return Request(names, known.users.numbers_of(names), _events_of(names, verdicts, known))


def _read_mapping(history: Mapping[Any, Iterable[object]]) -> _Verdicts:
    pairs = [(str(user), item) for user, items in history.items() for item in as_text(items)]
    newest_first = dict.fromkeys(reversed(pairs))  # A repeated item counts where it was last liked.
    return dict.fromkeys(reversed(newest_first), True)


def _read_table(history: pd.DataFrame | str | os.PathLike[str], config: Config, rows: Rows) -> tuple[Ids, _Verdicts]:
    """All users of the table, and what it says of their items."""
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
    pairs = pairs.astype({"user": str, "item": str})
    telling = pairs[pairs["says_something"]].drop_duplicates(["user", "item"], keep="last")
    raw_pairs = zip(telling["user"], telling["item"], strict=True)
    return pairs["user"].unique(), dict(zip(raw_pairs, telling["liked"], strict=True))


def _places_of_users(names: list[str], verdicts: _Verdicts, known: Known) -> dict[str, int]:
    """The place of each user who was asked for, also under the spelling that the history has for them."""
    place_of = {name: place for place, name in enumerate(names)}
    others = list({user for user, _ in verdicts} - place_of.keys())
    by_number = {number: place for place, number in enumerate(known.users.numbers_of(names)) if number}
    for user, number in zip(others, known.users.numbers_of(others), strict=True):
        if number in by_number:
            place_of[user] = by_number[number]
    return place_of


def _events_of(names: list[str], verdicts: _Verdicts, known: Known) -> Events:
    place_of = _places_of_users(names, verdicts, known) if verdicts else {}
    pairs = [(user, item) for user, item in verdicts if user in place_of]
    places = np.array([place_of[user] for user, _ in pairs], np.int64)
    items = known.items.numbers_of(item for _, item in pairs)
    liked = np.array([verdicts[pair] for pair in pairs], bool)
    is_known = items > 0
    if len(unknown := np.flatnonzero(~is_known)):
        message = "Left out %d history item(s) that the run does not know, such as '%s'."
        logger.warning(message, len(unknown), pairs[unknown[0]][1])
    return Events(places[is_known], items[is_known], liked[is_known])
