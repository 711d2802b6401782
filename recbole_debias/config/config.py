"""RecBole's `Config`, built from checked layers: no `eval`, no `sys.argv`, no change to the environment."""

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
from recbole_debias.compat import NO_CACHE_FILE, find_model
from recbole_debias.config import layers
from recbole_debias.config.checking import check, check_metrics
from recbole_debias.config.files import PROPERTIES, RECBOLE, read_settings, shipped
from recbole_debias.config.schema import Settings
from recbole_debias.config.source import Source, locate
from recbole_debias.errors import InputError, nearest

logger = logging.getLogger(__name__)

DEFAULT_MODEL, DEFAULT_DATASET = "DTDN", "ml-100k"
Data: TypeAlias = str | os.PathLike[str] | pd.DataFrame | None
Files = Sequence[str | os.PathLike[str]] | str | os.PathLike[str] | None

# RecBole settings that cannot change a result here: columns are read when needed, and ranking sizes its own batches.
_WITHOUT_EFFECT = {
    *("load_col", "unload_col", "unused_col", "normalize_all", "normalize_field", "filter_inter_by_user_or_item"),
    *("eval_batch_size", "valid_metric_bigger", "worker", "repeatable", "MASK_FIELD", "LABEL_FIELD", "NEG_PREFIX"),
}
_NO_NEGATIVES = {"distribution": "none", "sample_num": "none", "alpha": "none", "dynamic": False, "candidate_num": 0}


def aliases() -> dict[str, dict[str, Any]]:
    return read_settings(PROPERTIES / "aliases.yaml")


def is_own_model(name: object) -> bool:
    return isinstance(name, str) and (name in shipped("model") or name in aliases())


