"""The two look-ups that Recbole-Debias's users import from here."""

from typing import Any

from recbole_debias.adapter.registration import register
from recbole_debias.adapter.stock_models import find_model
from recbole_debias.trainer.trainer import trainer_class as get_trainer

__all__ = ["get_model", "get_trainer"]


def get_model(model_name: str) -> Any:
    register()
    return find_model(model_name)
