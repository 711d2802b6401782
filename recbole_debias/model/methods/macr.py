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
from recbole_debias.data import Dataset
from recbole_debias.errors import require_memory
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import at, cross_entropy
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.settings.schema import Candidates, Count, Fraction, Weight

_LARGE = 10**8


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
        config, n_users, terms = self.config, batch.n_users, {}
        users, items = batch.vectors.squeeze(1).split_with_sizes([n_users, len(batch.nodes) - n_users])
        gate = torch.ones((), device=self.device)
        if self.item_branch:
            a = at(self.item_branch(items), batch.items - n_users)
            terms["item"], gate = _click_loss(a, config["item_loss_weight"]), a.sigmoid()
        if self.user_branch:
            b = at(self.user_branch(users), batch.users).expand_as(batch.items)
            terms["user"], gate = _click_loss(b, config["user_loss_weight"]), gate * b.sigmoid()
        match = batch.scores().squeeze(0)
        if config["broadcast_loss"]:
            require_memory(24 * match.numel() * match.shape[1], "broadcast_loss", "Lower train_batch_size.")
            gate = gate.expand_as(match).T[:, :, None]
        return terms | {"match": _click_loss(match * gate)} | self.norm_term(batch)

    def choose_each_epoch(self, judge: Judge) -> None:
        """The best c moves slowly, so on large data it is looked for near the last one, and where that leads.

        On small data the scores are too rough to climb, and trying every candidate costs little.
        """
        if self.epoch < self.config["eval_step"] or self.n_users * self.n_items < _LARGE:
            return super().choose_each_epoch(judge)
        options, best = sorted(self.options["c"]), self.choices["c"]
        scores: dict[float, float] = {}
        while len(options) > 1:
            place = options.index(best)
            if not (near := [c for c in options[max(0, place - 1) : place + 2] if c not in scores]):
                break
            scores |= dict(zip(near, judge([{"c": c} for c in near]), strict=True))
            best = max(sorted(scores), key=scores.__getitem__)
        self.choices = self.choices | {"c": best}

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        def gated(vectors: Tensor, branch: nn.Module | None, last: float) -> Tensor:
            extended = F.pad(vectors, (0, 1), value=last)
            return extended * torch.sigmoid(branch(vectors)) if branch else extended

        return gated(users[:, 0], self.user_branch, 1), gated(items[:, 0], self.item_branch, -choices["c"])


def _click_loss(logits: Tensor, weight: float = 1.0) -> Tensor:
    """The mean over `[..., 1 + M, B]` logits of the positive's cross-entropy plus the mean of its negatives'."""
    return cross_entropy(logits, *_targets(logits.shape, weight, logits.device))


@functools.lru_cache(16)
def _targets(shape: torch.Size, weight: float, device: torch.device) -> tuple[Tensor, Tensor]:
    count = shape[-2]
    labels = (torch.arange(count, device=device) == 0).float()[:, None]
    return labels.expand(shape), weight * count * (labels + (1 - labels) / (count - 1))


def _branch(config: Config) -> nn.Sequential:
    sizes = [config["embedding_size"], *config["mlp_hidden_size"]]
    sizes += [1] * (sizes[-1] != 1 or len(sizes) == 1)
    layers: list[nn.Module] = []
    for inputs, outputs in zip(sizes, sizes[1:], strict=False):
        dropout = nn.Dropout(config["dropout_prob"]) if config["dropout_prob"] else nn.Identity()
        layers += [nn.ReLU(), dropout, nn.Linear(inputs, outputs, bias=len(sizes) > 2)]
    return nn.Sequential(*layers[1:])
