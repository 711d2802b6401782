"""A sequential model's accuracy by history length (cold start) and by the target's popularity (long tail)."""

from dataclasses import replace
from typing import Any

import numpy as np

from recbole_debias.data.fields import ITEM_LIST_LENGTH_FIELD
from recbole_debias.data.held_out import HeldOut
from recbole_debias.evaluator.lists import Lists
from recbole_debias.evaluator.metrics import measure

_HISTORY_EDGES = (5, 10, 20)
_POPULARITY_GROUPS = 5


def by_group(lists: Lists, held_out: HeldOut) -> dict[str, list[dict[str, Any]]]:
    """Popularity groups hold equally many queries. Each group states the range of lengths or counts that it has."""
    config = held_out.config
    length = held_out.queries[ITEM_LIST_LENGTH_FIELD].numpy()
    count = lists.popularity[lists.targets.indices]
    bins = np.digitize(length, _HISTORY_EDGES)

    def describe(queries: np.ndarray, values: np.ndarray) -> dict[str, Any]:
        own = replace(lists, items=lists.items[queries], users=lists.users[queries], targets=lists.targets[queries])
        scores = measure(own, held_out, ["Recall", "NDCG"], config.typed.topk)
        span = {"from": int(values[queries].min()), "to": int(values[queries].max()), "queries": len(queries)}
        return span | {key: round(score, config.typed.metric_decimal_place) for key, score in scores.items()}

    by_count = np.array_split(np.argsort(count, kind="stable"), min(_POPULARITY_GROUPS, len(count)))
    return {
        "history_length": [describe(np.flatnonzero(bins == one), length) for one in np.unique(bins)],
        "target_popularity": [describe(queries, count) for queries in by_count],
    }
