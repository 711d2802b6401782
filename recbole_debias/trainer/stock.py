"""The trainer of RecBole's own models, and of those that are written like them."""

from typing import Any

from torch import Tensor

from recbole_debias.adapter.stock_training import start_epoch
from recbole_debias.trainer.base import BaseTrainer, Diverged


class StockTrainer(BaseTrainer):
    """Runs RecBole's own epoch with RecBole's own optimiser, inside our early stopping and checkpoints."""

    def _run_epoch(self, train_data: Any, epoch: int, seed: int, loss_func: Any, show: bool) -> dict[str, float]:
        start_epoch(self.model, train_data, seed)
        return {"loss": self._run_recboles_epoch(train_data, epoch, loss_func, show)}

    def _check_nan(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise Diverged(f"The loss became NaN or infinite in epoch {len(self.history)}.")
