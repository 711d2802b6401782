"""`RS` and `LS`: RecBole's own splits, run on a table of row numbers."""

import logging

import numpy as np
import torch
from recbole.data.dataset import Dataset as RecBoleDataset
from recbole.data.interaction import Interaction

from recbole_debias.data.splitting import Likes, Split

logger = logging.getLogger(__name__)


class _RecBoleSplit(Split):
    origin = "by RecBole, not intervened"

    def pieces(self, table: RecBoleDataset) -> list[RecBoleDataset]:
        """The training, validation and test rows of `table`."""
        raise NotImplementedError

    def parts(self, likes: Likes, rng: np.random.Generator) -> np.ndarray:
        if self.settings.eval_args.order == "TO" and likes.time is not None:
            order = np.argsort(likes.time)
        else:
            order = rng.permutation(len(likes))
        table = RecBoleDataset.__new__(RecBoleDataset)  # Its constructor would read files.
        table.config, table.logger = {"unused_col": None}, logger
        table.inter_feat = Interaction({"user": torch.from_numpy(likes.user[order]), "row": torch.from_numpy(order)})
        parts = np.empty(len(likes), np.int8)
        for part, piece in enumerate(self.pieces(table)):
            parts[piece.inter_feat["row"].numpy()] = part
        return parts


class RatioSplit(_RecBoleSplit):
    """Takes the shares of training, validation and test, of each user's likes or of all."""

    def pieces(self, table: RecBoleDataset) -> list[RecBoleDataset]:
        return table.split_by_ratio(self.arguments, "user" if self.settings.eval_args.group_by == "user" else None)


class LeaveOneOutSplit(_RecBoleSplit):
    """Each user's last like is for testing, and the one before it for validation."""

    suits_sequences = True

    def check(self) -> None:
        if self.arguments != "valid_and_test":
            raise ValueError("write {LS: valid_and_test}; a run needs both parts")

    def pieces(self, table: RecBoleDataset) -> list[RecBoleDataset]:
        return table.leave_one_out("user", self.arguments)
