"""RecBole's `Config`, made from checked settings. Recbole-Debias's users import it from here."""

from recbole_debias.config.config import Config

__all__ = ["Config"]
