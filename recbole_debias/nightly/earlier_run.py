"""The run that an update carries on from. Its folder is only read."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from recbole_debias.config import Config
from recbole_debias.config.config import Data
from recbole_debias.config.model_names import resolve_alias
from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError
from recbole_debias.outputs import expanded
from recbole_debias.settings.schema import LIMITS, DataSettings
from recbole_debias.splits.periods import ticks_a_second
from recbole_debias.trainer.choosing import Chosen
from recbole_debias.trainer.run_folder import LOCAL, RunFolder
from recbole_debias.trainer.updated_runs import measured_folder

# The data's settings that decide which likes a model learns, or how. The others say how a file is read.
_WHAT_IS_LEARNED = {
    *("threshold", "val_interval", "rm_dup_inter", "user_inter_num_interval", "item_inter_num_interval"),
    *("user_sample", "keep_intervened", "split_seed", "use_dislikes", "MAX_ITEM_LIST_LENGTH"),
}
_CHANGEABLE = LOCAL | (DataSettings.model_fields.keys() - _WHAT_IS_LEARNED) | set(LIMITS)
_HAS_SPARSE_LINKS = "links/is_sparse"  # Among the other parameters of a model that has item links.


class EarlierRun:
    """A finished run, or an update of one.

    Attributes:
        measured: The run that the scores and the choices are from.
        result: What that one's `result.json` holds.
        rows: Those that the model in service was trained on.
        dislikes: Users × items, the pairs that were no likes in the end.
        snapshot: That model's state.
        chosen: What validation decided.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = RunFolder(path)
        self.record = self.folder.record()
        self.folder.result()  # Refuses an unfinished run.
        self.measured = measured_folder(self.folder)
        self.result = self.measured.result()
        stored = self.folder.rows()
        self.dislikes = stored.matrix(~stored.liked_in_the_end)
        if self.record["refit"]:
            self.rows, self.snapshot = stored.all_for_training(), self.folder.snapshot("refit")
        else:
            self.rows, self.snapshot = stored.trained_on_for(Part.TEST), self.folder.snapshot("measured")
        self.chosen = Chosen(self.result["best_epoch"] + 1, self.snapshot.choices, self.snapshot.curves)

    def about_next_update(self) -> dict[str, Any]:
        """What the next update's `run.json` says of where it comes from."""
        return {
            "number": self.record.get("update", {}).get("number", 0) + 1,
            "measured_on": self.result["dataset"],
            "earlier_rows": self.record["fingerprint"],
        }

    def config_for(self, dataset: Data, given: Mapping[str, Any]) -> Config:
        """The run's settings with the newer data. `given` may repeat them, and change those that teach nothing."""
        stored = self.folder.settings() | {"refit": True}
        model, _ = resolve_alias(str(given.get("model", stored["model"])))
        if model != stored["model"]:
            raise InputError(f"{self.folder.path} holds a run of {stored['model']}, not of {model}.")
        config = Config(None, dataset, None, given, stored=stored)
        for key in sorted(given.keys() - _CHANGEABLE - {"model"}):
            if stored.get(key) != config.settings.get(key) and not _names_only_a_split(key, given[key]):
                raise InputError(
                    f"An update keeps the earlier run's '{key}', {stored.get(key)!r}: its scores and choices hold for "
                    "no other. Train a new run to change it."
                )
        for key in sorted({"item_file", *LIMITS} - given.keys()):
            if isinstance(file := stored.get(key), str) and file and not expanded(file).exists():
                raise InputError(
                    f"{self.folder.path} was given --{key}={file}, which an update reads again, and there is no "
                    f"{expanded(file).absolute()}. Name today's file with --{key}, or give --{key}=~ for none."
                )
        return config

    def keep_form_of_links(self, model: Any) -> None:
        """λ was chosen for dense or for sparse item links, so a new model keeps that form whatever its catalogue."""
        if _HAS_SPARSE_LINKS in model.other_parameter():
            # Format 1 names no form, and is always dense.
            model.load_other_parameter({_HAS_SPARSE_LINKS: self.snapshot.values.get(_HAS_SPARSE_LINKS, False)})

    def check_times(self, newer: Rows, dataset: str) -> None:
        """The dial's half-life is in the unit of the earlier data's times."""
        curves = self.chosen.curves
        if curves is None or all(point.setting.half_life is None for point in curves.lists.points):
            return
        if newer.ages is None:
            raise InputError(f"The dial of {self.folder.path} follows trends, and {dataset} has no times.")
        if _ticks(newer) != _ticks(self.rows):
            raise InputError(
                f"The dial of {self.folder.path} follows trends, and {dataset} counts time in another unit than its "
                "data did. Write the times as before, or train a new run."
            )


def _names_only_a_split(key: str, value: Any) -> bool:
    """An update holds nothing out, but reads the data through the split, whose dates may have left the data."""
    return key == "eval_args" and list(value) == ["split"]


def _ticks(rows: Rows) -> int | None:
    return ticks_a_second(np.asarray(rows.file_time))
