"""Handing lists to RecBole's `Evaluator`."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from recbole.evaluator import DataStruct, Evaluator, TopkMetric, metrics_dict

from recbole_debias.data.held_out import HeldOut
from recbole_debias.evaluator.bias import LISTS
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


def per_query(lists: Lists, name: str, k: int) -> np.ndarray | None:
    """Each query's value of one of RecBole's accuracy metrics; `None` for any other metric."""
    kind = metrics_dict[name]
    if not issubclass(kind, TopkMetric):
        return None
    values = kind({"topk": [k], "metric_decimal_place": _EXACT}).metric_info
    facts = (lists.hits[:, :k], np.diff(lists.targets.indptr))
    return np.asarray(values(*facts[: len(inspect.signature(values).parameters)])[:, k - 1], float)


def list_held_out(model: Any, held_out: HeldOut) -> Lists:
    config = held_out.config
    return rank([scorer_of(model.eval(), config, held_out.dataset.rows)], held_out, max(config["topk"]))[0]


def report(lists: Lists, held_out: HeldOut) -> dict[str, float]:
    """Every metric that the settings ask for."""
    config = held_out.config
    values = measure(lists, held_out, config["metrics"], config["topk"])
    return {key: round(value, config["metric_decimal_place"]) for key, value in values.items()}
