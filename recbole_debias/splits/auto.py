"""`auto`, the default for a user's own file: by time if the times can carry it, and otherwise user by user."""

import logging

import numpy as np
import pandas as pd

from recbole_debias.data.rows import Part, Rows
from recbole_debias.data.selecting import rank_within
from recbole_debias.data.splitting import Likes, Split
from recbole_debias.splits import periods
from recbole_debias.splits.by_time import CutEvents

logger = logging.getLogger(__name__)

SHARES = [0.8, 0.1, 0.1]
# What it takes to split by time.
_LEAST_RETURNING = 200
_MOST_UNDATED = 0.1


class AutoSplit(Split):
    """Takes no arguments."""

    _description = "auto"

    def check(self) -> None:
        if self.arguments is not None:
            raise ValueError("auto takes no shares; write split: auto")

    def describe(self) -> str:
        return self._description

    def pairs(self, events: pd.DataFrame) -> pd.DataFrame:
        cut = self._cut_by_time(events)
        if cut is None:
            return super().pairs(events)
        self._description = cut.description
        return cut.accepted_pairs()

    def _cut_by_time(self, events: pd.DataFrame) -> CutEvents | None:
        if not periods.can_be_cut(events) or events["time"].isna().sum() > _MOST_UNDATED * len(events):
            return None
        cut = CutEvents(events, SHARES, self.settings)
        returning = periods.returning_users(cut.pairs)
        if returning < _LEAST_RETURNING:
            message = "  Not split by time: a later part would have %d users with a history, and it takes %d."
            logger.info(message, returning, _LEAST_RETURNING)
            return None
        return cut

    def divide(self, rows: Rows, rng: np.random.Generator) -> Rows:
        return rows if rows.is_by_time else super().divide(rows, rng)

    def parts(self, likes: Likes, rng: np.random.Generator) -> np.ndarray:
        order, held_out = rng.permutation(len(likes)), "a random share of each user's likes"
        if likes.time is not None and np.count_nonzero(np.isfinite(np.unique(likes.time))) > 1:
            # Likes of equal time are taken in random order, and those with no time count as the oldest.
            order[np.lexsort((order, np.nan_to_num(likes.time, nan=-np.inf)))] = np.arange(len(likes))
            held_out = "each user's latest likes"
        self._description = f"auto {SHARES} ({held_out} held out; not intervened)"
        return _last_rows_split(likes.user, order, rng)


def _last_rows_split(user: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each user's last rows by `order` are for testing, and those before them for validation.

    Counts are rounded at random, so the shares hold even where users have few rows. Every user keeps a training row.
    """
    count, from_end = np.bincount(user), rank_within(user, -order)
    valid, test = (np.floor(count * share / sum(SHARES) + rng.random(len(count))) for share in SHARES[1:])
    part = np.select([from_end < test[user], from_end < (test + valid)[user]], [Part.TEST, Part.VALID], Part.TRAIN)
    part[from_end == count[user] - 1] = Part.TRAIN
    return part.astype(np.int8)
