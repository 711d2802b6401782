"""Files that are split already. Where they have no validation part, one is cut from training."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_debias.data import cleaning
from recbole_debias.data.rows import Part, Rows
from recbole_debias.data.selecting import is_highest, rank_within, smallest
from recbole_debias.data.splitting import Split
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import Settings

_ENOUGH_USERS = 2000  # To tell one epoch from another.


class AlreadySplit(Split):
    """It stands in for whichever split the settings name. Held-out rows have no say in the scale or the filters."""

    def __init__(self, settings: Settings, is_sequential: bool) -> None:
        super().__init__(settings)
        self.is_sequential = is_sequential
        self._description = "already split files"

    def describe(self) -> str:
        return self._description

    def events_for_rating_scale(self, events: pd.DataFrame) -> np.ndarray:
        return (events["part"] == Part.TRAIN).to_numpy()

    def pairs(self, events: pd.DataFrame) -> pd.DataFrame:
        pairs = cleaning.one_row_a_pair(events, self.settings)
        counted = (pairs["part"] == Part.TRAIN).to_numpy() & pairs["liked"].to_numpy()
        return cleaning.within_count_filters(pairs, counted, self.settings)

    def divide(self, rows: Rows, rng: np.random.Generator) -> Rows:
        args = self.settings.eval_args
        if (rows.part == Part.VALID).any() or not rows.likes(Part.TRAIN).any():
            return rows
        if self.is_sequential:
            assert rows.time is not None
            train = np.flatnonzero(rows.likes(Part.TRAIN))
            cut = last_event_cut(rows.user[train], rows.time[train], args.valid_share, rng)
            self._description += f"; validation is the last training item of {len(cut):,} users"
        else:
            # A cut of likes alone would lower the mean rating of just the items that it tests.
            is_rated = rows.liked | self.settings.use_dislikes
            train = np.flatnonzero((rows.part == Part.TRAIN) & is_rated & rows.is_allowed[rows.item])
            if not len(train):
                raise InputError("No candidate has a training row, so no validation part can be cut from training.")
            # The fewer rows an item loses, the better the choices suit the model that is trained on all of them.
            quota = args.valid_quota or math.ceil(_ENOUGH_USERS / len(np.unique(rows.item[train])))
            cut = validation_cut(rows.user[train], rows.item[train], args.valid_share, quota, rng)
            self._description += "; validation is cut from training, evenly over items"
        part = rows.part.copy()
        part[train[cut]] = Part.VALID
        if args.whole_training_file:
            self._description += ", and goes back into it before the test"
        return replace(rows, part=part, borrows_validation=args.whole_training_file)

    def parts_of_opinions(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        return rows.part


def validation_cut(
    user: np.ndarray, item: np.ndarray, share: float, quota: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows taken from the items in turn: at most `quota` and half of an item's rows, and never a user's last."""
    rank = rank_within(item, rng.random(len(item)))
    keys = rank + rng.random(len(item))
    keys[(rank >= quota) | (rank >= np.bincount(item)[item] // 2)] = np.inf
    keys[is_highest(user, keys)] = np.inf
    return smallest(keys, max(1, round(share * len(item))))


def last_event_cut(user: np.ndarray, time: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The last rows of some users. The others keep theirs, as the latest rows say most about what comes next."""
    last = np.flatnonzero((rank_within(user, -time) == 0) & (np.bincount(user)[user] > 1))
    return np.sort(rng.permutation(last)[: max(_ENOUGH_USERS, round(share * len(last)))])
