"""Rel-MF: Saito et al., WSDM 2020. L = Σ (y / θ) δ1 + (1 - y / θ) δ0 over all pairs of a user and an item.

The best σ(s) for a pair is its chance of a click over θ. That holds only if unclicked pairs keep their true share of
the sum. Batches that are half clicks, as in the authors' code, inflate the chance of a click; wherever the ratio then
passes 1, scores only saturate. So each negative, drawn evenly, counts for all the unclicked pairs that it stands for.

Nearly all pairs are then irrelevant, which vectors without biases are slow to learn. One constant is added to every
logit, so that a score of 0 means the average relevance. It does not change a ranking.
"""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recbole_debias.model.embedding import Batch, NormWeight
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.model.parts.propensity import PropensityModel, PropensitySettings


class REL_MF(PropensityModel):
    """Estimates relevance from clicks by dividing out the chance of exposure."""

    class Settings(PropensitySettings):
        loss_choice: Literal[0, 1] = Field(
            description="0: the paper's log loss, unbounded below. 1: its code's squares."
        )
        reg_weight: NormWeight

    settings: Settings

    def setup(self) -> None:
        super().setup()
        clicks, n_items = self.rows.activity, self.n_items - 1
        self.constant("unclicked_per_click", (n_items - clicks) / np.maximum(clicks, 1))
        click_rate = clicks.sum() / (np.count_nonzero(clicks) * n_items)
        self.offset = math.log(click_rate * self.mean_inverse_propensity)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [scores] = batch.scores()
        logits = scores + self.offset
        if_liked, if_not = self._error(logits[0]), self._error(-logits)
        relevance = self.inverse_propensity(batch)
        clicked = relevance * if_liked + (1 - relevance) * if_not[0]
        unclicked = self.unclicked_per_click[batch.interaction[self.USER_ID]] * if_not[1:].mean(0)
        # The divisor keeps the loss near the size of other methods', for which the recipe's weight decay is set.
        terms = {"relevance": (clicked + unclicked).mean() / (2 * self.mean_inverse_propensity)}
        return terms | self.norm_term(batch, self.settings.reg_weight)

    def _error(self, logits: Tensor) -> Tensor:
        """δ1 of the logits; δ0 is δ1 of their opposites."""
        return log_loss(logits) if self.settings.loss_choice == 0 else torch.sigmoid(-logits).square()
