"""The curves of training, for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter


class TensorBoardLog:
    """The log of one training in `folder`. What an earlier attempt logged from `first_epoch` on is hidden."""

    def __init__(self, folder: Path, first_epoch: int, valid_metric: str) -> None:
        self._writer = SummaryWriter(str(folder), purge_step=first_epoch)
        self._valid_metric = valid_metric

    def add_epoch(self, entry: Mapping[str, Any]) -> None:
        """Add one entry of a trainer's `history`. `Loss/Train` is RecBole's name for the whole loss."""
        scalars = {"Loss/Train": sum(entry["losses"].values())}
        scalars |= {f"Terms/{term}": loss for term, loss in entry["losses"].items()}
        if "valid" in entry:
            scalars[f"Valid/{self._valid_metric}"] = entry["valid"]
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, entry["epoch"])
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
