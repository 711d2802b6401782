"""PD and PDA: Zhang et al., SIGIR 2021.

With f(x) = ELU(x) + 1 and m an item's popularity in the row's stage of time, training ranks f(s) m^γ by BPR.
PD then ranks by f(s) alone; PDA puts the last stage's popularity back.
"""

from typing import Annotated, Literal

import numpy as np
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from recbole_debias.data.batches import ROW
from recbole_debias.errors import InputError
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Count, Listed, Weight


class PDA(EmbeddingModel):
    """Lets popularity explain clicks in training, so that the vectors need not."""

    class Settings(EmbeddingSettings):
        eta: Weight = Field(description="The paper's γ.")
        stages: Annotated[Count, Field(le=100)] = Field(description="Stages of time, each with as many training rows.")
        predict_method: Annotated[list[Literal["PD", "PDA"]], Listed, Field(min_length=1)] = Field(
            description="How to rank: one of them, or both as candidates."
        )
        pscore_method: Literal["item"] = Field(description="Popularity is always by item.")
        reg_weight: NormWeight

    settings: Settings
    ranking_settings = ("predict_method",)
    needs_table = True

    def setup(self) -> None:
        table, stages = self.rows.table, self.settings.stages
        stage = np.zeros(self.rows.train.nnz, np.int64)
        if stages > 1:
            if table.time is None:
                raise InputError("PDA's stages need a time column; without one, use stages: 1.")
            stage[np.argsort(table.time[table.liked], kind="stable")] = np.arange(len(stage)) * stages // len(stage)
        flat = np.bincount(stage * self.n_items + table.item[table.liked], minlength=stages * self.n_items) + 1
        counts = flat.reshape(stages, -1)  # One more than the count, so that no item's score is 0.
        self.constant("stage", stage)
        self.constant("boost", (counts / counts.max(1, keepdims=True)) ** self.settings.eta)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        stage = self.stage[batch.interaction[ROW]]
        scores = (F.elu(batch.scores()[0]) + 1) * self.boost[stage, batch.item_ids]
        return {"bpr": log_loss(scores[:1] - scores[1:]).mean()} | self.norm_term(batch, self.settings.reg_weight)

    def link(self, products: Tensor, choices: Choices) -> Tensor:
        """f rises with s, so PD can rank by s itself."""
        return F.elu_(products).add_(1).mul_(self.boost[-1]) if choices["predict_method"] == "PDA" else products

    def is_inner_product(self, choices: Choices) -> bool:
        return super().is_inner_product(choices) and choices["predict_method"] == "PD"
