"""CausE: Bonner and Vasile, RecSys 2018, in the form of DICE's comparison.

One set of vectors, c, learns from normal rows and another, t, from intervened rows; a penalty ties them.
DICE's comparison ranks by c; we let validation mix in t.
Users have one set, as in the paper. With `separate_graphs` on a graph backbone they have two, as in DICE's comparison,
and each set moves over the graph of its own rows.
"""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recbole_debias.data.batches import ROW
from recbole_debias.errors import InputError
from recbole_debias.kernels.cause_gap import scores_and_gaps
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.model.parts.losses import at, labels, log_loss
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Candidates, Fraction, Weight
from recbole_debias.splits.inverse_popularity import inverse_popularity_draw

logger = logging.getLogger(__name__)


class CausE(EmbeddingModel):
    """Two sets of vectors, for normal and for intervened rows, tied together."""

    class Settings(EmbeddingSettings):
        dis_pen: Weight = Field(description="β, the weight of the tie between the two sets.")
        treated_share: Candidates = Field(description="Rank by c (0), t (1) or a mix: one value, or candidates.")
        separate_graphs: bool = Field(
            description="On a graph backbone, users have two sets too, and each set moves over its own rows' graph."
        )
        lambda_1: Weight = Field(description="Weight of the loss on normal rows.")
        lambda_2: Weight = Field(description="Weight of the loss on intervened rows.")
        intervened_share: Fraction = Field(
            description="Share of training rows to draw as intervened, if none is marked."
        )

    settings: Settings
    causes = 2
    ranking_settings = ("treated_share",)
    needs_table = True

    def setup(self) -> None:
        self.constant("is_intervened", self.marks.astype(np.int64))

    @cached_property
    def marks(self) -> np.ndarray:
        """For each training like, whether it is intervened. If the data marks none, some are drawn."""
        settings, table = self.settings, self.rows.table
        if table.intervened is not None:
            marks = table.intervened[table.liked]
        else:
            users, items = table.user[table.liked], table.item[table.liked]
            rng = np.random.default_rng(settings.split_seed)
            marks = np.zeros(len(users), bool)
            marks[inverse_popularity_draw(users, items, settings.intervened_share, settings.eval_args.cap, rng)] = True
            message = "No row is marked as intervened: drew %s training rows by inverse popularity."
            logger.info(message, f"{marks.sum():,}")
        if not marks.any():
            raise InputError("CausE needs intervened training rows, and every training row is marked as normal.")
        return marks

    def graphs(self) -> Sequence[np.ndarray]:
        return [~self.marks, self.marks] if self.settings.separate_graphs else super().graphs()

    @property
    def users_have_two_sets(self) -> bool:
        return self.settings.separate_graphs and self.backbone.uses_graphs

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, t = self.settings, self.is_intervened[batch.interaction[ROW]]
        # Seen as one list, node n has its c vector at 2n and its t vector at 2n + 1.
        either = batch.vectors.view(2 * len(batch.nodes), 1, -1)
        users = 2 * batch.users + t if self.users_have_two_sets else 2 * batch.users
        [scores], gap = scores_and_gaps(either, users, 2 * batch.items + t, margins=False, power=2)
        signs = 2 * labels(len(scores), scores.device) - 1
        entropy = log_loss(signs * scores).mean(0)
        if self.users_have_two_sets:
            tie = at(gap, batch.users).mean() + at(gap, batch.items).mean()
        else:
            tie = gap[batch.n_users :].mean()
        return {
            "normal": settings.lambda_1 * _mean_where(entropy, 1 - t),
            "intervened": settings.lambda_2 * _mean_where(entropy, t),
            "tie": settings.dis_pen * tie,
        }

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        share = choices["treated_share"]
        user_share = share if self.users_have_two_sets else 0
        return users[:, 0].lerp(users[:, 1], user_share), items[:, 0].lerp(items[:, 1], share)


def _mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    """0 for a batch with no such row."""
    return (values * chosen).sum() / torch.clamp(chosen.sum(), min=1)
