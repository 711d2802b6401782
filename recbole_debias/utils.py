"""The names that Recbole-Debias's users import from here."""

from typing import Any

from recbole.utils import ModelType as RecBoleModelType

from recbole_debias.adapter.registration import register
from recbole_debias.adapter.stock_models import find_model, repaired
from recbole_debias.trainer.trainer import trainer_class as get_trainer

__all__ = ["ModelType", "get_model", "get_trainer"]


class ModelType:
    """A debiased model is a general one here, so that RecBole's own functions take it."""

    DEBIAS = RecBoleModelType.GENERAL


def get_model(model_name: str) -> Any:
    register()
    return repaired(find_model(model_name))
