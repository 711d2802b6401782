"""The chance that a row was observed, for the methods that divide by it."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.config.schema import Share, Weight
from recbole_debias.data import Dataset
from recbole_debias.data.batches import ROW
from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings


class PropensitySettings(EmbeddingSettings):
    pscore_method: Literal["item", "user", "nb"] = Field(description="θ by item count, by user count or by rating.")
    eta: Weight = Field(description="θ = (count / largest count)^eta.")
    min_propensity: Share = Field(description="The floor of θ.")


class PropensityModel(EmbeddingModel):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        method, rows = config["pscore_method"], self.rows
        chance = (
            _naive_bayes(rows)
            if method == "nb"
            else np.maximum(rows.popularity if method == "item" else rows.activity, 1)
        )
        self.constant("theta", np.maximum((chance / chance.max()) ** config["eta"], config["min_propensity"]))

    def propensity(self, batch: Batch) -> Tensor:
        """θ for scores `[1 + M, B]`. A sampled negative has no rating, so under `nb` it is not reweighted."""
        method = self.config["pscore_method"]
        if method == "nb":
            return torch.cat([self.theta[batch.interaction[ROW]][None], self.theta.new_ones(batch.items[1:].shape)])
        return self.theta[batch.item_ids if method == "item" else batch.interaction[self.USER_ID]]


def _naive_bayes(rows: Rows) -> np.ndarray:
    """For each training like, P(its rating | observed) / P(its rating) (Schnabel et al., ICML 2016)."""
    train = rows.part == Part.TRAIN
    if rows.rating is None or rows.intervened is None or not 0 < rows.intervened[train].sum() < train.sum():
        raise InputError("pscore_method nb needs ratings, and a random-exposure sample: intervened training rows.")
    _, level = np.unique(rows.rating[train], return_inverse=True)
    observed, random = (np.bincount(level, rows.intervened[train] == mark) + 1 for mark in (False, True))
    return (observed / random)[level[rows.liked[train]]]
