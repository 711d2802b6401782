"""Training batches for our own models."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_debias.config import Config
from recbole_debias.data.dataset import Dataset
from recbole_debias.errors import InputError, require_memory
from recbole_debias.sampler import NegativeSampler

logger = logging.getLogger(__name__)

ROW = "train_row"  # A positive's place among the training rows, for methods that keep something about each.
_LEAST_BATCH = 32  # On very small data, fewer steps are better than steps of a row or two.


class Batches:
    """Shuffled rows of a table that is made once an epoch, on the model's device."""

    def __init__(self, config: Config, dataset: Dataset, size: int, negatives: int = 1) -> None:
        self.config, self.dataset, self._dataset = config, dataset, dataset
        self.size = size
        self.margin_scale = 1.0  # The trainer sets it from the model's curriculum.
        if config["train_batch_size"]:
            self.step = max(1, config["train_batch_size"] // negatives)
        else:
            self.step = max(_LEAST_BATCH, -(-size // config["steps_per_epoch"]))

    def __len__(self) -> int:
        return -(-self.size // self.step)

    def get_model(self, model: Any) -> None:
        """RecBole offers the model for dynamic sampling, which our models do themselves."""

    def _shuffled(self) -> tuple[torch.Tensor, ...]:
        order = torch.randperm if self.config["shuffle"] else torch.arange
        return order(self.size, device=self.config["device"]).split(self.step)

    def __iter__(self) -> Iterator[Interaction]:
        raise NotImplementedError


class PairBatches(Batches):
    """Positives `[B]` with their negatives `[B, M]`."""

    def __init__(self, config: Config, dataset: Dataset, sampler: NegativeSampler) -> None:
        rows, args = dataset.rows, config["train_neg_sample_args"]
        self.sampler = sampler
        self.draws = args["sample_num"] * (args["candidate_num"] if args["dynamic"] else 1)
        require_memory(rows.train.nnz * self.draws * 4, "An epoch's negatives", "Lower sample_num.")
        user = np.repeat(np.arange(rows.shape[0]), rows.activity)
        has_negatives = rows.activity[user] < rows.shape[1] - 1
        if not has_negatives.any():
            raise InputError("Every user has every item in training, so there is no negative to learn from.")
        if full := np.count_nonzero(rows.activity == rows.shape[1] - 1):
            logger.warning("%d user(s) have every item, and so no negatives; their rows are not in the loss.", full)
        self.usable = torch.from_numpy(np.flatnonzero(has_negatives)).to(config["device"])
        self.pairs = torch.from_numpy(np.stack([user, rows.train.indices], 1)).to(config["device"], torch.int32)
        super().__init__(config, dataset, len(self.usable), args["sample_num"])

    def __iter__(self) -> Iterator[Interaction]:
        negatives = self.sampler.sample(self.draws, self.margin_scale, self.config["device"])
        user, item = self.dataset.uid_field, self.dataset.iid_field
        negative = self.config["NEG_PREFIX"] + item
        for places in self._shuffled():
            if places.is_cpu:
                places.numpy().sort()  # Rows are stored by user, so the step then walks through memory in order.
            row = places if self.size == len(self.pairs) else self.usable[places]
            users, items = self.pairs.index_select(0, row).long().unbind(1)
            yield Interaction({user: users, item: items, negative: negatives.index_select(0, row).long(), ROW: row})


class UserBatches(Batches):
    """Users who have training rows, for methods that score the whole catalogue."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.users = torch.from_numpy(np.flatnonzero(dataset.rows.activity)).to(config["device"])
        super().__init__(config, dataset, len(self.users))

    def __iter__(self) -> Iterator[Interaction]:
        return (Interaction({self.dataset.uid_field: self.users[places]}) for places in self._shuffled())


class SequenceBatches(Batches):
    """Histories with their next items."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        if not len(dataset):
            raise InputError("No user has two training events, so there is no sequence to learn from.")
        self.table = dataset.inter_feat.to(config["device"]).interaction
        super().__init__(config, dataset, len(dataset))

    def __iter__(self) -> Iterator[Interaction]:
        for places in self._shuffled():
            yield Interaction({field: column[places] for field, column in self.table.items()})
