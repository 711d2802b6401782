"""Prices on exposure. A discount alone swaps old bestsellers for new ones; a price rises with an item's own slots."""

from typing import Protocol

import numpy as np
import torch

from recbole_debias.data.queries import Queries
from recbole_debias.data.rows import Rows
from recbole_debias.ranking.dial import Dial, Setting
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.ranking.shortlists import CandidatePool

MOST_PRICED_SLOTS = 2**20  # Some 50,000 lists of 20 tell each item's share of the slots well.
_FIRST_ROUNDS, _LATER_ROUNDS = range(1, 21), range(4, 11)
_SPARE_ROUNDS = 20
_SETTLED = 0.1  # The share of the slots by which the exposure may differ from that of its lists.
_MOST_MISSED = 0.02  # The share of the slots that may go to items which the shortlists lack.
_MOST_DEEPENINGS = 5
# A price is about linear in exposure up to this. With 1, more accuracy goes into lifting items that are hardly shown,
# and the same cut in top share costs about a tenth more.
_MANY_TIMES_THE_MEAN = 10


class Pool(Protocol):
    """Some users' candidates with their scores on a log scale: a model's shortlists, or another system's lists."""

    deepenings: int

    def best(self, offsets: np.ndarray) -> np.ndarray:
        """The lists under these offsets, shape [users, k]."""

    def missed(self, offsets: np.ndarray) -> float:
        """The share of the slots that would go to items which the pool lacks."""

    def deepen(self, offsets: np.ndarray) -> None:
        """Add the best items under these offsets that are still missing."""


class ExposurePrices:
    """A pool's lists under a setting, for one price after another. Each starts from the last one's exposure."""

    def __init__(self, pool: Pool, setting: Setting, rows: Rows) -> None:
        self.pool, self.unpriced = pool, setting.offsets(rows)
        self.pool.deepen(self.unpriced)
        self.exposure = self.slots(self.unpriced)
        listable = max(1, int(np.count_nonzero(rows.popularity[rows.barred == 0])))
        self.many_slots = _MANY_TIMES_THE_MEAN * max(self.exposure.sum(), 1) / listable

    def slots(self, offsets: np.ndarray) -> np.ndarray:
        """How many lists hold each item."""
        slots = np.bincount(self.pool.best(offsets).ravel(), minlength=len(offsets)).astype(float)
        slots[0] = 0
        return slots

    def settle(
        self, price: float, rounds: range = _LATER_ROUNDS, spare: int = _SPARE_ROUNDS
    ) -> tuple[np.ndarray, bool]:
        """Offsets whose prices agree with the lists that they give, and whether the shortlists were deep enough.

        An item that no shortlist holds looks unexposed, and so is free. A high price would put it in every list.
        """
        while True:
            self._approach(price, rounds, spare)
            offsets = self._offsets(price)
            is_deep_enough = self.pool.missed(offsets) <= _MOST_MISSED
            if is_deep_enough or self.pool.deepenings > _MOST_DEEPENINGS:
                return offsets, is_deep_enough
            self.pool.deepen(offsets)

    def _approach(self, price: float, rounds: range, spare: int) -> None:
        """Move the exposure towards that of its own lists, by ever smaller steps.

        At a high price the first steps overshoot and the lists swing between sets of items, so `spare` rounds follow.
        """
        for turn in range(rounds.start, rounds.stop + spare):
            gap = self.slots(self._offsets(price)) - self.exposure
            self.exposure += gap * 2 / (turn + 2)
            if turn >= rounds[-1] and np.abs(gap).sum() <= _SETTLED * self.exposure.sum():
                break

    def settle_afresh(self, price: float) -> np.ndarray:
        """The offsets for serving at one price, which take more rounds than a step along the curve."""
        # Coming from below, as on validation, deepens the shortlists where it counts.
        self.settle(price / 2, spare=0)
        offsets, _ = self.settle(price, _FIRST_ROUNDS, spare=0)
        return offsets

    def _offsets(self, price: float) -> np.ndarray:
        return (self.unpriced - price * np.log1p(self.exposure / self.many_slots)).astype(np.float32)


def work_out(setting: Setting, scorer: Scorer, users: Queries, rows: Rows, k: int, device: torch.device) -> Dial:
    """The dial for a model of these rows, with prices from the lists of length `k` of its `users`."""
    pool = CandidatePool(scorer, setting, users.sample(MOST_PRICED_SLOTS // k), k, device)
    offsets = ExposurePrices(pool, setting, rows).settle_afresh(setting.price)
    return Dial(setting, torch.from_numpy(offsets).to(device))
