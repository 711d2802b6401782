"""Recbole-Debias's `MF`: squared error against 1 for a positive and 0 for a sampled negative."""

from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel
from recbole_debias.model.parts.losses import labels


class MF(EmbeddingModel):
    """L = mean (s - y)²."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [scores] = batch.scores()
        return {"squared error": (scores - labels(len(scores), scores.device)).square().mean()}
