"""RecBole's `Config`, built from checked layers: no `eval`, no `sys.argv`, no change to the environment."""

import copy
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from recbole.config import Config as RecBoleConfig
from recbole.evaluator import smaller_metrics
from recbole.utils import ModelType

import recbole_debias
from recbole_debias.adapter import recbole_config, recbole_settings
from recbole_debias.adapter.lookups import show_to_recbole
from recbole_debias.adapter.stock_models import is_stock
from recbole_debias.config.combinations import refuse_impossible
from recbole_debias.config.model_names import model_class_of, resolve_alias
from recbole_debias.config.parts import check_parts, enter_named_metrics
from recbole_debias.errors import InputError
from recbole_debias.settings import layers, model_defaults
from recbole_debias.settings.admission import admitted, refuse_missing_code
from recbole_debias.settings.checking import check, complete_metrics
from recbole_debias.settings.files import PROPERTIES, read_settings, shipped
from recbole_debias.settings.schema import Settings
from recbole_debias.settings.source import Source, locate

logger = logging.getLogger(__name__)

DEFAULT_MODEL, DEFAULT_DATASET = "DTDN", "ml-100k"
_METRIC_OF_SHOWN_ITEMS = "NDCG@5"
type Data = str | os.PathLike[str] | pd.DataFrame | None
Files = Sequence[str | os.PathLike[str]] | str | os.PathLike[str] | None
type ModelName = str | type | None  # A name, `FILE.py:Class`, `module:Class`, or the class itself.


def _read_files(config_file_list: Files) -> dict[str, dict[str, Any]]:
    """The settings of each file, by its name as given. A file may be the name of a shipped one."""
    files = [config_file_list] if isinstance(config_file_list, str | os.PathLike) else config_file_list or []
    by_name: dict[str, dict[str, Any]] = {}
    for name in [os.fspath(file) for file in files]:
        path = name if os.path.exists(name) else shipped("settings").get(name, name)
        by_name.pop(name, None)  # A file that is given twice counts at its later place.
        by_name[name] = layers.normalise(read_settings(path))
    return by_name


