"""Stand-ins for what Recbole-Debias has in its `utils`."""

from typing import Any

from recbole.utils import ModelType as RecBoleModelType

from recbole_debias.adapter.registration import register
from recbole_debias.adapter.stock_models import repaired
from recbole_debias.config.model_names import model_class_of


class ModelType:
    """A debiased model is a general one here, so that RecBole's own functions take it."""

    DEBIAS = RecBoleModelType.GENERAL


def get_model(model_name: str) -> Any:
    """The class of a registered model, or of one of RecBole's."""
    register()
    return repaired(model_class_of(model_name))
