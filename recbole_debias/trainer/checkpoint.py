"""The state of training between two epochs, in one file. Random state needs no saving: each epoch seeds its own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from recbole_debias.storage import read_tensors, reading, write_tensors
from recbole_debias.trainer.snapshot import Snapshot

if TYPE_CHECKING:
    from recbole_debias.trainer.base import BaseTrainer

_PLAIN = ("start_epoch", "cur_step", "best_valid_score", "best_epoch", "history")
_SMALL_BYTES = 2**25
_MOST_SHARE_OF_TIME = 0.03


class CheckpointPace:
    """Says when a checkpoint is due: after every epoch if it is small, and otherwise so that writing takes little time.

    A run that resumes from an older checkpoint repeats some epochs, and ends with the same weights.
    """

    def __init__(self) -> None:
        self._due_at = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """The checkpoint at `path` is written within it."""
        started = time.monotonic()
        yield
        if path.stat().st_size > _SMALL_BYTES:
            self._due_at = started + (time.monotonic() - started) / _MOST_SHARE_OF_TIME


def save_checkpoint(path: Path, trainer: BaseTrainer) -> None:
    """Write the weights of now and of the best epoch, the optimiser's state, and how far training has come."""
    optimizer, notes = trainer.optimizer.state_dict(), {name: getattr(trainer, name) for name in _PLAIN}
    notes["param_groups"] = optimizer["param_groups"]
    tensors = {f"{number}/{key}": value for number, state in optimizer["state"].items() for key, value in state.items()}
    for name, snapshot in (("now", Snapshot.of(trainer.model)), ("best", trainer.best)):
        if snapshot:
            tensors |= {f"{name}/{key}": tensor for key, tensor in snapshot.tensors.items()}
            notes[name] = snapshot.values
    owner = trainer.folder.owner(trainer.stage) if trainer.folder else None
    write_tensors(path, tensors, notes, durable=False, owner=owner)


def load_checkpoint(path: Path, trainer: BaseTrainer) -> None:
    """Put the trainer and its model back into the state that `save_checkpoint` wrote."""
    tensors, notes = read_tensors(path)
    groups: dict[str, dict[str, Tensor]] = {"now": {}, "best": {}}
    for name, tensor in tensors.items():
        group, _, key = name.partition("/")
        groups.setdefault(group, {})[key] = tensor
    with reading(path):
        Snapshot(groups["now"], notes["now"]).put_into(trainer.model)
        trainer.best = Snapshot(groups["best"], notes["best"]) if "best" in notes else None
        state: dict[int, Any] = {int(group): values for group, values in groups.items() if group.isdecimal()}
        trainer.optimizer.load_state_dict({"state": state, "param_groups": notes["param_groups"]})
        for name in _PLAIN:
            setattr(trainer, name, notes[name])
