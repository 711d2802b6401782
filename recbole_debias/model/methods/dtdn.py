"""DTDN: Liu, Tang and Yang, Application Research of Computers 42(4), 2025.

The paper's equations were not available to us: every formula here is our reconstruction from its prose.
Each user and item has a real vector R and an interference vector N, and s = <uR,iR> + <uN,iN>.
ΔR and ΔN are the two terms for the positive less those for a negative, and Δ is their sum.

    L = recommendation + α (disentangling + λ contrast) + β transfer
"""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import log_loss, random_places, softmax_loss
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Candidates, Count, Number, Positive, Share, Weight


class DTDN(EmbeddingModel):
    """Tells real preference from interference, and carries what the head items learn over to the tail."""

    class Settings(EmbeddingSettings):
        use_sampler: bool = Field(description="Module 1, negatives by popularity margin; off draws them uniformly.")
        use_disentangling: bool = Field(description="Module 2: the cause-specific loss and the contrast.")
        use_transfer: bool = Field(description="Module 3: aligning tail items with head items.")
        use_selector: bool = Field(description="Module 4: weighting the pairs of the recommendation loss.")
        alpha: Weight = Field(description="Weight of disentangling.")
        beta: Weight = Field(description="Weight of transfer.")
        contrast_weight: Weight = Field(description="Weight of the contrast within disentangling.")
        contrast_temperature: Positive = Field(description="Temperature of the contrast.")
        contrast_rows: Count = Field(description="Random users, and items, that the contrast compares in a step.")
        head_items: Share = Field(description="The share of items, most popular first, that transfer calls the head.")
        selector_shift: Number = Field(description="Lower discounts doubtful positives more.")
        sign_weight: Weight = Field(description="Weight, within disentangling, of interference following popularity.")
        reg_weight: NormWeight
        scalars: Literal["none", "j", "all"] = Field(
            description="Whose interference is a scalar: the negative's, or all."
        )
        interference_weight: Candidates = Field(description="Weight of interference in ranking; 0 is real alone.")

        @model_validator(mode="after")
        def _switch_sampler(self) -> Self:
            if self.train_neg_sample_args and not self.use_sampler:
                self.train_neg_sample_args.distribution = "uniform"
            return self

    settings: Settings
    causes = 2
    has_conformity = True
    ranking_settings = ("interference_weight",)

    def setup(self) -> None:
        popularity = self.rows.popularity
        is_head = np.zeros(self.n_items, bool)
        head_size = round(self.settings.head_items * np.count_nonzero(popularity))
        is_head[np.argsort(-popularity, kind="stable")[:head_size]] = True
        self.constant("head_and_tail", np.stack([is_head, ~is_head & (popularity > 0)]).astype(float))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        real, interference = self.margins(batch)
        terms = {"recommendation": self.recommendation(real, interference)}
        if settings.use_disentangling or settings.use_transfer:
            user_pair, item_pair, real_items = self.vectors_to_compare(batch)
        if settings.use_disentangling:
            counts = self.popularity.take(batch.item_ids)
            terms["disentangling"] = settings.alpha * self.disentangling(real, interference, counts)
            contrast = self.contrast(*user_pair) + self.contrast(*item_pair)
            terms["contrast"] = settings.alpha * settings.contrast_weight * contrast
        if settings.use_transfer:
            item_ids = batch.nodes[batch.n_users :] - self.n_users
            terms["transfer"] = settings.beta * self.transfer(real_items, item_ids)
        return terms | self.norm_term(batch, settings.reg_weight)

    def vectors_to_compare(self, batch: Batch) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor], Tensor]:
        """R and N of some random users, R and N of some random items, and R of every item in the batch."""
        n_users, n_nodes, most = batch.n_users, len(batch.nodes), self.settings.contrast_rows
        users = random_places(0, n_users, most, self.device)
        items = random_places(n_users, n_nodes, most, self.device)
        every_item = torch.arange(n_users, n_nodes, device=self.device)
        # One gather serves all five, so that they send back one gradient. Node n has R at 2n and N at 2n + 1.
        places = [2 * users, 2 * users + 1, 2 * items, 2 * items + 1, 2 * every_item]
        gathered = batch.vectors.flatten(0, 1).index_select(0, torch.cat(places))
        user_r, user_n, item_r, item_n, every_item_r = gathered.split([len(some) for some in places])
        return (user_r, user_n), (item_r, item_n), every_item_r

    def margins(self, batch: Batch) -> Tensor:
        """ΔR and ΔN. A scalar is a vector with equal entries, so one on the user's side alone is one on both sides."""
        if self.settings.scalars == "none":
            return batch.margins()
        items = batch.items.clone()
        first_with_scalar = 1 if self.settings.scalars == "j" else 0  # Row 0 holds the positives.
        items[first_with_scalar:] += len(batch.nodes)
        return replace(batch, vectors=torch.cat([batch.vectors, _with_scalar(batch.vectors)]), items=items).margins()

    def recommendation(self, real: Tensor, interference: Tensor) -> Tensor:
        """Σ w ln(1 + Σ_j exp(-Δ_j)) / Σ w. The selector's sum gives most of the gradient to the negatives that
        still confuse, and its w = σ(mean ΔR + shift) discounts a click that real preference does not back."""
        margins = real + interference
        if not self.settings.use_selector:
            return log_loss(margins).mean()
        weight = torch.sigmoid(real.detach().mean(0) + self.settings.selector_shift)
        return weight @ softmax_loss(margins) / weight.sum().clamp(min=1e-30)

    def disentangling(self, real: Tensor, interference: Tensor, counts: Tensor) -> Tensor:
        """Real preference alone must explain the click. Interference must side with the more popular item:
        l(ΔN) against a less popular negative (D1), and l(-ΔN) against a more popular one (D2)."""
        side = (counts[0] - counts[1:]).sign()
        return softmax_loss(real).mean() + self.settings.sign_weight * log_loss(side * interference).mean()

    def contrast(self, real: Tensor, interference: Tensor) -> Tensor:
        """mean_a ln(1 + Σ_b exp((cos(R_a, N_b) - 1) / τ)): every real vector is pushed from every interference one."""
        cosines = F.normalize(real, dim=1) @ F.normalize(interference, dim=1).T
        return ((cosines - 1) / self.settings.contrast_temperature).exp().sum(1).log1p().mean()

    def transfer(self, real: Tensor, items: Tensor) -> Tensor:
        """The squared distance, a coordinate, of the tail's mean real direction from the head's, which stays put."""
        members = self.head_and_tail.index_select(1, items)
        sizes = members.sum(1, keepdim=True)
        head, tail = (members / real.norm(dim=1).clamp(min=1e-12)) @ real / sizes.clamp(min=1)
        return (head.detach() - tail).square().mean() * (sizes.min() > 0)

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        items = _with_scalar(items) if self.settings.scalars == "all" else items
        return users.flatten(1), torch.cat([items[:, 0], choices["interference_weight"] * items[:, 1]], 1)


def _with_scalar(vectors: Tensor) -> Tensor:
    """The same vectors, with each entry of N replaced by the mean of N."""
    real, interference = vectors.unbind(1)
    return torch.stack([real, interference.mean(1, keepdim=True).expand_as(real)], 1)
