"""Mult-BiW: Zhu et al., ACM TOIS 2026. A softmax over all items, with weights that move from even to inverse counts.

L = -mean_u Σ_{i of u} w_i ln softmax(<u, ·> + b)_i
w_i = min(1, 1 / (a mean(p) + (1 - a) p_i));   a = 1 - (epoch / epochs)^η
"""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_debias.model.embedding import EmbeddingModel, EmbeddingSettings
from recbole_debias.model.parts.losses import catalogue_loss
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Bfloat16, Positive


class MultBiW(EmbeddingModel):
    """A softmax over the catalogue that gives rare items more weight as training goes on."""

    class Settings(EmbeddingSettings):
        eta: Positive = Field(description="η; lower reaches inverse counts sooner.")
        use_bfloat16: Bfloat16

    settings: Settings
    needs_negatives = False

    def setup(self) -> None:
        self.item_bias = nn.Parameter(torch.zeros(self.n_items - 1))
        self.loss_scale = (self.n_items - 1) / np.count_nonzero(self.rows.activity)

    @property
    def trains_in_bfloat16(self) -> bool:
        return self.settings.use_bfloat16

    def item_weights(self) -> Tensor:
        """w of each real item in this epoch."""
        a, counts = 1 - (self.epoch / self.settings.epochs) ** self.settings.eta, self.popularity[1:]
        return 1 / (a * counts.mean() + (1 - a) * counts).clamp(min=1)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        """A batch holds users, and each is scored against all real items: all but the padding, id 0."""
        ids = interaction[self.USER_ID].unique()
        nodes = torch.cat([ids, torch.arange(self.n_users + 1, self.n_users + self.n_items, device=self.device)])
        users, items = self.with_bias(*self.backbone(nodes).squeeze(1).split([len(ids), self.n_items - 1]))
        user, item = (torch.from_numpy(x).to(ids) for x in self.rows.train[ids.cpu().numpy()].nonzero())
        return {"softmax": catalogue_loss(users, items, user, item - 1, self.item_weights()[item - 1])}

    def with_bias(self, users: Tensor, real_items: Tensor) -> tuple[Tensor, Tensor]:
        """The bias as one more coordinate: 1 for a user, and b for an item."""
        return F.pad(users, (0, 1), value=1), torch.cat([real_items, self.item_bias[:, None]], 1)

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        users, real_items = self.with_bias(users[:, 0], items[1:, 0])
        return users, F.pad(real_items, (0, 0, 1, 0))
