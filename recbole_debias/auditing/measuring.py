"""The metrics of given lists. How they are spread is measured on every list, and accuracy where there is a future."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from recbole.evaluator import TopkMetric, metrics_dict
from scipy.sparse import csr_array

from recbole_debias import registry
from recbole_debias.adapter.metric_tables import registered_name
from recbole_debias.auditing.future import Future
from recbole_debias.auditing.given_lists import GivenLists
from recbole_debias.auditing.past import Past
from recbole_debias.errors import InputError
from recbole_debias.evaluator import bias
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.lists import Lists

_NEED_NO_FUTURE = ("arp", "aplt", "coverage", "gini", "topshare", "poprsp", "iou")


def is_accuracy(metric: str) -> bool:
    return issubclass(metrics_dict[metric], TopkMetric)


def audited_metrics(asked: Sequence[str]) -> list[str]:
    """Those that were asked for and those that the page needs, in lower case."""
    metrics = [name.lower() for name in asked]
    for name in metrics:
        if not (is_accuracy(name) or registered_name(name)):
            raise InputError(f"audit does not measure RecBole's '{name}'. It has ARP, APLT, Coverage and Gini instead.")
    return list(dict.fromkeys([*metrics, "recall", "arp", "coverage", "gini", "topshare"]))


def slots_of(items: np.ndarray, n_items: int) -> np.ndarray:
    """How many of the lists hold each of the catalogue's `n_items`, and then each unknown item. Padding is left out."""
    return np.bincount(items.ravel(), minlength=n_items + 1)[1:]


def top_share_of(items: np.ndarray, n_items: int) -> float:
    """TopShare of some lists, for a catalogue of `n_items`."""
    return bias.top_share(_busiest(slots_of(items, n_items), n_items))


def spread_of(items: np.ndarray, n_items: int) -> dict[str, float]:
    """The metrics that depend on the size of the catalogue, which the unknown items of one file must not change."""
    slots = slots_of(items, n_items)
    busiest = _busiest(slots, n_items)
    return {
        "coverage": float(np.mean(slots[:n_items] > 0)),
        "gini": bias.gini(busiest),
        "topshare": bias.top_share(busiest),
    }


def _busiest(slots: np.ndarray, n_items: int) -> np.ndarray:
    """An unknown item that fills lists counts as concentration. It takes the place of an item that has fewer slots."""
    return np.sort(slots)[-n_items:]


@dataclass
class Measurable:
    """The first `width` items of the given lists, beside what they are measured against."""

    given: GivenLists
    past: Past
    future: Future | None
    width: int
    head_share: float

    @cached_property
    def served(self) -> Lists:
        """The lists of all users who have a history. Nothing of the future is in them."""
        given, rows = self.given, self.past.with_items(self.given.unknown_item_ids)
        chosen = given.with_history
        no_targets = csr_array((len(chosen), rows.shape[1]))
        items = given.padded(given.items, chosen, self.width)
        return Lists(items, given.users[chosen], no_targets, rows.train, rows.popularity, self.head_share)

    @cached_property
    def scored(self) -> Lists:
        """A list for each user who has a like to find. It is empty for one who was given none."""
        assert self.future is not None
        served, users = self.served, self.future.users
        targets = self.future.targets(self.given.unknown_item_ids)
        items = np.zeros((len(users), served.items.shape[1]), np.int32)
        items[np.isin(users, served.users)] = served.items[np.isin(served.users, users)]
        hidden = csr_array((served.hidden.data, served.hidden.indices, served.hidden.indptr), shape=targets.shape)
        popularity = np.pad(served.popularity, (0, targets.shape[1] - len(served.popularity)))
        return Lists(items, users, targets[users], hidden, popularity, self.head_share)

    def metrics(self, names: Sequence[str], lengths: Sequence[int]) -> dict[str, float]:
        """Under keys such as `gini@20`. Without a future, those that need one are left out."""
        spread = {k: spread_of(self.served.items[:, :k], len(self.past.item_ids)) for k in lengths}
        return {
            f"{name}@{k}": spread[k][name] if name in spread[k] else self._value(name, k)
            for name in names
            if self.future or name in _NEED_NO_FUTURE
            for k in lengths
        }

    def _value(self, name: str, k: int) -> float:
        if is_accuracy(name):
            return float(Accuracy(name, k).by_query(self.scored.items, self.scored.targets).mean())
        metric = registry.metrics.get(registered_name(name) or name)
        return float(metric(self.served if name in _NEED_NO_FUTURE else self.scored, k))
