"""PAAC: Cai et al., KDD 2024.

The batch's positives are sorted by count into a rare half R and a popular half H. Two noisy passes give each node two
views, and e_ij = exp(cos(first view of i, second view of j) / τ):

    C(A, B) = mean over i in A of -ln[e_ii / (e_ii + Σ_A e_ij + β Σ_B e_ij)]
    L = BPR + w [NCE over the users + γ C(R, H) + (1 - γ) C(H, R)] + r alignment

The alignment pairs each user's rarer half of items with the more popular half, and is the mean squared distance of
their unit vectors. The authors take one more step for it each epoch. Here each step takes its own rows' share of it.
"""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.model.parts.noisy_views import (
    ViewSettings,
    contrast,
    in_groups,
    leave_out_table,
    plain_and_two_views,
)
from recbole_debias.settings.schema import Share, Weight


class PAAC(EmbeddingModel):
    """Aligns a user's rare items with their popular ones, and keeps the contrast from parting the two kinds."""

    class Settings(ViewSettings):
        gamma: Share = Field(description="γ, the rare items' share of the items' contrast.")
        beta: Weight = Field(description="β, the weight of a negative from the other half.")
        align_weight: Weight = Field(description="r, the weight of the alignment over a whole epoch.")

    settings: Settings

    def setup(self) -> None:
        leave_out_table(self.backbone)
        pairs, partners = partners_of(self.rows.train, self.rows.popularity)
        self.constant("pairs", pairs)
        self.constant("partners", partners)
        self.n_paired = max(1, int(np.count_nonzero(partners != pairs % self.n_items)))

    def encode(self, nodes: Tensor, predicted: Tensor | None) -> Tensor:
        """Here the second axis holds the plain vector and the two views."""
        return plain_and_two_views(self.backbone, nodes, predicted, self.settings.noise)

    def item_ids(self, interaction: Interaction) -> Tensor:
        """One more item for each row: the one that it is aligned with."""
        row = torch.searchsorted(self.pairs, interaction[self.USER_ID] * self.n_items + interaction[self.ITEM_ID])
        return torch.cat([super().item_ids(interaction), self.partners[row][None]])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        plain, views = batch.vectors.split([1, 2], dim=1)
        triples = replace(batch, vectors=plain.contiguous(), items=batch.items[:-1])
        users = contrast(views, batch.users.unique(), settings)
        items = self.item_contrast(views, batch.items[0], self.popularity[batch.item_ids[0]])
        units = F.normalize(plain.squeeze(1), dim=1)
        distances = (units.index_select(0, batch.items[0]) - units.index_select(0, batch.items[-1])).square()
        terms = {
            "bpr": log_loss(triples.margins()).mean(),
            "contrast": settings.contrast_weight * (users + items),
            "alignment": settings.align_weight * distances.sum() / self.n_paired,
        }
        return terms | self.norm_term(triples, settings.reg_weight)

    def item_contrast(self, views: Tensor, positives: Tensor, counts: Tensor) -> Tensor:
        """γ C(R, H) + (1 - γ) C(H, R), within groups that each have their share of both halves."""
        by_count = positives[counts.argsort(stable=True)]
        rare, popular = (half.unique() for half in by_count.tensor_split([len(by_count) // 2]))
        n_groups = math.ceil((len(rare) + len(popular)) / self.settings.contrast_rows)
        units = F.normalize(views, dim=2)
        groups = list(zip(in_groups(units, rare, n_groups), in_groups(units, popular, n_groups), strict=True))
        of_rare = torch.stack([self.summed_contrast(own, other) for own, other in groups]).sum() / max(1, len(rare))
        of_popular = torch.stack([self.summed_contrast(own, other) for other, own in groups]).sum() / len(popular)
        return self.settings.gamma * of_rare + (1 - self.settings.gamma) * of_popular

    def summed_contrast(self, own: Tensor, other: Tensor) -> Tensor:
        """|A| C(A, B), from the unit views `[items, 2, d]` of A and of B."""
        first, second = own.unbind(1)
        logits = first / self.settings.contrast_temperature @ torch.cat([second, other[:, 1]]).T
        log_weights = torch.cat([own.new_ones(len(own)), own.new_full([len(other)], self.settings.beta)]).log()
        matching = (first * second).sum(1) / self.settings.contrast_temperature
        return F.softplus(torch.logsumexp(logits + log_weights, 1) - matching).sum()


def partners_of(train: csr_array, popularity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each training row as `user * items + item`, sorted, and the item that has its place in its user's other half.

    The middle item of an odd history is its own partner.
    """
    lengths = np.diff(train.indptr)
    user = np.repeat(np.arange(train.shape[0]), lengths)
    items = train.indices[np.lexsort((popularity[train.indices], user))].astype(np.int64)
    row = np.arange(train.nnz)
    place, half, shift = row - train.indptr[user], lengths[user] // 2, (lengths[user] + 1) // 2
    partners = items[np.select([place < half, place >= shift], [row + shift, row - shift], row)]
    pairs = user * train.shape[1] + items
    order = pairs.argsort()
    return pairs[order], partners[order]
