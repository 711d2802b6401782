"""What dislikes say of an item: how much better its raters thought of it than of their other items."""

import numpy as np

from recbole_debias.data.rows import PARTS, Rows

_DOUBT = 5  # An item counts as having this many more raters, who thought nothing special of it.


def opinions_by_part(rows: Rows, parts: np.ndarray) -> np.ndarray:
    """`[rows, 3]`: each row's rating, or 1 for a like and 0 for a dislike, once its part is known; NaN before."""
    opinion = rows.liked.astype(np.float32) if rows.rating is None else rows.rating
    return np.where(parts[:, None] <= np.array(list(PARTS.values())), opinion[:, None], np.nan)


def approvals(rows: Rows, opinions: np.ndarray) -> np.ndarray:
    """`[3, items]`: each item's approval, from the `opinions [rows, 3]` that are known after each part."""
    by_part = []
    for part in PARTS.values():
        liked = rows.liked & (rows.part <= part) if rows.latest is None else np.isfinite(rows.latest[:, part])
        by_part.append(_approval(rows, opinions[:, part], liked))
    return np.stack(by_part)


def _approval(rows: Rows, opinions: np.ndarray, liked: np.ndarray) -> np.ndarray:
    """Each item's mean opinion less its raters' own means, or all 0 where nothing was disliked."""
    n_users, n_items = rows.shape
    # The dislikes of a user or an item with no like so far are in the rows only because a like is still to come.
    has_like = np.bincount(rows.user, liked, n_users)[rows.user] * np.bincount(rows.item, liked, n_items)[rows.item] > 0
    known = np.isfinite(opinions) & has_like
    if not (known & ~liked).any():
        return np.zeros(n_items, np.float32)
    user, item, opinions = rows.user[known], rows.item[known], opinions[known]
    usual = np.bincount(user, opinions) / np.maximum(np.bincount(user), 1)
    above_usual = np.bincount(item, opinions - usual[user], n_items)
    return (above_usual / (np.bincount(item, minlength=n_items) + _DOUBT)).astype(np.float32)
