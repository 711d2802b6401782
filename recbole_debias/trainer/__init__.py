"""Training: a trainer for our models and one for RecBole's, the optimiser, and the folders that keep their work."""

from recbole_debias.trainer.trainer import Trainer, build_trainer

DebiasTrainer = Trainer  # Its name in Recbole-Debias.

__all__ = ["DebiasTrainer", "Trainer", "build_trainer"]
