"""DENS: Lai et al., WSDM 2023.

On each layer, gates split an item into a part that is relevant to the user (r) and the rest (n):

    i_r = e_i σ(F1 e_i + F2 e_u);   j_r = e_j σ(F3 e_j + F4 i_r)

Each layer picks the candidate with the largest <e_u, (1 - ρ) j_n - ρ j_r> as the negative. The gates do not rank.
"""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn

from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.settings.schema import Count, Weight


class DENS(EmbeddingModel):
    """Picks hard negatives by the part of an item that is relevant to the user."""

    class Settings(EmbeddingSettings):
        gamma: Weight = Field(description="Weight of the loss that trains the gates.")
        warmup: Count = Field(description="Epochs over which ρ grows from 0 to 1.")
        reg_weight: NormWeight

    settings: Settings

    def setup(self) -> None:
        size = self.settings.embedding_size
        self.f1, self.f2, self.f3, self.f4 = (nn.Linear(size, size) for _ in range(4))

    def encode(self, nodes: Tensor, predicted: Tensor | None) -> Tensor:
        """Here the second axis is the layer, not the cause."""
        return self.backbone.layers(nodes, predicted).squeeze(2).transpose(0, 1).contiguous()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        n_users, layers = batch.n_users, batch.vectors.shape[1]
        users, items = batch.vectors.split([n_users, len(batch.nodes) - n_users])
        # What depends on one node alone is computed once for it, not for each of its rows.
        places, f3_items = batch.items - n_users, self.f3(items)
        user, positive = users.index_select(0, batch.users), items.index_select(0, places[0])
        gate = self.f1(items).index_select(0, places[0]) + self.f2(users).index_select(0, batch.users)
        positive_relevant = positive * torch.sigmoid(gate)
        pull = self.f4(positive_relevant)
        picked = self.pick(items, f3_items, places[1:], user, pull)
        # With items and layers as one list, item n has layer l at n layers + l.
        each = (picked * layers + torch.arange(layers, device=self.device)).flatten()
        negative, f3_negative = (x.flatten(0, 1).index_select(0, each).view_as(pull) for x in (items, f3_items))
        negative_relevant = negative * torch.sigmoid(f3_negative + pull)

        # The scores of the whole positive and negative, of their relevant parts, and of the rest.
        mean_user = users.mean(1).index_select(0, batch.users) / layers
        parts = positive, positive_relevant, negative, negative_relevant
        i, i_r, j, j_r = ((mean_user * part.sum(1)).sum(1) for part in parts)
        i_n, j_n = i - i_r, j - j_r
        gates = log_loss(torch.stack([i_r - i_n, j_n - j_r, i_r - j_r, j_n - i_n])).mean()
        terms = {"bpr": log_loss(i - j).mean(), "gates": self.settings.gamma * gates}
        triples = replace(batch, items=torch.stack([batch.items[0], picked[:, 0] + n_users]))
        return terms | self.norm_term(triples, self.settings.reg_weight)

    @torch.no_grad()
    def pick(self, items: Tensor, f3_items: Tensor, candidates: Tensor, user: Tensor, pull: Tensor) -> Tensor:
        """The negative of each row on each layer, `[B, layers]`.

        As j_n = e_j - j_r, the criterion is <e_u, e_j (1 - ρ - gate)>. Its opposite is cheaper, and is minimised.
        """
        rho = min(1.0, self.epoch / self.settings.warmup)
        opposites = []
        for j in candidates:
            gate = f3_items.index_select(0, j).add_(pull).sigmoid_()
            opposites.append(gate.sub_(1 - rho).mul_(items.index_select(0, j)).mul_(user).sum(2))
        return candidates.T.gather(1, torch.stack(opposites, 1).min(1).indices)
