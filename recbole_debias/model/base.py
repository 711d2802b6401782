"""What all our models share: typed settings, training rows, named loss terms, and one scorer behind every ranking."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.training_rows import TrainingRows
from recbole_debias.errors import InputError
from recbole_debias.model.abstract_recommender import DebiasedRecommender
from recbole_debias.model.backbones.base import Lookup
from recbole_debias.model.ranker import Choices, Judge, Ranker, grid
from recbole_debias.ranking.final_scores import Scorer, finished, with_fallback
from recbole_debias.settings import schema

_SCORES_A_BLOCK = 2**22


class Model(Ranker, AbstractRecommender):
    """The base of every model that our fast trainer takes. A subclass writes `setup`, `loss_terms` and `scorer`.

    RecBole builds a model from a config and a data set. Neither is kept: a model sees `settings` and `rows` only.

    Attributes:
        Settings: The class of the model's settings.
        needs_negatives: Whether its batches come with sampled negatives.
        needs_table: Whether it reads `rows.table`, which has times, ratings and marks.
        settings: The checked settings. Annotate it with your `Settings`, and a type checker finds misspelt ones.
        rows: The training rows.
        loss_scale: The mean weight of a row in the loss, so that `decay_per_row` means the same for every model.
        epoch: Set by the trainer. Schedules derive from it, so a resumed run needs no more state.
        steps_an_epoch: Likewise. Under a trainer that sets neither, the first epoch never ends.
    """

    Settings: ClassVar[type[schema.Settings]]
    input_type = InputType.PAIRWISE
    needs_negatives: ClassVar[bool] = True
    needs_table: ClassVar[bool] = False
    settings: schema.Settings
    loss_scale = 1.0
    epoch = 0
    steps_an_epoch = float("inf")

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.settings = config.typed
        self.rows = TrainingRows(dataset.rows, self.needs_table)
        for name in self.ranking_settings:
            if not self.candidates(name):
                raise InputError(f"'{name}' is among the ranking_settings, so it must be a setting that lists values.")
        self.choices = {name: self.candidates(name)[0] for name in self.ranking_settings}
        self.other_parameter_name = ["choices"]
        self._derived: dict[str, Any] = {}
        self.register_load_state_dict_post_hook(_forget_derived)
        self._setup_base()
        self.setup()

    @classmethod
    def trains_prefixes_together(cls, settings: Any) -> bool:
        """Whether a sequential model wants all prefixes of a history in one batch, as it encodes them in one pass."""
        return False

    def _setup_base(self) -> None:
        """The share of `setup` that belongs to our base classes, so that a method cannot forget to call it."""

    def setup(self) -> None:
        """Create the method's own weights and constants from `settings` and `rows`."""

    def follow(self, settings: schema.Settings) -> None:
        """Take the trainer's settings, such as `epochs`, which a program may assign after it has built the model."""
        latest = {name: getattr(settings, name) for name in schema.TrainingSettings.model_fields}
        self.settings = self.settings.model_copy(update=latest)

    def constant(self, name: str, values: np.ndarray) -> None:
        """Make `self.<name>` a tensor that follows the model's device, and is rebuilt from the rows, not saved."""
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
        """The weighted terms of one batch's loss, by name."""
        raise NotImplementedError

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The sum of `loss_terms`, for RecBole's trainer."""
        self._derived.clear()
        return torch.stack(list(self.loss_terms(interaction).values())).sum()

    @property
    def curriculum(self) -> float:
        """The factor on the sampler's margin in this epoch."""
        return 1.0

    @property
    def trains_in_bfloat16(self) -> bool:
        """Whether the matrix products of `loss_terms` may be in bfloat16."""
        return False

    def weight_decay(self, decay_per_row: float) -> float:
        """The optimiser's L2 penalty, where the user gives none."""
        return decay_per_row * self.loss_scale / self.rows.train.nnz

    def embedding_table(self) -> nn.Parameter | None:
        """The parameter that our Adam moves row by row, if there is one."""
        return None

    def reading_table_by(self, lookup: Lookup) -> AbstractContextManager[None]:
        """Within it, the model may read rows of `embedding_table` through our Adam, which then moves only those."""
        return nullcontext()

    def candidates(self, name: str) -> list[Any]:
        given = getattr(self.settings, name, None)
        return given if isinstance(given, list) else []

    def choose_each_epoch(self, judge: Judge) -> None:
        combinations = grid({name: self.candidates(name) for name in self.ranking_settings})
        best = int(np.argmax(judge(combinations))) if len(combinations) > 1 else 0
        self.choices = self.choices | combinations[best]

    def _final_scorer(self) -> Scorer:
        return finished(self.scorer(self.choices), self.rows, self.dial, self.device)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        """The final scores of all items for each query, flattened as RecBole wants them."""
        return self._final_scorer()(interaction).flatten()

    def predict(self, interaction: Interaction) -> Tensor:
        """The final score of each query's own item. A score may depend on all items, so all are scored."""
        scorer, items = self._final_scorer(), interaction[self.ITEM_ID]
        step = max(1, _SCORES_A_BLOCK // self.n_items)
        blocks = (slice(start, start + step) for start in range(0, len(items), step))
        return torch.cat([scorer(interaction[block]).gather(1, items[block, None])[:, 0] for block in blocks])


def _forget_derived(model: Model, keys: Any) -> None:
    model._derived.clear()


class GeneralModel(Model, DebiasedRecommender):
    """A model that ranks for a user id, or for a set of liked items. A subclass writes `score_users`.

    Attributes:
        popularity: Each item's training count, as a tensor.
    """

    ranks_from_history = True

    def _setup_base(self) -> None:
        self.constant("popularity", self.rows.popularity.astype(float))

    def scorer(self, choices: Choices) -> Scorer:
        score = self.score_users(choices, None)
        return lambda queries: score(queries[self.USER_ID])

    def _final_scorer(self) -> Scorer:
        return with_fallback(super()._final_scorer(), self.rows, self.dial, self.USER_ID, self.device)
