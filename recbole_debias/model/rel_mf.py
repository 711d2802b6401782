"""Rel-MF: Saito et al., WSDM 2020. L = mean [ (y / θ) δ1 + (1 - y / θ) δ0 ], with no biases."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from recbole_debias.model.embedding import Batch, NormWeight
from recbole_debias.model.losses import labels, log_loss
from recbole_debias.model.propensity import PropensityModel, PropensitySettings


class REL_MF(PropensityModel):
    class Settings(PropensitySettings):
        loss_choice: Literal[0, 1] = Field(
            description="0: the paper's log loss, unbounded below. 1: its code's squares."
        )
        reg_weight: NormWeight

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [scores] = batch.scores()
        if self.config["loss_choice"] == 0:
            if_liked, if_not = log_loss(scores), log_loss(-scores)
        else:
            if_liked, if_not = torch.sigmoid(-scores).square(), torch.sigmoid(scores).square()
        relevance = labels(scores) / self.propensity(batch)
        terms = {"relevance": (relevance * if_liked + (1 - relevance) * if_not).mean()}
        return terms | self.norm_term(batch)
