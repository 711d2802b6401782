"""The curves of training, for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter


def log_epoch(folder: Path, entry: Mapping[str, Any], valid_metric: str) -> None:
    """Add one entry of a trainer's `history` to the log in `folder`. `Loss/Train` is RecBole's name for the total."""
    epoch = entry["epoch"]
    # Purging hides what an earlier attempt logged from this epoch on.
    with SummaryWriter(str(folder), purge_step=epoch, filename_suffix=f".epoch-{epoch}") as writer:
        writer.add_scalar("Loss/Train", sum(entry["losses"].values()), epoch)
        for term, loss in entry["losses"].items():
            writer.add_scalar(f"Terms/{term}", loss, epoch)
        if "valid" in entry:
            writer.add_scalar(f"Valid/{valid_metric}", entry["valid"], epoch)
