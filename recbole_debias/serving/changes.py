"""The settings that may be changed when a run is opened."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from recbole_debias.config.stored import StoredConfig
from recbole_debias.data.catalogue import described, limited, read_item_ids
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.settings import layers
from recbole_debias.settings.admission import admitted
from recbole_debias.settings.files import aliases
from recbole_debias.settings.schema import LIMITS, EvaluationSettings
from recbole_debias.trainer.run_folder import LOCAL, RunFolder

_HOW_TO_READ = {"columns": None, "encoding": "utf-8", "field_separator": None, "time_format": None, "quoted": True}
_WHAT_ROWS_MEAN = {"event_kinds", "ignore_columns", "unrated_values", "anonymous_users"}  # Those of a history.
_CHANGEABLE = {*LOCAL, *EvaluationSettings.model_fields, *_HOW_TO_READ, *_WHAT_ROWS_MEAN, "item_file"} - {"references"}


@dataclass
class Changes:
    """What the caller has changed of a stored run's settings."""

    given: dict[str, Any]
    config: StoredConfig  # The run's settings with those.
    rescoring: set[str]  # The names of the changes that give the model other scores.

    @classmethod
    def of(cls, folder: RunFolder, settings: dict[str, Any]) -> Self:
        """Refuses a change to what the run has learned."""
        stored = folder.settings()
        in_memory = {name: settings[name] for name in LIMITS if _is_in_memory(settings.get(name))}
        given = _without_repeats(admitted(settings | dict.fromkeys(in_memory)), stored)
        if "model" in given:
            raise InputError(f"{folder.path} holds a run of {stored['model']}, not of {given['model']}.")
        if given.get("dial") is False:
            stored["accuracy_budget"] = 0.0
        config = StoredConfig(config_dict=layers.merge(_HOW_TO_READ, given), stored=stored)
        for name, items in in_memory.items():  # They are read last, since the settings name a table's item column.
            config[name] = given[name] = read_item_ids(items, config.typed)
        rescoring = given.keys() & {"rank_by", *getattr(config.model_class, "ranking_settings", ())}
        args = {key for key, value in stored["eval_args"].items() if value != config.settings["eval_args"][key]}
        if fixed := (given.keys() - _CHANGEABLE - rescoring) | (args - {"mode", "protocol", "new_users"}):
            raise InputError(f"'{min(fixed)}' is fixed once a run is trained. Train a new run to change it.")
        return cls(given, config, rescoring)

    def applied_to(self, rows: Rows) -> Rows:
        """A given item file or limit replaces the one that the rows remember."""
        if "item_file" in self.given:
            rows = described(rows, self.config.typed)
        if limits := self.given.keys() & LIMITS:
            rows = limited(rows, self.config.typed, limits)
        return rows


def _is_in_memory(items: object) -> bool:
    """Whether it is a DataFrame or some ids, and not the name of a file."""
    return isinstance(items, Iterable) and not isinstance(items, str)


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
