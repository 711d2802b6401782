"""RecBole's trainer on the fast path, and the run folder."""

from recbole_debias.trainer.trainer import Trainer, build_trainer

DebiasTrainer = Trainer  # Its name in Recbole-Debias.

__all__ = ["DebiasTrainer", "Trainer", "build_trainer"]
