"""`audit`: from files of lists to `audit.json` and its page."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from recbole_debias.auditing import arguments, breakdowns
from recbole_debias.auditing.arguments import Source
from recbole_debias.auditing.findings import Findings, gather
from recbole_debias.auditing.future import read_future
from recbole_debias.auditing.given_lists import is_ours, read_lists
from recbole_debias.auditing.measuring import audited_metrics
from recbole_debias.auditing.page import is_audit_page, write_audit_page
from recbole_debias.auditing.past import read_past
from recbole_debias.auditing.verdict import verdict
from recbole_debias.config.config import Data, Files
from recbole_debias.errors import InputError
from recbole_debias.outputs import check_replaceable, expanded, head, json_with
from recbole_debias.serving.writing import write_table
from recbole_debias.storage import write_json
from recbole_debias.terminal import logging_to_screen

type Several = Source | Sequence[Source] | Mapping[str, Source]

FORMAT_VERSION = 1
_PAGE, _FIGURES, _NEVER_SHOWN = "report.html", "audit.json", "never-shown.csv"
_OWN_SETTINGS = ("metrics", "topk", "head_share", "references", "metric_decimal_place")
_OUTPUTS = {
    _PAGE: is_audit_page,
    _FIGURES: json_with("format_version", "lists", "metrics"),
    _NEVER_SHOWN: lambda path: head(path).startswith("never_shown_by,item_id,likes"),
}


def audit(
    lists: Several,
    dataset: Data,
    future: Source | None,
    output: str | os.PathLike[str] | None,
    *,
    top: int | None,
    list_columns: object,
    show_ids: bool,
    config_file_list: Files,
    overwrite: bool,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    """What `recbole_debias.audit` does."""
    sources = _by_name(lists)
    top = None if top is None else arguments.checked_top(top)
    columns = arguments.checked_list_columns(list_columns)
    later = None if future is None else arguments.as_table(future, "future")
    folder = None if output is None else expanded(output)
    with logging_to_screen() as set_level:
        config = arguments.config_for("audit", dataset, config_file_list, settings, _OWN_SETTINGS)
        set_level(config.typed.state)
        metrics = audited_metrics(config.typed.metrics)
        if folder:
            outputs = {folder / name: recogniser for name, recogniser in _OUTPUTS.items()}
            check_replaceable(outputs, overwrite, [*sources.values(), dataset, later, config.typed.item_file])

        past = read_past(config)
        # Beside another system's lists, `list_columns` is not about our own.
        given = {
            name: read_lists(source, past, config.typed, None if len(sources) > 1 and is_ours(source) else columns)
            for name, source in sources.items()
        }
        findings = gather(
            config, past, None if later is None else read_future(later, past, config.typed), given, metrics, top
        )
        result = {"format_version": FORMAT_VERSION, **findings.as_plain(), "conclusion": verdict(findings)}
        if folder:
            write_table(folder / _NEVER_SHOWN, [_never_shown(findings)])
            write_json(folder / _FIGURES, result)
            write_audit_page(folder / _PAGE, findings, show_ids)
    return result | {"output": folder and str(folder)}


def _by_name(lists: Several) -> dict[str, Path | pd.DataFrame]:
    """A file goes by its name, or by its whole path where two have the same."""
    if isinstance(lists, Mapping):
        named = {str(name): arguments.as_table(source, "lists") for name, source in lists.items()}
    else:
        sources = [arguments.as_table(one, "lists") for one in (lists if isinstance(lists, list | tuple) else [lists])]
        file_names = [one.name for one in sources if isinstance(one, Path)]
        named = {}
        for number, source in enumerate(sources, start=1):
            if isinstance(source, Path):
                name = source.name if file_names.count(source.name) == 1 else str(source)
            else:
                name = f"DataFrame {number}" if len(sources) > 1 else "DataFrame"
            if named.setdefault(name, source) is not source:
                raise InputError(f"The lists {name} are given twice.")
    if not named:
        raise InputError("audit needs at least one file of lists.")
    return named


def _never_shown(findings: Findings) -> pa.Table:
    rows, tables = findings.past.rows, []
    for name, audited in findings.audited.items():
        items = breakdowns.never_shown(findings.past, audited.lists.served.items[:, : findings.top])
        columns = {
            "never_shown_by": pa.repeat(name, len(items)),
            "item_id": pa.array(rows.item_ids).take(items),
            "likes": rows.popularity[items],
        }
        if rows.titles:
            columns["title"] = pa.array(rows.titles).take(items)
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)
