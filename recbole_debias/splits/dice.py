"""`DICE`, the intervened split of Zheng et al. (WWW 2021). Some of the intervened likes are for training."""

from dataclasses import replace

import numpy as np

from recbole_debias.data.rows import Part, Rows
from recbole_debias.data.selecting import deal, smallest
from recbole_debias.data.splitting import Likes, Split


class DiceSplit(Split):
    """Takes the shares of normal training, intervened training, validation and test."""

    honours = ("cap",)
    origin = "intervened, as in DICE"

    def check(self) -> None:
        self.check_shares(4)

    def divide(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Besides the parts, it marks the rows that were drawn."""
        likes, intervened_shares = Likes.of(rows), self.arguments[1:]
        drawn = self._draw(likes, round(len(likes) * sum(intervened_shares) / sum(self.arguments)), rng)
        parts = deal(len(likes), drawn, [Part.TRAIN, Part.VALID, Part.TEST], intervened_shares, rng)
        intervened = np.zeros_like(rows.liked)
        intervened[np.flatnonzero(rows.liked)[drawn]] = True
        return replace(self.with_parts(rows, parts), intervened=intervened)

    def _draw(self, likes: Likes, count: int, rng: np.random.Generator) -> np.ndarray:
        """Without replacement. Weights are inverse counts, capped at a quantile of their distinct values."""
        weight = 1 / np.bincount(likes.item)[likes.item]
        weight = np.minimum(weight, np.quantile(np.unique(weight), self.settings.eval_args.cap))
        return smallest(rng.exponential(size=len(likes)) / weight, count)
