"""DCRec's transformer alone, with a softmax over all items: its control, and the class that it builds on.

    score(history, i) = <h, E_i> + ln(1 + p_i)

h is the transformer's output at the history's last item, and p the training count. Without that second term the first
epochs go into learning popularity, and leave the transformer giving every history the same h.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor, nn

from recbole_debias.kernels.products import all_products
from recbole_debias.model.parts.item_prior import ModelWithPrior, blended
from recbole_debias.model.parts.losses import catalogue_loss
from recbole_debias.model.parts.sequence_encoder import EncoderSettings, SequenceEncoder
from recbole_debias.model.parts.sequence_links import SequenceLinks, SlistSettings
from recbole_debias.model.parts.spectral_start import spectral_vectors
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.settings.schema import Bfloat16, Candidates, Positive, RecipeSettings

_SPECTRAL_SCALE = 2.0  # Of the spectral part of the first item vectors, against their random part.


def _prior_name(name: Any) -> Any:
    """A comparison gives one `item_prior` to all its models, so `ease` stands for the links that suit sequences."""
    return "slist" if name == "ease" else name or "none"


class PlainTransformer(ModelWithPrior, SequentialRecommender):
    """A transformer that predicts the next item."""

    class Settings(SlistSettings, EncoderSettings, RecipeSettings):
        initializer_range: Positive = Field(description="Standard deviation of the first weights.")
        informed_start: bool = Field(description="Start items from an SVD of the likes, and attention as a mean.")
        popularity_offset: bool = Field(description="Add the log of an item's training count to its scores.")
        use_bfloat16: Bfloat16
        item_prior: Annotated[Literal["none", "slist", "auto"], BeforeValidator(_prior_name)] = Field(
            description="`slist` (or `ease`) ranks by `z(SLIST) + k z(model)`; `auto`, where validation gains by it."
        )
        prior_weight: Candidates = Field(description="That k: candidates.")

    settings: Settings
    links: SequenceLinks | None
    needs_negatives = False
    needs_table = True

    @classmethod
    def trains_prefixes_together(cls, settings: Settings) -> bool:
        return settings.causal

    def _setup_base(self) -> None:
        settings = self.settings
        self.items, self.sequence = nn.Embedding(self.n_items, settings.hidden_size), SequenceEncoder(settings)
        self.draw_first_weights(self)
        self.constant("offsets", np.log1p(self.rows.popularity.astype(float)) * settings.popularity_offset)
        self.links = SequenceLinks(settings, self.rows, self.device) if settings.item_prior != "none" else None
        if settings.informed_start:
            for layer in self.sequence.layers:
                layer.start_as_mean()
            self.register_buffer("has_started", torch.zeros(()))  # It is saved, so a resumed run does not start again.

    def draw_first_weights(self, part: nn.Module) -> None:
        """Normal weights and zero biases for all the layers of `part`, as in RecBole's transformers."""
        for module in part.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=self.settings.initializer_range)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def train(self, mode: bool = True) -> Self:
        # The SVD waits until here: a stored model needs none, and an update first brings in its earlier weights.
        if mode and self.settings.informed_start and not self.has_started:
            table = self.items.weight.detach()
            length = _SPECTRAL_SCALE * self.settings.initializer_range * self.settings.hidden_size**0.5
            table += length * spectral_vectors(self.rows, near=table)
            self.has_started.fill_(1)
        return super().train(mode)

    @property
    def trains_in_bfloat16(self) -> bool:
        return self.settings.use_bfloat16

    def next_item_loss(self, queries: Tensor, interaction: Interaction) -> Tensor:
        """The cross-entropy of each row's target among all items, given the rows' query vectors `[B, d]`."""
        each, weights = torch.arange(len(queries), device=self.device), self.offsets.new_ones(len(queries))
        return catalogue_loss(queries, self.items.weight, each, interaction[self.POS_ITEM_ID], weights, self.offsets)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        queries = self.sequence(self.items.weight, interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN])
        return {"next item": self.next_item_loss(queries, interaction)}

    def query_vectors(self, histories: Tensor, lengths: Tensor) -> Tensor:
        """The vector that each history ranks by, `[B, d]`."""
        return self.sequence(self.items.weight, histories, lengths)

    def scorer(self, choices: Choices) -> Scorer:
        fields, prior = (self.ITEM_SEQ, self.ITEM_SEQ_LEN), self.links

        @torch.no_grad()
        def model_scores(queries: Interaction) -> Tensor:
            histories, lengths = (queries[field].to(self.device) for field in fields)
            return all_products(self.query_vectors(histories, lengths), self.items.weight).add_(self.offsets)

        if prior is None or "prior_weight" not in choices:
            return model_scores

        def prior_scores(queries: Interaction) -> Tensor:
            return prior.score_histories(choices, *(queries[field] for field in fields))

        return blended(prior_scores, model_scores, choices["prior_weight"])

    def choose_after_training(self, judge: Judge) -> None:
        if self.links is not None:
            alone = {"prior_weight": 0}
            self.choices = self.choices | self.links.choose_span(lambda group: judge([one | alone for one in group]))
            self.choices = self.choices | self.links.choose_beside_model(judge, self.settings.prior_weight)
