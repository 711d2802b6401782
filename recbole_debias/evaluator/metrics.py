"""Measuring lists, by RecBole's metrics and by the registered ones."""

import functools
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from recbole.evaluator import DataStruct, metrics_dict

from recbole_debias import registry
from recbole_debias.adapter.metric_tables import registered_name, require_metric
from recbole_debias.data.held_out import HeldOut
from recbole_debias.errors import InputError
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.bias import exposure_top_share
from recbole_debias.evaluator.lists import Lists, rank
from recbole_debias.evaluator.scorers import scorer_of

_EXACT = 12  # Decimals to ask of RecBole's metrics; we round after scaling.


def measure(lists: Lists, held_out: HeldOut, metrics: Sequence[str], topk: Sequence[int]) -> dict[str, float]:
    """Unrounded values under RecBole's keys, such as `recall@20`."""
    values: dict[str, float] = {}
    collected = functools.cache(lambda: _as_recbole_collects(lists))
    for metric in metrics:
        require_metric(metric)  # A stored run opens without its outside metrics.
        if name := registered_name(metric):
            values |= {f"{name.lower()}@{k}": _registered_value(name, lists, k) for k in topk}
        else:
            values |= _stock_values(metric.lower(), collected(), held_out, topk)
    return values


def _registered_value(name: str, lists: Lists, k: int) -> float:
    value = registry.metrics.get(name)(lists, k)
    if np.ndim(value) or value is None or not np.isfinite(float(value)):
        raise InputError(f"The metric {name} must give one finite number; at {k} it gave {reprlib.repr(value)}.")
    return round(float(value), _EXACT)


def _as_recbole_collects(lists: Lists) -> DataStruct:
    collected = DataStruct()
    collected["rec.items"] = torch.from_numpy(lists.items)
    collected["rec.topk"] = torch.from_numpy(np.c_[lists.hits, np.diff(lists.targets.indptr)])
    collected["data.num_items"] = len(lists.popularity)
    collected["data.count_items"] = {item: count for item, count in enumerate(lists.popularity.tolist()) if count}
    return collected


def _stock_values(name: str, collected: DataStruct, held_out: HeldOut, topk: Sequence[int]) -> dict[str, float]:
    settings, share = held_out.config.typed, 1.0
    metric = metrics_dict[name]({"topk": topk, "metric_decimal_place": _EXACT, "tail_ratio": settings.tail_ratio})
    if settings.eval_args.protocol == "dice" and "rec.topk" in metric.metric_need:
        # DICE's code averages accuracy over all users, counting 0 for one with nothing held out.
        share = len(np.unique(held_out.users)) / (held_out.dataset.user_num - 1)
    return {key: float(value) * share for key, value in metric.calculate_metric(collected).items()}


def list_held_out(model: Any, held_out: HeldOut, most_queries: int | None = None) -> Lists:
    """A trained model's lists for a held-out part, or for a sample of it, as long as the longest of `topk`."""
    config = held_out.config
    scorer = scorer_of(model.eval(), config, held_out.training)
    return rank([scorer], held_out, max(config.typed.topk), most_queries)[0]


def report(lists: Lists, held_out: HeldOut) -> dict[str, float]:
    """Every metric that the settings ask for."""
    config = held_out.config
    values = measure(lists, held_out, config.typed.metrics, config.typed.topk)
    return {key: round(value, config.typed.metric_decimal_place) for key, value in values.items()}


class Scored(NamedTuple):
    """One recommender's lists on a held-out part: the metrics that were asked for, and what a verdict needs."""

    metrics: dict[str, float]
    by_query: np.ndarray  # Each query's accuracy.
    top_share: float


def scored(lists: Lists, held_out: HeldOut) -> Scored:
    """The metrics of `lists`, with each query's accuracy."""
    accuracy = Accuracy.standing_for(held_out.config.typed.valid_metric)
    by_query = accuracy.by_query(lists.items, lists.targets)
    return Scored(report(lists, held_out), by_query, exposure_top_share(lists, accuracy.k))
