"""From the name of a learner to an optimiser, and the moving average that goes with it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch

from recbole_debias.model.base import Model
from recbole_debias.settings.schema import RecipeSettings, Settings
from recbole_debias.trainer.averaging import Averaging, OptimizerAverage
from recbole_debias.trainer.optimizer import RowAdam


class Recipe(NamedTuple):
    """The trainer's share of `RecipeSettings`. A model without those settings gets plain Adam and no extras."""

    decay_per_row: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    average_epochs: float = 0.0
    plateau_step: int | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if not isinstance(settings, RecipeSettings):
            return cls()
        return cls(settings.decay_per_row, settings.betas, settings.average_epochs, settings.plateau_step)


def build_learner(
    name: str,
    model: Model,
    rate: float,
    betas: tuple[float, float],
    decay: float,
    as_recbole_would: Callable[[], torch.optim.Optimizer],
) -> tuple[RowAdam | torch.optim.Optimizer, Averaging]:
    """The optimiser of the setting `learner`, and the average of the weights that it moves."""
    parameters = list(model.parameters())
    if name in ("adam", "sparse_adam") or not parameters:  # Torch's optimisers refuse a model with no parameters.
        row_adam = RowAdam(parameters, model.embedding_table(), rate, betas, decay)
        return row_adam, row_adam
    optimizer: torch.optim.Optimizer
    if name in ("dense_adam", "amsgrad"):
        optimizer = torch.optim.Adam(parameters, rate, betas, weight_decay=decay, amsgrad=name == "amsgrad", fused=True)
    else:
        optimizer = as_recbole_would()
    if name == "adamw":
        optimizer.param_groups[0]["betas"] = betas
    return optimizer, OptimizerAverage(optimizer)
