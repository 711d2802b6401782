"""Lets RecBole's own trainer test its best epoch. Its checkpoints are pickles, which torch now refuses to load.

A pickle can run code, so only the very bytes that the same trainer wrote are loaded. Torch judges any other file.
"""

import functools
import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from recbole.trainer import PretrainTrainer, Trainer


def repair() -> None:
    """Make RecBole's trainers remember what they save, and load that before they evaluate."""
    Trainer._save_checkpoint = _remembering(Trainer._save_checkpoint)
    PretrainTrainer.save_pretrained_model = _remembering(PretrainTrainer.save_pretrained_model)
    stock_evaluate = Trainer.evaluate

    @functools.wraps(stock_evaluate)
    def evaluate(
        self: Any, eval_data: Any, load_best_model: bool = True, model_file: Any = None, show_progress: bool = False
    ) -> Any:
        if eval_data and load_best_model and _load_if_own(self, Path(model_file or self.saved_model_file)):
            load_best_model = False
        return stock_evaluate(self, eval_data, load_best_model, model_file, show_progress)

    Trainer.evaluate = evaluate


def _remembering(save: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(save)
    def save_and_remember(self: Any, *args: Any, **kwargs: Any) -> None:
        save(self, *args, **kwargs)
        # The call may have written to another path, and in distributed training only the first process writes.
        if self.config["local_rank"] == 0:
            with open(kwargs.get("saved_model_file", self.saved_model_file), "rb") as file:
                vars(self).setdefault("_written", set()).add(hashlib.file_digest(file, "sha256").digest())

    return save_and_remember


def _load_if_own(trainer: Any, path: Path) -> bool:
    content = path.read_bytes()
    if hashlib.sha256(content).digest() not in vars(trainer).get("_written", ()):
        return False
    checkpoint = torch.load(io.BytesIO(content), map_location=trainer.device, weights_only=False)
    trainer.model.load_state_dict(checkpoint["state_dict"])
    trainer.model.load_other_parameter(checkpoint.get("other_parameter"))
    return True
