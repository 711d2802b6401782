"""Settings: layered, checked, and handed to RecBole as its own `Config`."""

from recbole_debias.config.config import Config

__all__ = ["Config"]
