"""PAAC: Cai et al., KDD 2024.

The batch's positives are sorted by count into a rare half R and a popular half H. Two noisy passes give each node two
views, and e_ij = exp(cos(first view of i, second view of j) / τ):

    C(A, B) = mean over i in A of -ln[e_ii / (e_ii + Σ_A e_ij + β Σ_B e_ij)]
    L = BPR + w [NCE over the users + γ C(R, H) + (1 - γ) C(H, R)] + r alignment

The alignment pairs each user's rarer half of items with the more popular half, and is the mean squared distance of
their unit vectors. The authors take one more step for it each epoch. Here each step takes its own rows' share of it.
"""

import functools
import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.data.batches import ROW
from recbole_debias.kernels.distinct import distinct
from recbole_debias.kernels.gather_dot import gather_dot
from recbole_debias.kernels.to_length import to_length
from recbole_debias.model.embedding import Batch, EmbeddingModel
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.model.parts.noisy_views import ViewSettings, contrast, in_groups, unit_vectors, with_noise
from recbole_debias.settings.schema import Share, Weight


class PAAC(EmbeddingModel):
    """Aligns a user's rare items with their popular ones, and keeps the contrast from parting the two kinds."""

    class Settings(ViewSettings):
        gamma: Share = Field(description="γ, the rare items' share of the items' contrast.")
        beta: Weight = Field(description="β, the weight of a negative from the other half.")
        align_weight: Weight = Field(description="r, the weight of the alignment over a whole epoch.")

    settings: Settings

    def setup(self) -> None:
        self.backbone.leave_out_table()
        partners = partners_of(self.rows.train, self.rows.popularity)
        self.constant("partners", partners)
        self.n_paired = max(1, int(np.count_nonzero(partners != self.rows.train.indices)))

    def encode_with_views(self, nodes: Tensor, predicted: Tensor | None) -> list[Tensor]:
        perturb = functools.partial(with_noise, length=self.settings.noise)
        return self.backbone.views(nodes, predicted, [perturb, perturb])

    def item_ids(self, interaction: Interaction) -> Tensor:
        """One more item for each row: the one that it is aligned with."""
        return torch.cat([super().item_ids(interaction), self.partners[interaction[ROW]][None]])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, triples = self.settings, replace(batch, items=batch.items[:-1])
        users = contrast(batch.views, torch.arange(batch.n_users, device=self.device), settings)
        terms = {
            "bpr": log_loss(triples.margins()).mean(),
            "contrast": settings.contrast_weight * (users + self.item_contrast(batch)),
            "alignment": settings.align_weight * self.distances(batch).sum() / self.n_paired,
        }
        return terms | self.norm_term(triples, settings.reg_weight)

    def distances(self, batch: Batch) -> Tensor:
        """The squared distance between the unit vectors of each row's positive and its partner: 2 - 2 cos."""
        units = to_length(batch.vectors[batch.n_users :, 0], 1.0)
        positives, partners = batch.items[0] - batch.n_users, batch.items[-1:] - batch.n_users
        # `gather_dot` wants its two sides in rows of their own.
        return 2 - 2 * gather_dot(torch.cat([units, units])[:, None], positives, partners + len(units))

    def item_contrast(self, batch: Batch) -> Tensor:
        """γ C(R, H) + (1 - γ) C(H, R), within groups that each have their share of both halves."""
        settings = self.settings
        by_count = batch.items[0][self.popularity[batch.item_ids[0]].long().argsort(stable=True)]
        rare, popular = (distinct(half, len(batch.nodes))[0] for half in by_count.tensor_split([len(by_count) // 2]))
        wanted_groups = math.ceil((len(rare) + len(popular)) / settings.contrast_rows)
        n_groups = max(1, min(wanted_groups, len(rare), len(popular)))
        groups = torch.cat([in_groups(rare, n_groups), in_groups(popular, n_groups)], 1)
        is_rare = torch.arange(groups.shape[1], device=self.device) < len(rare) // n_groups

        first, second = (unit_vectors(view, groups) for view in batch.views)
        logits = first / settings.contrast_temperature @ second.mT
        log_weights = torch.where(is_rare[:, None] == is_rare, 1.0, settings.beta).log()
        losses = F.softplus(torch.logsumexp(logits + log_weights, 2) - logits.diagonal(dim1=1, dim2=2)).mean(0)
        shares = torch.where(is_rare, settings.gamma / is_rare.sum(), (1 - settings.gamma) / (~is_rare).sum())
        return shares @ losses


def partners_of(train: csr_array, popularity: np.ndarray) -> np.ndarray:
    """For each training row, the item that has its place in its user's other half, `[rows]`.

    The middle item of an odd history is its own partner.
    """
    lengths = np.diff(train.indptr)
    user = np.repeat(np.arange(train.shape[0]), lengths)
    by_count = np.lexsort((popularity[train.indices], user))
    rank = np.arange(train.nnz)
    place, half, shift = rank - train.indptr[user], lengths[user] // 2, (lengths[user] + 1) // 2
    partner_rank = np.select([place < half, place >= shift], [rank + shift, rank - shift], rank)
    partners = np.empty(train.nnz, np.int64)
    partners[by_count] = train.indices[by_count[partner_rank]]
    return partners
