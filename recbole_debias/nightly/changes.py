"""How the likes that a model has learned differ from those of the newer data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recbole_debias.data.reading.matching import match_ids
from recbole_debias.data.rows import Rows

NEW = -1  # In place of the earlier number of an id that the earlier rows lack.


@dataclass(frozen=True)
class IdChanges:
    """The users, or the items. The arrays have an entry for each id of the newer rows, padding included."""

    earlier_numbers: np.ndarray
    changed_share: np.ndarray  # Likes gained and lost, as a share of all that the id had then or has now.
    earlier_count: int  # Of ids, padding included.
    added: int  # Ids that have a like now and had none.
    removed: int

    @classmethod
    def of(
        cls, earlier_numbers: np.ndarray, likes_then: np.ndarray, likes_now: np.ndarray, likes_kept: np.ndarray
    ) -> Self:
        """The last three count each id's likes: `likes_then` by the earlier numbers, and the others by the new."""
        had = np.where(earlier_numbers == NEW, 0, likes_then[earlier_numbers])
        ever = had + likes_now - likes_kept
        stayed = int(np.count_nonzero((had > 0) & (likes_now > 0)))
        return cls(
            earlier_numbers,
            changed_share=(ever - likes_kept) / np.maximum(ever, 1),
            earlier_count=len(likes_then),
            added=int(np.count_nonzero(likes_now)) - stayed,
            removed=int(np.count_nonzero(likes_then)) - stayed,
        )


@dataclass(frozen=True)
class Changes:
    """The difference between two sets of training likes."""

    users: IdChanges
    items: IdChanges
    kept_likes: int
    added_likes: int
    removed_likes: int

    @classmethod
    def between(cls, earlier: Rows, newer: Rows) -> Self:
        user_numbers = _earlier_numbers(newer.user_ids, earlier.user_ids)
        item_numbers = _earlier_numbers(newer.item_ids, earlier.item_ids)
        users, items = newer.train.nonzero()
        is_kept = _are_among(earlier.train, user_numbers[users], item_numbers[items])
        kept_by_user = np.bincount(users[is_kept], minlength=newer.shape[0])
        kept_by_item = np.bincount(items[is_kept], minlength=newer.shape[1])
        kept = int(is_kept.sum())
        return cls(
            users=IdChanges.of(user_numbers, earlier.activity, newer.activity, kept_by_user),
            items=IdChanges.of(item_numbers, earlier.popularity, newer.popularity, kept_by_item),
            kept_likes=kept,
            added_likes=newer.train.nnz - kept,
            removed_likes=earlier.train.nnz - kept,
        )

    @property
    def changed_share(self) -> float:
        """Likes gained and lost, as a share of all that stood then or stand now."""
        changed = self.added_likes + self.removed_likes
        return changed / (changed + self.kept_likes)

    def count_now_liked(self, pairs: csr_array, newer: Rows) -> int:
        """How many of these pairs, which are in the earlier numbering, are likes of the newer rows."""
        users, items = newer.train.nonzero()
        return int(_are_among(pairs, self.users.earlier_numbers[users], self.items.earlier_numbers[items]).sum())

    def as_plain(self) -> dict[str, dict[str, int]]:
        return {
            "likes": {"added": self.added_likes, "removed": self.removed_likes},
            "users": {"added": self.users.added, "removed": self.users.removed},
            "items": {"added": self.items.added, "removed": self.items.removed},
        }


def _earlier_numbers(ids: list[str], earlier_ids: list[str]) -> np.ndarray:
    """One empty cell is enough for pandas to export a night's ids as `17850.0`, so spellings are matched."""
    return match_ids(pd.Index(ids), pd.Index(earlier_ids)).numbers.astype(np.int64) - 1  # No match gives `NEW`.


def _are_among(pairs: csr_array, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """For each user and item, which may be `NEW`, is it an entry of `pairs`."""
    are_among = (users != NEW) & (items != NEW)
    if are_among.any():
        are_among[are_among] = pairs[users[are_among], items[are_among]] > 0
    return are_among
