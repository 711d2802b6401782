"""XSimGCL: Yu et al., IEEE TKDE 2023.

One noisy pass serves both terms. With NCE a softmax of cos / τ between a node's output and its first layer:

    L = BPR + λ (NCE over the batch's distinct users + NCE over its distinct positives)

Ranking is without noise. A backbone without layers has nothing to contrast its output with but that output itself, so
there the term only spreads the vectors apart.
"""

from dataclasses import replace

import torch
from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.model.parts.noisy_views import ViewSettings, contrast, leave_out_table, noisy_layers


class XSimGCL(EmbeddingModel):
    """Spreads users and items evenly by a contrast across noisy layers."""

    class Settings(ViewSettings):
        pass

    settings: Settings

    def setup(self) -> None:
        leave_out_table(self.backbone)

    def encode(self, nodes: Tensor, predicted: Tensor | None) -> Tensor:
        """Here the second axis holds the output and the first layer."""
        layers = noisy_layers(self.backbone, nodes, predicted, self.settings.noise)
        return torch.stack([layers.mean(0), layers[0]], 1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        outputs = replace(batch, vectors=batch.vectors[:, :1].contiguous())
        users, items = (contrast(batch.vectors, places.unique(), settings) for places in (batch.users, batch.items[0]))
        terms = {"bpr": log_loss(outputs.margins()).mean(), "contrast": settings.contrast_weight * (users + items)}
        return terms | self.norm_term(outputs, settings.reg_weight)
