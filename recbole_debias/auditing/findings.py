"""All that an audit measures, for each file of lists and for the references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recbole_debias.auditing import breakdowns
from recbole_debias.auditing.future import Future
from recbole_debias.auditing.given_lists import Checks, GivenLists
from recbole_debias.auditing.measuring import Measurable
from recbole_debias.auditing.past import Past
from recbole_debias.auditing.references import Reference, measure_references
from recbole_debias.config import Config
from recbole_debias.errors import InputError
from recbole_debias.evaluator import bias
from recbole_debias.evaluator.lists import head_items

_USUAL_TOP = 20


@dataclass(frozen=True)
class Audited:
    """One file of lists, and what was found of it."""

    lists: Measurable
    checks: Checks
    metrics: dict[str, float]
    taste_groups: list[dict[str, Any]]
    never_shown: dict[str, Any]
    most_shown: list[dict[str, Any]]
    scored_users_with_no_list: int


@dataclass(frozen=True)
class Findings:
    """The first of `audited` is the subject, and the others stand beside it."""

    config: Config
    past: Past
    future: Future | None
    top: int  # The list length of the page and of the breakdowns.
    audited: dict[str, Audited]
    references: dict[str, Reference]

    def spread_of_likes(self) -> dict[str, float]:
        """The past's likes, measured as if they were the slots of lists."""
        rows = self.past.rows
        likes, is_tail = rows.popularity[1:], ~head_items(rows.popularity, self.config.typed.head_share)
        return {
            "topshare": bias.top_share(likes),
            "gini": bias.gini(likes),
            "arp": float(self.past.mean_over_likes(rows.popularity)[1:].mean()),
            "aplt": float(self.past.mean_over_likes(is_tail)[1:].mean()),
        }

    @property
    def dataset_name(self) -> str:
        """With no folder, as pages get passed around."""
        return Path(self.config.dataset).name

    def as_plain(self) -> dict[str, Any]:
        """Its part of `audit.json`."""
        past, future = self.past, self.future
        lists = {
            name: {
                "metrics": one.metrics,
                "checks": one.checks.counts | {"scored_users_with_no_list": one.scored_users_with_no_list},
                "notes": one.checks.notes,
                "taste_groups": one.taste_groups,
                "never_shown": one.never_shown,
                "most_shown": one.most_shown,
            }
            for name, one in self.audited.items()
        }
        sizes = {"users": len(past.user_ids), "items": len(past.item_ids), "likes": past.rows.train.nnz}
        plain = {
            "top": self.top,
            "metrics": next(iter(self.audited.values())).metrics,
            "references": {name: one.metrics for name, one in self.references.items()},
            "dataset": {"name": self.dataset_name, **sizes, **self.spread_of_likes()},
            "future": future and future.counts | {"notes": future.notes},
            "lists": lists,
        }
        return _rounded(plain, self.config.typed.metric_decimal_place)


def _rounded(value: Any, decimals: int) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(one, decimals) for key, one in value.items()}
    if isinstance(value, list):
        return [_rounded(one, decimals) for one in value]
    return round(value, decimals) if isinstance(value, float) else value


def gather(
    config: Config,
    past: Past,
    future: Future | None,
    given: Mapping[str, tuple[GivenLists, Checks]],
    metrics: Sequence[str],
    top: int | None,
) -> Findings:
    """Without a `top`, the files are compared at 20 items, or at the greatest length that all of them reach."""
    longest = [int(lists.lengths[lists.with_history].max()) for lists, _ in given.values()]
    top = top or min(_USUAL_TOP, *longest)
    if top > max(longest):  # The references would be measured with more slots than the lists have.
        raise InputError(f"Bad value {top} for 'top': the longest list has {max(longest):,} items.")
    lengths = config.typed.topk
    if lengths == config.defaults["topk"]:
        lengths = [k for k in lengths if k <= max(_USUAL_TOP, min(longest))]
    lengths = sorted({*lengths, top})

    audited = {}
    for name, (given_lists, checks) in given.items():
        lists = Measurable(given_lists, past, future, max(lengths), config.typed.head_share)
        unserved = 0 if future is None else len(np.setdiff1d(future.users, lists.served.users))
        if future and unserved == len(future.users):
            raise InputError(f"No user of {name} has a new like in the future, so its accuracy cannot be measured.")
        audited[name] = Audited(
            lists=lists,
            checks=checks,
            metrics=lists.metrics(metrics, lengths),
            taste_groups=breakdowns.taste_groups(lists, top),
            never_shown=breakdowns.describe_never_shown(past, lists.served.items[:, :top]),
            most_shown=breakdowns.describe_most_shown(lists, top),
            scored_users_with_no_list=unserved,
        )
    references = {}
    if future and config.typed.references:
        audience = np.concatenate([one.lists.served.users for one in audited.values()])
        references = measure_references(config, past, future, audience, metrics, lengths, top)
    return Findings(config, past, future, top, audited, references)
