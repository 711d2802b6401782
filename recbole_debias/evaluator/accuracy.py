"""Accuracy query by query, which is what tells a real difference between two sets of lists from noise."""

import inspect
from typing import NamedTuple, Self

import numpy as np
from recbole.evaluator import TopkMetric, metrics_dict
from scipy.sparse import csr_array

from recbole_debias.ranking.blocks import hits_of

CLEAR_GAP = 1.96  # Standard errors beyond which a difference is not called noise.
LEAST_HITS = 30  # With fewer queries that have a hit, a part cannot tell settings or models apart.


class Accuracy(NamedTuple):
    """One of RecBole's accuracy metrics at one list length."""

    name: str
    k: int

    @classmethod
    def standing_for(cls, valid_metric: str) -> Self:
        """That metric if it is one of accuracy, and otherwise recall."""
        name, k = valid_metric.lower().split("@")
        return cls(name if issubclass(metrics_dict.get(name, object), TopkMetric) else "recall", int(k))

    @property
    def key(self) -> str:
        """Its key in a result, such as `recall@20`."""
        return f"{self.name}@{self.k}"

    def by_query(self, items: np.ndarray, targets: csr_array) -> np.ndarray:
        """The metric of each list of `items [queries, n]`, shape [queries]."""
        items = np.pad(items[:, : self.k], ((0, 0), (0, max(0, self.k - items.shape[1]))))
        at_each_length = metrics_dict[self.name]({"topk": [self.k], "metric_decimal_place": 0}).metric_info
        arguments = [hits_of(items, targets)]
        if len(inspect.signature(at_each_length).parameters) > 1:  # Some also take each query's number of targets.
            arguments.append(np.diff(targets.indptr))
        return np.asarray(at_each_length(*arguments)[:, -1], float)


def paired_gap(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """The mean of `one - other` over the same queries, and its standard error."""
    gaps = one - other
    return float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(len(gaps))) if len(gaps) > 1 else 0.0
