"""Noticing a setting that was changed after the thing that reads it was built."""

from collections.abc import Collection
from typing import Any, Literal

from recbole_debias.config.config import Config
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import LIMITS, DataSettings, RecipeSettings, TrainingSettings

Reader = Literal["data set", "loader", "model", "trainer"]


class BuiltWith:
    """The settings at the time when a data set, a loader, a model or a trainer was built."""

    def __init__(self, config: Config, reader: Reader) -> None:
        self.reader = reader
        # A model must not keep the config, which may hold a frame of all rows. It is compared with its trainer's.
        self.config = None if reader == "model" else config
        self.settings = config.settings  # An assignment replaces that dict, so this one keeps the values of now.

    def _keys(self) -> Collection[str]:
        if self.reader == "data set":
            return [*DataSettings.model_fields, "eval_args", *LIMITS]
        if self.reader == "loader":
            return ["train_batch_size", "steps_per_epoch", "train_neg_sample_args", "shuffle"]
        if self.reader == "model":
            return [
                *(key for key in self.settings if key not in RecipeSettings.model_fields),
                "use_gpu",
                "gpu_id",
            ]
        return [*TrainingSettings.model_fields, "betas", "decay_per_row", "valid_metric", "threads", "log_wandb"]

    def check(self, trainers_config: Config) -> None:
        now = (self.config or trainers_config).settings
        for key in self._keys():
            if self.settings.get(key) != now.get(key):
                raise InputError(
                    f"'{key}' was changed after the {self.reader} was built. Set it before, or build again."
                )


def refuse_late_changes(config: Config, *built: Any) -> None:
    """A run must not record a value that it did not train with."""
    for key in ("eval_args", "train_neg_sample_args"):
        if config.settings[key] not in (None, config[key]):
            raise InputError(f"'{key}' was edited in place. Assign to it, as config['{key}'] = {{...}}.")
    for one in built:
        if built_with := getattr(one, "built_with", None):  # A user may bring a loader of their own.
            built_with.check(config)
