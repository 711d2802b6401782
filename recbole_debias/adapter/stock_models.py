"""RecBole's own models, as our commands find and build them."""

from typing import Any

import torch
from recbole.utils import get_model


def find_model(name: str) -> Any:
    """Importing RecBole's sequential models turns torch's anomaly detection on, which slows all training."""
    was_on = torch.is_anomaly_enabled()
    try:
        return get_model(name)
    finally:
        torch.set_anomaly_enabled(was_on)


def is_stock(model_class: type) -> bool:
    return model_class.__module__.startswith("recbole.model.")
