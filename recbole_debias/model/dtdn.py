"""DTDN: Liu, Tang and Yang, Application Research of Computers 42(4), 2025.

The paper's equations were not available to us: every formula here is our reconstruction from its prose.
Each user and item has a real vector R and an interference vector N, and s = <uR,iR> + <uN,iN>.
ΔR and ΔN are the two terms for the positive less those for a negative, and Δ is their sum.
"""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.config.schema import Candidates, Count, Number, Positive, Share, Weight
from recbole_debias.data import Dataset
from recbole_debias.model.base import Choices
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.model.losses import log_loss, random_places


class DTDN(EmbeddingModel):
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
        selector_temperature: Positive = Field(description="Lower favours the hardest negatives more.")
        selector_shift: Number = Field(description="Lower discounts doubtful pairs more.")
        interference_weight: Candidates = Field(description="Weight of interference in ranking; 0 is real alone.")

        @model_validator(mode="after")
        def _switch_sampler(self) -> "DTDN.Settings":
            if self.train_neg_sample_args and not self.use_sampler:
                self.train_neg_sample_args.distribution = "uniform"
            return self

    causes = 2
    has_conformity = True
    ranking_settings = ("interference_weight",)

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        popularity = self.rows.popularity
        is_head = np.zeros(self.n_items, bool)
        is_head[
            np.argsort(-popularity, kind="stable")[: round(config["head_items"] * np.count_nonzero(popularity))]
        ] = True
        self.constant("head_and_tail", np.stack([is_head, ~is_head & (popularity > 0)]).astype(float))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config = self.config
        real, interference = batch.margins()
        terms = {"recommendation": self.recommendation(real, interference)}
        # One gather serves both terms below, so that they send back one gradient.
        n_users, n_nodes, rows = batch.n_users, len(batch.nodes), config["contrast_rows"]
        users = random_places(0, n_users, rows, self.device)
        picked = batch.vectors.index_select(0, torch.cat([users, torch.arange(n_users, n_nodes, device=self.device)]))
        user_units, item_units = F.normalize(picked, dim=2).split([len(users), n_nodes - n_users])
        if config["use_disentangling"]:
            counts = self.popularity[batch.item_ids]
            terms["disentangling"] = config["alpha"] * self.disentangling(real, interference, counts[1:] > counts[0])
            some_items = item_units.index_select(0, random_places(0, len(item_units), rows, self.device))
            contrast = self.contrast(user_units) + self.contrast(some_items)
            terms["contrast"] = config["alpha"] * config["contrast_weight"] * contrast
        if config["use_transfer"]:
            terms["transfer"] = config["beta"] * self.transfer(item_units[:, 0], batch.nodes[n_users:] - self.n_users)
        return terms

    def recommendation(self, real: Tensor, interference: Tensor) -> Tensor:
        """Σ w l(Δ) / Σ w. The selector's w favours negatives that the model still confuses, and discounts pairs
        where real preference sides with the negative: a click from conformity, or a liked item never shown."""
        margin = real + interference
        if not self.config["use_selector"]:
            return log_loss(margin).mean()
        with torch.no_grad():
            confusing = torch.softmax(margin / -self.config["selector_temperature"], 0)
            weight = confusing * torch.sigmoid(real + self.config["selector_shift"])
            weight /= weight.sum().clamp(min=1e-30)
        return (weight * log_loss(margin)).sum()

    def disentangling(self, real: Tensor, interference: Tensor, negative_is_more_popular: Tensor) -> Tensor:
        """l(ΔN) against a less popular negative (D1); l(ΔR) + l(-ΔN) against a more popular one (D2)."""
        in_d2 = negative_is_more_popular.float()
        return (in_d2 * log_loss(real) + log_loss((1 - 2 * in_d2) * interference)).mean()

    def contrast(self, units: Tensor) -> Tensor:
        """mean_a ln(1 + Σ_b exp((cos(R_a, N_b) - 1) / τ)): every real vector is pushed from every interference one."""
        real, interference = units.unbind(1)
        return ((real @ interference.T - 1) / self.config["contrast_temperature"]).exp().sum(1).log1p().mean()

    def transfer(self, real_units: Tensor, items: Tensor) -> Tensor:
        """The squared distance, a coordinate, of the tail's mean real direction from the head's, which stays put."""
        members = self.head_and_tail[:, items]
        sizes = members.sum(1, keepdim=True)
        head, tail = members @ real_units / sizes.clamp(min=1)
        return (head.detach() - tail).square().mean() * (sizes.min() > 0)

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        return users.flatten(1), torch.cat([items[:, 0], choices["interference_weight"] * items[:, 1]], 1)
