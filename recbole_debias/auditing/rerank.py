"""`rerank`: from another system's candidates, through the dial, to lists."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_debias.auditing import arguments, dialling, filters
from recbole_debias.auditing.arguments import Source
from recbole_debias.auditing.dialling import Candidates, Choice, Evidence
from recbole_debias.auditing.future import Future, read_future
from recbole_debias.auditing.given_lists import GivenLists, read_lists
from recbole_debias.auditing.outcome import Halves, outcome
from recbole_debias.auditing.past import Past, read_past
from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files
from recbole_debias.data.approval import approvals, opinions_by_part
from recbole_debias.errors import InputError, nearest, require_memory
from recbole_debias.evaluator import bias
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.outputs import check_replaceable, expanded
from recbole_debias.serving.writing import check_table_name, is_lists_file, write_table
from recbole_debias.terminal import logging_to_screen

_OWN_SETTINGS = ("accuracy_budget", "valid_metric", "candidates", "blocked", "use_dislikes")
_EXCLUDE = ("none", "all")


def rerank(
    lists: Source,
    dataset: Data,
    future: Source | None,
    output: str | os.PathLike[str] | None,
    *,
    top: int,
    top_share: float | None,
    exclude: str,
    list_columns: object,
    config_file_list: Files,
    overwrite: bool,
    settings: Mapping[str, Any],
) -> pd.DataFrame:
    """What `recbole_debias.rerank` does."""
    source, columns = arguments.as_table(lists, "lists"), arguments.checked_list_columns(list_columns)
    later = None if future is None else arguments.as_table(future, "future")
    top = arguments.checked_top(top)
    top_share = None if top_share is None else arguments.checked_top_share(top_share)
    if exclude not in _EXCLUDE:
        raise InputError(f"Bad value '{exclude}' for 'exclude'. {nearest(exclude, _EXCLUDE)}")
    if "accuracy_budget" in settings and (later is None or top_share is not None):
        raise InputError("Give either --top_share, or --accuracy_budget with --future, on which accuracy is measured.")
    path = None if output is None else expanded(output)
    with logging_to_screen() as set_level:
        config = arguments.config_for("rerank", dataset, config_file_list, settings, _OWN_SETTINGS)
        typed = config.typed
        set_level(typed.state)
        if path:
            check_table_name(path)
            inputs = [source, dataset, later, typed.item_file, typed.candidates, typed.blocked]
            check_replaceable({path: is_lists_file}, overwrite, inputs)

        past = read_past(config)
        given, checks = read_lists(source, past, typed, columns)
        candidates = _candidates(filters.allowed(given, past, typed, exclude_known=exclude == "all"), past, config, top)
        halves = None if later is None else _halves(candidates, read_future(later, past, typed), config)
        budget = None
        if top_share is not None:
            choice = dialling.for_top_share(candidates, halves.evidence if halves else None, top_share)
        elif halves:
            budget = typed.accuracy_budget
            choice = dialling.within_budget(candidates, halves.evidence, budget)
        else:
            raise _asking_for_an_aim(candidates, past)

        table = _table(candidates, choice)
        if path:
            write_table(path, [table])
    frame = table.to_pandas()
    frame.attrs = outcome(candidates, choice, halves, budget, top) | {"checks": checks.counts}
    return frame


def _candidates(lists: GivenLists, past: Past, config: Config, top: int) -> Candidates:
    rows = past.with_items(lists.unknown_item_ids)
    if config.typed.use_dislikes and not rows.liked.all():
        all_known = opinions_by_part(rows, np.zeros_like(rows.part))
        rows = replace(rows, approvals=approvals(rows, all_known))
    k = min(top, int(lists.lengths.max()))
    require_memory(16 * k * len(lists.users), f"Reranking into {len(lists.users):,} lists of {k:,}", "Lower --top.")
    return Candidates(lists, rows, len(past.item_ids), k)


def _halves(candidates: Candidates, future: Future, config: Config) -> Halves:
    lists = candidates.lists
    scored = lists.with_history[np.isin(lists.users[lists.with_history], future.users)]
    if len(scored) < 2:
        raise InputError(
            f"Only {len(scored)} user(s) of the lists have a new like in the future. It takes some to choose on, and "
            "others to test on. Give a longer future, or leave it out and name a --top_share."
        )
    choosers, held_out = np.array_split(np.random.default_rng(config.typed.seed).permutation(scored), 2)
    accuracy = Accuracy(Accuracy.standing_for(config.typed.valid_metric).name, candidates.k)
    return Halves(Evidence(choosers, future.targets(lists.unknown_item_ids), accuracy, future.is_later), held_out)


def _asking_for_an_aim(candidates: Candidates, past: Past) -> InputError:
    now = candidates.top_share()
    return InputError(
        "rerank needs an aim. Give --future, a file of later interactions, to spend an accuracy budget; or give "
        "--top_share, the share of all slots that the most listed 1% of the items may take. That share is "
        f"{now:.3f} in these lists, and {bias.top_share(past.rows.popularity[1:]):.3f} in what users like."
    )


def _table(candidates: Candidates, choice: Choice) -> pa.Table:
    """With the columns of `recommend`, for every user of the file, and with ids as the file writes them."""
    lists, offsets = candidates.lists, choice.offsets
    entries = candidates.pool(choice.scores, np.arange(len(lists.users))).best_entries(offsets)
    lengths, items = np.minimum(lists.lengths, candidates.k), lists.items[entries]
    columns = {
        "user_id": pa.array(lists.user_ids).take(np.repeat(np.arange(len(lengths)), lengths)),
        "rank": np.arange(1, len(entries) + 1) - np.repeat(np.cumsum(lengths) - lengths, lengths),
        "item_id": pa.array(lists.item_ids).take(items),
        "score": choice.scores[entries] + offsets[items],
    }
    if candidates.rows.titles:
        columns["title"] = pa.array(candidates.rows.titles).take(items)
    return pa.table(columns | {"source": pa.repeat("rerank", len(entries)), "dial": offsets[items]})
