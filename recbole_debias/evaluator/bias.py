"""Bias metrics, as RecBole metrics under names that RecBole does not use. docs/evaluation.md states each formula."""

import math
from typing import Any

import numpy as np
from recbole.evaluator import AbstractMetric, DataStruct
from recbole.utils import EvaluatorType

from recbole_debias.evaluator.lists import Lists

LISTS = "rec.lists"


class BiasMetric(AbstractMetric):
    metric_type = EvaluatorType.RANKING
    metric_need = ["rec.items"]

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.topk = config["topk"]

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        name = type(self).__name__
        if LISTS not in dataobject:
            raise ValueError(f"{name} needs recbole_debias's trainer; RecBole's own does not collect what it reads.")
        return {
            f"{name.lower()}@{k}": round(float(self.at(dataobject[LISTS], k)), self.decimal_place) for k in self.topk
        }

    @staticmethod
    def at(lists: Lists, k: int) -> float:
        raise NotImplementedError


def _mean_ratio(above: np.ndarray, below: np.ndarray) -> float:
    """Over the queries that have a denominator."""
    return float(np.mean(above[below > 0] / below[below > 0])) if below.any() else 0.0


def _list_mean(lists: Lists, k: int, by_item: np.ndarray) -> float:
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
    found = (lists.hits[:, :k] & members[lists.items[:, :k]]).sum(1)
    return _mean_ratio(found, lists.targets @ members.astype(float))


def _disparity(above: np.ndarray, below: np.ndarray) -> float:
    rates = above[below > 0] / below[below > 0]
    return float(rates.std() / rates.mean()) if rates.any() else 0.0


class ARP(BiasMetric):
    smaller = True

    @staticmethod
    def at(lists: Lists, k: int) -> float:
        return _list_mean(lists, k, lists.popularity)


class APLT(BiasMetric):
    @staticmethod
    def at(lists: Lists, k: int) -> float:
        return _list_mean(lists, k, lists.groups[1])


class Coverage(BiasMetric):
    @staticmethod
    def at(lists: Lists, k: int) -> float:
        return float(np.mean(exposure(lists, k) > 0))


class Gini(BiasMetric):
    smaller = True

    @staticmethod
    def at(lists: Lists, k: int) -> float:
        return gini(exposure(lists, k))


class TopShare(BiasMetric):
    smaller = True

    @staticmethod
    def at(lists: Lists, k: int) -> float:
        return top_share(exposure(lists, k))


class PopRSP(BiasMetric):
    smaller = True

    @staticmethod
    def at(lists: Lists, k: int) -> float:
        hidden_from = lists.hidden.T @ np.bincount(lists.users, minlength=lists.hidden.shape[0])
        return _disparity(lists.groups[:, 1:] @ exposure(lists, k), lists.groups @ (len(lists.users) - hidden_from))


class PopREO(BiasMetric):
    smaller = True

    @staticmethod
    def at(lists: Lists, k: int) -> float:
        found = lists.items[:, :k][lists.hits[:, :k]]
        return _disparity(lists.groups[:, found].sum(1), lists.groups[:, lists.targets.indices].sum(1))


class HeadRecall(BiasMetric):
    @staticmethod
    def at(lists: Lists, k: int) -> float:
        return group_recall(lists, k, lists.groups[0])


class TailRecall(BiasMetric):
    @staticmethod
    def at(lists: Lists, k: int) -> float:
        return group_recall(lists, k, lists.groups[1])


class IOU(BiasMetric):
    smaller = True

    @staticmethod
    def at(lists: Lists, k: int) -> float:
        n_items, hidden, items = len(lists.popularity), lists.hidden, lists.items[:, :k]
        place = np.empty(n_items, np.int64)
        place[np.r_[1 + np.argsort(-lists.popularity[1:], kind="stable"), 0]] = np.arange(n_items)
        # An item is in a user's most popular k if fewer than k items that the user can get are more popular.
        keys = np.sort(np.repeat(np.arange(hidden.shape[0]), np.diff(hidden.indptr)) * n_items + place[hidden.indices])
        user = lists.users[:, None]
        hidden_ahead = np.searchsorted(keys, user * n_items + place[items]) - hidden.indptr[user]
        shared = ((place[items] - hidden_ahead < k) & (items > 0)).sum(1)
        most_popular = np.minimum(k, n_items - 1 - np.diff(hidden.indptr)[lists.users])
        return _mean_ratio(shared, np.count_nonzero(items, axis=1) + most_popular - shared)
