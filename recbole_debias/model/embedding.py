"""The base of every method that is scores and losses over a backbone's vectors."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor, nn

from recbole_debias import registry
from recbole_debias.data.batches import ROW
from recbole_debias.kernels.distinct import distinct
from recbole_debias.kernels.products import all_products
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.model.backbones.base import Backbone, BackboneSettings, Lookup
from recbole_debias.model.base import GeneralModel
from recbole_debias.model.batch import Batch
from recbole_debias.model.parts.ease import EaseSettings, ItemLinks
from recbole_debias.model.parts.hard_negatives import HardNegatives
from recbole_debias.model.parts.hardness import usual_hardness
from recbole_debias.model.parts.item_prior import ModelWithPrior, blended
from recbole_debias.model.parts.losses import at
from recbole_debias.model.parts.score_parts import interest_and_conformity
from recbole_debias.model.ranker import Choices, Judge, ScoreParts
from recbole_debias.settings.schema import Candidates, Count, RecipeSettings, Weight

__all__ = ["Batch", "EmbeddingModel", "EmbeddingSettings", "NormWeight"]

# The `reg_weight` of a method that uses `norm_term`.
NormWeight = Annotated[Weight, Field(description="λ, on the squared norms of a batch's vectors before propagation.")]


class EmbeddingSettings(BackboneSettings, EaseSettings, RecipeSettings):
    """The settings of every embedding method. A method's own `Settings` subclasses it and adds its own fields."""

    item_prior: Annotated[Literal["none", "ease", "auto"], BeforeValidator(lambda name: name or "none")] = Field(
        description="`ease` ranks by `z(PopEASE) + k z(model)`; `auto`, DTDN's default for your own file, does so "
        "where validation is better for it."
    )
    prior_weight: Candidates = Field(description="That k: candidates.")
    hardness: Literal["auto"] | Annotated[Count, Field(le=512)] = Field(
        description="Each negative is the hardest of so many of its batch's draws; `auto` is 1 unless taste is narrow."
    )


