"""What users liked after the lists were made. It tells hits from misses, and never reaches a count."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recbole_debias.auditing.past import Past
from recbole_debias.data.feedback import ratings
from recbole_debias.data.feedback.standing import codes, settle
from recbole_debias.data.reading.interactions import Interactions, read_interactions
from recbole_debias.data.reading.matching import match_ids
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import DataSettings

logger = logging.getLogger(__name__)

_MOST_EARLY = 0.01  # Two exports may overlap by this share of the later likes, and still be a past and its future.


@dataclass(frozen=True)
class Future:
    """The likes of users with a history, for items that they did not like before."""

    likes: csr_array  # The past's users × its items and then `new_item_ids`.
    new_item_ids: pd.Index
    is_later: bool  # False if the times show that these likes were taken from among those of the past.
    counts: dict[str, int]
    notes: list[str]

    @property
    def users(self) -> np.ndarray:
        """Those who have a like to find."""
        return np.flatnonzero(np.diff(self.likes.indptr))

    def targets(self, unknown_ids: pd.Index) -> csr_array:
        """`likes` for lists that number `unknown_ids` after the catalogue, as a new item in a list can be a hit."""
        n_users, n_items = self.likes.shape
        n_known = n_items - len(self.new_item_ids)
        listed = match_ids(self.new_item_ids, unknown_ids).numbers
        unlisted = len(unknown_ids) + np.arange(1, len(listed) + 1)
        number = np.r_[np.arange(n_known), n_known - 1 + np.where(listed, listed, unlisted)].astype(np.int32)
        entries = self.likes.data, number[self.likes.indices], self.likes.indptr
        return csr_array(entries, shape=(n_users, n_items + len(unknown_ids))).sorted_indices()


def read_future(source: Path | pd.DataFrame, past: Past, settings: DataSettings) -> Future:
    """Its rows are judged as the past's are: a returned or disliked item is no like."""
    where = "the future's DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    read = read_interactions(source, settings, is_history=True, adjacency=bool(settings.adjacency), where=where)
    pairs = _liked_pairs(read, where, past, settings)
    user_ids, item_ids = (pairs[name].cat.categories for name in ("user", "item"))
    users, items = match_ids(user_ids, past.user_ids), match_ids(item_ids, past.item_ids)
    is_new = items.numbers == 0
    user = users.numbers[codes(pairs, "user")]
    item = np.where(is_new, len(past.item_ids) + np.cumsum(is_new, dtype=np.int32), items.numbers)[codes(pairs, "item")]

    has_history, is_known = user > 0, item <= len(past.item_ids)
    is_repeat = past.rows.train[user, np.where(is_known, item, 0)] > 0
    kept = has_history & ~is_repeat
    if not has_history.any():
        raise InputError(
            f"No user of {where} has a like in the data set. Its ids look like '{user_ids[0]}', and those of the data "
            f"set like '{past.user_ids[0]}'."
        )
    if not kept.any():
        raise InputError(
            f"The data set holds every like of {where} already. Give --dataset only what came before the lists, "
            "and --future what came after them."
        )
    counts = {
        "rows": len(read.events) + sum(read.dropped.values()),
        "dropped_rows": sum(read.dropped.values()),
        "likes": int(kept.sum()),
        "users": len(np.unique(user[kept])),
        "likes_of_new_items": int((kept & ~is_known).sum()),
        "repeated_likes": int(is_repeat.sum()),
        "users_with_no_history": int(np.count_nonzero(users.numbers == 0)),
        "likes_before_the_past_ends": _count_early(pairs[kept], past),
        "respelled_ids": users.respelled + items.respelled,
    }
    notes = _notes(counts, read)
    logger.info("Read %s rows from %s.", f"{counts['rows']:,}", where)
    for note in notes:
        logger.info("  %s", note)
    shape = past.rows.shape[0], past.rows.shape[1] + int(is_new.sum())
    likes = csr_array((np.ones(counts["likes"], np.float32), (user[kept], item[kept])), shape=shape)
    is_later = counts["likes_before_the_past_ends"] <= _MOST_EARLY * counts["likes"]
    return Future(likes, item_ids[is_new], is_later, counts, notes)


def _liked_pairs(read: Interactions, where: str, past: Past, settings: DataSettings) -> pd.DataFrame:
    events = read.events
    if "rating" in events and events["rating"].notna().any() and ratings.is_judged_by_scale(settings):
        # A few ratings do not show their scale; those of the past do.
        known = events["rating"].to_numpy() if np.isnan(past.highest_rating) else np.array([past.highest_rating])
        events["verdict"], least = ratings.with_scale_applied(events, known)
        read.notes.append(f"Likes are ratings of {least:g} and up.")
    pairs = settle(events, settings.rm_dup_inter) if len(events) else events.assign(liked=False)
    pairs = pairs[pairs["liked"]]
    if pairs.empty:
        raise InputError(f"No row of {where} is a like, judged as those of the data set are.")
    return pairs.assign(**{name: pairs[name].cat.remove_unused_categories() for name in ("user", "item")})


def _count_early(pairs: pd.DataFrame, past: Past) -> int:
    if "time" not in pairs or past.rows.time is None:
        return 0
    return int((pairs["time"] < pd.Series(past.rows.time[past.rows.liked]).max()).sum())


def _notes(counts: dict[str, int], read: Interactions) -> list[str]:
    wording = {
        "repeated_likes": "{:,} like(s) repeat one of the past, and are not asked for.",
        "likes_of_new_items": "{:,} of the likes to find are of items that nobody liked before.",
        "users_with_no_history": "{:,} user(s) of the future have no history, and are not scored.",
        "likes_before_the_past_ends": (
            "{:,} of the likes to find are older than the data set's latest, so they are not the real future."
        ),
        "respelled_ids": "{:,} id(s) are written otherwise than in the data set, as 7 for 7.0, and were matched.",
    }
    first = f"The future has {counts['likes']:,} new like(s) to find, of {counts['users']:,} user(s) with a history."
    dropped = [f"Dropped {count:,} row(s) {reason}." for reason, count in read.dropped.items()]
    return [first, *dropped, *read.notes, *(text.format(counts[key]) for key, text in wording.items() if counts[key])]
