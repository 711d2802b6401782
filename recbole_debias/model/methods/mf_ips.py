"""`MF`'s squared error with inverse propensity scoring: an implicit form of Schnabel et al., ICML 2016.

L = mean w (s - y)², where a positive's w is 1 / θ, scaled to a mean of 1 over the training rows, and a negative's is 1.

Negatives are drawn by us, not observed, so an item's θ says nothing of them. Recbole-Debias divides them by it too,
which cancels the correction: all of an item's terms grow alike, and its best scores stay where they were.
"""

import torch
from torch import Tensor

from recbole_debias.model.embedding import Batch
from recbole_debias.model.parts.losses import labels
from recbole_debias.model.parts.propensity import PropensityModel


class MF_IPS(PropensityModel):
    """`MF` with each positive weighted by its inverse propensity."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [scores] = batch.scores()
        errors = (scores - labels(len(scores), scores.device)).square()
        weights = self.inverse_propensity(batch) / self.mean_inverse_propensity
        if self.settings.pscore_method == "user":  # A user's negatives come with their rows, so they share that θ.
            return {"squared error": (weights * errors).mean()}
        return {"squared error": torch.cat([weights * errors[:1], errors[1:]]).mean()}
