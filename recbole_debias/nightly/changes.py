"""How the likes that a model has learned differ from those of the newer data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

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
    """The difference between two sets of training likes. Ids are compared as the data writes them."""

    users: IdChanges
    items: IdChanges
    kept_likes: int
    added_likes: int
    removed_likes: int

    @classmethod
    def between(cls, earlier: Rows, newer: Rows) -> Self:
        user_numbers = pd.Index(earlier.user_ids).get_indexer(newer.user_ids)
        item_numbers = pd.Index(earlier.item_ids).get_indexer(newer.item_ids)
        users, items = newer.train.nonzero()
        is_kept = (user_numbers[users] != NEW) & (item_numbers[items] != NEW)
        if is_kept.any():
            is_kept[is_kept] = earlier.train[user_numbers[users[is_kept]], item_numbers[items[is_kept]]] > 0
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

    def as_plain(self) -> dict[str, dict[str, int]]:
        return {
            "likes": {"added": self.added_likes, "removed": self.removed_likes},
            "users": {"added": self.users.added, "removed": self.users.removed},
            "items": {"added": self.items.added, "removed": self.items.removed},
        }
