"""The base of every method that is scores and losses over a backbone's vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.batches import ROW
from recbole_debias.kernels.distinct import distinct
from recbole_debias.kernels.gather_dot import gather_dot
from recbole_debias.kernels.products import all_products
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.model.backbones import BACKBONES
from recbole_debias.model.base import GeneralModel
from recbole_debias.model.parts.ease import EaseSettings, ItemLinks
from recbole_debias.model.parts.losses import at
from recbole_debias.model.parts.score_parts import interest_and_conformity
from recbole_debias.model.ranker import Choices, Judge, ScoreParts
from recbole_debias.settings.schema import Candidates, Count, Fraction, Positive, RecipeSettings, Share, Weight, Whole

# The `reg_weight` of a method that uses `norm_term`.
NormWeight = Annotated[Weight, Field(description="λ, on the squared norms of a batch's vectors before propagation.")]


class EmbeddingSettings(EaseSettings, RecipeSettings):
    backbone: Literal["MF", "LightGCN"] = Field(description="What turns ids into vectors.")
    embedding_size: Annotated[Count, Field(le=4096)] = Field(description="Size of each cause's vector.")
    init: Literal["normal", "uniform", "xavier"] = Field(description="How vectors start; `xavier` is Xavier-uniform.")
    init_scale: Positive = Field(description="The normal's standard deviation, or the uniform's bound.")
    score: Literal["dot", "cosine"] = Field(description="`cosine` brings each node's vectors, joined, to one length.")
    cosine_scale: Positive = Field(description="The score is then this times the cosine.")
    n_layers: Annotated[Whole, Field(le=16)] = Field(description="LightGCN's layers.")
    graph_exponent: Share = Field(description="a in LightGCN's adjacency `D^-a A D^-(1-a)`; its paper has 0.5.")
    self_loops: bool = Field(description="Link each node of LightGCN's graph to itself.")
    hide_batch: bool = Field(description="Leave the rows that a step predicts out of LightGCN's graph for that step.")
    user_share: Share = Field(description="Weight of a user's own vector in LightGCN; lower leans on their items.")
    layer_dropout: Fraction = Field(description="Dropout on each LightGCN layer.")
    bfloat16_layers: bool = Field(description="In training on a CPU, round LightGCN's layers to bfloat16: faster.")
    item_prior: Annotated[Literal["none", "ease", "auto"], BeforeValidator(lambda name: name or "none")] = Field(
        description="`ease` ranks by `z(PopEASE) + k z(model)`; `auto`, DTDN's default for your own file, does so "
        "where validation is better for it."
    )
    prior_weight: Candidates = Field(description="That k: candidates.")


@dataclass
class Batch:
    """The vectors of a batch's distinct users and items, and where each row finds its own among them."""

    interaction: Interaction
    nodes: Tensor  # The distinct users' ids, then the distinct items' ids plus the number of users.
    vectors: Tensor  # [nodes, causes, d]
    users: Tensor  # [B], places in `vectors`
    items: Tensor  # [1 + M, B], places in `vectors`: the positives, then the negatives
    item_ids: Tensor  # [1 + M, B]

    @property
    def n_users(self) -> int:
        return int(self.users.max()) + 1

    def scores(self) -> Tensor:
        """[causes, 1 + M, B]"""
        return gather_dot(self.vectors, self.users, self.items)

    def margins(self) -> Tensor:
        """[causes, M, B]: the positive's score less each negative's."""
        return gather_dot(self.vectors, self.users, self.items, margins=True)


