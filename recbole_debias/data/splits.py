"""Rules that deal likes to the parts. In an intervened split, popular items lose their advantage when held out."""

from collections.abc import Sequence

import numpy as np

from recbole_debias.data.rows import Part

_ENOUGH_USERS = 2000  # To tell one epoch from another.


def rank_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each row's place, from 0, among the rows of its group when they are sorted by key."""
    by_key = np.argsort(keys, kind="stable")
    place = np.empty(len(keys), np.int64)
    place[by_key] = np.arange(len(keys))
    order = np.argsort(groups.astype(np.int64) * len(keys) + place)
    counts = np.bincount(groups)
    place[order] = np.arange(len(keys)) - np.repeat(np.cumsum(counts) - counts, counts)
    return place


def _is_highest(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    highest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(highest, groups, keys)
    return keys == highest[groups]


def _smallest(keys: np.ndarray, count: int) -> np.ndarray:
    """The rows with the `count` smallest keys, in row order; an infinite key is never taken."""
    count = min(count, int(np.isfinite(keys).sum()))
    return np.sort(np.argpartition(keys, count - 1)[:count]) if count else np.empty(0, np.int64)


def _deal(
    size: int, rows: np.ndarray, parts: Sequence[int], shares: Sequence[float], rng: np.random.Generator
) -> np.ndarray:
    """Deal `rows` at random to the parts; all other rows train."""
    part = np.full(size, Part.TRAIN, np.int8)
    ends = np.round(np.cumsum(shares) / sum(shares) * len(rows)).astype(int)
    part[rng.permutation(rows)] = np.repeat(parts, np.diff(ends, prepend=0))
    return part


def inverse_popularity_draw(
    user: np.ndarray, item: np.ndarray, share: float, cap: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw each row with probability `min(cap, C / its item's count)`, leaving every user and item one row.

    That is `u < cap and u * count < C` for a uniform u, so taking the smallest products finds C.
    """
    chance = rng.random(len(item))
    keys = chance * np.bincount(item)[item]
    keys[(chance >= cap) | _is_highest(item, chance)] = np.inf
    keys[_is_highest(user, keys)] = np.inf
    return _smallest(keys, round(share * len(item)))


def dtdn_split(
    user: np.ndarray, item: np.ndarray, shares: Sequence[float], cap: float, rng: np.random.Generator
) -> np.ndarray:
    held_out = inverse_popularity_draw(user, item, sum(shares[1:]) / sum(shares), cap, rng)
    return _deal(len(item), held_out, [Part.VALID, Part.TEST], shares[1:], rng)


def dice_split(
    item: np.ndarray, shares: Sequence[float], cap: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Parts, and which rows were drawn. Weights are inverse counts, capped at a quantile of their distinct values."""
    weight = 1 / np.bincount(item)[item]
    weight = np.minimum(weight, np.quantile(np.unique(weight), cap))
    drawn = _smallest(rng.exponential(size=len(item)) / weight, round(len(item) * sum(shares[1:]) / sum(shares)))
    intervened = np.zeros(len(item), bool)
    intervened[drawn] = True
    return _deal(len(item), drawn, [Part.TRAIN, Part.VALID, Part.TEST], shares[1:], rng), intervened


def macr_split(
    item: np.ndarray,
    time: np.ndarray | None,
    shares: Sequence[float],
    cap: float,
    quota: int | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Hold out the same number of each item's rows, as far as it can spare them: its latest, where there is time."""
    shuffled = rng.permutation(len(item))
    rank = np.empty(len(item), np.int64)
    rank[shuffled] = rank_within(item[shuffled], np.zeros(len(item)) if time is None else -time[shuffled])
    count = np.bincount(item)[item]
    spare = rank < np.minimum(np.floor(cap * count), count - 1)
    if quota is None:
        totals = np.cumsum(np.bincount(rank[spare], minlength=1))
        quota = 1 + int(np.abs(totals - len(item) * sum(shares[1:]) / sum(shares)).argmin())
    held_out = shuffled[(spare & (rank < quota))[shuffled]]
    held_out = held_out[np.argsort(item[held_out], kind="stable")]
    # Walking through the items at a steady rate gives each one its share of validation rows, to within one.
    steps = np.floor(np.arange(len(held_out) + 1) * shares[1] / sum(shares[1:]) + 1e-6)
    part = np.full(len(item), Part.TRAIN, np.int8)
    part[held_out] = np.where(np.diff(steps) > 0, Part.VALID, Part.TEST)
    return part


def last_rows_split(
    user: np.ndarray, order: np.ndarray, shares: Sequence[float], rng: np.random.Generator
) -> np.ndarray:
    """Each user's last rows by `order` are for testing, and those before them for validation.

    Counts are rounded at random, so the shares hold even where users have few rows. Every user keeps a training row.
    """
    count, from_end = np.bincount(user), rank_within(user, -order)
    valid, test = (np.floor(count * share / sum(shares) + rng.random(len(count))) for share in shares[1:])
    part = np.select([from_end < test[user], from_end < (test + valid)[user]], [Part.TEST, Part.VALID], Part.TRAIN)
    part[from_end == count[user] - 1] = Part.TRAIN
    return part.astype(np.int8)


def validation_cut(
    user: np.ndarray, item: np.ndarray, share: float, quota: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows taken from the items in turn: at most `quota` and half of an item's rows, and never a user's last."""
    rank = rank_within(item, rng.random(len(item)))
    keys = rank + rng.random(len(item))
    keys[(rank >= quota) | (rank >= np.bincount(item)[item] // 2)] = np.inf
    keys[_is_highest(user, keys)] = np.inf
    return _smallest(keys, max(1, round(share * len(item))))


def last_event_cut(user: np.ndarray, time: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The last rows of some users. The others keep theirs, as the latest rows say most about what comes next."""
    last = np.flatnonzero((rank_within(user, -time) == 0) & (np.bincount(user)[user] > 1))
    return np.sort(rng.permutation(last)[: max(_ENOUGH_USERS, round(share * len(last)))])
