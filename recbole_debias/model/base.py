"""What all our models share: named loss terms, and one scorer behind every way of ranking."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import InputType
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.model.abstract_recommender import DebiasedRecommender
from recbole_debias.model.ranker import Choices, Judge, Ranker, grid
from recbole_debias.ranking.final_scores import Scorer, as_served
from recbole_debias.settings import schema


def best_of(candidates: Sequence[Choices], judge: Judge) -> Choices:
    return candidates[int(np.argmax(judge(candidates)))] if len(candidates) > 1 else candidates[0]


class Model(Ranker, AbstractRecommender):
    Settings: ClassVar[type[schema.Settings]]
    input_type = InputType.PAIRWISE
    needs_negatives = True
    loss_scale = 1.0  # The mean weight of a row in the loss, so that `decay_per_row` means the same for every model.
    epoch = 0  # Set by the trainer. Schedules derive from it, so a resumed run needs no more state.

    def attach(self, config: Config, dataset: Dataset) -> None:
        self.config, self.rows = config, dataset.rows
        self.options = {name: config[name] for name in self.ranking_settings}
        self.choices: Choices = {name: values[0] for name, values in self.options.items()}
        self.other_parameter_name = ["choices"]
        self._derived: dict[str, Any] = {}
        self.register_load_state_dict_post_hook(_forget_derived)

    @property
    def curriculum(self) -> float:
        """The factor on the sampler's margin in this epoch."""
        return 1.0

    def weight_decay(self, decay_per_row: float) -> float:
        """The optimiser's L2 penalty, where the user gives none."""
        return decay_per_row * self.loss_scale / self.rows.train.nnz

    def constant(self, name: str, values: np.ndarray) -> None:
        """A tensor that follows the model's device, and is rebuilt from the rows instead of saved."""
        tensor = torch.from_numpy(values)
        self.register_buffer(name, tensor.float() if tensor.is_floating_point() else tensor, persistent=False)

    def derived(self, name: str, compute: Callable[[], Any]) -> Any:
        """Something computed from the weights, kept until they may have changed."""
        if name not in self._derived or self.training:
            with torch.no_grad():
                self._derived[name] = compute()
        return self._derived[name]

    def train(self, mode: bool = True) -> Self:
        self._derived.clear()
        return super().train(mode)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        """The weighted terms of the loss, by name."""
        raise NotImplementedError

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self._derived.clear()
        return torch.stack(list(self.loss_terms(interaction).values())).sum()

    def choose_each_epoch(self, judge: Judge) -> None:
        self.choices = self.choices | best_of(grid(self.options), judge)

    def _final_scorer(self) -> Scorer:
        return as_served(self.scorer(self.choices), self.config, self.rows, self.dial)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self._final_scorer()(interaction).flatten()

    def predict(self, interaction: Interaction) -> Tensor:
        scorer, items = self._final_scorer(), interaction[self.ITEM_ID]
        step = max(1, 2**22 // self.n_items)
        blocks = (slice(start, start + step) for start in range(0, len(items), step))
        return torch.cat([scorer(interaction[block]).gather(1, items[block, None])[:, 0] for block in blocks])


def _forget_derived(model: Model, keys: Any) -> None:
    model._derived.clear()


class GeneralModel(Model, DebiasedRecommender):
    ranks_from_history = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.attach(config, dataset)
        self.constant("popularity", self.rows.popularity.astype(float))

    def scorer(self, choices: Choices) -> Scorer:
        score = self.score_users(choices, None)
        return lambda queries: score(queries[self.USER_ID])
