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


def everyone(config: Config, rows: Rows) -> Queries:
    """A query for each user who has a training row, as things stand after the last of those rows."""
    users = np.flatnonzero(rows.activity)
    inputs = Interaction({config.typed.USER_ID_FIELD: torch.from_numpy(users)})
    if config.is_sequential:
        order, _ = timelines(rows, rows.likes(Part.TRAIN))
        counts = rows.activity[users].astype(np.int64)
        histories, lengths = windows(rows.item[order], np.cumsum(counts), counts, config.typed.MAX_ITEM_LIST_LENGTH)
        inputs[config.typed.ITEM_ID_FIELD + LIST_SUFFIX] = torch.from_numpy(histories).long()
        inputs[ITEM_LIST_LENGTH_FIELD] = torch.from_numpy(lengths)
    return Queries(inputs, users, rows.train)
