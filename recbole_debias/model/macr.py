"""MACR: Wei et al., KDD 2021.

With the match k = <e_u, e_i>, an item branch a = <w_I, e_i> and a user branch b = <w_U, e_u>, training fits
y = k σ(a) σ(b). Ranking takes away what y would be if the match were a constant: r = (k - c) σ(a) σ(b).
"""

import functools

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.config.schema import Candidates, Count, Fraction, Weight
from recbole_debias.data import Dataset
from recbole_debias.errors import require_memory
from recbole_debias.model.base import Choices
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.losses import at, signs


class MACR(EmbeddingModel):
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

    ranking_settings = ("c",)

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.user_branch, self.item_branch = (
            _branch(config) if config[f"{side}_branch"] else None for side in ("user", "item")
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config, [match] = self.config, batch.scores()
        n_users, terms, gates = batch.n_users, {}, []
        users, items = batch.vectors.squeeze(1).split([n_users, len(batch.nodes) - n_users])
        flip, shares = -signs(match), match.new_full((len(match),), 1 / (len(match) - 1))
        shares[0] = 1

        def cross_entropy(logits: Tensor) -> Tensor:
            """mean [P(positive) + N(negative)]; the batch is on the last axis and its 1 + M rows on the one before."""
            return F.softplus(flip * logits).mean(-1) @ shares

        if self.item_branch:
            a = at(self.item_branch(items), batch.items - n_users)
            terms["item"] = config["item_loss_weight"] * cross_entropy(a)
            gates.append(a)
        if self.user_branch:
            b = at(self.user_branch(users), batch.users)
            terms["user"] = config["user_loss_weight"] * cross_entropy(b)
            gates.append(b)
        gate = functools.reduce(torch.mul, map(torch.sigmoid, gates)) if gates else torch.ones_like(match)
        if config["broadcast_loss"]:
            require_memory(24 * match.numel() * match.shape[1], "broadcast_loss", "Lower train_batch_size.")
            gate = gate.expand_as(match).T[:, :, None]
        terms["match"] = cross_entropy(match * gate).mean()
        return terms | self.norm_term(batch)

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        def gated(vectors: Tensor, branch: nn.Module | None, last: float) -> Tensor:
            extended = F.pad(vectors, (0, 1), value=last)
            return extended * torch.sigmoid(branch(vectors)) if branch else extended

        return gated(users[:, 0], self.user_branch, 1), gated(items[:, 0], self.item_branch, -choices["c"])


def _branch(config: Config) -> nn.Sequential:
    sizes = [config["embedding_size"], *config["mlp_hidden_size"]]
    sizes += [1] * (sizes[-1] != 1 or len(sizes) == 1)
    layers: list[nn.Module] = []
    for inputs, outputs in zip(sizes, sizes[1:], strict=False):
        layers += [nn.ReLU(), nn.Dropout(config["dropout_prob"]), nn.Linear(inputs, outputs, bias=len(sizes) > 2)]
    return nn.Sequential(*layers[1:])
