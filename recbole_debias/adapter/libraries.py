"""Repairs that let RecBole 1.2.0 start quickly on today's NumPy, SciPy and torch, each with its reason."""

import warnings

import numpy as np
from scipy.sparse import dok_matrix

from recbole_debias.adapter import stand_ins


def apply() -> None:
    stand_ins.import_metrics()
    from recbole.config import Config

    # The method reads aliases that NumPy 2 removed. Its metrics and `Interaction` still need `np.float`.
    Config.compatibility_settings = lambda self: None
    vars(np).setdefault("float", float)
    vars(np).setdefault("str", str)
    # Its trainer and graph models call deprecated torch functions on every run, which no user can change.
    warnings.filterwarnings("ignore", r".*is deprecated", module=r"recbole\.")
    # LightGCN and the other graph models fill their matrix through a method that SciPy removed.
    if not hasattr(dok_matrix, "_update"):
        dok_matrix._update = _fill_dok


def _fill_dok(matrix: dok_matrix, entries: dict[tuple[int, int], float]) -> None:
    rows, columns = np.array(list(entries)).T
    matrix[rows, columns] = np.array(list(entries.values()))
