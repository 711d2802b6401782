"""DENS: Lai et al., WSDM 2023.

On each layer, gates split an item into a part that is relevant to the user (r) and the rest (n):

    i_r = e_i σ(F1 e_i + F2 e_u);   j_r = e_j σ(F3 e_j + F4 i_r)

Each layer picks the candidate with the largest <e_u, (1 - ρ) j_n - ρ j_r> as the negative. The gates do not rank.
"""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.config.schema import Count, Weight
from recbole_debias.data import Dataset
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.losses import log_loss


class DENS(EmbeddingModel):
    class Settings(EmbeddingSettings):
        gamma: Weight = Field(description="Weight of the loss that trains the gates.")
        warmup: Count = Field(description="Epochs over which ρ grows from 0 to 1.")
        reg_weight: NormWeight

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        size = config["embedding_size"]
        self.f1, self.f2, self.f3, self.f4 = (nn.Linear(size, size) for _ in range(4))

    def encode(self, nodes: Tensor, predicted: Tensor | None) -> Tensor:
        """Here the second axis is the layer, not the cause."""
        return self.backbone.layers(nodes, predicted).squeeze(2).transpose(0, 1).contiguous()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        vectors, size = batch.vectors, len(batch.users)
        user, positive = vectors.index_select(0, torch.cat([batch.users, batch.items[0]])).split(size)
        positive_relevant = positive * torch.sigmoid(self.f1(positive) + self.f2(user))
        pull = self.f4(positive_relevant)
        picked = self.pick(vectors, batch.items[1:], user, pull)
        layer = torch.arange(vectors.shape[1], device=self.device)
        negative = vectors.flatten(0, 1).index_select(0, (picked * len(layer) + layer).flatten()).view_as(user)
        negative_relevant = negative * torch.sigmoid(self.f3(negative) + pull)

        mean_user = user.mean(1, keepdim=True) / len(layer)
        i, i_r, j, j_r = (
            (mean_user * x).sum((1, 2)) for x in (positive, positive_relevant, negative, negative_relevant)
        )
        i_n, j_n = i - i_r, j - j_r
        gates = log_loss(torch.stack([i_r - i_n, j_n - j_r, i_r - j_r, j_n - i_n])).mean()
        terms = {"bpr": log_loss(i - j).mean(), "gates": self.config["gamma"] * gates}
        return terms | self.norm_term(replace(batch, items=torch.stack([batch.items[0], picked[:, 0]])))

    @torch.no_grad()
    def pick(self, vectors: Tensor, candidates: Tensor, user: Tensor, pull: Tensor) -> Tensor:
        """`[B, layers]`. As j_n = e_j - j_r, the criterion is <e_u, e_j (1 - ρ - gate)>."""
        rho, own_term = min(1.0, self.epoch / self.config["warmup"]), self.f3(vectors)
        worth = [
            own_term.index_select(0, j)
            .add_(pull)
            .sigmoid_()
            .sub_(1 - rho)
            .mul_(vectors.index_select(0, j))
            .mul_(user)
            .sum(2)
            for j in candidates
        ]
        return candidates.T.gather(1, torch.stack(worth, 1).argmin(1))
