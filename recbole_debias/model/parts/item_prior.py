"""Ranking by item-to-item links and a trained model together: z(links) + k z(model)."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from recbole_debias.model.parts.with_links import ModelWithLinks
from recbole_debias.model.ranker import Choices


class ModelWithPrior(ModelWithLinks):
    """A model that has links only if `item_prior` asks for them, and drops them if validation says so."""

    settings: Any  # They have `item_prior`.

    @property
    def prior_is_optional(self) -> bool:
        return bool(self.settings.item_prior == "auto")

    def without_prior(self) -> Choices | None:
        if "prior_weight" not in self.choices:
            return None
        return {name: value for name, value in self.choices.items() if name in self.ranking_settings}

    def drop_prior(self) -> None:
        self.choices, self.links = self.without_prior() or {}, None


def blended[Asked](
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
