"""Registered metrics in RecBole's tables. Its `Trainer` looks every metric of a config up there when it is built."""

from collections.abc import Iterable
from typing import Any

from recbole.evaluator import AbstractMetric, metric_information, metric_types, metrics_dict, smaller_metrics
from recbole.utils import EvaluatorType

from recbole_debias import registry
from recbole_debias.errors import InputError, nearest


class _StandIn(AbstractMetric):
    """It only holds a metric's place: RecBole's collector does not gather what our metrics read."""

    metric_type = EvaluatorType.RANKING
    metric_need = ["rec.items"]

    def calculate_metric(self, dataobject: Any) -> dict[str, float]:
        name = type(self).__name__
        raise ValueError(f"{name} needs recbole_debias's trainer; RecBole's own does not collect what it reads.")


def enter_metrics(names: Iterable[str]) -> None:
    """Enter these registered metrics, or bring their entries up to date."""
    for name in names:
        key, is_smaller = name.lower(), getattr(registry.metrics.get(name), "smaller", False)
        if not issubclass(metrics_dict.get(key, _StandIn), _StandIn):
            raise InputError(f"RecBole has a metric named {name} already. Give yours another name.")
        metrics_dict[key] = type(name, (_StandIn,), {"smaller": is_smaller})
        metric_information[key], metric_types[key] = _StandIn.metric_need, _StandIn.metric_type
        if key in smaller_metrics:
            smaller_metrics.remove(key)
        if is_smaller:
            smaller_metrics.append(key)


def stock_metrics() -> list[str]:
    """RecBole's own metrics of top-K lists, in lower case."""
    return [
        key
        for key, needs in metric_information.items()
        if needs[0] in ("rec.topk", "rec.items") and not issubclass(metrics_dict[key], _StandIn)
    ]


def registered_name(metric: str) -> str | None:
    """The registry's spelling of a metric's name, if it is there. As in RecBole, letter case does not count."""
    found = [name for name in registry.metrics.names() if name.lower() == metric.lower()]
    if len(found) > 1:
        raise InputError(f"The metrics {' and '.join(found)} differ only in letter case. Give yours another name.")
    return found[0] if found else None


def require_metric(metric: str) -> None:
    """Refuse a name that is neither RecBole's nor registered."""
    if metric.lower() not in stock_metrics() and not registered_name(metric):
        known = [*stock_metrics(), *map(str.lower, registry.metrics.names())]
        raise InputError(
            f"'{metric}' is not a top-K metric. Name one of your own as FILE.py:{metric}. {nearest(metric, known)}"
        )
