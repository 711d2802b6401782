"""BC loss: Zhang et al., NeurIPS 2022.

Two small tables, indexed by a user's and an item's count, give g_u and g_i. They learn by a sampled softmax of their
cosine what popularity alone predicts, and are then frozen. The less a row is so predicted, the wider is its margin:

    M_ui = 1 - σ(<g_u, g_i>)
    L = -ln[e^s / (e^s + Σ_j exp(cos(u, j) / τ))],   s = cos(angle(u, i) + M_ui) / τ,   τ = 1 / cosine_scale

The authors train the small tables first. Here they learn beside the model's first epochs, so that every epoch can be
validated. They have their own optimiser, and so the paper's weights of the two losses fall away.
"""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from recbole_debias.errors import InputError
from recbole_debias.kernels.gather_dot import gather_dot
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import softmax_loss
from recbole_debias.model.parts.side_table import SideTable
from recbole_debias.settings.schema import Positive, Whole

_MOST_COSINE = 1 - 1e-6  # At 1 the angle has no gradient.


class BCLoss(EmbeddingModel):
    """A sampled softmax with a wider angular margin for the rows that popularity does not explain."""

    class Settings(EmbeddingSettings):
        bias_epochs: Whole = Field(description="Epochs in which the tables of counts learn.")
        bias_rate: Positive = Field(description="Their learning rate.")
        bias_temperature: Positive = Field(description="The temperature of their softmax.")
        reg_weight: NormWeight

    settings: Settings

    def setup(self) -> None:
        settings = self.settings
        if settings.score != "cosine":
            raise InputError("BCLoss puts its margin on an angle, so its score must be cosine.")
        user_counts, of_user = np.unique(self.rows.activity, return_inverse=True)
        item_counts, of_item = np.unique(self.rows.popularity, return_inverse=True)
        self.constant("count_of_node", np.concatenate([of_user, len(user_counts) + of_item]))
        self.constant("all_counts", np.arange(len(user_counts) + len(item_counts)))
        self.by_count = SideTable((len(user_counts), len(item_counts)), settings.embedding_size, settings.bias_rate)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        counts = self.count_of_node[batch.nodes]
        users, items = counts[batch.users], counts[batch.items]
        g = self.by_count.read(self.all_counts)
        margin = 1 - torch.sigmoid(gather_dot(g, users, items[:1])[0, 0])
        if self.training and not self.by_count.has_learned(self.settings.bias_epochs, self.steps_an_epoch):
            [gaps] = gather_dot(F.normalize(g.requires_grad_(), dim=2), users, items, margins=True)
            self.by_count.descend(self.all_counts, g, softmax_loss(gaps / self.settings.bias_temperature).mean())

        scale = self.settings.cosine_scale
        positive, negatives = batch.scores()[0].tensor_split([1])
        angle = torch.acos((positive / scale).clamp(-_MOST_COSINE, _MOST_COSINE))
        loss = softmax_loss(scale * torch.cos(angle + margin) - negatives).mean()
        return {"softmax": loss} | self.norm_term(batch, self.settings.reg_weight)
