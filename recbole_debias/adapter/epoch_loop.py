"""RecBole's trainer as the loop under ours: it runs the epochs and stops early, and writes nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import recbole.trainer.trainer as stock


class _NoTensorBoard:
    """Takes any call of a `SummaryWriter`."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None


@contextmanager
def _no_stray_folders() -> Iterator[None]:
    """`Trainer.__init__` creates `log_tensorboard` and `saved` in the working folder, wanted or not."""
    originals = stock.get_tensorboard, stock.ensure_dir
    stock.get_tensorboard, stock.ensure_dir = lambda logger: _NoTensorBoard(), lambda path: None
    try:
        yield
    finally:
        stock.get_tensorboard, stock.ensure_dir = originals


class EpochLoop(stock.Trainer):
    """The class after this one in a trainer's bases is RecBole's `Trainer`, or the special one that a model needs."""

    def __init__(self, config: Any, model: Any) -> None:
        with _no_stray_folders():
            super().__init__(config, model)
        # Some of RecBole's trainers lower `epochs` afterwards, and would then never validate.
        self.eval_step: int = min(self.eval_step, self.epochs)

    @property
    def _has_epochs_left(self) -> bool:
        """RecBole's `fit` does not ask. It would train on after an early stop, or take the last epoch for the best."""
        return bool(self.start_epoch < self.epochs and self.cur_step <= self.stopping_step)

    def _run_epochs(self, train_data: Any, valid_data: Any, show_progress: bool, callback_fn: Any) -> None:
        """RecBole's `fit`. Only with `saved` does it call `_save_checkpoint`, the one sign of a new best epoch."""
        super().fit(
            train_data, valid_data, verbose=False, saved=True, show_progress=show_progress, callback_fn=callback_fn
        )

    def _run_recboles_epoch(self, train_data: Any, epoch: int, loss_func: Any, show_progress: bool) -> float:
        """The mean loss of an epoch as RecBole trains it. It gives a sum, a tuple of sums, or `None` for no loss."""
        extra = {"loss_func": loss_func} if loss_func else {}  # Not all of its trainers take it.
        total = super()._train_epoch(train_data, epoch, show_progress=show_progress, **extra)
        return float(np.sum(total or 0)) / len(train_data)
