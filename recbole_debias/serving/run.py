"""A finished run, opened from its folder alone."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_debias.config.stored import StoredConfig
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.prepare import titles_of
from recbole_debias.data.rows import PARTS, Rows
from recbole_debias.errors import InputError, nearest
from recbole_debias.evaluator.lists import Lists
from recbole_debias.evaluator.metrics import list_held_out, report
from recbole_debias.outputs import check_replaceable, expanded
from recbole_debias.serving.recommending import Recommender
from recbole_debias.serving.request import History, Ids, make_request, parse_exclude, rows_of
from recbole_debias.serving.stored_models import StoredModels
from recbole_debias.serving.vectors import Vectors, say_cost_of_leaving_out_the_prior, vectors_of
from recbole_debias.serving.writing import (
    check_table_name,
    is_lists_file,
    is_metrics_file,
    is_vectors_file,
    write_table,
)
from recbole_debias.settings import layers
from recbole_debias.settings.schema import EvaluationSettings
from recbole_debias.storage import atomic, write_json
from recbole_debias.terminal import logging_to_screen
from recbole_debias.trainer.run_folder import LOCAL, RunFolder

logger = logging.getLogger(__name__)

Folder = str | os.PathLike[str]
EXPORT_VERSION = 1
_HOW_TO_READ = {"columns": None, "encoding": "utf-8", "field_separator": None, "time_format": None, "quoted": True}
_WHAT_ROWS_MEAN = {"event_kinds", "ignore_columns", "unrated_values", "anonymous_users"}  # Those of a history.
_CHANGEABLE = {*LOCAL, *EvaluationSettings.model_fields, *_HOW_TO_READ, *_WHAT_ROWS_MEAN, "item_file"} - {"references"}


class Run:
    def __init__(self, folder: Folder, **settings: Any) -> None:
        """`settings` may change how the run is scored, ranked or computed, but not what it learned."""
        self.folder = RunFolder(folder)
        stored, self.changes = self.folder.settings(), layers.normalise(settings)
        if self.changes.get("dial") is False:
            stored["accuracy_budget"] = 0.0
        self.config = StoredConfig(config_dict=layers.merge(stored, _HOW_TO_READ, self.changes))
        rescoring = self.changes.keys() & {"rank_by", *getattr(self.config.model_class, "ranking_settings", ())}
        args = {key for key, value in self.config.settings["eval_args"].items() if value != stored["eval_args"][key]}
        if fixed := (self.changes.keys() - _CHANGEABLE - rescoring) | (args - {"mode", "protocol", "new_users"}):
            raise InputError(f"'{min(fixed)}' is fixed once a run is trained. Train a new run to change it.")
        self.rows = self.folder.rows()
        if "item_file" in self.changes:
            self.rows = replace(self.rows, titles=titles_of(self.rows, self.config))
        self.has_refit = self.folder.record()["refit"]
        self._models = StoredModels(self.folder, self.config, self.rows, rescoring)

    @property
    def result(self) -> dict[str, Any]:
        """What `result.json` holds. Its scores are the measured model's."""
        return self.folder.result()

    def model(self, use: str | None = None) -> tuple[Any, Rows]:
        """The `refit` model where there is one, else the `measured` one, with the rows that it was trained on."""
        if use not in (None, "measured", "refit"):
            raise InputError(f"Bad value {use!r} for 'use'. {nearest(use, ['measured', 'refit'])}")
        if use == "refit" and not self.has_refit:
            raise InputError(f"{self.folder.path} has no refit model; train with --refit to get one.")
        return self._models.get("refit" if self.has_refit and use != "measured" else "measured")

    def held_out(self, part: str = "test") -> HeldOut:
        if part not in ("valid", "test"):
            raise InputError(f"Bad value {part!r} for 'part'. {nearest(part, ['valid', 'test'])}")
        return self._models.held_out(PARTS[part])

    def lists(self, part: str = "test") -> Lists:
        """The measured model's lists for a held-out part, in the run's own numbering."""
        return self._lists(self.held_out(part))

    def evaluate(self, part: str = "test") -> dict[str, float]:
        """The measured model's metrics. The refit one has seen every row, so it cannot be scored."""
        held_out = self.held_out(part)
        return report(self._lists(held_out), held_out)

    def _lists(self, held_out: HeldOut) -> Lists:
        model, _ = self._models.get(self._models.scored_on(PARTS[held_out.phase]))
        return list_held_out(model, held_out)

    def stream(
        self,
        users: Ids | None = None,
        top: int = 20,
        exclude: Iterable[str] | str | None = None,
        history: History | None = None,
        use: str | None = None,
    ) -> Iterator[pa.Table]:
        """`recommend`, as Arrow tables of a bounded size."""
        if not isinstance(top, int | np.integer) or top < 1:
            raise InputError(f"Bad value {top!r} for 'top': it must be a whole number from 1.")
        excluded = parse_exclude(exclude)
        as_tested = excluded == {"train", "valid"}
        if as_tested and use is None and self.has_refit:
            logger.warning(
                "Using the measured model: these lists keep the test items, and the refit one has seen them."
            )
            use = "measured"
        model, rows = self.model(use)
        request = make_request(users, history, self.config, self.rows)
        past = rows_of(self.rows, excluded) & self.rows.liked if as_tested else self.rows.liked_in_the_end
        return Recommender(model, self.config, rows, request, past).tables(top, rows_of(self.rows, excluded))

    def recommend(
        self,
        users: Ids | None = None,
        top: int = 20,
        exclude: Iterable[str] | str | None = None,
        history: History | None = None,
        use: str | None = None,
    ) -> pd.DataFrame:
        """A row for each user and rank: `user_id`, `rank`, `item_id`, `score`, `source` and more.

        `users` defaults to those of `history`, or else to all. `history` maps users to items, oldest first, or is a
        table like the training data. `exclude` names what a list leaves out, by default everything known of the user.
        """
        return pa.concat_tables(self.stream(users, top, exclude, history, use)).to_pandas()

    def vectors(self, use: str | None = None) -> Vectors:
        """For every item, and every user who has a training row.

        Where the item prior is in use, they give the best ranking without it, and a warning says what that costs.
        """
        model, rows = self.model(use)
        vectors = vectors_of(model, self.config, rows)
        if model.without_prior() is not None:
            say_cost_of_leaving_out_the_prior(self.model("measured")[0], self.held_out())
        return vectors

    def export(self, output: Folder, use: str | None = None, *, overwrite: bool = False) -> Vectors:
        """Write `users.parquet` and `items.parquet`, each with an id and a `vector`, into the folder `output`.

        Files of those names that are not an earlier export are replaced only with `overwrite`.
        """
        paths = [expanded(output) / f"{side}.parquet" for side in ("users", "items")]
        check_replaceable(dict.fromkeys(paths, is_vectors_file), overwrite)
        vectors = self.vectors(use)
        titles = {}
        if self.rows.titles:
            title_of = dict(zip(self.rows.item_ids, self.rows.titles, strict=True))
            titles["title"] = [title_of[item] for item in vectors.item_ids]
        sides = [
            ({"user_id": vectors.user_ids}, vectors.users),
            ({"item_id": vectors.item_ids} | titles, vectors.items),
        ]
        with ExitStack() as all_or_none:
            for path, (columns, matrix) in zip(paths, sides, strict=True):
                vector = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
                table = pa.table(columns | {"vector": vector}, metadata={"format_version": str(EXPORT_VERSION)})
                pyarrow.parquet.write_table(table, all_or_none.enter_context(atomic(path)), use_dictionary=False)
        return vectors


