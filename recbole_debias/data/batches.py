"""Training batches for our own models."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.data.dataset import Dataset
from recbole_debias.data.fields import NEG_PREFIX
from recbole_debias.data.full_users import rows_with_negatives
from recbole_debias.data.sequences import NO_SEQUENCE
from recbole_debias.errors import InputError, require_memory
from recbole_debias.sampler import NegativeSampler
from recbole_debias.settings.schema import RecipeSettings

ROW = "train_row"  # A positive's place among the training rows, for methods that keep something about each.
_LEAST_BATCH = 32  # On very small data, fewer steps are better than steps of a row or two.
_NUMBERS_A_LOOKUP = 2**21


class Batches:
    """Shuffled rows of a table that is made once an epoch, on the model's device."""

    def __init__(self, config: Config, dataset: Dataset, size: int, negatives: int = 1) -> None:
        self.config, self.dataset, self._dataset = config, dataset, dataset
        self.size = size
        self.margin_scale = 1.0  # The trainer sets it from the model's curriculum.
        settings = config.typed
        if settings.train_batch_size:
            self.step = max(1, settings.train_batch_size // negatives)
        elif isinstance(settings, RecipeSettings):
            self.step = max(_LEAST_BATCH, math.ceil(size / settings.steps_per_epoch))
        else:
            raise InputError(f"{config.model} needs a number for 'train_batch_size'.")

    def __len__(self) -> int:
        return math.ceil(self.size / self.step)

    def get_model(self, model: Any) -> None:
        """RecBole offers the model for dynamic sampling, which our models do themselves."""

    def _shuffled(self, columns: Callable[[Tensor], dict[str, Tensor]], width: int) -> Iterator[Interaction]:
        """Small steps are looked up many at a time, which costs less than one by one."""
        make_order = torch.randperm if self.config.typed.shuffle else torch.arange
        order = make_order(self.size, device=self.config.device)
        for places in order.split(self.step * max(1, _NUMBERS_A_LOOKUP // (width * self.step))):
            table = columns(places)
            steps = zip(*(column.split(self.step) for column in table.values()), strict=True)
            yield from [Interaction(dict(zip(table, step, strict=True))) for step in steps]

    def __iter__(self) -> Iterator[Interaction]:
        raise NotImplementedError


class PairBatches(Batches):
    """Positives `[B]` with their negatives `[B, M]`."""

    def __init__(self, config: Config, dataset: Dataset, sampler: NegativeSampler) -> None:
        rows, args = dataset.rows, sampler.settings
        self.sampler, self._has_drawn = sampler, False
        self.draws = args.sample_num * (args.candidate_num if args.dynamic else 1)
        require_memory(rows.train.nnz * self.draws * 4, "An epoch's negatives", "Lower sample_num.")
        user = np.repeat(np.arange(rows.shape[0], dtype=np.int32), rows.activity)
        self.usable = torch.from_numpy(rows_with_negatives(user, rows.activity, rows.shape[1] - 1)).to(config.device)
        self.users, self.items = (torch.from_numpy(ids).to(config.device) for ids in (user, rows.train.indices))
        super().__init__(config, dataset, len(self.usable), args.sample_num)

    def __iter__(self) -> Iterator[Interaction]:
        negatives = self.sampler.sample(self.draws, self.margin_scale, self.config.device)
        if not self._has_drawn:  # Once is enough to catch a mistake, and a pass over all negatives takes time.
            self.sampler.check_draw(negatives, self.draws)
            self._has_drawn = True
        user, item = self.dataset.uid_field, self.dataset.iid_field
        table = {user: self.users, item: self.items, NEG_PREFIX + item: negatives}

        def columns(places: Tensor) -> dict[str, Tensor]:
            if places.is_cpu:
                for step in places.split(self.step):
                    step.numpy().sort()  # Rows are stored by user, so the step then walks through memory in order.
            row = places if self.size == len(self.users) else self.usable[places]
            return {field: column.index_select(0, row).long() for field, column in table.items()} | {ROW: row}

        return self._shuffled(columns, 3 + self.draws)


class UserBatches(Batches):
    """Users who have training rows, for methods that score the whole catalogue."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.users = torch.from_numpy(np.flatnonzero(dataset.rows.activity)).to(config.device)
        super().__init__(config, dataset, len(self.users))

    def __iter__(self) -> Iterator[Interaction]:
        return self._shuffled(lambda places: {self.dataset.uid_field: self.users[places]}, 1)


class SequenceBatches(Batches):
    """Histories with their next items."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        if not len(dataset):
            raise InputError(NO_SEQUENCE)
        self.table = dataset.inter_feat.to(config.device).interaction
        super().__init__(config, dataset, len(dataset))

    def __iter__(self) -> Iterator[Interaction]:
        width = sum(column[0].numel() for column in self.table.values())
        return self._shuffled(lambda places: {field: column[places] for field, column in self.table.items()}, width)
