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

from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import at, info_nce, log_loss, random_places
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Candidates, Count, Positive, Weight

_ADJUSTMENT = 0.01


class CD2AN(EmbeddingModel):
    """Splits each item's vector into a property part and a popularity part."""

    class Settings(EmbeddingSettings):
        aux_weight: Weight = Field(description="Weight of the separation, alignment and co-click losses.")
        contrast_temperature: Positive = Field(description="Temperature of the co-click loss.")
        contrast_rows: Count = Field(description="Rows of a batch that the co-click loss compares.")
        reg_weight: NormWeight
        biased_share: Candidates = Field(description="a: one value, or candidates.")

    settings: Settings
    ranking_settings = ("biased_share",)

    def setup(self) -> None:
        size, train = self.settings.embedding_size, self.rows.train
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
        also_clicked = self.history_items[start + torch.randint_like(user, 2**31) % (end - start)]
        usual = super().item_ids(interaction)
        anywhere = torch.randint_like(user, 1, self.n_items)
        return torch.cat([usual, torch.stack([anywhere, also_clicked])])

    def item_parts(self, vectors: Tensor, fame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """q, t and b of some items. `fame` is the logarithm of their counts, scaled to at most 1."""
        # The nets only adjust their input, so that the rate that suits the table does not wreck them.
        q, t = vectors + _ADJUSTMENT * self.f_q(vectors), self.f_t(fame)
        return q, t, q + _ADJUSTMENT * self.f_b(torch.cat([q, t], 1))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, n_users = self.settings, batch.n_users
        triples = replace(batch, items=batch.items[:-2])
        users, items = batch.vectors.squeeze(1).split([n_users, len(batch.nodes) - n_users])
        q, t, b = self.item_parts(items, self.fame[batch.nodes[n_users:] - self.n_users])
        # BPR trains q and b alike, as two causes that share the user's vector.
        both = torch.cat([torch.stack([users, users], 1), torch.stack([q, b], 1)])
        margins = replace(triples, vectors=both).margins()

        places = batch.items - n_users
        clicked, anywhere, also_clicked = places[0], places[-2], places[-1]
        separation = self.separation(q, self.f_p(items), t, places[:-2])
        alignment = self.alignment(q, clicked, anywhere)
        co_click = self.co_click(q, clicked, also_clicked)
        terms = {
            "bpr": log_loss(margins).mean((1, 2)).sum(),
            "separation": settings.aux_weight * separation,
            "alignment": settings.aux_weight * alignment,
            "co-click": settings.aux_weight * co_click,
        }
        return terms | self.norm_term(triples, settings.reg_weight)

    def separation(self, q: Tensor, p: Tensor, t: Tensor, places: Tensor) -> Tensor:
        """1 - cos(p, t) + corr(q, p)²: p follows the count and q is free of p. Positives weigh as much as negatives."""
        pearson = F.cosine_similarity(q - q.mean(1, keepdim=True), p - p.mean(1, keepdim=True))
        positives, negatives = at(1 - F.cosine_similarity(p, t) + pearson.square(), places).tensor_split([1])
        return (positives.mean() + negatives.mean()) / 2

    def alignment(self, q: Tensor, clicked: Tensor, anywhere: Tensor) -> Tensor:
        """The squared distance between the mean q of clicked items and that of the whole catalogue.

        Both means move. With the clicked one held still, the other chases it for ever and drags every item along.
        """

        def mean_of(places: Tensor) -> Tensor:
            return torch.bincount(places, minlength=len(q)).to(q) @ q / len(places)

        return (mean_of(clicked) - mean_of(anywhere)).square().sum()

    def co_click(self, q: Tensor, clicked: Tensor, also_clicked: Tensor) -> Tensor:
        """InfoNCE that draws two items of one user together."""
        some = random_places(0, len(clicked), self.settings.contrast_rows, self.device)
        anchors, partners = q.index_select(0, torch.cat([clicked[some], also_clicked[some]])).chunk(2)
        return info_nce(anchors, partners, self.settings.contrast_temperature).mean()

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        q, _, b = self.item_parts(items[:, 0], self.fame)
        return users[:, 0], q.lerp(b, choices["biased_share"])
