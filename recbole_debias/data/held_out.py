"""What is asked and what is right in one held-out part."""

import string
from typing import Any

import numpy as np
import torch
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.data.dataloader.abstract_dataloader import AbstractDataLoader
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

from recbole_debias.config import Config
from recbole_debias.data.dataset import Dataset
from recbole_debias.data.queries import Queries
from recbole_debias.data.rows import Part, Rows
from recbole_debias.data.sequences import timelines
from recbole_debias.errors import InputError, require_memory
from recbole_debias.sampler import sampled_candidates

_NEVER = 1e-3  # The weight of an item that should not be drawn. With 0, a user might have nothing left to draw.


class HeldOut(FullSortEvalDataLoader):
    """One query for each user with a held-out like; for a sequential model, one for each such like.

    Users with no history have no query: no model knows anything of them, so they are scored apart.
    Our ranking reads the matrices. Iterating gives RecBole's batches, so its own trainer can rank the same queries.
    """

    config: Config

    def __init__(self, config: Config, dataset: Dataset, sampler: Any = None, shuffle: bool = False) -> None:
        assert dataset.part is not None
        rows, self.phase = dataset.rows, dataset.part.name.lower()
        self.training = rows.trained_on_for(dataset.part)  # The rows of the model that is scored here.
        self.likes = rows.matrix(rows.likes(dataset.part))  # By user id.
        has_likes = np.diff(self.likes.indptr) > 0
        args = config.typed.eval_args
        if config.is_sequential:
            self.queries, self.users, self.targets = self._query_for_each_like(dataset)
        else:
            keeps_new_users = args.new_users == "included" or args.protocol == "dice"
            self.users = np.flatnonzero(has_likes & ((self.training.activity > 0) | keeps_new_users))
            if not len(self.users):
                raise InputError(f"No user of the {self.phase} part has a training row ({rows.method}).")
            self.queries = Interaction({dataset.uid_field: torch.from_numpy(self.users)})
            self.targets = self.likes[self.users]
        self.new_users = np.setdiff1d(np.flatnonzero(has_likes), self.users)
        self.mode = args.mode["valid" if dataset.part == Part.VALID else "test"]
        self.hidden = rows.matrix(self._hidden_rows(config, rows, dataset.part))  # By user id.
        self.sample_size = len(self.users)
        self.is_sequential = False  # So RecBole's trainer takes hidden items and targets from our batches.
        AbstractDataLoader.__init__(self, config, dataset, sampler, shuffle=False)
        self.candidates = self._candidates(self.users, self.targets)

    def _query_for_each_like(self, dataset: Dataset) -> tuple[Interaction, np.ndarray, csr_array]:
        """The histories, their users, and the one next item of each as a row of a matrix."""
        queries = dataset.inter_feat
        users, items = queries[dataset.uid_field].numpy(), queries[dataset.iid_field].numpy()
        if not len(items):
            raise InputError(f"No {self.phase} row has an earlier event of its user to predict from.")
        entries = np.ones(len(items), np.float32), items.astype(np.int32), np.arange(len(items) + 1, dtype=np.int32)
        return queries, users, csr_array(entries, shape=(len(items), dataset.rows.shape[1]))

    @property
    def asked(self) -> Queries:
        """The queries of the users who have a history."""
        return Queries(self.queries, self.users, self.hidden, self.targets, self.candidates)

    def asked_of_new_users(self) -> Queries:
        """The queries of the users who have none."""
        users, targets = self.new_users, self.likes[self.new_users]
        inputs = Interaction({self._dataset.uid_field: torch.from_numpy(users)})
        return Queries(inputs, users, self.hidden, targets, self._candidates(users, targets))

    def _hidden_rows(self, config: Config, rows: Rows, part: Part) -> np.ndarray:
        """For each row, is its item left out of its user's lists in this part."""
        if config.is_sequential and self.mode.startswith(("uni", "pop", "last")):
            return np.zeros_like(rows.liked)  # As in RecBole, a history item may be among the sampled ones.
        hidden = rows.likes(Part.TRAIN)
        if part == Part.TEST and (config.typed.eval_args.protocol == "recbole" or rows.tests_a_second_model):
            hidden |= rows.likes(Part.VALID)
        history = rows.likes(Part.EXCLUDED)
        if rows.time is not None and history.any():
            asked_at = np.full(rows.shape[0], -np.inf)
            np.maximum.at(asked_at, rows.user[rows.likes(part)], rows.time[rows.likes(part)])
            hidden |= history & (rows.time < asked_at[rows.user])
        return hidden

    def _candidates(self, users: np.ndarray, targets: csr_array) -> csr_array | None:
        """For each query, the only items to rank; `None` means all."""
        dataset, mode = self._dataset, self.mode
        rows, in_part = dataset.rows, dataset.rows.part == dataset.part
        if mode == "shown":
            if (in_part & ~rows.liked).any():
                return rows.matrix(in_part)[users]
            if dataset.part == Part.TEST:
                raise InputError("Mode 'shown' needs already split files whose test part has likes and dislikes.")
        if mode in ("full", "shown"):  # A validation part of likes alone does not say what else was shown.
            return None
        count = int(mode.lstrip(string.ascii_letters))
        require_memory(targets.nnz * count * 24, f"Mode {mode}", "Sample fewer negatives, or rank in full.")
        seed = [self.config.typed.seed_of_split, int(dataset.part)]
        return sampled_candidates(targets, self.hidden[users], self._weights(), count, seed)

    def _weights(self) -> np.ndarray:
        """What sampled items are drawn by. No count holds a row of the part that is being scored."""
        rows = self._dataset.rows
        if not self.mode.startswith("last"):
            counts = self.training.popularity
            weights = np.maximum(counts, 1) if self.mode.startswith("pop") else np.ones(len(counts))
            return np.where(self.training.barred < 0, _NEVER, weights)
        if not self.config.is_sequential:
            raise InputError(f"Mode '{self.mode}' is for sequential models.")
        order, earlier = timelines(rows, rows.likes(*(part for part in Part if part < self._dataset.part)))
        last = order[np.r_[earlier[1:] == 0, True]]
        return np.maximum(np.bincount(rows.item[last], minlength=rows.shape[1]), _NEVER)

    def collate_fn(self, index: list[int]) -> tuple[Any, ...]:
        def entries(matrix: csr_array) -> tuple[torch.Tensor, ...]:
            return tuple(torch.from_numpy(places).long() for places in matrix.nonzero())

        return self.queries[index], entries(self.hidden[self.users[index]]), *entries(self.targets[index])
