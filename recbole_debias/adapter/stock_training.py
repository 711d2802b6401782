"""What RecBole's trainers need so that they resume exactly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import recbole.trainer.trainer as stock
import torch
from recbole.utils import get_trainer

from recbole_debias.adapter.stock_models import is_stock


def start_epoch(model: Any, loader: Any, seed: int) -> None:
    """Make the epoch's draws follow from its seed alone. The global generators are seeded already."""
    loader.generator.manual_seed(seed)
    if is_stock(type(model)) and type(model).__name__ == "LINE":
        # It walks on through a shuffled list of users from one epoch to the next.
        model.random_list, model.random_pr = np.random.permutation(model.get_user_id_list()), 0


class _Optimizers:
    """Several optimisers of one parameter group each, saved and loaded as one."""

    def __init__(self, optimizers: Sequence[torch.optim.Optimizer]) -> None:
        self.optimizers = optimizers

    def state_dict(self) -> dict[str, Any]:
        state: dict[int, Any] = {}
        groups, first = [], 0
        for optimizer in self.optimizers:
            saved = optimizer.state_dict()
            [group] = saved["param_groups"]
            state |= {first + number: values for number, values in saved["state"].items()}
            groups.append(group | {"params": [first + number for number in group["params"]]})
            first += len(group["params"])
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for optimizer, group in zip(self.optimizers, saved["param_groups"], strict=True):
            state = {number: values for number, values in saved["state"].items() if number in group["params"]}
            optimizer.load_state_dict({"state": state, "param_groups": [group]})


class RecVAETrainer(stock.RecVAETrainer):
    """RecBole's takes turns with two optimisers, and a checkpoint would hold only the one that it used last."""

    def __init__(self, config: Any, model: Any) -> None:
        super().__init__(config, model)
        self.optimizer = self.both = _Optimizers([self.optimizer_encoder, self.optimizer_decoder])

    def _train_epoch(self, *args: Any, **kwargs: Any) -> Any:
        loss = super()._train_epoch(*args, **kwargs)
        self.optimizer = self.both
        return loss


def stock_trainer(model_type: Any, name: str) -> type:
    """The trainer that RecBole has for a model."""
    return RecVAETrainer if name == "RecVAE" else get_trainer(model_type, name)
