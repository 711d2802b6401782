"""The bias metrics that we ship, under names that RecBole does not use. docs/evaluation.md states each formula."""

import math

import numpy as np

from recbole_debias.evaluator.lists import Lists, smaller_is_better


def _mean_ratio(above: np.ndarray, below: np.ndarray) -> float:
    """Over the queries that have a denominator."""
    return float(np.mean(above[below > 0] / below[below > 0])) if below.any() else 0.0


def _list_mean(lists: Lists, k: int, by_item: np.ndarray) -> float:
    """The mean of `by_item` within each list, and then over the lists."""
    items = lists.items[:, :k]
    return _mean_ratio(by_item[items].sum(1), np.count_nonzero(items, axis=1))


def exposure(lists: Lists, k: int) -> np.ndarray:
    """How often each real item is recommended."""
    return np.bincount(lists.items[:, :k].ravel(), minlength=len(lists.popularity))[1:]


def gini(slots: np.ndarray) -> float:
    """Of each real item's slots: 0 if all have as many, and near 1 if a few have them all."""
    counts, n = np.sort(slots).astype(float), len(slots)
    return float((2 * np.arange(1, n + 1) - n - 1) @ counts / (n * max(counts.sum(), 1)))


def top_share(slots: np.ndarray) -> float:
    """The share of all slots that the most listed 1% of the items take."""
    return float(np.sort(slots)[-math.ceil(len(slots) / 100) :].sum() / max(slots.sum(), 1))


def group_recall(lists: Lists, k: int, members: np.ndarray) -> float:
    """Recall@k of the held-out likes whose items are `members`, a mask of shape [items]."""
    found = (lists.hits[:, :k] & members[lists.items[:, :k]]).sum(1)
    return _mean_ratio(found, lists.targets @ members.astype(float))


def _disparity(above: np.ndarray, below: np.ndarray) -> float:
    """The deviation of the groups' rates, as a share of their mean."""
    rates = above[below > 0] / below[below > 0]
    return float(rates.std() / rates.mean()) if rates.any() else 0.0


@smaller_is_better
def average_popularity(lists: Lists, k: int) -> float:
    """ARP: the mean training count of a list's items."""
    return _list_mean(lists, k, lists.popularity)


def tail_share(lists: Lists, k: int) -> float:
    """APLT: the share of a list that is tail items."""
    return _list_mean(lists, k, lists.groups[1])


def coverage(lists: Lists, k: int) -> float:
    """The share of the items that are in any list."""
    return float(np.mean(exposure(lists, k) > 0))


@smaller_is_better
def exposure_gini(lists: Lists, k: int) -> float:
    """Gini: how unevenly the items share the slots of all lists."""
    return gini(exposure(lists, k))


@smaller_is_better
def exposure_top_share(lists: Lists, k: int) -> float:
    """TopShare: the share of all slots that the most listed 1% of the items take."""
    return top_share(exposure(lists, k))


@smaller_is_better
def ranking_parity(lists: Lists, k: int) -> float:
    """PopRSP: how much head and tail items differ in their chance of being listed."""
    hidden_from = lists.hidden.T @ np.bincount(lists.users, minlength=lists.hidden.shape[0])
    return _disparity(lists.groups[:, 1:] @ exposure(lists, k), lists.groups @ (len(lists.users) - hidden_from))


@smaller_is_better
def equal_opportunity(lists: Lists, k: int) -> float:
    """PopREO: how much head and tail items differ in their chance of being listed for a user who likes them."""
    found = lists.items[:, :k][lists.hits[:, :k]]
    return _disparity(lists.groups[:, found].sum(1), lists.groups[:, lists.targets.indices].sum(1))


def head_recall(lists: Lists, k: int) -> float:
    """Recall of the held-out likes that are head items."""
    return group_recall(lists, k, lists.groups[0])


def tail_recall(lists: Lists, k: int) -> float:
    """Recall of the held-out likes that are tail items."""
    return group_recall(lists, k, lists.groups[1])


@smaller_is_better
def bestseller_overlap(lists: Lists, k: int) -> float:
    """IOU: the intersection over union of a list and the most popular items that its user can get."""
    n_items, hidden, items = len(lists.popularity), lists.hidden, lists.items[:, :k]
    place = np.empty(n_items, np.int64)
    place[np.r_[1 + np.argsort(-lists.popularity[1:], kind="stable"), 0]] = np.arange(n_items)
    owner = np.repeat(np.arange(hidden.shape[0]), np.diff(hidden.indptr))
    hidden_place = np.sort(owner * n_items + place[hidden.indices]) - owner * n_items  # Ascending for each user.
    free_ahead = hidden_place - (np.arange(len(owner)) - hidden.indptr[owner])
    # A user's most popular k reach one place further for each hidden item that lies among them.
    reach = k + np.bincount(owner[free_ahead < k], minlength=hidden.shape[0])
    shared = ((place[items] < reach[lists.users, None]) & (items > 0)).sum(1)
    most_popular = np.minimum(k, n_items - 1 - np.diff(hidden.indptr)[lists.users])
    return _mean_ratio(shared, np.count_nonzero(items, axis=1) + most_popular - shared)
