"""What RecBole's own `Config` works out, and the settings of models that are written for it."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import create_model
from recbole.utils import EvaluatorType, InputType, ModelType

from recbole_debias.adapter import recbole_settings
from recbole_debias.adapter.stock_models import is_stock, refuse_unsupported
from recbole_debias.errors import InputError
from recbole_debias.settings.files import RECBOLE, read_settings
from recbole_debias.settings.schema import Settings, Text

if TYPE_CHECKING:
    from recbole_debias.config import Config

# RecBole unpickles any cache file that it finds, and has no switch against it. No file can exist at this path.
_NO_CACHE_FILE = os.path.join(os.devnull, "none")
_NO_NEGATIVES = {"distribution": "none", "sample_num": "none", "alpha": "none", "dynamic": False, "candidate_num": 0}
_TYPES: dict[type, Any] = {bool: bool, int: int | float, float: float, str: Text, list: list}


def input_type(model_class: Any, loss_type: Any) -> InputType:
    """As in RecBole, a model that does not say how it takes its rows takes them as its loss needs."""
    by_loss = InputType.PAIRWISE if loss_type == "BPR" else InputType.POINTWISE
    return getattr(model_class, "input_type", by_loss)


def schema_and_defaults(model_class: Any, given: Mapping[str, Any]) -> tuple[type[Settings], dict[str, Any]]:
    """For a model with no `Settings` class. Each of its own settings takes the type of its default."""
    name = model_class.__name__
    if is_stock(model_class):
        path = RECBOLE / "properties" / "model" / f"{name}.yaml"
        defaults = read_settings(path) if path.is_file() else {}
    else:
        # The user's own class: any key may be its own, and Recbole-Debias gave all models this size.
        taken = {"model", "dataset", *recbole_settings.keys(), *Settings.model_fields}
        defaults = {"embedding_size": 64} | {key: value for key, value in given.items() if key not in taken}
    if "require_pow" in given:  # LightGCN and SimpleX read it, but it is in no model's file.
        defaults["require_pow"] = False
    fields: dict[str, Any] = {
        key: (_TYPES.get(type(value), Any), ...) for key, value in defaults.items() if key not in Settings.model_fields
    }
    if input_type(model_class, given.get("loss_type", defaults.get("loss_type"))) == InputType.PAIRWISE:
        defaults = {"train_neg_sample_args": {}} | defaults
    return create_model(name, __base__=Settings, **fields), defaults


def derived_keys(model_class: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that RecBole's classes read, and that no user sets."""
    return {
        "MODEL_TYPE": model_class.type,
        "MODEL_INPUT_TYPE": input_type(model_class, settings.get("loss_type")),
        "eval_type": EvaluatorType.RANKING,
        "train_neg_sample_args": settings["train_neg_sample_args"] or _NO_NEGATIVES,
        "valid_neg_sample_args": {"distribution": "uniform", "sample_num": "none"},
        "test_neg_sample_args": {"distribution": "uniform", "sample_num": "none"},
        "weight_decay": settings["weight_decay"] or 0.0,
        "repeatable": model_class.type == ModelType.SEQUENTIAL,
        "single_spec": True,
        "local_rank": 0,
        "dataset_save_path": _NO_CACHE_FILE,
        "dataloaders_save_path": _NO_CACHE_FILE,
    }


def refuse_impossible(config: Config) -> None:
    """Settings with which RecBole's loaders and trainers cannot train a model."""
    settings, model = config.typed, config.model
    sampling = settings.train_neg_sample_args
    if is_stock(config.model_class):
        refuse_unsupported(config)
    if sampling and sampling.distribution not in ("uniform", "popularity"):
        raise InputError(f"RecBole's {model} samples by 'uniform' or 'popularity' only.")
    if settings.learner in ("dense_adam", "amsgrad"):
        raise InputError(f"RecBole's {model} has no learner '{settings.learner}'.")
    for key in ("train_batch_size", "weight_decay"):
        if config.settings[key] is None:
            raise InputError(f"RecBole's {model} needs a number for '{key}'.")
    if config["MODEL_INPUT_TYPE"] == InputType.PAIRWISE and not sampling:
        raise InputError(f"{model} needs train_neg_sample_args, such as {{sample_num: 1}}.")


def ignored_in_training(config: Config) -> Iterator[str]:
    """RecBole's loader would add the negatives as rows, and a cross-entropy would take them for next items."""
    has_cross_entropy = config.is_sequential and config["loss_type"] == "CE"
    if has_cross_entropy and config["MODEL_INPUT_TYPE"] == InputType.POINTWISE and config.typed.train_neg_sample_args:
        yield f"{config.model} with loss_type CE draws no negatives. Set train_neg_sample_args to ~."