class EmbeddingModel(ModelWithPrior, GeneralModel):
    """A method that is a loss over a backbone's vectors. It runs on every backbone, with the shared recipe.

    A subclass writes `losses`. It may add `Settings`, create weights in `setup`, and change the ranking in `factors`.

    Attributes:
        causes: How many vectors each user and item has.
        has_conformity: Whether its factors are an interest half and then a conformity half.
        backbone: What turns ids into vectors.
        links: The item links that rank beside the model, if `item_prior` asks for them.

    Example:
        >>> class PlainBPR(EmbeddingModel):
        ...     def losses(self, batch):
        ...         return torch.nn.functional.softplus(-batch.margins()).mean()
    """

    Settings: ClassVar[type[EmbeddingSettings]] = EmbeddingSettings
    settings: EmbeddingSettings
    causes: ClassVar[int] = 1
    has_conformity: ClassVar[bool] = False

    def _setup_base(self) -> None:
        super()._setup_base()
        settings = self.settings
        self.links = ItemLinks(settings, self.rows, self.device) if settings.item_prior != "none" else None
        backbone_class = registry.backbones.get(settings.backbone)
        self.backbone: Backbone = backbone_class(settings, self.rows.train, self.causes, self.graphs(), self.device)

    @cached_property
    def _hard_negatives(self) -> HardNegatives | None:
        sampling, hardness = self.settings.train_neg_sample_args, self.settings.hardness
        if sampling is None:
            return None
        if hardness == "auto":  # Dynamic sampling is the user's own way to hard negatives.
            hardness = 1 if sampling.dynamic else usual_hardness(self.rows.train)
        return HardNegatives(self.rows.train, sampling.sample_num, hardness, self.device) if hardness > 1 else None

    def graphs(self) -> Sequence[np.ndarray]:
        """For a graph backbone, masks over the training rows: one graph for all causes, or one for each."""
        return [np.ones(self.rows.train.nnz, bool)]

    def losses(self, batch: Batch) -> Tensor | dict[str, Tensor]:
        """The loss of a batch: one scalar, or its weighted terms by name, which are summed and logged apart."""
        raise NotImplementedError

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        """Two matrices whose product is the ranking. By default that is the sum of all causes' inner products.

        Args:
            users: The vectors of the users to rank for, `[users, causes, d]`.
            items: The vectors of all items, `[items, causes, d]`.
            choices: A value for each of `ranking_settings`.
        """
        return users.flatten(1), items.flatten(1)

    def link(self, products: Tensor, choices: Choices) -> Tensor:
        """The scores from the products `[users, items]`, for the rare method that does not rank by those."""
        return products

    def weight_decay(self, decay_per_row: float) -> float:
        return super().weight_decay(decay_per_row) * self.backbone.decay_factor

    def embedding_table(self) -> nn.Parameter:
        return self.backbone.table

    def reading_table_by(self, lookup: Lookup) -> AbstractContextManager[None]:
        return self.backbone.reading_table_by(lookup)

    def is_inner_product(self, choices: Choices) -> bool:
        return "prior_weight" not in choices

    def encode(self, nodes: Tensor, predicted: Tensor | None) -> Tensor:
        """The `vectors` of a batch. `predicted` are its places among the training rows."""
        return self.backbone(nodes, predicted)

    def encode_with_views(self, nodes: Tensor, predicted: Tensor | None) -> Sequence[Tensor]:
        """The `vectors` of a batch and then its `views`, for a method that makes them in one pass."""
        return [self.encode(nodes, predicted)]

    def batch(self, interaction: Interaction, item_ids: Tensor) -> Batch:
        """The batch of the interaction's users with the items `[1 + M, B]`. Each distinct node is encoded once."""
        ids = torch.cat([interaction[self.USER_ID][None], item_ids + self.n_users])
        nodes, places = distinct(ids, self.n_users + self.n_items)
        vectors, *views = self.encode_with_views(nodes, interaction.interaction.get(ROW))
        return Batch(interaction, nodes, vectors, users=places[0], items=places[1:], item_ids=item_ids, views=views)

    def item_ids(self, interaction: Interaction) -> Tensor:
        """The positives and then the negatives, `[1 + M, B]`. Dynamic sampling keeps the highest scored draws."""
        positives = interaction[self.ITEM_ID]
        negatives = interaction[self.NEG_ITEM_ID].view(len(positives), -1).T
        sampling = self.settings.train_neg_sample_args
        if sampling and sampling.dynamic:
            with torch.no_grad():
                scores = self.batch(interaction, negatives).scores().sum(0)
            shape = (sampling.candidate_num, -1, len(positives))
            hardest = scores.view(shape).argmax(0, keepdim=True)
            negatives = negatives.reshape(shape).gather(0, hardest)[0]
        return torch.cat([positives[None], negatives])

    def norm_term(self, batch: Batch, weight: float) -> dict[str, Tensor]:
        """The term `weight` times the mean over triples of ½(|e_u|² + |e_i|² + |e_j|²), before propagation."""
        if not weight:
            return {}
        norms = self.backbone.before_propagation(batch.nodes, batch.vectors).square().sum(1)
        total = at(norms, batch.users).mean() + at(norms, batch.items[0]).mean() + at(norms, batch.items[1:]).mean()
        return {"norm": weight * total / 2}

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction, self.item_ids(interaction))
        losses = self.losses(self._hard_negatives.harden(batch) if self._hard_negatives else batch)
        return losses if isinstance(losses, dict) else {"loss": losses}

    @torch.no_grad()
    def ranking_factors(self, choices: Choices, histories: csr_array | None = None) -> tuple[Tensor, Tensor]:
        vectors = self.derived("vectors", lambda: self.backbone().detach())
        users, items = vectors.split([self.n_users, self.n_items])
        return self.factors(users if histories is None else self._fold_in(users, items, histories), items, choices)

    def _fold_in(self, users: Tensor, items: Tensor, histories: csr_array) -> Tensor:
        """New users' vectors, by the linear map that best takes trained users' pooled histories to their vectors."""

        def pooled(matrix: csr_array) -> Tensor:
            total = SparseMatrix(matrix, self.device).multiply(items.flatten(1))
            return total / torch.from_numpy(np.maximum(np.diff(matrix.indptr), 1)[:, None] ** 0.75).to(total)

        def fit() -> Tensor:
            known = pooled(self.rows.train)
            gram = (known.T @ known).double()
            gram.diagonal().add_(1e-3 * gram.diagonal().mean() + 1e-12)
            return torch.linalg.solve(gram, (known.T @ users.flatten(1)).double()).float()

        return (pooled(histories) @ self.derived("fold in", fit)).view(-1, *users.shape[1:])

    def score_users(self, choices: Choices, histories: csr_array | None) -> Callable[[Tensor], Tensor]:
        users, items = (factor.contiguous() for factor in self.ranking_factors(choices, histories))

        def model_scores(ids: Tensor) -> Tensor:
            return self.link(all_products(users[ids.to(users.device)], items), choices)

        if self.links is None or "prior_weight" not in choices:
            return model_scores
        return blended(self.links.score_users(choices, histories), model_scores, choices["prior_weight"])

    def cause_vectors(self) -> np.ndarray | None:
        return self.backbone()[self.n_users :].detach().cpu().numpy() if self.has_conformity else None

    def score_parts(self, histories: csr_array | None) -> ScoreParts:
        if not self.has_conformity:
            return super().score_parts(histories)
        return interest_and_conformity(*self.ranking_factors(self.choices, histories), self.choices.get("prior_weight"))

    def choose_after_training(self, judge: Judge) -> None:
        if self.links is not None:
            self.choices = self.choices | self.links.choose_beside_model(judge, self.settings.prior_weight)
