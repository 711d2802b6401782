"""CausE: Bonner and Vasile, RecSys 2018, in the form of DICE's comparison.

One set of vectors, c, learns from normal rows and another, t, from intervened rows; a penalty ties them.
DICE's comparison ranks by c; we let validation mix in t.
On MF the users have one set. On LightGCN they have two, and each set moves over the graph of its own rows.
"""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.batches import ROW
from recbole_debias.data.rows import Part
from recbole_debias.errors import InputError
from recbole_debias.kernels.cause_gap import scores_and_gaps
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.model.parts.losses import at, log_loss, signs
from recbole_debias.model.ranker import Choices
from recbole_debias.settings.schema import Candidates, Fraction, Weight
from recbole_debias.splits.inverse_popularity import inverse_popularity_draw

logger = logging.getLogger(__name__)


class CausE(EmbeddingModel):
    class Settings(EmbeddingSettings):
        dis_pen: Weight = Field(description="β, the weight of the tie between the two sets.")
        treated_share: Candidates = Field(description="Rank by c (0), t (1) or a mix: one value, or candidates.")
        lambda_1: Weight = Field(description="Weight of the loss on normal rows.")
        lambda_2: Weight = Field(description="Weight of the loss on intervened rows.")
        intervened_share: Fraction = Field(
            description="Share of training rows to draw as intervened, if none is marked."
        )

    causes = 2
    ranking_settings = ("treated_share",)

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.constant("is_intervened", self.marks.astype(np.int64))

    @cached_property
    def marks(self) -> np.ndarray:
        """For each training row: is it intervened."""
        rows, train = self.rows, np.flatnonzero(self.rows.likes(Part.TRAIN))
        marks = rows.intervened
        if marks is None:
            share, cap, marks = (
                self.config["intervened_share"],
                self.config["eval_args"]["cap"],
                np.zeros_like(rows.liked),
            )
            rng = np.random.default_rng(self.config["split_seed"])
            marks[train[inverse_popularity_draw(rows.user[train], rows.item[train], share, cap, rng)]] = True
            logger.info(
                "No row is marked as intervened: drew %s training rows by inverse popularity.", f"{marks.sum():,}"
            )
        if not marks[train].any():
            raise InputError("CausE needs intervened training rows, and every training row is marked as normal.")
        return marks[train]

    def graphs(self) -> Sequence[np.ndarray]:
        return [~self.marks, self.marks]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config, t = self.config, self.is_intervened[batch.interaction[ROW]]
        on_graph = config["backbone"] == "LightGCN"
        # Seen as one list, node n has its c vector at 2n and its t vector at 2n + 1.
        either = batch.vectors.view(2 * len(batch.nodes), 1, -1)
        [scores], gap = scores_and_gaps(either, 2 * batch.users + t * on_graph, 2 * batch.items + t, False, 2)
        entropy = log_loss(signs(scores) * scores).mean(0)
        tie = at(gap, batch.users).mean() + at(gap, batch.items).mean() if on_graph else gap[batch.n_users :].mean()
        return {
            "normal": config["lambda_1"] * _mean_where(entropy, 1 - t),
            "intervened": config["lambda_2"] * _mean_where(entropy, t),
            "tie": config["dis_pen"] * tie,
        }

    def factors(self, users: Tensor, items: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        share = choices["treated_share"]
        own_users = users[:, 0].lerp(users[:, 1], share if self.config["backbone"] == "LightGCN" else 0)
        return own_users, items[:, 0].lerp(items[:, 1], share)


def _mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    """0 for a batch with no such row."""
    return (values * chosen).sum() / torch.clamp(chosen.sum(), min=1)
