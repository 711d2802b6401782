"""RecBole's `Config`, built from checked layers: no `eval`, no `sys.argv`, no change to the environment."""

import copy
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import torch
from pydantic import create_model
from recbole.config import Config as RecBoleConfig
from recbole.evaluator import smaller_metrics
from recbole.utils import EvaluatorType, InputType, ModelType, get_model

import recbole_debias
from recbole_debias.adapter import recbole_settings
from recbole_debias.adapter.stock_models import find_model, is_stock
from recbole_debias.config.combinations import refuse_impossible
from recbole_debias.config.parts import check_parts, enter_named_metrics
from recbole_debias.errors import InputError, nearest
from recbole_debias.settings import layers
from recbole_debias.settings.checking import check, complete_metrics
from recbole_debias.settings.files import PROPERTIES, RECBOLE, read_settings, shipped
from recbole_debias.settings.schema import Settings, Text
from recbole_debias.settings.source import Source, locate

logger = logging.getLogger(__name__)

DEFAULT_MODEL, DEFAULT_DATASET = "DTDN", "ml-100k"
Data: TypeAlias = str | os.PathLike[str] | pd.DataFrame | None
Files = Sequence[str | os.PathLike[str]] | str | os.PathLike[str] | None

# RecBole unpickles any cache file that it finds, and has no switch against it. No file can exist at this path.
_NO_CACHE_FILE = os.path.join(os.devnull, "none")
_NO_NEGATIVES = {"distribution": "none", "sample_num": "none", "alpha": "none", "dynamic": False, "candidate_num": 0}


def aliases() -> dict[str, dict[str, Any]]:
    return read_settings(PROPERTIES / "aliases.yaml")


def is_own_model(name: object) -> bool:
    return isinstance(name, str) and (name in shipped("model") or name in aliases())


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
    """The user's two layers: all files, then the dict."""
    files = _read_files(config_file_list)
    models = {name: str(settings["model"]) for name, settings in files.items() if settings.get("model")}
    if len(set(models.values())) > 1:
        named = ", ".join(f"{name} names {model}" for name, model in models.items())
        raise InputError(
            f"The settings files are for different models: {named}. Merged, they would train one model with "
            "another's settings. Give one model's files at a time; to compare models, list them in an --experiment."
        )
    return [layers.merge(*files.values()), layers.normalise(config_dict or {})]


def named_model(config_file_list: Files, config_dict: Mapping[str, Any] | None) -> Any:
    """The model that the settings name, if they can be read at all: RecBole's own files may use more than safe YAML."""
    try:
        return (config_dict or {}).get("model") or layers.merge(*_read_files(config_file_list).values()).get("model")
    except InputError:
        return None


