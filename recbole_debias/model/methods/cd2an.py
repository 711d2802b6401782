"""CD2AN, after Chen et al., SIGIR 2022. A reconstruction: no code or equations were found, so every formula is ours.

Small nets split an item's vector into a property part q and a popularity part p. A third encodes its count as t,
and b, from q and t, is the biased vector. Ranking is by <e_u, (1 - a) q + a b>.
"""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.kernels.gather_dot import gather_dot
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import at, info_nce, log_loss, random_places
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Candidates, Count, Positive, Weight

_ADJUSTMENT = 0.01


class CD2AN(EmbeddingModel):
    class Settings(EmbeddingSettings):
        aux_weight: Weight = Field(description="Weight of the separation, alignment and co-click losses.")
        contrast_temperature: Positive = Field(description="Temperature of the co-click loss.")
        contrast_rows: Count = Field(description="Rows of a batch that the co-click loss compares.")
        reg_weight: NormWeight
        biased_share: Candidates = Field(description="a: one value, or candidates.")

    ranking_settings = ("biased_share",)

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        size, train = config["embedding_size"], self.rows.train
        self.f_q, self.f_p, self.f_t = (
            nn.Sequential(nn.Linear(inputs, size), nn.ReLU(), nn.Linear(size, size)) for inputs in (size, size, 1)
        )
        self.f_b = nn.Linear(2 * size, size)
        self.constant("fame", np.log1p(self.rows.popularity[:, None]) / np.log1p(self.rows.popularity.max()))
        self.constant("history_starts", train.indptr.astype(np.int64))
        self.constant("history_items", train.indices.astype(np.int64))

    def item_ids(self, interaction: Interaction) -> Tensor:
        """Two more items for each row: one from the whole catalogue, and one of the user's own."""
        user = interaction[self.USER_ID]
        start, end = self.history_starts[user], self.history_starts[user + 1]
        own = self.history_items[start + torch.randint_like(user, 2**31) % (end - start)]
        return torch.cat([super().item_ids(interaction), torch.stack([torch.randint_like(user, 1, self.n_items), own])])

    def item_parts(self, vectors: Tensor, fame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The nets only adjust their input, so that the rate that suits the table does not wreck them.
        q, t = vectors + _ADJUSTMENT * self.f_q(vectors), self.f_t(fame)
        return q, t, q + _ADJUSTMENT * self.f_b(torch.cat([q, t], 1))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config, n_users = self.config, batch.n_users
        triples = replace(batch, items=batch.items[:-2])
        users, items = batch.vectors.squeeze(1).split([n_users, len(batch.nodes) - n_users])
        q, t, b = self.item_parts(items, self.fame[batch.nodes[n_users:] - self.n_users])
        both = torch.cat([torch.stack([users, users], 1), torch.stack([q, b], 1)])
        margins = gather_dot(both, batch.users, triples.items, margins=True)

        p, places = self.f_p(items), batch.items - n_users
        pearson = F.cosine_similarity(q - q.mean(1, keepdim=True), p - p.mean(1, keepdim=True))
        separation = 1 - F.cosine_similarity(p, t) + pearson.square()
        positives, negatives = at(separation, places[:-2]).tensor_split([1])
        clicked, anywhere = (
            torch.bincount(row, minlength=len(q)).to(q) @ q / len(row) for row in (places[0], places[-2])
        )
        some = random_places(0, len(batch.users), config["contrast_rows"], self.device)
        anchors, partners = q.index_select(0, places[[0, -1]][:, some].flatten()).chunk(2)
        terms = {
            "bpr": log_loss(margins).mean((1, 2)).sum(),
            "separation": config["aux_weight"] * (positives.mean() + negatives.mean()) / 2,
            # Both means move. With the clicked one held still, the other chases it for ever and drags every item along.
            "alignment": config["aux_weight"] * (clicked - anywhere).square().sum(),
            "co-click": config["aux_weight"] * info_nce(anchors, partners, config["contrast_temperature"]).mean(),
        }
        return terms | self.norm_term(triples)

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        q, _, b = self.item_parts(items[:, 0], self.fame)
        return users[:, 0], q.lerp(b, choices["biased_share"])
