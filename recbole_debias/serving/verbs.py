"""The verbs that open a run, ask it one thing and write the answer. `api/serving.py` explains their arguments."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recbole_debias.cluster.blocks import on_cluster
from recbole_debias.outputs import Recogniser, check_replaceable, expanded
from recbole_debias.serving.item_filter import Where
from recbole_debias.serving.request import History, Ids
from recbole_debias.serving.run import Folder, Run
from recbole_debias.serving.writing import (
    check_table_name,
    is_lists_file,
    is_metrics_file,
    is_similar_items_file,
    write_table,
)
from recbole_debias.settings.schema import LIMITS
from recbole_debias.storage import write_json
from recbole_debias.terminal import logging_to_screen


def evaluate(
    folder: Folder, part: str, output: Folder | None, overwrite: bool, settings: dict[str, Any]
) -> dict[str, float]:
    if output:
        check_replaceable({expanded(output): is_metrics_file}, overwrite)
    metrics = Run(folder, **settings).evaluate(part)
    if output:
        write_json(expanded(output), metrics)
    return metrics


def recommend(
    folder: Folder,
    output: Folder | None,
    *,
    users: Ids | None,
    top: int,
    exclude: Iterable[str] | str | None,
    history: History | None,
    use: str | None,
    where: Where | None,
    ray_address: str | None,
    overwrite: bool,
    settings: dict[str, Any],
) -> None:
    with logging_to_screen(), on_cluster(ray_address):  # A wrong address fails before a large run is read.
        run = Run(folder, **settings)
        path = _free_path(output, is_lists_file, overwrite, [*_inputs_of(run), history])
        write_table(path, run.stream(users, top, exclude, history, use, where=where, ray_address=ray_address))


def similar(
    folder: Folder,
    output: Folder | None,
    *,
    items: Ids | None,
    top: int,
    use: str | None,
    where: Where | None,
    overwrite: bool,
    settings: dict[str, Any],
) -> None:
    with logging_to_screen():
        run = Run(folder, **settings)
        path = _free_path(output, is_similar_items_file, overwrite, _inputs_of(run))
        write_table(path, run.stream_similar(items, top, use, where=where))


def _inputs_of(run: Run) -> list[Any]:
    return [run.config.dataset, *(getattr(run.config.typed, name) for name in ("item_file", *LIMITS))]


def _free_path(output: Folder | None, is_earlier: Recogniser, overwrite: bool, inputs: list[Any]) -> Path | None:
    """Where a table may be written; `None` for standard output."""
    if not output:
        return None
    path = expanded(output)
    check_table_name(path)
    check_replaceable({path: is_earlier}, overwrite, inputs)
    return path