class EmbeddingModel(GeneralModel):
    Settings: ClassVar[type[EmbeddingSettings]] = EmbeddingSettings
    causes: ClassVar[int] = 1
    has_conformity: ClassVar[bool] = False  # Its factors are an interest half, then a conformity half.

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.prior = ItemLinks(config, self.rows) if config["item_prior"] != "none" else None
        self.backbone = BACKBONES[config["backbone"]](config, self.rows.train, self.causes, self.graphs())

    def weight_decay(self, decay_per_row: float) -> float:
        return super().weight_decay(decay_per_row) * self.backbone.decay_factor

    def graphs(self) -> Sequence[np.ndarray]:
        return [np.ones(self.rows.train.nnz, bool)]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms of the loss, by name."""
        raise NotImplementedError

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        """Two matrices whose product is the ranking, from the vectors `[n, causes, d]` of all users and items."""
        return users.flatten(1), items.flatten(1)

    def link(self, products: Tensor, choices: Choices) -> Tensor:
        """For the rare method whose ranking is not the product itself."""
        return products

    def is_inner_product(self, choices: Choices) -> bool:
        return "prior_weight" not in choices

    def without_prior(self) -> Choices | None:
        if "prior_weight" not in self.choices:
            return None
        return {name: value for name, value in self.choices.items() if name in self.ranking_settings}

    def drop_prior(self) -> None:
        self.choices, self.prior = self.without_prior() or {}, None

    def encode(self, nodes: Tensor, predicted: Tensor | None) -> Tensor:
        return self.backbone(nodes, predicted)

    def batch(self, interaction: Interaction, item_ids: Tensor) -> Batch:
        ids = torch.cat([interaction[self.USER_ID][None], item_ids + self.n_users])
        nodes, places = distinct(ids, self.n_users + self.n_items)
        return Batch(
            interaction, nodes, self.encode(nodes, interaction.interaction.get(ROW)), places[0], places[1:], item_ids
        )

    def item_ids(self, interaction: Interaction) -> Tensor:
        positives = interaction[self.ITEM_ID]
        negatives = interaction[self.NEG_ITEM_ID].view(len(positives), -1).T
        if (args := self.config["train_neg_sample_args"])["dynamic"]:
            with torch.no_grad():
                scores = self.batch(interaction, negatives).scores().flatten(0, -3).sum(0)
            shape = (args["candidate_num"], -1, len(positives))
            negatives = negatives.reshape(shape).gather(0, scores.view(shape).argmax(0, keepdim=True))[0]
        return torch.cat([positives[None], negatives])

    def norm_term(self, batch: Batch) -> dict[str, Tensor]:
        """`reg_weight` times the mean over triples of ½(|e_u|² + |e_i|² + |e_j|²), before propagation."""
        if not self.config["reg_weight"]:
            return {}
        is_raw = self.config["backbone"] == "MF"  # Its table is read once a step, so that only those rows move.
        norms = (
            (batch.vectors.flatten(1) if is_raw else self.backbone.table.index_select(0, batch.nodes)).square().sum(1)
        )
        total = at(norms, batch.users).mean() + at(norms, batch.items[0]).mean() + at(norms, batch.items[1:]).mean()
        return {"norm": self.config["reg_weight"] * total / 2}

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        return self.losses(self.batch(interaction, self.item_ids(interaction)))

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
        users, items = map(Tensor.contiguous, self.ranking_factors(choices, histories))

        def own(ids: Tensor) -> Tensor:
            return self.link(all_products(users[ids.to(users.device)], items), choices)

        if self.prior is None or "prior_weight" not in choices:
            return own
        prior, weight = self.prior.score_users(choices, histories), choices["prior_weight"]
        return (lambda ids: _standard(prior(ids)).add_(_standard(own(ids)), alpha=weight)) if weight else prior

    def cause_vectors(self) -> np.ndarray | None:
        return self.backbone()[self.n_users :].detach().cpu().numpy() if self.has_conformity else None

    def score_parts(self, users: np.ndarray, histories: csr_array | None, from_history: np.ndarray) -> ScoreParts:
        if not self.has_conformity:
            return super().score_parts(users, histories, from_history)
        user_vectors, item_vectors = self.ranking_factors(self.choices)
        user_vectors = user_vectors[users]
        if histories is not None:
            given = np.flatnonzero(from_history)
            user_vectors[given] = self.ranking_factors(self.choices, histories[given])[0]
        return interest_and_conformity(user_vectors, item_vectors, self.choices.get("prior_weight"))

    def choose_after_training(self, judge: Judge) -> None:
        if self.prior is not None:
            self.choices = self.choices | self.prior.choose_beside_model(judge, self.config["prior_weight"])

    def finish_training(self) -> None:
        if self.prior is not None and "prior_weight" in self.choices:
            self.prior.finish(self.choices)

    def other_parameter(self) -> dict[str, Any]:
        return dict(super().other_parameter()) | (self.prior.state() if self.prior else {})

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(self.prior.load_state(para) if self.prior and para is not None else para)


def _standard(scores: Tensor) -> Tensor:
    """Each row, in place, at mean 0 and deviation 1 over the real items."""
    scores.sub_(scores[:, 1:].mean(1, keepdim=True))
    spread = scores[:, 1:].norm(dim=1, keepdim=True) / (scores.shape[1] - 1) ** 0.5
    return scores.div_(spread.clamp(min=1e-20))
