"""XSimGCL: Yu et al., IEEE TKDE 2023.

One noisy pass serves both terms. With NCE a softmax of cos / τ between a node's output and its first layer:

    L = BPR + λ (NCE over the batch's distinct users + NCE over its distinct positives)

Ranking is without noise. A backbone without layers has nothing to contrast its output with but that output itself, so
there the term only spreads the vectors apart.
"""

import functools

import torch
from torch import Tensor

from recbole_debias.kernels.distinct import distinct
from recbole_debias.model.embedding import Batch, EmbeddingModel
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.model.parts.noisy_views import ViewSettings, contrast, with_noise


class XSimGCL(EmbeddingModel):
    """Spreads users and items evenly by a contrast across noisy layers."""

    class Settings(ViewSettings):
        pass

    settings: Settings

    def setup(self) -> None:
        self.backbone.leave_out_table()

    def encode_with_views(self, nodes: Tensor, predicted: Tensor | None) -> list[Tensor]:
        perturb = functools.partial(with_noise, length=self.settings.noise)
        return self.backbone.noisy_output_and_first_layer(nodes, predicted, perturb)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, views = self.settings, (batch.vectors, *batch.views)
        users = contrast(views, torch.arange(batch.n_users, device=self.device), settings)
        items = contrast(views, distinct(batch.items[0], len(batch.nodes))[0], settings)
        terms = {"bpr": log_loss(batch.margins()).mean(), "contrast": settings.contrast_weight * (users + items)}
        return terms | self.norm_term(batch, settings.reg_weight)
