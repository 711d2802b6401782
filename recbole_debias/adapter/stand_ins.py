"""Importing parts of RecBole without the slow libraries that they import and hardly use."""

import importlib
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any


def _import_with_stand_in(module: str, library: str, names: Mapping[str, Any]) -> types.ModuleType:
    """Import `module` while `library` is one that has only these names.

    The stand-in is gone once the import ends. If the program has imported the library already, `module` gets that.
    """
    if library in sys.modules:
        return importlib.import_module(module)
    stand_in = sys.modules[library] = types.ModuleType(library)
    vars(stand_in).update(names)
    try:
        return importlib.import_module(module)
    finally:
        del sys.modules[library]


def import_metrics() -> None:
    """Three value metrics pull in scikit-learn, a fifth of our start-up time. Let them import it when called."""

    def deferred(name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: getattr(importlib.import_module("sklearn.metrics"), name)(*args, **kwargs)

    importlib.import_module("recbole.utils")
    names = {name: deferred(name) for name in ("auc", "mean_absolute_error", "mean_squared_error")}
    _import_with_stand_in("recbole.evaluator", "sklearn.metrics", names)


def import_quick_start() -> Any:
    """Its only use of Ray is to report test scores from `objective_function`, through a call that Ray now rejects."""
    silent = types.SimpleNamespace(report=lambda **scores: None)
    quick_start = _import_with_stand_in("recbole.quick_start.quick_start", "ray", {"tune": silent})
    vars(quick_start)["tune"] = silent  # It may have been imported before, with Ray.
    return quick_start
