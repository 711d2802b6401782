"""DENS: Lai et al., WSDM 2023.

On each layer, gates split an item into a part that is relevant to the user (r) and the rest (n):

    i_r = e_i σ(F1 e_i + F2 e_u);   j_r = e_j σ(F3 e_j + F4 i_r)

Each layer picks the candidate with the largest <e_u, (1 - ρ) j_n - ρ j_r> as the negative. The gates do not rank.
The authors take that e_u from the same layer. By default it is the user's mean over layers, which is what scores the
negative: at our learning rates, picks by one layer make the accuracy collapse after a few epochs.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recbole_debias.kernels.gated_dot import GatedKeys
from recbole_debias.kernels.gather_dot import gather_dot
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import log_loss, random_places
from recbole_debias.settings.schema import Count, Weight

_VECTORS_A_BLOCK = 2**11  # Picking works on so many at a time, which stay in the cache.


class DENS(EmbeddingModel):
    """Picks hard negatives by the part of an item that is relevant to the user."""

    class Settings(EmbeddingSettings):
        gamma: Weight = Field(description="Weight of the loss that trains the gates.")
        gate_rows: Count = Field(description="Random rows of a batch on which a step estimates that loss.")
        warmup: Count = Field(description="Epochs over which ρ grows from 0 to 1.")
        pick_by_mean: bool = Field(description="Each layer picks for the user's mean over layers, not their own layer.")
        reg_weight: NormWeight

    settings: Settings

    def setup(self) -> None:
        size = self.settings.embedding_size
        self.f1, self.f2, self.f3, self.f4 = (nn.Linear(size, size) for _ in range(4))

    def encode(self, nodes: Tensor, predicted: Tensor | None) -> Tensor:
        """Here the second axis is the layer, not the cause."""
        return self.backbone.layers(nodes, predicted).squeeze(2).transpose(0, 1).contiguous()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        picked, layers = self.pick(batch), batch.vectors.shape[1]
        # With nodes and layers as one list, node n has layer l at n layers + l. The places are [2, layers, B].
        each_layer = torch.arange(layers, device=self.device)[:, None]
        places = torch.stack([batch.items[0].expand_as(picked), picked]) * layers + each_layer
        first_item = batch.n_users * layers
        users, items = batch.vectors.flatten(0, 1).split([first_item, layers * len(batch.nodes) - first_item])
        users, places = users.unflatten(0, (-1, layers)), places - first_item

        mean_users = users.sum(1) / layers
        vectors = torch.cat([items, mean_users])[:, None]
        i, j = gather_dot(vectors, batch.users + len(items), places.flatten(0, 1)).view_as(places).mean(1)

        some = random_places(0, len(batch.users), self.settings.gate_rows, self.device)
        positive, negative = F.embedding(places[:, :, some].mT, items)
        gates = self.gate_loss(users.index_select(0, batch.users[some]), positive, negative)
        terms = {"bpr": log_loss(i - j).mean(), "gates": self.settings.gamma * gates}
        triples = replace(batch, items=torch.stack([batch.items[0], picked[0]]))
        return terms | self.norm_term(triples, self.settings.reg_weight)

    def gate_loss(self, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        """The relevant part must favour the positive, and the rest the negative. Vectors are `[rows, layers, d]`."""
        positive_relevant = positive * torch.sigmoid(self.f1(positive) + self.f2(user))
        negative_relevant = negative * torch.sigmoid(self.f3(negative) + self.f4(positive_relevant))
        mean_user, parts = user.mean(1), (positive, positive_relevant, negative, negative_relevant)
        i, i_r, j, j_r = ((mean_user * part.sum(1)).sum(1) / user.shape[1] for part in parts)
        i_n, j_n = i - i_r, j - j_r
        return log_loss(torch.stack([i_r - i_n, j_n - j_r, i_r - j_r, j_n - i_n])).mean()

    @torch.no_grad()
    def pick(self, batch: Batch) -> Tensor:
        """The place of each row's negative on each layer, `[layers, B]`.

        As j_n = e_j - j_r, the criterion is <e_u, e_j (1 - ρ - gate)>.
        """
        rho = min(1.0, self.epoch / self.settings.warmup)
        items, rows_a_block = batch.vectors[batch.n_users :], _VECTORS_A_BLOCK // batch.vectors.shape[1]
        # What depends on an item alone is computed once for it, not for each of its rows.
        f1_items, gated_items = self.f1(items), GatedKeys(items, self.f3(items))
        best = []
        blocks = batch.users.split(rows_a_block), (batch.items - batch.n_users).split(rows_a_block, 1)
        for users, places in zip(*blocks, strict=True):
            user, positive = batch.vectors.index_select(0, users), items.index_select(0, places[0])
            positive_relevant = self.f2(user).add_(f1_items.index_select(0, places[0])).sigmoid_().mul_(positive)
            if self.settings.pick_by_mean:
                user = user.mean(1, keepdim=True).expand_as(user)
            criteria = gated_items.products(user, self.f4(positive_relevant), places[1:], level=1 - rho)
            best.append(criteria.max(2).indices)
        return batch.items[1:].gather(0, torch.cat(best).T)
