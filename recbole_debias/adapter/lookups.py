"""RecBole finds a model, its trainer and its data set by name, in its own packages. There we answer for ours."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from recbole_debias import registry
from recbole_debias.settings.files import aliases
from recbole_debias.settings.model_defaults import has_settings


def answer_lookups() -> None:
    """Make RecBole's `get_model`, `get_trainer` and `create_dataset` find what belongs to registered models."""
    for name in registry.models.names():
        show_to_recbole(name)
    _answer_for_our_models(importlib.import_module("recbole.trainer"), "Trainer", "recbole_debias.trainer")
    _answer_for_our_models(importlib.import_module("recbole.data.dataset"), "Dataset", "recbole_debias.data")


def show_to_recbole(model: str) -> None:
    """Let RecBole's `get_model` find a registered model. It is imported only then."""
    # `get_model` tries this package first, whatever the kind, so it need not import RecBole's own models.
    place = f"recbole.model.general_recommender.{model.lower()}"
    if model in registry.models and place not in sys.modules:
        module = sys.modules[place] = module_from_spec(ModuleSpec(place, loader=None))
        vars(module)["__getattr__"] = _registered_model


def _registered_model(name: str) -> Any:
    if name not in registry.models:
        raise AttributeError(name)
    return registry.models.get(name)


def _answer_for_our_models(package: ModuleType, role: str, home: str) -> None:
    """RecBole asks `package` for a model's name followed by `role`, such as `DTDNTrainer`. Ours is `role` in `home`."""

    def look_up(name: str) -> Any:
        model = name.removesuffix(role)
        if model != name and model in registry.models and has_settings(registry.models.get(model)):
            return getattr(importlib.import_module(home), role)
        raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")

    vars(package)["__getattr__"] = look_up


def needs_our_config(model: Any) -> bool:
    """Whether RecBole's own `Config` could not find this model, or could not give it its settings."""
    if isinstance(model, str):
        return model in registry.models or model in aliases() or registry.is_reference(model)
    return has_settings(model)
