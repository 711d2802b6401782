"""The tables and the sample users of an audit's page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_debias.auditing import verdict
from recbole_debias.auditing.findings import Audited, Findings
from recbole_debias.auditing.measuring import is_accuracy
from recbole_debias.reporting.labels import user_labels
from recbole_debias.reporting.opening import percent
from recbole_debias.reporting.rendering import is_page_of, write_page
from recbole_debias.reporting.samples import Item

is_audit_page = is_page_of("audit")

_SAMPLE_USERS, _SAMPLE_ITEMS = 3, 10


def write_audit_page(path: Path, findings: Findings, show_ids: bool) -> None:
    """One file that works offline. It names no user unless `show_ids` is set."""
    audited = findings.audited
    keys = [key for key in next(iter(audited.values())).metrics if key.endswith(f"@{findings.top}")]
    of_accuracy = [key for key in keys if is_accuracy(key.partition("@")[0])]
    of_spread = sorted((key for key in keys if key not in of_accuracy), key=lambda key: "topshare" not in key)
    own = {name: one.metrics for name, one in audited.items()}
    likes = {f"{name}@{findings.top}": value for name, value in findings.spread_of_likes().items()}
    references = {f"Reference: {name}": one.metrics for name, one in findings.references.items()}
    write_page(
        path,
        Path(__file__).with_name("audit.html"),
        "audit",
        findings=findings,
        opening=verdict.opening_of(findings),
        cautions=verdict.cautions(findings),
        spread=_metric_table([*own.items(), ("What users like", likes)], of_spread),
        accuracy=_metric_table([*own.items(), *references.items()], [*of_accuracy, f"topshare@{findings.top}"]),
        metric_keys=keys,
        served_worst={name: verdict.who_is_served_worst(name, one) for name, one in audited.items()},
        tastes={name: _taste_table(one, findings.top) for name, one in audited.items()},
        most_shown={name: _most_shown_table(one) for name, one in audited.items()},
        never_shown={name: _never_shown_table(one) for name, one in audited.items()},
        samples=_sample_users(findings, show_ids),
    )


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.1f}" if value > 1 else f"{value:.4f}"


def _metric_table(lines: list[tuple[str, Mapping[str, float]]], keys: list[str]) -> pd.DataFrame:
    cells = [[name, *(_number(metrics.get(key)) for key in keys)] for name, metrics in lines]
    return pd.DataFrame(cells, columns=["Lists", *keys])


def _taste_table(audited: Audited, top: int) -> pd.DataFrame:
    lines = []
    for group in audited.taste_groups:
        line = {
            "Taste": group["taste"].capitalize(),
            "Users": f"{group['users']:,}",
            "Popularity of their likes": f"{group['popularity_of_likes']:,.1f}",
            "Popularity of their lists": f"{group['popularity_of_lists']:,.1f}",
            "Lists over likes": f"{group['lift']:.2f}×",
        }
        if "recall" in group:
            line[f"recall@{top}"] = _number(group["recall"])
        lines.append(line)
    return pd.DataFrame(lines)


def _most_shown_table(audited: Audited) -> pd.DataFrame:
    cells = [
        [item["title"] or item["item_id"], percent(item["share_of_lists"]), percent(item["share_of_users_who_like_it"])]
        for item in audited.most_shown
    ]
    return pd.DataFrame(cells, columns=["Item", "Lists that hold it", "Users who like it"])


def _never_shown_table(audited: Audited) -> pd.DataFrame:
    cells = [[item["title"] or item["item_id"], f"{item['likes']:,}"] for item in audited.never_shown["most_liked"]]
    return pd.DataFrame(cells, columns=["Item", "Likes"])


def _sample_users(findings: Findings, show_ids: bool) -> list[dict[str, Any]]:
    """A few users of the first file, each with their likes and their list from every file."""
    past, future = findings.past, findings.future
    users = next(iter(findings.audited.values())).lists.served.users
    if future:
        users = np.intersect1d(users, future.users)
    users = np.random.default_rng(findings.config.typed.seed).permutation(users)[:_SAMPLE_USERS]
    labels = user_labels([past.rows.user_ids[user] for user in users], show_ids)

    def described(item: int, item_ids: Any, is_hit: bool = False) -> Item:
        if item >= past.rows.shape[1]:
            return Item(item_ids[item], 0, is_hit)
        return Item(past.title(item) or item_ids[item], int(past.rows.popularity[item]), is_hit)

    samples = []
    for label, user in zip(labels, users, strict=True):
        liked = np.random.default_rng(0).permutation(past.rows.train[[user]].indices)[:_SAMPLE_ITEMS]
        columns = [("Some of their likes", [described(item, past.rows.item_ids) for item in liked])]
        for name, audited in findings.audited.items():
            lists = audited.lists.scored if future else audited.lists.served
            is_theirs = lists.users == user
            wanted = lists.targets[is_theirs].indices
            items = lists.items[is_theirs, : min(_SAMPLE_ITEMS, findings.top)].ravel()
            item_ids = audited.lists.given.item_ids
            columns.append((name, [described(item, item_ids, item in wanted) for item in items if item]))
        samples.append({"label": label, "columns": columns})
    return samples
