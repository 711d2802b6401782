"""Repairs that let RecBole 1.2.0 start quickly on today's NumPy, SciPy and torch, each with its reason."""

import importlib
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
from scipy.sparse import dok_matrix


def apply() -> None:
    _import_metrics_without_sklearn()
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


def _import_metrics_without_sklearn() -> None:
    """Three value metrics pull in scikit-learn, a quarter of our start-up time. Let them import it when called."""
    if "sklearn.metrics" in sys.modules or "recbole.evaluator" in sys.modules:
        return

    def deferred(name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: getattr(importlib.import_module("sklearn.metrics"), name)(*args, **kwargs)

    stand_in = types.ModuleType("sklearn.metrics")
    vars(stand_in).update({name: deferred(name) for name in ("auc", "mean_absolute_error", "mean_squared_error")})
    importlib.import_module("recbole.utils")
    sys.modules["sklearn.metrics"] = stand_in
    try:
        importlib.import_module("recbole.evaluator")
    finally:
        del sys.modules["sklearn.metrics"]


class _Silent:
    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None


@contextmanager
def no_stray_folders() -> Iterator[None]:
    """`Trainer.__init__` creates `log_tensorboard` and `saved` in the working folder, wanted or not."""
    with mock.patch.multiple(
        "recbole.trainer.trainer", get_tensorboard=lambda logger: _Silent(), ensure_dir=lambda path: None
    ):
        yield
