"""Measure and remove popularity bias in recommenders: a RecBole plugin. Importing this package loads nothing heavy."""

import importlib
from typing import TYPE_CHECKING, Any

from recbole_debias.api.auditing import audit, rerank
from recbole_debias.api.nightly import update
from recbole_debias.api.reporting import report
from recbole_debias.api.serving import evaluate, export, load, recommend, similar
from recbole_debias.api.studies import compare, ray_session, trainable, tune
from recbole_debias.api.training import register, run, split
from recbole_debias.errors import InputError

if TYPE_CHECKING:
    from recbole_debias import registry
    from recbole_debias.model.embedding import Batch, EmbeddingModel
    from recbole_debias.serving import Run

__version__ = "0.1.0"
__all__ = [
    "run",
    "load",
    "recommend",
    "similar",
    "evaluate",
    "export",
    "update",
    "audit",
    "rerank",
    "split",
    "compare",
    "tune",
    "report",
    "trainable",
    "ray_session",
    "register",
    "Run",
    "EmbeddingModel",
    "Batch",
    "InputError",
    "registry",
]

# These need torch, so they are imported when first asked for.
_CLASSES = {"Run": "serving", "EmbeddingModel": "model.embedding", "Batch": "model.embedding"}


def __getattr__(name: str) -> Any:
    if name == "registry":
        return importlib.import_module(f"{__name__}.registry")
    if name not in _CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_CLASSES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
