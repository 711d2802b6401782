"""Models that hold item-to-item links, which are stored beside their weights."""

from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_debias.model.base import Model
from recbole_debias.model.parts.ease import ItemLinks


class ModelWithLinks(Model):
    """It stores its links once validation has chosen their λ, and loads them again.

    Attributes:
        links: The links, or `None` where the model ranks without any.
    """

    links: ItemLinks | None

    def finish_training(self) -> None:
        if self.links is not None and "ease_reg" in self.choices:
            self.links.finish(self.choices)

    def other_parameter(self) -> dict[str, Any]:
        return dict(super().other_parameter()) | (self.links.state() if self.links else {})

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        if self.links and para is not None:
            para = self.links.load_state(para)
        super().load_other_parameter(para)


class LinksAlone(ModelWithLinks):
    """A model that is nothing but its links. They are solved in closed form, so its one epoch learns nothing."""

    needs_negatives = False

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        return {"none": torch.zeros((), requires_grad=True)}
