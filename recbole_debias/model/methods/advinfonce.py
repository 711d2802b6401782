"""AdvInfoNCE: Zhang et al., NeurIPS 2023.

An adversary weights a row's N negatives by q, the softmax over them of the product of two tables of its own:

    L = -ln[e^s_ui / (e^s_ui + K N Σ_j q_j e^s_uj)]

The paper's score s is cos / τ, with τ = 1 / cosine_scale. The model minimises L, and in some epochs the adversary
maximises it. The authors give the adversary a pass of its own. Here it learns from the batches of the model's pass.
"""

import math

from pydantic import Field
from torch import Tensor

from recbole_debias.kernels.gather_dot import gather_dot
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import softmax_loss
from recbole_debias.model.parts.side_table import SideTable
from recbole_debias.settings.schema import Count, Positive, Whole


class AdvInfoNCE(EmbeddingModel):
    """A sampled softmax in which an adversary learns which negatives are hard."""

    class Settings(EmbeddingSettings):
        negative_weight: Positive = Field(description="K, the weight of the negatives beside the positive.")
        adversary_interval: Count = Field(description="The adversary learns in the last of every so many epochs.")
        adversary_epochs: Whole = Field(description="It does so at most so many times.")
        adversary_rate: Positive = Field(description="Its learning rate.")
        reg_weight: NormWeight

    settings: Settings

    def setup(self) -> None:
        self.adversary = SideTable(
            (self.n_users, self.n_items), self.settings.embedding_size, self.settings.adversary_rate
        )

    @property
    def adversary_learns(self) -> bool:
        """Whether it does in this step: it gets one epoch for each interval that has ended or is ending."""
        turns = min((self.epoch + 1) // self.settings.adversary_interval, self.settings.adversary_epochs)
        return self.training and not self.adversary.has_learned(turns, self.steps_an_epoch)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [margins] = batch.margins()
        hardness = self.adversary.read(batch.nodes).requires_grad_(self.adversary_learns)
        log_q = gather_dot(hardness, batch.users, batch.items[1:])[0].log_softmax(0)
        log_weights = log_q + math.log(self.settings.negative_weight * len(margins))
        if hardness.requires_grad:
            self.adversary.descend(batch.nodes, hardness, -softmax_loss(margins.detach() - log_weights).mean())
        loss = softmax_loss(margins - log_weights.detach()).mean()
        return {"softmax": loss} | self.norm_term(batch, self.settings.reg_weight)
