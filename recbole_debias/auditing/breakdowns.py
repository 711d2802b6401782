"""Who is served worst, and which items are shown most or never."""

from typing import Any

import numpy as np

from recbole_debias.auditing.measuring import Measurable, slots_of
from recbole_debias.auditing.past import Past

_TASTES = {"niche": 0.2, "middle": 0.8, "mainstream": 1.0}  # Each ends at this share of the users.
_NAMED_ITEMS = 10


def taste_groups(lists: Measurable, top: int) -> list[dict[str, Any]]:
    """Users with a list, by how popular the items are that they like. The groups are the same for every file."""
    served, taste = lists.served, lists.past.mean_over_likes(lists.past.rows.popularity)
    group_of = np.searchsorted(np.quantile(taste[1:], list(_TASTES.values())), taste)
    items = served.items[:, :top]
    shown = served.popularity[items].sum(1) / np.count_nonzero(items, axis=1)

    groups = []
    for number, name in enumerate(_TASTES):
        members = group_of[served.users] == number
        if not members.any():
            continue
        liked, listed = taste[served.users[members]].mean(), shown[members].mean()
        group = {"taste": name, "users": int(members.sum()), "popularity_of_likes": float(liked)}
        group |= {"popularity_of_lists": float(listed), "lift": float(listed / liked)}
        if lists.future:
            group |= _accuracy(lists.scored.recall(top)[np.isin(lists.scored.users, served.users[members])])
        groups.append(group)
    return groups


def _accuracy(recalls: np.ndarray) -> dict[str, Any]:
    return {
        "scored_users": len(recalls),
        "recall": float(recalls.mean()) if len(recalls) else None,
        "recall_error": float(recalls.std(ddof=1) / np.sqrt(len(recalls))) if len(recalls) > 1 else None,
    }


def never_shown(past: Past, items: np.ndarray) -> np.ndarray:
    """The items of the catalogue that none of the lists holds, the most liked first."""
    n_items = len(past.item_ids)
    unseen = 1 + np.flatnonzero(slots_of(items, n_items)[:n_items] == 0)
    return unseen[np.argsort(-past.rows.popularity[unseen], kind="stable")]


def describe_never_shown(past: Past, items: np.ndarray) -> dict[str, Any]:
    """How many they are, how much users like them, and the most liked ones."""
    unseen, likes = never_shown(past, items), past.rows.popularity
    return {
        "items": len(unseen),
        "share_of_items": len(unseen) / len(past.item_ids),
        "share_of_likes": float(likes[unseen].sum() / likes.sum()),
        "most_liked": [
            {"item_id": past.rows.item_ids[item], "title": past.title(item), "likes": int(likes[item])}
            for item in unseen[:_NAMED_ITEMS]
        ],
    }


def describe_most_shown(lists: Measurable, top: int) -> list[dict[str, Any]]:
    """The items that most lists hold, beside the share of users who like them."""
    past, served = lists.past, lists.served
    slots = slots_of(served.items[:, :top], len(past.item_ids))
    busiest = np.argsort(-slots, kind="stable")[: min(_NAMED_ITEMS, np.count_nonzero(slots))]
    return [
        {
            "item_id": lists.given.item_ids[item],
            "title": past.title(item) if item <= len(past.item_ids) else "",
            "share_of_lists": int(slots[item - 1]) / len(served.items),
            "share_of_users_who_like_it": int(served.popularity[item]) / len(past.user_ids),
        }
        for item in (busiest + 1).tolist()
    ]
