"""RecBole's `Pop` and `Random`, made to give the lists that their names promise."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model import general_recommender as stock
from torch import Tensor


class Pop(stock.Pop):
    """Ranks by training counts. RecBole's counts an item once a batch, and counts sampled negatives too."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        counts = torch.bincount(dataset.inter_feat[self.ITEM_ID], minlength=self.n_items)
        self.item_cnt = counts[:, None].to(self.device)
        self.max_cnt = self.item_cnt.amax(0)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return 0 * self.fake_loss.sum()


class Random(stock.Random):
    """Each user's scores follow from the seed and the user alone. RecBole's draws one list for a block of users."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.seed = config["seed"]

    def _scores(self, users: Tensor) -> Tensor:
        rows = [np.random.default_rng([self.seed, user]).random(self.n_items, np.float32) for user in users.tolist()]
        return torch.from_numpy(np.stack(rows)).to(self.device)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self._scores(interaction[self.USER_ID]).flatten()

    def predict(self, interaction: Interaction) -> Tensor:
        users, places = interaction[self.USER_ID].unique(return_inverse=True)
        return self._scores(users)[places, interaction[self.ITEM_ID]]
