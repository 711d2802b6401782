"""Training batches for a causal encoder, which reads all the prefixes of a history in one pass."""

from collections.abc import Iterator

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_debias.config import Config
from recbole_debias.data.batches import Batches
from recbole_debias.data.dataset import Dataset
from recbole_debias.data.fields import ITEM_LIST_LENGTH_FIELD
from recbole_debias.data.rows import Part
from recbole_debias.data.sequences import NO_SEQUENCE, timelines, windows
from recbole_debias.errors import InputError


class PrefixBatches(Batches):
    """Histories with their next items, in runs where each history is the one before it and one more item.

    A timeline that is too long for one history is cut into several runs, counted from its end. The runs are shuffled.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        rows, self.width = dataset.rows, config.typed.MAX_ITEM_LIST_LENGTH
        order, earlier = timelines(rows, rows.likes(Part.TRAIN))
        self.users, self.items = rows.user[order], rows.item[order]
        self.targets = np.flatnonzero(earlier > 0)  # Places on the timelines.
        if not len(self.targets):
            raise InputError(NO_SEQUENCE)
        later = np.bincount(self.users)[self.users] - 1 - earlier
        self.lengths = np.minimum(earlier, self.width - later % self.width)[self.targets]
        self.runs = np.cumsum(self.lengths == 1) - 1
        super().__init__(config, dataset, len(self.targets))

    def __iter__(self) -> Iterator[Interaction]:
        make_order = torch.randperm if self.config.typed.shuffle else torch.arange
        turn_of_run = make_order(int(self.runs[-1]) + 1).numpy()
        order = np.argsort(turn_of_run[self.runs], kind="stable")
        for start in range(0, self.size, self.step):
            yield self._batch(order[start : start + self.step])

    def _batch(self, chosen: np.ndarray) -> Interaction:
        targets = self.targets[chosen]
        histories, lengths = windows(self.items, targets, self.lengths[chosen], self.width)
        columns = {
            self.dataset.uid_field: self.users[targets],
            self.dataset.iid_field: self.items[targets],
            self.dataset.item_id_list_field: histories,
            ITEM_LIST_LENGTH_FIELD: lengths,
        }
        return Interaction({field: torch.from_numpy(ids).long() for field, ids in columns.items()}).to(
            self.config.device
        )
