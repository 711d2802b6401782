"""Measure and remove popularity bias in recommenders: a RecBole plugin. Importing this package loads nothing heavy."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from recbole_debias.adapter.registration import register as register
    from recbole_debias.errors import InputError as InputError
    from recbole_debias.experiment import compare as compare
    from recbole_debias.experiment import ray_session as ray_session
    from recbole_debias.experiment import trainable as trainable
    from recbole_debias.experiment import tune as tune
    from recbole_debias.quick_start import run as run
    from recbole_debias.reporting import report as report
    from recbole_debias.serving import Run as Run
    from recbole_debias.serving import evaluate as evaluate
    from recbole_debias.serving import export as export
    from recbole_debias.serving import load as load
    from recbole_debias.serving import recommend as recommend
    from recbole_debias.serving import split as split

_HOMES = {"InputError": "errors", "register": "adapter.registration", "run": "quick_start", "report": "reporting"}
_HOMES |= dict.fromkeys(["Run", "load", "recommend", "evaluate", "export", "split"], "serving")
_HOMES |= dict.fromkeys(["compare", "tune", "trainable", "ray_session"], "experiment")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
