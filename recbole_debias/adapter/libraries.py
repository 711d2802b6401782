"""Repairs that let RecBole 1.2.0 start quickly on today's NumPy, SciPy and torch, each with its reason."""

import functools
import types

import numpy as np
import torch
from scipy.sparse import dok_matrix

from recbole_debias.adapter import stand_ins


def apply() -> None:
    """Import RecBole's core and repair it. Other libraries only gain names that they have dropped."""
    stand_ins.import_metrics()
    from recbole.config import Config
    from recbole.trainer import trainer

    # The method reads aliases that NumPy 2 removed. Its metrics and `Interaction` still need `np.float`.
    Config.compatibility_settings = lambda self: None
    vars(np).setdefault("float", float)
    vars(np).setdefault("str", str)
    # Its trainer calls the deprecated `torch.cuda.amp` in every epoch, whose warning no user can act on.
    trainer.amp = types.SimpleNamespace(
        GradScaler=functools.partial(torch.amp.GradScaler, "cuda"), autocast=functools.partial(torch.autocast, "cuda")
    )
    # LightGCN and the other graph models fill their matrix through a method that SciPy removed.
    if not hasattr(dok_matrix, "_update"):
        dok_matrix._update = _fill_dok


def _fill_dok(matrix: dok_matrix, entries: dict[tuple[int, int], float]) -> None:
    rows, columns = np.array(list(entries)).T
    matrix[rows, columns] = np.array(list(entries.values()))
