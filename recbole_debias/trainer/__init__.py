"""RecBole's trainer on the fast path, and the run folder."""

from recbole_debias.trainer.trainer import Trainer, build_trainer

__all__ = ["Trainer", "build_trainer"]
