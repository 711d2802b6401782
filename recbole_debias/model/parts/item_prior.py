"""Ranking by item-to-item links and a trained model together: z(links) + k z(model)."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

from recbole_debias.model.base import Model
from recbole_debias.model.parts.ease import ItemLinks
from recbole_debias.model.ranker import Choices

Asked = TypeVar("Asked")


class ModelWithPrior(Model):
    """A model that item links may rank beside. It stores them, and drops them if validation says so.

    Attributes:
        prior: The links, if `item_prior` asks for them.
    """

    prior: ItemLinks | None

    def without_prior(self) -> Choices | None:
        if "prior_weight" not in self.choices:
            return None
        return {name: value for name, value in self.choices.items() if name in self.ranking_settings}

    def drop_prior(self) -> None:
        self.choices, self.prior = self.without_prior() or {}, None

    def finish_training(self) -> None:
        if self.prior is not None and "prior_weight" in self.choices:
            self.prior.finish(self.choices)

    def other_parameter(self) -> dict[str, Any]:
        return dict(super().other_parameter()) | (self.prior.state() if self.prior else {})

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        if self.prior and para is not None:
            para = self.prior.load_state(para)
        super().load_other_parameter(para)


def blended(
    prior_scores: Callable[[Asked], Tensor], model_scores: Callable[[Asked], Tensor], weight: float
) -> Callable[[Asked], Tensor]:
    """z(prior) + `weight` z(model). With no weight, the model is not asked at all."""
    if not weight:
        return prior_scores
    return lambda asked: _standard(prior_scores(asked)).add_(_standard(model_scores(asked)), alpha=weight)


def _standard(scores: Tensor) -> Tensor:
    """Each row, in place, at mean 0 and deviation 1 over the real items."""
    scores.sub_(scores[:, 1:].mean(1, keepdim=True))
    spread = scores[:, 1:].norm(dim=1, keepdim=True) / (scores.shape[1] - 1) ** 0.5
    return scores.div_(spread.clamp(min=1e-20))
