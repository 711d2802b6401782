"""Inverse propensity scoring, in the four forms of DICE's comparison: L = mean w_i l(s_ui - s_uj)."""

from typing import Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.settings.schema import Share


def item_weights(counts: np.ndarray, variant: str, smoothing: float) -> np.ndarray:
    """For real items only: padding must not move the median."""
    weights = counts.max() / np.maximum(counts, 1)
    if "C" in variant:
        weights = np.minimum(weights, np.median(weights))
    if "N" in variant:
        weights /= weights.max()
    return weights**smoothing if "SR" in variant else weights


class IPS(EmbeddingModel):
    """BPR with each row weighted by the inverse popularity of its item."""

    class Settings(EmbeddingSettings):
        variant: Literal["plain", "C", "CN", "CNSR"] = Field(
            description="w = max count / count; C caps it at its median, N divides by its maximum, SR smooths it."
        )
        smoothing: Share = Field(description="The power that SR raises w to.")

    settings: Settings

    def setup(self) -> None:
        counts = self.rows.popularity[1:]
        weights = item_weights(counts, self.settings.variant, self.settings.smoothing)
        self.constant("weights", np.r_[0, weights])
        self.loss_scale = float(np.average(weights, weights=counts))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"weighted bpr": (self.weights[batch.item_ids[0]] * log_loss(batch.margins())).mean()}
