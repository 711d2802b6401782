"""DICE: Zheng et al., WWW 2021.

Each user and item has an interest vector I and a conformity vector C, and s = <uI,iI> + <uC,iC>.
With m = 1 where the negative is the more popular item:

    L = l(ΔI + ΔC) + α [ m l(ΔI) + m l(-ΔC) + (1 - m) l(ΔC) ] + β [ D(users) + D(items) ]
"""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import BeforeValidator, Field
from torch import Tensor

from recbole_debias.kernels.cause_gap import scores_and_gaps
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.model.parts.losses import log_loss, random_places
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Count, Share, Weight

_TINY = 1e-12


class DICE(EmbeddingModel):
    """Learns interest and conformity apart, from which item of a pair is the more popular."""

    class Settings(EmbeddingSettings):
        int_weight: Weight = Field(description="α of the interest loss.")
        pop_weight: Weight = Field(description="α of the conformity loss.")
        dis_loss: Annotated[
            Literal["L1", "L2", "dcor"], BeforeValidator(lambda name: {"dCor": "dcor"}.get(str(name), name))
        ] = Field(description="The discrepancy D between the two causes.")
        dis_pen: Weight = Field(description="β, its weight.")
        dcor_rows: Count = Field(description="Random users, and items, on which a step estimates `dcor`.")
        adaptive: bool = Field(description="The curriculum: α and the sampler's margin shrink each epoch.")
        decay: Share = Field(description="The factor by which they shrink.")
        rank_by: Literal["both", "interest", "conformity"] = Field(description="The causes that rank.")

    settings: Settings
    causes = 2
    has_conformity = True

    @property
    def curriculum(self) -> float:
        return self.settings.decay**self.epoch if self.settings.adaptive else 1.0

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, curriculum = self.settings, self.curriculum
        (interest, conformity), discrepancy = self.margins_and_discrepancy(batch)
        counts = self.popularity.take(batch.item_ids)
        m = (counts[1:] > counts[0]).float()
        interest_weights = m * (settings.int_weight * curriculum)
        conformity_weight = m.new_full((), settings.pop_weight * curriculum)
        # The cross-entropy with a label y is y l(x) + (1 - y) l(-x), in one operation.
        return {
            "click": log_loss(interest + conformity).mean(),
            "interest": F.binary_cross_entropy_with_logits(interest, m, interest_weights),
            "conformity": F.binary_cross_entropy_with_logits(conformity, 1 - m, conformity_weight),
        } | discrepancy

    def margins_and_discrepancy(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """ΔI and ΔC, and the term that is β times D over the batch's distinct users plus D over its distinct items."""
        vectors, n_users, kind, beta = batch.vectors, batch.n_users, self.settings.dis_loss, self.settings.dis_pen
        if not beta:
            return batch.margins(), {}
        if kind == "dcor":
            sides = ((0, n_users), (n_users, len(vectors)))
            places = [random_places(*side, self.settings.dcor_rows, self.device) for side in sides]
            users, items = vectors.index_select(0, torch.cat(places)).split([len(side) for side in places])
            return batch.margins(), {"discrepancy": beta * (distance_correlation(users) + distance_correlation(items))}
        margins, gaps = scores_and_gaps(vectors, batch.users, batch.items, margins=True, power=1 if kind == "L1" else 2)
        # D is minus the mean gap, so that the loss pushes the causes apart.
        weights = torch.full_like(gaps, -beta / (len(vectors) - n_users))
        weights[:n_users] = -beta / n_users
        return margins, {"discrepancy": gaps @ weights}

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        used = {"both": [1, 1], "interest": [1, 0], "conformity": [0, 1]}[self.settings.rank_by]
        return users.flatten(1), (items * items.new_tensor(used)[:, None]).flatten(1)


def distance_correlation(vectors: Tensor) -> Tensor:
    """Between the two causes of `[n, 2, d]`: from 0, independent, to 1. Roots are guarded: distances can be 0."""
    if len(vectors) < 2:
        return vectors.sum() * 0
    points = vectors.transpose(0, 1)
    products = points @ points.mT
    squares = products.diagonal(dim1=1, dim2=2)
    distances = (squares[:, :, None] + squares[:, None] - 2 * products).clamp(min=_TINY).sqrt()
    means = distances.mean(1, keepdim=True)
    centred = (distances - means - (means.mT - means.mean(2, keepdim=True))).flatten(1)
    v = (centred @ centred.T / centred.shape[1]).clamp(min=_TINY)
    return v[0, 1].sqrt() / (v[0, 0] * v[1, 1]) ** 0.25
