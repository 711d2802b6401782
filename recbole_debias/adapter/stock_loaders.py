"""RecBole's loaders and samplers over our split, for models that are written for them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from recbole.data.dataloader import TrainDataLoader
from recbole.data.utils import get_dataloader
from recbole.sampler import RepeatableSampler, Sampler
from scipy.sparse import csr_array

from recbole_debias.config import Config
from recbole_debias.data.dataset import Dataset
from recbole_debias.data.full_users import rows_with_negatives
from recbole_debias.data.held_out import HeldOut


def _items_by_user(matrix: csr_array) -> list[np.ndarray]:
    return np.split(matrix.indices, matrix.indptr[1:-1])


class _Sampler(Sampler):
    """RecBole's refuses all data in which one user has every item. `_Loader` never asks it about such a user."""

    def get_used_ids(self) -> dict[str, np.ndarray]:
        train = self.datasets[0].rows.train
        return {"train": np.array([set(items.tolist()) for items in _items_by_user(train)])}


class _Loader(TrainDataLoader):
    """Leaves out the rows of users for whom no negative can be drawn. The model is still built from all rows."""

    def __init__(self, config: Config, dataset: Dataset, sampler: Sampler, shuffle: bool) -> None:
        rows = dataset.rows
        drawable = np.count_nonzero(rows.popularity) if sampler.distribution == "popularity" else rows.shape[1] - 1
        users = dataset.inter_feat[dataset.uid_field].numpy()
        self.usable = rows_with_negatives(users, rows.activity, int(drawable))
        super().__init__(config, dataset, sampler, shuffle)

    def _init_batch_size_and_step(self) -> None:
        super()._init_batch_size_and_step()
        self.sample_size = len(self.usable)

    def collate_fn(self, index: Sequence[int]) -> Any:
        return super().collate_fn(self.usable[index])


def stock_train_loader(config: Config, train: Dataset) -> Any:
    """Unlike in RecBole, the sampler sees the training part alone."""
    loader_class = get_dataloader(config.final_config_dict, "train")
    sampler = None
    if sampling := config.typed.train_neg_sample_args:
        sampler_class = RepeatableSampler if config.is_sequential else _Sampler
        sampler = sampler_class("train", train, sampling.distribution, sampling.alpha).set_phase("train")
        if loader_class is TrainDataLoader and not config.is_sequential:
            loader_class = _Loader
    return loader_class(config, train, sampler, shuffle=config.typed.shuffle)


class CaseStudyHeldOut(HeldOut):
    """Has the table that RecBole's `full_sort_scores` and `full_sort_topk` read."""

    @cached_property
    def uid2history_item(self) -> np.ndarray:
        """For each user id, the items that are hidden from their list."""
        histories = np.empty(self.hidden.shape[0], object)
        for user, items in enumerate(_items_by_user(self.hidden)):
            histories[user] = torch.from_numpy(items).long()
        return histories
