"""PopEASE: a closed-form control that is hard to beat. See `ease.py` for the formulas."""

from collections.abc import Callable
from typing import Any

import torch
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.model.base import GeneralModel
from recbole_debias.model.parts.ease import EaseSettings, ItemLinks
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.settings import schema


class PopEASE(GeneralModel):
    """Item-to-item links in closed form, with a discount on popular items."""

    class Settings(EaseSettings, schema.Settings):
        """It learns by no steps, so it has none of the recipe's settings."""

    settings: Settings
    needs_negatives = False

    def setup(self) -> None:
        self.links = ItemLinks(self.settings, self.rows, self.device)
        self.choices = self.links.first_choices()

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        return {"none": torch.zeros((), requires_grad=True)}

    def choose_each_epoch(self, judge: Judge) -> None:
        self.choices = self.links.choose(judge)

    def finish_training(self) -> None:
        self.links.finish(self.choices)

    def other_parameter(self) -> dict[str, Any]:
        return dict(super().other_parameter()) | self.links.state()

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(para and self.links.load_state(para))

    def score_users(self, choices: Choices, histories: csr_array | None) -> Callable[[Tensor], Tensor]:
        return self.links.score_users(choices, histories)
