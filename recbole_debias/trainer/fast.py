"""The trainer of every subclass of our `Model`."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.kernels.runtime import with_bfloat16_products
from recbole_debias.model.base import Model
from recbole_debias.terminal import progress
from recbole_debias.trainer.averaging import Averaging
from recbole_debias.trainer.base import BaseTrainer, Diverged
from recbole_debias.trainer.learners import Recipe, build_learner
from recbole_debias.trainer.optimizer import RowAdam

_LOWEST_RATE = 1e-4  # Where `plateau_step` stops cutting.


class FastTrainer(BaseTrainer):
    """Takes steps on the model's named loss terms, and ranks with a moving average of its weights."""

    model: Model
    average: Averaging
    weight_decay: float

    def __init__(self, config: Config, model: Model) -> None:
        model.follow(config.typed)
        super().__init__(config, model)

    @property
    def recipe(self) -> Recipe:
        return Recipe.of(self.config.typed)

    def _build_optimizer(self, **kwargs: Any) -> Any:
        if self.config.typed.weight_decay is None:
            self.weight_decay = self.model.weight_decay(self.recipe.decay_per_row)
        as_recbole_would = functools.partial(super()._build_optimizer, **kwargs)
        optimizer, self.average = build_learner(
            self.learner, self.model, self.learning_rate, self.recipe.betas, self.weight_decay, as_recbole_would
        )
        return optimizer

    def _run_epoch(self, train_data: Any, epoch: int, seed: int, loss_func: Any, show: bool) -> dict[str, float]:
        model = self.model
        model.train()
        model.epoch, model.steps_an_epoch = epoch, len(train_data)
        train_data.margin_scale = model.curriculum
        self.average.average_over(self.recipe.average_epochs, len(train_data))
        self.optimizer.zero_grad()
        loss_terms = with_bfloat16_products(model.loss_terms) if model.trains_in_bfloat16 else model.loss_terms
        with self._moving_only_the_rows_read():
            batches = progress(train_data, f"Epoch {epoch}", len(train_data), show)
            steps = [self._step(loss_terms(batch)) for batch in batches]
        losses = _mean_of_each_term(steps, epoch)
        if not all(_has_finite_norm(weights) for weights in model.state_dict().values()):
            raise Diverged(f"The weights became NaN or infinite in epoch {epoch}.")
        return losses

    def _moving_only_the_rows_read(self) -> AbstractContextManager[None]:
        """Outside it, the model gives the dense gradients that clipping and any other optimiser expect."""
        if isinstance(self.optimizer, RowAdam) and not self.clip_grad_norm:
            return self.model.reading_table_by(self.optimizer.lookup)
        return nullcontext()

    def _step(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        functools.reduce(torch.add, terms.values()).backward()
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {name: value.detach() for name, value in terms.items()}

    def _adjust_rate(self) -> None:
        plateau = self.recipe.plateau_step
        if plateau and self.cur_step and self.cur_step % plateau == 0:
            for group in self.optimizer.param_groups:
                group["lr"] = max(group["lr"] / 10, min(group["lr"], _LOWEST_RATE))

    def _ranking_weights(self) -> AbstractContextManager[None]:
        return self.average.averaged()


def _mean_of_each_term(steps: list[dict[str, Tensor]], epoch: int) -> dict[str, float]:
    """The terms are checked here, once an epoch, because on a GPU each look costs a wait."""
    names = list(steps[0])
    by_step = torch.stack([step[name] for step in steps for name in names]).view(-1, len(names)).cpu()
    broken = (~by_step.isfinite()).nonzero()
    if len(broken):
        step, term = broken[0].tolist()
        raise Diverged(f"The loss term '{names[term]}' became NaN or infinite in epoch {epoch}, step {step}.")
    return dict(zip(names, by_step.mean(0).tolist(), strict=True))


def _has_finite_norm(weights: Tensor) -> bool:
    return bool((weights.ravel() @ weights.ravel()).isfinite())
