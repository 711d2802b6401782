"""Prices on exposure. A discount alone swaps old bestsellers for new ones; a price rises with an item's own slots."""

import numpy as np
import torch

from recbole_debias.data.queries import Queries
from recbole_debias.data.rows import Rows
from recbole_debias.ranking.dial import Dial, Setting, unpriced_dial
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.ranking.shortlists import CandidatePool

_MOST_SLOTS = 2**20  # Some 50,000 lists of 20 tell each item's share of the slots well.
_FIRST_ROUNDS, _LATER_ROUNDS = range(1, 21), range(4, 11)
_MOST_MISSED = 0.02  # The share of the slots that may go to items which the shortlists lack.
_MOST_DEEPENINGS = 5
# A price is about linear in exposure up to this. With 1, more accuracy goes into lifting items that are hardly shown,
# and the same cut in top share costs about a tenth more.
_MANY_TIMES_THE_MEAN = 10


class ExposurePrices:
    """Some users' lists under a setting, for one price after another. Each starts from the last one's exposure."""

    def __init__(
        self, scorer: Scorer, setting: Setting, users: Queries, rows: Rows, k: int, device: torch.device
    ) -> None:
        self.unpriced = setting.offsets(rows)
        self.pool = CandidatePool(scorer, setting, users, k, device)
        self.pool.deepen(self.unpriced)
        self.exposure = self.slots(self.unpriced)
        self.many_slots = _MANY_TIMES_THE_MEAN * max(self.exposure.sum(), 1) / np.count_nonzero(rows.popularity)

    def slots(self, offsets: np.ndarray) -> np.ndarray:
        """How many lists hold each item."""
        slots = np.bincount(self.pool.best(offsets).ravel(), minlength=len(offsets)).astype(float)
        slots[0] = 0
        return slots

    def settle(self, price: float, rounds: range = _LATER_ROUNDS) -> tuple[np.ndarray, bool]:
        """Offsets whose prices agree with the lists that they give, and whether the shortlists were deep enough.

        An item that no shortlist holds looks unexposed, and so is free. A high price would put it in every list.
        """
        while True:
            for turn in rounds:
                self.exposure += (self.slots(self._offsets(price)) - self.exposure) * 2 / (turn + 2)
            offsets = self._offsets(price)
            is_deep_enough = self.pool.missed(offsets) <= _MOST_MISSED
            if is_deep_enough or self.pool.deepenings > _MOST_DEEPENINGS:
                return offsets, is_deep_enough
            self.pool.deepen(offsets)

    def _offsets(self, price: float) -> np.ndarray:
        return (self.unpriced - price * np.log1p(self.exposure / self.many_slots)).astype(np.float32)


def work_out(setting: Setting, scorer: Scorer, users: Queries, rows: Rows, k: int, device: torch.device) -> Dial:
    """The dial for a model of these rows, with prices from the lists of length `k` of its `users`."""
    if not setting.price:
        return unpriced_dial(setting, rows, device)
    prices = ExposurePrices(scorer, setting, users.sample(_MOST_SLOTS // k), rows, k, device)
    prices.settle(setting.price / 2)  # Coming from below, as on validation, deepens the shortlists where it counts.
    offsets, _ = prices.settle(setting.price, _FIRST_ROUNDS)
    return Dial(setting, torch.from_numpy(offsets).to(device))
