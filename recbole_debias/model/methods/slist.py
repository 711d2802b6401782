"""SLIST: Choi et al., WWW 2021. A closed-form control for sequences; `sequence_links.py` has the formulas."""

from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor

from recbole_debias.model.base import Model
from recbole_debias.model.parts.sequence_links import SequenceLinks, SlistSettings
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.settings import schema


class SLIST(Model, SequentialRecommender):
    """Item-to-item links in closed form, in which a history's recent items weigh more."""

    class Settings(SlistSettings, schema.Settings):
        """It learns by no steps, so it has none of the recipe's settings."""

    settings: Settings
    needs_negatives = False
    needs_table = True

    def setup(self) -> None:
        self.links = SequenceLinks(self.settings, self.rows, self.device)
        self.choices = self.links.first_choices()

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        return {"none": torch.zeros((), requires_grad=True)}

    def choose_each_epoch(self, judge: Judge) -> None:
        self.choices = self.links.choose_span(judge)
        self.choices = self.choices | self.links.choose(judge)

    def finish_training(self) -> None:
        self.links.finish(self.choices)

    def other_parameter(self) -> dict[str, Any]:
        return dict(super().other_parameter()) | self.links.state()

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(para and self.links.load_state(para))

    def scorer(self, choices: Choices) -> Scorer:
        return lambda queries: self.links.score_histories(choices, queries[self.ITEM_SEQ], queries[self.ITEM_SEQ_LEN])