def load(folder: Folder, **settings: Any) -> Run:
    return Run(folder, **settings)


def evaluate(
    folder: Folder, part: str = "test", *, output: Folder | None = None, overwrite: bool = False, **settings: Any
) -> dict[str, float]:
    """The measured model's metrics. They are also written as JSON to `output`, if it is given."""
    if output:
        check_replaceable({expanded(output): is_metrics_file}, overwrite)
    metrics = Run(folder, **settings).evaluate(part)
    if output:
        write_json(expanded(output), metrics)
    return metrics


def export(
    folder: Folder, output: Folder, use: str | None = None, *, overwrite: bool = False, **settings: Any
) -> Vectors:
    return Run(folder, **settings).export(output, use, overwrite=overwrite)


def recommend(
    folder: Folder,
    output: Folder | None = None,
    users: Ids | None = None,
    top: int = 20,
    exclude: Iterable[str] | str | None = None,
    history: History | None = None,
    use: str | None = None,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Stream lists to a CSV, TSV or Parquet file, or to standard output. `Run.recommend` returns them instead.

    A file that does not hold earlier lists is replaced only with `overwrite`.
    """
    with logging_to_screen():
        path = expanded(output) if output else None
        run = Run(folder, **settings)
        if path:
            check_table_name(path)
            check_replaceable({path: is_lists_file}, overwrite, [run.config.dataset, run.config["item_file"], history])
        write_table(path, run.stream(users, top, exclude, history, use))
