"""The names that Recbole-Debias's users import from here."""

from recbole_debias.adapter.debias_utils import ModelType, get_model
from recbole_debias.trainer.trainer import trainer_class as get_trainer

__all__ = ["ModelType", "get_model", "get_trainer"]
