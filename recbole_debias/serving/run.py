"""A finished run, opened from its folder alone."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_debias.config.config import ModelName
from recbole_debias.config.stored import StoredConfig
from recbole_debias.data.catalogue import described
from recbole_debias.data.held_out import HeldOut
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
from recbole_debias.settings.admission import admitted
from recbole_debias.settings.files import aliases
from recbole_debias.settings.schema import EvaluationSettings
from recbole_debias.storage import atomic, write_json
from recbole_debias.terminal import headline, logging_to_screen
from recbole_debias.trainer.run_folder import LOCAL, RunFolder

logger = logging.getLogger(__name__)

Folder = str | os.PathLike[str]
EXPORT_VERSION = 1
_HOW_TO_READ = {"columns": None, "encoding": "utf-8", "field_separator": None, "time_format": None, "quoted": True}
_WHAT_ROWS_MEAN = {"event_kinds", "ignore_columns", "unrated_values", "anonymous_users"}  # Those of a history.
_CHANGEABLE = {*LOCAL, *EvaluationSettings.model_fields, *_HOW_TO_READ, *_WHAT_ROWS_MEAN, "item_file"} - {"references"}


def _without_repeats(given: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """The changes that are left, once the parts that were only repeated to supply their code are taken out."""
    changes = dict(given)
    if changes["model"] is None:
        del changes["model"]
    elif isinstance(changes["model"], str) and changes["model"] in aliases():
        changes["model"] = aliases()[changes["model"]]["model"]
    sampler = (stored["train_neg_sample_args"] or {}).get("distribution")
    repeats = {"model": stored["model"], "backbone": stored.get("backbone")}
    repeats["train_neg_sample_args"] = {"distribution": sampler}
    for key, value in repeats.items():
        if key in changes and changes[key] == value:
            del changes[key]
    args, split = changes.get("eval_args"), stored["eval_args"]["split"]
    if isinstance(args, dict) and isinstance(split, dict) and [args.get("split")] == list(split):
        changes["eval_args"] = args | {"split": split}  # Its name alone will do.
    return changes


class Run:
    """A finished run, to recommend from, to score again or to export. It needs nothing but its folder.

    Args:
        folder: The run folder.
        model: The class of an outside model, or `FILE.py:Class` or `module:Class`. Opening a run never runs code that
            the folder names, so such a model is repeated here unless it is installed or registered.
        **settings: Changes to how the run is scored, ranked or computed, such as `topk` or `accuracy_budget`. What it
            learned is fixed. An outside backbone is repeated as `backbone`, and an outside metric in `metrics`.

    Attributes:
        config: The run's settings, with the changes.
        rows: Its interactions and their split.
        has_refit: Whether it has a model that was trained again on all rows.
    """

    def __init__(self, folder: Folder, *, model: ModelName = None, **settings: Any) -> None:
        self.folder = RunFolder(folder)
        stored = self.folder.settings()
        self.changes = _without_repeats(admitted(settings | {"model": model}), stored)
        if "model" in self.changes:
            raise InputError(f"{self.folder.path} holds a run of {stored['model']}, not of {self.changes['model']}.")
        if self.changes.get("dial") is False:
            stored["accuracy_budget"] = 0.0
        self.config = StoredConfig(config_dict=layers.merge(_HOW_TO_READ, self.changes), stored=stored)
        rescoring = self.changes.keys() & {"rank_by", *getattr(self.config.model_class, "ranking_settings", ())}
        args = {key for key, value in self.config.settings["eval_args"].items() if value != stored["eval_args"][key]}
        if fixed := (self.changes.keys() - _CHANGEABLE - rescoring) | (args - {"mode", "protocol", "new_users"}):
            raise InputError(f"'{min(fixed)}' is fixed once a run is trained. Train a new run to change it.")
        self.rows = self.folder.rows()
        if "item_file" in self.changes:
            self.rows = described(self.rows, self.config.typed)
        self.has_refit = self.folder.record()["refit"]
        self._models = StoredModels(self.folder, self.config, self.rows, rescoring)

    def __repr__(self) -> str:
        about = headline(self.result) if self.folder.result_file.exists() else f"{self.config.model}, unfinished"
        return f"<Run of {about}; folder={str(self.folder.path)!r}>"

    @property
    def result(self) -> dict[str, Any]:
        """What `result.json` holds. Its scores are the measured model's."""
        return self.folder.result()

    def model(self, use: str | None = None) -> tuple[Any, Rows]:
        """A trained model of the run, loaded on first use.

        Args:
            use: `measured`, the model that the scores are of, or `refit`, the one that was trained again on all rows.
                By default, the refit one where there is one.

        Returns:
            The torch module, and the rows that it was trained on.
        """
        if use not in (None, "measured", "refit"):
            raise InputError(f"Bad value {use!r} for 'use'. {nearest(use, ['measured', 'refit'])}")
        if use == "refit" and not self.has_refit:
            raise InputError(f"{self.folder.path} has no refit model; train with --refit to get one.")
        return self._models.get("refit" if self.has_refit and use != "measured" else "measured")

    def held_out(self, part: str = "test") -> HeldOut:
        """The users and the target items of a held-out part, `test` or `valid`, in the run's own numbering."""
        if part not in ("valid", "test"):
            raise InputError(f"Bad value {part!r} for 'part'. {nearest(part, ['valid', 'test'])}")
        return self._models.held_out(PARTS[part])

    def lists(self, part: str = "test") -> Lists:
        """The measured model's lists for a held-out part, `test` or `valid`, in the run's own numbering."""
        return self._lists(self.held_out(part))

    def evaluate(self, part: str = "test") -> dict[str, float]:
        """Score the measured model again. The refit one has seen every row, so it cannot be scored.

        Args:
            part: `test` or `valid`.

        Returns:
            Each metric at each list length, under RecBole's lower-case keys, such as `recall@20`.
        """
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
        """The lists of `recommend`, which explains the arguments, for more users than fit in memory at once.

        Returns:
            Arrow tables of a bounded size, each with the whole lists of some users.
        """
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
        """Each user's top items.

        Args:
            users: User ids, as in the data. By default those of `history`, or else all.
            top: Items for each user.
            exclude: What a list leaves out: `all`, everything known of the user and the default; `none`; or some of
                `train`, `valid`, `test` and `disliked`.
            history: More interactions, such as those of new users: a mapping from users to their items, oldest first,
                or a table or a file like the training data.
            use: `refit` or `measured`; see `model`.

        Returns:
            A row for each user and rank, with `user_id`, `rank`, `item_id`, `score` and `source`. The source is
            `model`, `history`, or `fallback` for a user with no likes, who gets the most popular items. Titles and the
            parts of the score follow where the run has them.
        """
        return pa.concat_tables(self.stream(users, top, exclude, history, use)).to_pandas()

    def vectors(self, use: str | None = None) -> Vectors:
        """User and item vectors whose inner product is the ranking, for a vector index.

        Where the item prior is in use, they give the best ranking without it, and a warning says what that costs.

        Args:
            use: `refit` or `measured`; see `model`.

        Returns:
            `user_ids` and `users`, for every user who has a training row, and `item_ids` and `items`.

        Raises:
            InputError: If the model does not rank by an inner product.
        """
        model, rows = self.model(use)
        vectors = vectors_of(model, self.config, rows)
        if model.without_prior() is not None:
            say_cost_of_leaving_out_the_prior(self.model("measured")[0], self.held_out())
        return vectors

    def export(self, output: Folder, use: str | None = None, *, overwrite: bool = False) -> Vectors:
        """Write the `vectors` as `users.parquet` and `items.parquet`, each with an id and a `vector`.

        Args:
            output: The folder that gets the two files.
            use: `refit` or `measured`; see `model`.
            overwrite: Also replace files of those names that are not an earlier export.

        Returns:
            The vectors that were written.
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


def load(folder: Folder, *, model: ModelName = None, **settings: Any) -> Run:
    return Run(folder, model=model, **settings)


def evaluate(
    folder: Folder,
    part: str = "test",
    *,
    output: Folder | None = None,
    model: ModelName = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, float]:
    """The measured model's metrics. They are also written as JSON to `output`, if it is given."""
    if output:
        check_replaceable({expanded(output): is_metrics_file}, overwrite)
    metrics = Run(folder, model=model, **settings).evaluate(part)
    if output:
        write_json(expanded(output), metrics)
    return metrics


def export(
    folder: Folder,
    output: Folder,
    use: str | None = None,
    *,
    model: ModelName = None,
    overwrite: bool = False,
    **settings: Any,
) -> Vectors:
    return Run(folder, model=model, **settings).export(output, use, overwrite=overwrite)


def recommend(
    folder: Folder,
    output: Folder | None = None,
    users: Ids | None = None,
    top: int = 20,
    exclude: Iterable[str] | str | None = None,
    history: History | None = None,
    use: str | None = None,
    *,
    model: ModelName = None,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Stream lists to a CSV, TSV or Parquet file, or to standard output. `Run.recommend` returns them instead.

    A file that does not hold earlier lists is replaced only with `overwrite`.
    """
    with logging_to_screen():
        path = expanded(output) if output else None
        run = Run(folder, model=model, **settings)
        if path:
            check_table_name(path)
            check_replaceable(
                {path: is_lists_file}, overwrite, [run.config.dataset, run.config.typed.item_file, history]
            )
        write_table(path, run.stream(users, top, exclude, history, use))
