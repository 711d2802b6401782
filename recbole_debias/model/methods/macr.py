"""MACR: Wei et al., KDD 2021.

With the match k = <e_u, e_i>, an item branch a = <w_I, e_i> and a user branch b = <w_U, e_u>, training fits
y = k σ(a) σ(b). Ranking takes away what y would be if the match were a constant: r = (k - c) σ(a) σ(b).
"""

import functools
import itertools
from typing import cast

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recbole_debias.errors import require_memory
from recbole_debias.kernels.projections import scores_and_projections
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.ladder import Ladder
from recbole_debias.model.parts.losses import at, labels
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.settings.schema import Candidates, Count, Fraction, Weight

_LARGE = 10**8  # Users times items, from which c is climbed to.


class MACR(EmbeddingModel):
    """Takes an item's direct effect on a click out of its score."""

    class Settings(EmbeddingSettings):
        c: Candidates = Field(description="The counterfactual match: one value, or candidates.")
        item_loss_weight: Weight = Field(description="α, the weight of the item branch's own loss.")
        user_loss_weight: Weight = Field(description="β, the weight of the user branch's own loss.")
        reg_weight: NormWeight
        item_branch: bool = Field(description="Off sets σ(a) to 1.")
        user_branch: bool = Field(description="Off sets σ(b) to 1.")
        mlp_hidden_size: list[Count] = Field(description="Layer sizes of a branch; a last, linear one of 1 is implied.")
        dropout_prob: Fraction = Field(description="Dropout before each layer of a branch.")
        broadcast_loss: bool = Field(description="Pair each match with every row's gates, as the authors' code does.")

    settings: Settings
    ranking_settings = ("c",)

    def setup(self) -> None:
        settings = self.settings
        self.user_branch = _branch(settings) if settings.user_branch else None
        self.item_branch = _branch(settings) if settings.item_branch else None
        self.branches_are_products = not (settings.mlp_hidden_size or settings.dropout_prob)  # The paper's <w, e>.

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, terms, gates = self.settings, {}, []
        k, b, a = self.match_and_branches(batch)
        if a is not None:
            terms["item"] = _click_loss(a, settings.item_loss_weight)
            gates.append(a.sigmoid())
        if b is not None:
            terms["user"] = _click_loss(b.expand_as(k), settings.user_loss_weight)
            gates.append(b.sigmoid())
        if settings.broadcast_loss:
            require_memory(24 * k.numel() * k.shape[1], "broadcast_loss", "Lower train_batch_size.")
            gates = [functools.reduce(torch.mul, gates, torch.ones_like(k)).T[:, :, None]]
        y = functools.reduce(torch.mul, gates, k)
        return terms | {"match": _click_loss(y)} | self.norm_term(batch, settings.reg_weight)

    def match_and_branches(self, batch: Batch) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """k `[1 + M, B]`, b `[B]` and a `[1 + M, B]`. A branch that is off gives `None`."""
        n_users = batch.n_users
        if self.user_branch and self.item_branch and self.branches_are_products:
            w_u, w_i = (cast(Tensor, branch[-1].weight) for branch in (self.user_branch, self.item_branch))
            return scores_and_projections(batch.vectors, batch.users, batch.items, n_users, w_u, w_i)
        users, items = batch.vectors.squeeze(1).split([n_users, len(batch.nodes) - n_users])
        a = at(self.item_branch(items), batch.items - n_users) if self.item_branch else None
        b = at(self.user_branch(users), batch.users) if self.user_branch else None
        return batch.scores().squeeze(0), b, a

    def choose_each_epoch(self, judge: Judge) -> None:
        """The best c moves slowly, so on large data it is looked for near the last one, and where that leads.

        On small data the scores are too rough to climb, and trying every candidate costs little.
        """
        is_first_validation = self.epoch < self.settings.eval_step
        candidates = sorted(set(self.settings.c))
        if is_first_validation or self.n_users * self.n_items < _LARGE or len(candidates) == 1:
            return super().choose_each_epoch(judge)
        ladder = Ladder(candidates, first=candidates).around(self.choices["c"])
        best, _ = ladder.climb(lambda values: judge([{"c": c} for c in values]))
        self.choices = self.choices | {"c": best}

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        """r = <σ(b) [e_u, 1], σ(a) [e_i, -c]>."""

        def gated(vectors: Tensor, branch: nn.Module | None, last: float) -> Tensor:
            extended = F.pad(vectors, (0, 1), value=last)
            return extended * torch.sigmoid(branch(vectors)) if branch else extended

        return gated(users[:, 0], self.user_branch, 1), gated(items[:, 0], self.item_branch, -choices["c"])


def _click_loss(logits: Tensor, weight: float = 1.0) -> Tensor:
    """The mean over `[..., 1 + M, B]` logits of the positive's cross-entropy plus the mean of its negatives'."""
    signs, weights = _signs_and_weights(logits.shape, weight, logits.device)
    return F.softplus(signs * logits).mul(weights).sum()


@functools.lru_cache(16)
def _signs_and_weights(shape: torch.Size, weight: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """They are kept, as a small step's time goes into the number of its operations."""
    count = shape[-2]
    is_positive = labels(count, device)
    shares = (is_positive + (1 - is_positive) / (count - 1)) * count / shape.numel()
    return 1 - 2 * is_positive, weight * shares


def _branch(settings: MACR.Settings) -> nn.Sequential:
    """A net from a vector to one logit. With no hidden layer it is the paper's <w, e>."""
    sizes = [settings.embedding_size, *settings.mlp_hidden_size]
    if not settings.mlp_hidden_size or sizes[-1] != 1:
        sizes.append(1)
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        if layers:
            layers.append(nn.ReLU())
        layers.append(nn.Dropout(settings.dropout_prob) if settings.dropout_prob else nn.Identity())
        layers.append(nn.Linear(inputs, outputs, bias=len(sizes) > 2))
    return nn.Sequential(*layers)
