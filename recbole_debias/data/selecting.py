"""Ways of picking rows that several splits share."""

from collections.abc import Sequence

import numpy as np

from recbole_debias.data.rows import Part


def rank_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each row's place, from 0, among the rows of its group when they are sorted by key."""
    by_key = np.argsort(keys, kind="stable")
    place = np.empty(len(keys), np.int64)
    place[by_key] = np.arange(len(keys))
    order = np.argsort(groups.astype(np.int64) * len(keys) + place)
    counts = np.bincount(groups)
    place[order] = np.arange(len(keys)) - np.repeat(np.cumsum(counts) - counts, counts)
    return place


def is_highest(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each row, is its key the highest of its group."""
    highest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(highest, groups, keys)
    return keys == highest[groups]


def smallest(keys: np.ndarray, count: int) -> np.ndarray:
    """The rows with the `count` smallest keys, in row order; an infinite key is never taken."""
    count = min(count, int(np.isfinite(keys).sum()))
    return np.sort(np.argpartition(keys, count - 1)[:count]) if count else np.empty(0, np.int64)


def deal(
    size: int, rows: np.ndarray, parts: Sequence[int], shares: Sequence[float], rng: np.random.Generator
) -> np.ndarray:
    """Deal `rows` at random to the parts; all other rows train."""
    part = np.full(size, Part.TRAIN, np.int8)
    ends = np.round(np.cumsum(shares) / sum(shares) * len(rows)).astype(int)
    part[rng.permutation(rows)] = np.repeat(parts, np.diff(ends, prepend=0))
    return part
