"""Lets RecBole's `load_data_and_model` take a run folder in place of a pickle."""

import os
import types
from pathlib import Path
from typing import Any


def repair(quick_start: Any) -> None:
    """Programs import `load_data_and_model` by name before they register us, so the function itself must change."""
    function = quick_start.load_data_and_model
    stock = types.FunctionType(function.__code__, function.__globals__)

    def load(model_file: str | os.PathLike[str]) -> Any:
        path = Path(model_file).expanduser()
        if not (path.is_dir() or path.suffix == ".safetensors"):
            return stock(model_file)
        from recbole_debias.adapter.saved_runs import load_run  # Registering must not import the trainer.

        return load_run(path)

    def load_data_and_model(model_file: str | os.PathLike[str], *, load: Any) -> Any:
        return load(model_file)

    function.__code__, function.__kwdefaults__ = load_data_and_model.__code__, {"load": load}