def given_settings(config_file_list: Files, config_dict: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """The user's two layers: all files, then the dict. A file may be the name of a shipped experiment."""
    files = [config_file_list] if isinstance(config_file_list, str | os.PathLike) else config_file_list or []
    paths = [path if os.path.exists(path) else shipped("experiment").get(str(path), path) for path in files]
    from_files = layers.merge(*(layers.normalise(read_settings(Path(path))) for path in paths))
    return [from_files, layers.normalise(config_dict or {})]


def named_model(config_file_list: Files, config_dict: Mapping[str, Any] | None) -> Any:
    """The model that the settings name, if they can be read at all: RecBole's own files may use more than safe YAML."""
    try:
        return (config_dict or {}).get("model") or given_settings(config_file_list, None)[0].get("model")
    except InputError:
        return None


class Config(RecBoleConfig):
    """`settings` holds the checked, plain values that rebuild this object; indexing also gives RecBole's own keys."""

    def __init__(
        self,
        model: str | type | None = None,
        dataset: Data = None,
        config_file_list: Files = None,
        config_dict: Mapping[str, Any] | None = None,
    ) -> None:
        recbole_debias.register()
        from_files, from_dict = given_settings(config_file_list, config_dict)
        named = layers.merge({"model": DEFAULT_MODEL, "dataset": DEFAULT_DATASET}, from_files, from_dict)
        self.frame = dataset if isinstance(dataset, pd.DataFrame) else None
        self.dataset = "DataFrame" if self.frame is not None else str(dataset or named["dataset"])
        self.model, variant = _resolve_alias(getattr(model, "__name__", None) or str(model or named["model"]))
        self.model_class: Any = model if isinstance(model, type) else self._find_model()
        self.is_own_model = is_own_model(self.model) and self.model_class is get_model(self.model)

        schema, defaults = self._schema_and_defaults(named)
        given = layers.merge(self._usable(from_files, schema, shared=True), self._usable(from_dict, schema))
        place = layers.merge(defaults, given)
        self.source = (
            locate(self.dataset, str(place["data_path"]), bool(place["benchmark_filename"]))
            if self.frame is None
            else Source(self.dataset, Path(), "own")
        )
        merged = layers.merge(defaults, variant, self._preset(given), given)
        if isinstance(merged["train_neg_sample_args"], dict):
            sampling = read_settings(PROPERTIES / "overall.yaml")["train_neg_sample_args"]
            merged["train_neg_sample_args"] = {**sampling, **merged["train_neg_sample_args"]}
        self.settings = check(schema, merged)
        check_metrics(self.settings)
        self._check_combinations()
        self._init_parameters_category()
        self.final_config_dict = layers.merge(layers.recbole_defaults(), self.settings, self._derived())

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
        if not self.model_class.__module__.startswith("recbole.model."):
            # The user's own class: any key may be its own, and Recbole-Debias gave all models this size.
            taken = {"model", "dataset", *layers.recbole_defaults(), *_WITHOUT_EFFECT, *Settings.model_fields}
            stock = {"embedding_size": 64} | {key: value for key, value in given.items() if key not in taken}
        kinds: dict[type, Any] = {bool: bool, int: int | float, float: float, str: str, list: list}
        fields: dict[str, Any] = {
            key: (kinds.get(type(value), Any), ...) for key, value in stock.items() if key not in Settings.model_fields
        }
        if stock.get("loss_type") == "BPR":
            defaults["train_neg_sample_args"] = {}
        return create_model(self.model, __base__=Settings, **fields), layers.merge(defaults, stock)

    def _usable(self, given: dict[str, Any], schema: type[Settings], shared: bool = False) -> dict[str, Any]:
        """Drop keys that need no check. A `shared` layer is a file, which may hold settings for several models."""
        recbole, usable = layers.recbole_defaults(), {}
        for key, value in given.items():
            if key in schema.model_fields:
                usable[key] = value
            elif key in _WITHOUT_EFFECT or key in ("model", "dataset"):
                continue
            elif key in recbole:
                if value != recbole[key]:
                    raise InputError(f"RecBole's setting '{key}' is not supported; leave it at {recbole[key]!r}.")
            elif owners := [name for name in shipped("model") if key in get_model(name).Settings.model_fields]:
                problem = f"'{key}' is a setting of {', '.join(owners[:3])}, not of {self.model}."
                if not shared:
                    raise InputError(problem)
                logger.warning("%s It is ignored.", problem)
            else:
                usable[key] = value
        return usable

    def _preset(self, given: dict[str, Any]) -> dict[str, Any]:
        """Presets describe the published, unsplit files; a user's own rule for likes replaces theirs."""
        path = shipped("dataset").get(self.source.name)
        preset = read_settings(path) if path and self.source.kind == "whole" else {}
        if isinstance(given.get("val_interval"), dict) and given["val_interval"].keys() & preset.get("threshold", {}):
            del preset["threshold"]
        return preset

    def _check_combinations(self) -> None:
        sampling = self.settings["train_neg_sample_args"]
        if self.settings["resume"] and not self.settings["output"]:
            raise InputError("--resume needs --output, the folder of the run to continue.")
        if self.is_sequential and "LS" not in self.settings["eval_args"]["split"]:
            raise InputError(f"{self.model} is sequential: its split is eval_args: {{split: {{LS: valid_and_test}}}}.")
        if self.is_own_model:
            if self.model_class.needs_negatives != (sampling is not None):
                verb = "needs" if sampling is None else "draws no negatives, so it takes no"
                raise InputError(f"{self.model} {verb} train_neg_sample_args.")
            return
        if sampling and sampling["distribution"] not in ("uniform", "popularity"):
            raise InputError(f"RecBole's {self.model} samples by 'uniform' or 'popularity' only.")
        if self.settings["learner"] in ("dense_adam", "amsgrad"):
            raise InputError(f"RecBole's {self.model} has no learner '{self.settings['learner']}'.")
        for key in ("train_batch_size", "weight_decay"):
            if self.settings[key] is None:
                raise InputError(f"RecBole's {self.model} needs a number for '{key}'.")
        if self._input_type() == InputType.PAIRWISE and not sampling:
            raise InputError(f"{self.model} needs train_neg_sample_args, such as {{sample_num: 1}}.")

    def _input_type(self) -> InputType:
        by_loss = InputType.PAIRWISE if self.settings.get("loss_type") == "BPR" else InputType.POINTWISE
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
        return {
            "model": self.model,
            "dataset": self.source.name,
            "data_path": str(self.source.path),
            "device": self._device(),
            "MODEL_TYPE": self.model_class.type,
            "MODEL_INPUT_TYPE": self._input_type(),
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
            "dataset_save_path": NO_CACHE_FILE,
            "dataloaders_save_path": NO_CACHE_FILE,
        }


def _resolve_alias(name: str) -> tuple[str, dict[str, Any]]:
    variant = aliases().get(name, {"model": name})
    if note := variant.pop("note", None):
        logger.warning(note)
    return variant.pop("model"), variant
