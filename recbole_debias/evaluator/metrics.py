"""Handing lists to RecBole's `Evaluator`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from recbole.evaluator import DataStruct, Evaluator

from recbole_debias.data.held_out import HeldOut
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.bias import LISTS, TopShare
from recbole_debias.evaluator.lists import Lists, rank
from recbole_debias.evaluator.ranking import scorer_of

_EXACT = 12  # Decimals to ask of RecBole's metrics; we round after scaling.


def measure(lists: Lists, held_out: HeldOut, metrics: Sequence[str], topk: Sequence[int]) -> dict[str, float]:
    """Unrounded values under RecBole's keys, such as `recall@20`."""
    config, popularity = held_out.config, lists.popularity
    data = DataStruct()
    data[LISTS] = lists
    data["rec.items"] = torch.from_numpy(lists.items)
    data["rec.topk"] = torch.from_numpy(np.c_[lists.hits, np.diff(lists.targets.indptr)])
    data["data.num_items"] = len(popularity)
    data["data.count_items"] = {item: count for item, count in enumerate(popularity.tolist()) if count}
    asked = {"metrics": metrics, "topk": topk, "metric_decimal_place": _EXACT, "tail_ratio": config["tail_ratio"]}
    evaluator = Evaluator(asked)
    # DICE's code averages accuracy over all users, counting 0 for one with nothing held out.
    counts_all = config["eval_args"]["protocol"] == "dice"
    share = len(np.unique(held_out.users)) / (held_out.dataset.user_num - 1) if counts_all else 1
    is_accuracy = {name: "rec.topk" in metric.metric_need for name, metric in evaluator.metric_class.items()}
    return {
        key: float(value) * (share if is_accuracy[key.partition("@")[0]] else 1)
        for key, value in evaluator.evaluate(data).items()
    }


def list_held_out(model: Any, held_out: HeldOut) -> Lists:
    config = held_out.config
    return rank([scorer_of(model.eval(), config, held_out.training)], held_out, max(config["topk"]))[0]


def report(lists: Lists, held_out: HeldOut) -> dict[str, float]:
    """Every metric that the settings ask for."""
    config = held_out.config
    values = measure(lists, held_out, config["metrics"], config["topk"])
    return {key: round(value, config["metric_decimal_place"]) for key, value in values.items()}


class Scored(NamedTuple):
    """One recommender's lists on a held-out part: the metrics that were asked for, and what a verdict needs."""

    metrics: dict[str, float]
    by_query: np.ndarray  # Each query's accuracy.
    top_share: float


def scored(lists: Lists, held_out: HeldOut) -> Scored:
    accuracy = Accuracy.standing_for(held_out.config["valid_metric"])
    by_query = accuracy.by_query(lists.items, lists.targets)
    return Scored(report(lists, held_out), by_query, TopShare.at(lists, accuracy.k))
