"""What a model is asked to rank for, and what each list may not hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

from recbole_debias.config import Config
from recbole_debias.data.fields import ITEM_LIST_LENGTH_FIELD, LIST_SUFFIX
from recbole_debias.data.rows import Part, Rows
from recbole_debias.data.sequences import timelines, windows


@dataclass
class Queries:
    """Requests for a list each."""

    inputs: Interaction  # A user's id; for a sequential model, also a history.
    users: np.ndarray
    hidden: csr_array  # By user id: the items that the user's lists leave out.
    targets: csr_array | None = None  # By query: the held-out likes.
    candidates: csr_array | None = None  # By query: the only items to rank. `None` means all.

    def __len__(self) -> int:
        return len(self.users)

    def take(self, chosen: np.ndarray) -> Self:
        """The queries at the chosen places."""
        targets, candidates = (None if one is None else one[chosen] for one in (self.targets, self.candidates))
        return type(self)(self.inputs[chosen], self.users[chosen], self.hidden, targets, candidates)

    def sample(self, most: int | None) -> Self:
        """At most so many of the queries, always the same ones."""
        if not most or most >= len(self):
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), most, replace=False)))


@dataclass(frozen=True)
class Histories:
    """Some users' likes, each user's oldest first."""

    items: np.ndarray
    starts: np.ndarray  # [users + 1]: user n has the items from starts[n] to starts[n + 1].

    @classmethod
    def of(cls, rows: Rows, chosen: np.ndarray) -> Self:
        """The chosen rows, by user id."""
        order, _ = timelines(rows, chosen)
        return cls.of_events(rows.user[order], rows.item[order], rows.shape[0])

    @classmethod
    def of_events(cls, users: np.ndarray, items: np.ndarray, n_users: int) -> Self:
        """From events that are sorted by user, and then by time."""
        return cls(items, np.searchsorted(users, np.arange(n_users + 1)))

    def take(self, users: np.ndarray) -> Self:
        """Those of the given users, who are then numbered from 0. It reads nothing of any other user."""
        lengths = self.starts[users + 1] - self.starts[users]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.arange(starts[-1]) + np.repeat(self.starts[users] - starts[:-1], lengths)
        return type(self)(self.items[entries], starts)

    def followed_by(self, users: np.ndarray, items: np.ndarray) -> Self:
        """With these later events. An item that a user likes again moves to its new place."""
        n_users = len(self.starts) - 1
        users = np.concatenate([np.repeat(np.arange(n_users), np.diff(self.starts)), users])
        items = np.concatenate([self.items, items])
        pairs = users * (int(items.max(initial=0)) + 1) + items
        _, from_the_end = np.unique(pairs[::-1], return_index=True)
        kept = len(pairs) - 1 - from_the_end
        kept = kept[np.lexsort((kept, users[kept]))]
        return self.of_events(users[kept], items[kept], n_users)


def model_inputs(config: Config, users: np.ndarray, histories: Histories | None = None) -> Interaction:
    """What a model is asked with: the user ids and, for a sequential model, a history for each in the same order."""
    inputs = Interaction({config.typed.USER_ID_FIELD: torch.from_numpy(users)})
    if histories is not None:
        ends, counts = histories.starts[1:], np.diff(histories.starts)
        latest, lengths = windows(histories.items, ends, counts, config.typed.MAX_ITEM_LIST_LENGTH)
        inputs[config.typed.ITEM_ID_FIELD + LIST_SUFFIX] = torch.from_numpy(latest).long()
        inputs[ITEM_LIST_LENGTH_FIELD] = torch.from_numpy(lengths)
    return inputs


def everyone(config: Config, rows: Rows) -> Queries:
    """A query for each user who has a training row, as things stand after the last of those rows."""
    users = np.flatnonzero(rows.activity)
    histories = Histories.of(rows, rows.likes(Part.TRAIN)).take(users) if config.is_sequential else None
    return Queries(model_inputs(config, users, histories), users, rows.train)