class Config(RecBoleConfig):
    """`settings` holds the checked, plain values that rebuild this object; indexing also gives RecBole's own keys.

    `config[key] = value` gives the config that would have been built with that value in `config_dict`.
    Our own code reads `typed`, where a misspelt setting is an error and not `None`.
    """

    typed: Settings
    needs_parts = True

    def __init__(
        self,
        model: str | type | None = None,
        dataset: Data = None,
        config_file_list: Files = None,
        config_dict: Mapping[str, Any] | None = None,
    ) -> None:
        recbole_debias.register()
        self.from_files, self.from_dict = given_settings(config_file_list, config_dict)
        named = layers.merge({"model": DEFAULT_MODEL, "dataset": DEFAULT_DATASET}, self.from_files, self.from_dict)
        self.frame = dataset if isinstance(dataset, pd.DataFrame) else None
        self.dataset = "DataFrame" if self.frame is not None else str(dataset or named["dataset"])
        self.model, self.variant = _resolve_alias(getattr(model, "__name__", None) or str(model or named["model"]))
        self.model_class: Any = model if isinstance(model, type) else self._find_model()
        self.is_own_model = is_own_model(self.model) and self.model_class is get_model(self.model)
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
        changed.from_dict = layers.merge(self.from_dict, layers.normalise({key: value}))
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
        if self.source.kind == "own":
            defaults = layers.merge(defaults, self._own_data_defaults(given))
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

    def _find_model(self) -> Any:
        stock = [path.stem for path in (RECBOLE / "properties" / "model").glob("*.yaml")]
        try:
            model_class = find_model(self.model)
        except (ValueError, AttributeError, ImportError) as error:
            if self.model in stock:
                raise InputError(f"RecBole cannot load {self.model}: {error}") from None
            known = [*stock, *shipped("model"), *aliases()]
            raise InputError(f"Unknown model '{self.model}'. {nearest(self.model, known)}") from None
        if model_class.type not in (ModelType.GENERAL, ModelType.TRADITIONAL, ModelType.SEQUENTIAL):
            raise InputError(f"{self.model} needs side information. Only models of user and item ids run here.")
        return model_class

    def _schema_and_defaults(self, given: dict[str, Any]) -> tuple[type[Settings], dict[str, Any]]:
        defaults = read_settings(PROPERTIES / "overall.yaml")
        if self.is_sequential:
            defaults = layers.merge(defaults, read_settings(PROPERTIES / "sequential.yaml"))
        if self.is_own_model:
            return self.model_class.Settings, layers.merge(
                defaults, layers.own_model_defaults(self.model, given.get("backbone"))
            )
        stock = layers.stock_model_defaults(self.model)
        if not is_stock(self.model_class):
            # The user's own class: any key may be its own, and Recbole-Debias gave all models this size.
            taken = {"model", "dataset", *recbole_settings.keys(), *Settings.model_fields}
            stock = {"embedding_size": 64} | {key: value for key, value in given.items() if key not in taken}
        if "require_pow" in given:  # LightGCN and SimpleX read it, but it is in no model's file.
            stock["require_pow"] = False
        kinds: dict[type, Any] = {bool: bool, int: int | float, float: float, str: Text, list: list}
        fields: dict[str, Any] = {
            key: (kinds.get(type(value), Any), ...) for key, value in stock.items() if key not in Settings.model_fields
        }
        if self._input_type(given.get("loss_type", stock.get("loss_type"))) == InputType.PAIRWISE:
            defaults["train_neg_sample_args"] = {}
        return create_model(self.model, __base__=Settings, **fields), layers.merge(defaults, stock)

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
            elif owners := [name for name in shipped("model") if key in get_model(name).Settings.model_fields]:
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
        return defaults | (per_model.get(self.model, {}) if self.is_own_model else {})

    def _preset(self, given: dict[str, Any]) -> dict[str, Any]:
        """Presets describe the published, unsplit files; a user's own rule for likes replaces theirs."""
        path = shipped("dataset").get(self.source.name)
        preset = read_settings(path) if path and self.source.kind == "whole" else {}
        if isinstance(given.get("val_interval"), dict) and given["val_interval"].keys() & preset.get("threshold", {}):
            del preset["threshold"]
        return preset

    def _input_type(self, loss_type: Any) -> InputType:
        by_loss = InputType.PAIRWISE if loss_type == "BPR" else InputType.POINTWISE
        return getattr(self.model_class, "input_type", by_loss)

    def _device(self) -> torch.device:
        gpu_id = self.settings["gpu_id"]
        if not (self.settings["use_gpu"] and gpu_id and torch.cuda.is_available()):
            return torch.device("cpu")
        if int(gpu_id) >= torch.cuda.device_count():
            raise InputError(f"Bad value {gpu_id} for 'gpu_id': {torch.cuda.device_count()} GPUs are visible.")
        return torch.device("cuda", int(gpu_id))

    def _derived(self) -> dict[str, Any]:
        """What RecBole's classes expect their `Config` to have worked out."""
        settings = self.settings
        paths = [key for key in ("checkpoint_dir", "output", "item_file") if settings[key]]
        return {
            **{key: os.path.expanduser(settings[key]) for key in paths},
            "model": self.model,
            "dataset": self.source.name,
            "data_path": str(self.source.path),
            "device": self._device(),
            "MODEL_TYPE": self.model_class.type,
            "MODEL_INPUT_TYPE": self._input_type(settings.get("loss_type")),
            "eval_type": EvaluatorType.RANKING,
            "valid_metric_bigger": settings["valid_metric"].partition("@")[0].lower() not in smaller_metrics,
            "train_neg_sample_args": settings["train_neg_sample_args"] or _NO_NEGATIVES,
            "valid_neg_sample_args": {"distribution": "uniform", "sample_num": "none"},
            "test_neg_sample_args": {"distribution": "uniform", "sample_num": "none"},
            "weight_decay": settings["weight_decay"] or 0.0,
            "repeatable": self.is_sequential,
            "single_spec": True,
            "local_rank": 0,
            "split_seed": settings["seed"] if settings["split_seed"] is None else settings["split_seed"],
            "refit": self.source.kind == "own" if settings["refit"] is None else settings["refit"],
            "dataset_save_path": _NO_CACHE_FILE,
            "dataloaders_save_path": _NO_CACHE_FILE,
        }


def _resolve_alias(name: str) -> tuple[str, dict[str, Any]]:
    variant = aliases().get(name, {"model": name})
    if note := variant.pop("note", None):
        logger.warning(note)
    return variant.pop("model"), variant
