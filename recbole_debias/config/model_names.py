"""Which class a model's name stands for: a registered one, another name for one of those, or one of RecBole's."""

import logging
from typing import Any

from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import ModelType

from recbole_debias import registry
from recbole_debias.adapter.stock_models import find_model
from recbole_debias.errors import InputError, nearest
from recbole_debias.settings.files import aliases, stock_model_names

logger = logging.getLogger(__name__)

_OF_IDS_ALONE = (ModelType.GENERAL, ModelType.TRADITIONAL, ModelType.SEQUENTIAL)


def resolve_alias(name: str) -> tuple[str, dict[str, Any]]:
    """The model that a name runs, and the settings that make it the variant of that name."""
    variant = aliases().get(name, {"model": name})
    if note := variant.pop("note", None):
        logger.warning(note)
    return variant.pop("model"), variant


def model_class_of(name: str) -> Any:
    """It takes no reference, so that a name from a stored run cannot bring in any code."""
    model_class = registry.models.get(name) if name in registry.models else _stock_class_of(name)
    if not (isinstance(model_class, type) and issubclass(model_class, AbstractRecommender)):
        raise InputError(f"{name} is no model. Make it a subclass of recbole_debias.EmbeddingModel.")
    if getattr(model_class, "type", None) not in _OF_IDS_ALONE:
        raise InputError(f"{name} needs side information. Only models of user and item ids run here.")
    return model_class


def _stock_class_of(name: str) -> Any:
    try:
        return find_model(name)
    except (ValueError, AttributeError, ImportError) as error:
        if name in stock_model_names():
            raise InputError(f"RecBole cannot load {name}: {error}") from None
        hint = nearest(name, [*stock_model_names(), *registry.models.names(), *aliases()])
        advice = f"A model of your own is given with its file, as --model=FILE.py:{name}."
        raise InputError(" ".join(filter(None, [f"Unknown model '{name}'.", hint, advice]))) from None