def given_settings(config_file_list: Files, config_dict: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """The user's two layers: all files, then the dict. Any outside part that they name is admitted."""
    files = {name: admitted(settings) for name, settings in _read_files(config_file_list).items()}
    models = {name: str(settings["model"]) for name, settings in files.items() if settings.get("model")}
    if len(set(models.values())) > 1:
        named = ", ".join(f"{name} names {model}" for name, model in models.items())
        raise InputError(
            f"The settings files are for different models: {named}. Merged, they would train one model with "
            "another's settings. Give one model's files at a time; to compare models, list them in an --experiment."
        )
    return [layers.merge(*files.values()), admitted(config_dict or {})]


def named_model(config_file_list: Files, config_dict: Mapping[str, Any] | None) -> Any:
    """The model that the settings name, if they can be read at all: RecBole's own files may use more than safe YAML."""
    try:
        return (config_dict or {}).get("model") or layers.merge(*_read_files(config_file_list).values()).get("model")
    except InputError:
        return None


def _validates_on_shown_items(given: Mapping[str, Any]) -> bool:
    mode = given["eval_args"].get("mode") if isinstance(given.get("eval_args"), dict) else None
    return (mode.get("valid", mode.get("test")) if isinstance(mode, dict) else mode) == "shown"


class Config(RecBoleConfig):
    """All the settings of one run, checked. Later layers win: the defaults, the files, then `config_dict`.

    `config[key] = value` gives the config that would have been built with that value in `config_dict`.

    Args:
        model: A name, `FILE.py:Class`, `module:Class` or the class itself.
        dataset: A name under `data_path`, a file, or a DataFrame.
        config_file_list: YAML files of settings, or the names of shipped ones.
        config_dict: Settings by key. A key may be dotted, as `eval_args.mode`.
        stored: Settings that a run or a study recorded, for the keys that the other layers leave open. They name
            their parts plainly, and no code is ever loaded for them.

    Attributes:
        typed: The settings as attributes. Our own code reads these, where a misspelling is an error and not `None`.
        settings: The plain values that rebuild this object. Indexing gives them too, with RecBole's own keys.
    """

    typed: Settings
    needs_parts = True

    def __init__(
        self,
        model: ModelName = None,
        dataset: Data = None,
        config_file_list: Files = None,
        config_dict: Mapping[str, Any] | None = None,
        *,
        stored: Mapping[str, Any] | None = None,
    ) -> None:
        recbole_debias.register()
        self.from_files, given = given_settings(config_file_list, config_dict)
        chosen = admitted({"model": model}) if model else {}
        left_open = {key: value for key, value in layers.normalise(stored or {}).items() if key not in self.from_files}
        self.from_dict = layers.merge(left_open, given)
        defaults = {"model": DEFAULT_MODEL, "dataset": DEFAULT_DATASET}
        named = layers.merge(defaults, self.from_files, self.from_dict, chosen)
        refuse_missing_code({key: value for key, value in left_open.items() if key not in given | chosen})
        self.frame = dataset if isinstance(dataset, pd.DataFrame) else None
        self.dataset = "DataFrame" if self.frame is not None else str(dataset or named["dataset"])
        self.model, self.variant = resolve_alias(str(named["model"]))
        self.model_class: Any = model_class_of(self.model)
        self.is_own_model = model_defaults.has_settings(self.model_class)  # Else it is written in RecBole's manner.
        show_to_recbole(self.model)
        self.notes: dict[str, Any] = {}  # Entries that are no settings, and are not stored with a run.
        self._init_parameters_category()
        self._resolve()

    def __setitem__(self, key: str, value: Any) -> None:
        # RecBole's transforms leave the names of their columns here, in capitals, for the model to read.
        if key == "device" or (key.isupper() and key not in self.final_config_dict):
            self.notes[key] = value
        if key in self.notes:
            self.notes[key] = self.final_config_dict[key] = value
            return
        if key in ("model", "dataset"):
            raise InputError(f"'{key}' cannot be changed in a Config. Build a new one.")
        changed = copy.copy(self)  # A refused value must leave this one as it was.
        changed.from_dict = layers.merge(self.from_dict, admitted({key: value}))
        changed._resolve()
        self.__dict__ = changed.__dict__

    def _resolve(self) -> None:
        """From the layers to `settings`, and to all that indexing gives."""
        schema, defaults = self._schema_and_defaults(layers.merge(self.from_files, self.from_dict))
        given = layers.merge(self._usable(self.from_files, schema, shared=True), self._usable(self.from_dict, schema))
        place = layers.merge(defaults, given)
        self.source = (
            locate(self.dataset, str(place["data_path"]), bool(place["benchmark_filename"]))
            if self.frame is None
            else Source(self.dataset, Path(), "own")
        )
        self.own_data_defaults = self._own_data_defaults(given) if self.source.kind == "own" else {}
        defaults = layers.merge(defaults, self.own_data_defaults)
        if _validates_on_shown_items(given):  # So few are ranked that a list of 20 would hold them all.
            defaults["valid_metric"] = _METRIC_OF_SHOWN_ITEMS
        merged = layers.merge(defaults, self.variant, self._preset(given), given)
        if isinstance(merged["train_neg_sample_args"], dict):
            sampling = read_settings(PROPERTIES / "overall.yaml")["train_neg_sample_args"]
            merged["train_neg_sample_args"] = {**sampling, **merged["train_neg_sample_args"]}
        self.defaults = defaults
        self.settings = check(schema, merged)
        complete_metrics(self.settings)
        enter_named_metrics(self.settings["metrics"])
        if not self.settings["dial"]:
            self.settings["accuracy_budget"] = 0.0
        self.final_config_dict = layers.merge(layers.recbole_defaults(), self.settings, self._derived()) | self.notes
        worked_out = ("split_seed", "refit", "checkpoint_dir", "output", "item_file")
        self.typed = schema.model_validate(self.settings | {key: self[key] for key in worked_out})
        if self.needs_parts:
            check_parts(self.typed, self.model, self.is_sequential)
        refuse_impossible(self)

    @property
    def device(self) -> torch.device:
        return self["device"]

    @property
    def is_sequential(self) -> bool:
        return self.model_class.type == ModelType.SEQUENTIAL

    @property
    def backbone(self) -> str | None:
        """`None` for a model that has none."""
        return self.settings.get("backbone")

    @property
    def split_seed(self) -> int:
        """`seed`, unless the split has one of its own."""
        return self["split_seed"]

    @property
    def valid_metric_bigger(self) -> bool:
        return self["valid_metric_bigger"]

    @property
    def takes_any_key(self) -> bool:
        """A user's class in RecBole's manner does not say which settings it reads."""
        return not (self.is_own_model or is_stock(self.model_class))

    def _schema_and_defaults(self, given: dict[str, Any]) -> tuple[type[Settings], dict[str, Any]]:
        shared = read_settings(PROPERTIES / "overall.yaml")
        if self.is_sequential:
            shared = layers.merge(shared, read_settings(PROPERTIES / "sequential.yaml"))
        if self.is_own_model:
            schema = model_defaults.schema_of(self.model_class)
            defaults = model_defaults.defaults_of(self.model_class, given.get("backbone"))
        else:
            schema, defaults = recbole_config.schema_and_defaults(self.model_class, given)
        return schema, layers.merge(shared, defaults)

    def _usable(self, given: dict[str, Any], schema: type[Settings], shared: bool = False) -> dict[str, Any]:
        """Drop keys that need no check. A `shared` layer is a file, which may hold settings for several models."""
        recbole, usable = recbole_settings.keys(), {}
        for key, value in given.items():
            if key in schema.model_fields:
                usable[key] = value
            elif key in ("model", "dataset"):
                continue
            elif key in recbole:
                recbole_settings.check(key, value, self.is_sequential)
            elif owners := model_defaults.models_with(key):
                problem = f"'{key}' is a setting of {', '.join(owners[:3])}, not of {self.model}."
                if not shared:
                    raise InputError(problem)
                logger.warning("%s It is ignored.", problem)
            else:
                usable[key] = value
        return usable

    def _own_data_defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """A sequential model keeps its own split, and whoever tunes the intervened split's cap means that split."""
        defaults = read_settings(PROPERTIES / "own-data.yaml")
        per_model = defaults.pop("per_model")
        if self.is_sequential or (isinstance(given.get("eval_args"), dict) and "cap" in given["eval_args"]):
            del defaults["eval_args"]
        return defaults | per_model.get(model_defaults.inherits_from(self.model_class), {})

    def _preset(self, given: dict[str, Any]) -> dict[str, Any]:
        """Presets describe the published, unsplit files; a user's own rule for likes replaces theirs."""
        path = shipped("dataset").get(self.source.name)
        preset = read_settings(path) if path and self.source.kind == "whole" else {}
        if isinstance(given.get("val_interval"), dict) and given["val_interval"].keys() & preset.get("threshold", {}):
            del preset["threshold"]
        return preset

    def _device(self) -> torch.device:
        gpu_id = self.settings["gpu_id"]
        if not (self.settings["use_gpu"] and gpu_id and torch.cuda.is_available()):
            return torch.device("cpu")
        if int(gpu_id) >= torch.cuda.device_count():
            raise InputError(f"Bad value {gpu_id} for 'gpu_id': {torch.cuda.device_count()} GPUs are visible.")
        return torch.device("cuda", int(gpu_id))

    def _derived(self) -> dict[str, Any]:
        """What follows from the settings, beside them or in place of an empty one."""
        settings = self.settings
        paths = [key for key in ("checkpoint_dir", "output", "item_file") if settings[key]]
        return {
            **recbole_config.derived_keys(self.model_class, settings),
            **{key: os.path.expanduser(settings[key]) for key in paths},
            "model": self.model,
            "dataset": self.source.name,
            "data_path": str(self.source.path),
            "device": self._device(),
            "valid_metric_bigger": settings["valid_metric"].partition("@")[0].lower() not in smaller_metrics,
            "split_seed": settings["seed"] if settings["split_seed"] is None else settings["split_seed"],
            "refit": self.source.kind == "own" if settings["refit"] is None else settings["refit"],
        }
