"""Checking what `audit` and `rerank` are given, before any file is read."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, TypeAdapter, ValidationError

from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files
from recbole_debias.data.reading.lists import ListColumns
from recbole_debias.errors import InputError
from recbole_debias.kernels.runtime import set_threads
from recbole_debias.outputs import expanded
from recbole_debias.settings import layers
from recbole_debias.settings.schema import Count, DataSettings, Names, Number, Word

type Source = str | os.PathLike[str] | pd.DataFrame

_SHARED_SETTINGS = {*DataSettings.model_fields, "seed", "threads", "state", "show_progress", "use_gpu", "gpu_id"}
_SHARED_SETTINGS -= {"keep_intervened", "MAX_ITEM_LIST_LENGTH", "use_dislikes"}


def config_for(verb: str, dataset: Data, files: Files, settings: Mapping[str, Any], own: Collection[str]) -> Config:
    """The checked settings. Beside those for reading data, a verb takes only its `own`.

    A settings file may hold others too, as it may be shared with `run`.
    """
    if dataset is None:
        raise InputError(f"{verb} needs --dataset, the interactions that the lists were made from.")
    # No model is trained. This one is named because it has the dial on, and few settings.
    config = Config("PopEASE", dataset, files, settings)
    if idle := sorted(layers.normalise(settings).keys() - _SHARED_SETTINGS - set(own)):
        raise InputError(f"'{idle[0]}' has no effect on {verb}. Leave it out.")
    set_threads(config.typed.threads)
    return config


def as_table(source: Source, name: str) -> Path | pd.DataFrame:
    """What the readers take. `name` is that of the argument."""
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"'{name}' takes a file or a DataFrame, not {type(source).__name__}.")
    return expanded(source)


def checked_top(top: object) -> int:
    return _checked("top", top, Annotated[Count, Field(le=10_000)], "a whole number from 1 to 10,000")


def checked_top_share(share: object) -> float:
    return _checked("top_share", share, Annotated[Number, Field(gt=0, le=1)], "a share such as 0.15, for 15%")


def checked_list_columns(columns: object) -> ListColumns:
    """On the command line it arrives as text."""
    value = layers.normalise({"list_columns": columns})["list_columns"]
    advice = "roles and their columns, as {user: who, score: p}, or the names for a file with no header"
    return _checked("list_columns", value, dict[str, Word] | Names | None, advice)


def _checked(name: str, value: object, kind: Any, advice: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError:
        raise InputError(f"Bad value {value!r} for '{name}': give {advice}.") from None
