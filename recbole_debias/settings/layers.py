"""Merging layers of settings, from the defaults up to the flags."""

import copy
import os
import re
from collections.abc import Mapping, Set
from functools import cache
from typing import Any

import numpy as np

from recbole_debias.errors import InputError
from recbole_debias.settings.files import RECBOLE, parse_value, read_settings
from recbole_debias.settings.schema import LIMITS

MOST_KEYS = 1000
_MERGED_BY_KEY = {"eval_args", "train_neg_sample_args"}  # Any other mapping, such as a split, is one value.
# Values that stay as typed, so that `--output=007` names the folder 007.
_TEXT = {
    *("model", "dataset", "output", "checkpoint_dir", "data_path", "download_url", "item_file", "wandb_project"),
    *("USER_ID_FIELD", "ITEM_ID_FIELD", "RATING_FIELD", "TIME_FIELD", "INTERVENE_MASK", "time_format"),
    *("field_separator", "seq_separator", "user_inter_num_interval", "item_inter_num_interval"),
    *LIMITS,
}


def normalise(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Parse values given as text, and nest dotted keys such as `eval_args.mode`."""
    if len(layer) > MOST_KEYS:
        raise InputError(f"There are {len(layer):,} settings, and the limit is {MOST_KEYS:,}.")
    settings: list[dict[str, Any]] = []
    for key, value in layer.items():
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif isinstance(value, np.generic):
            value = value.item()
        elif key in LIMITS and hasattr(value, "columns"):
            value = _only_column(key, value)
        elif isinstance(value, Set | range) or hasattr(value, "to_list") or isinstance(value, np.ndarray):
            value = [one.item() if isinstance(one, np.generic) else one for one in value]  # Such as a column of ids.
        elif isinstance(value, str) and not _stays_text(key, value):
            value = parse_value(value, f"The value of '{key}'")
        outer, _, inner = str(key).partition(".")
        settings.append({outer: {inner: value} if inner else value})
    return merge(*settings)


def _only_column(key: str, table: Any) -> list[Any]:
    """The ids in a DataFrame. Taken for a list, it would give the names of its columns."""
    if len(table.columns) != 1:
        raise InputError(f"'{key}' is a DataFrame of {len(table.columns)} columns. Give its column of item ids alone.")
    return list(table.iloc[:, 0].dropna())


def _stays_text(key: str, value: str) -> bool:
    if key in _TEXT:
        return value not in ("~", "None", "null")
    # YAML would read 010 as eight, and DMF's '01' as one. A setting that is a number still takes such text.
    return re.fullmatch(r"0\d+", value) is not None


def has_key(settings: Mapping[str, Any], key: str) -> bool:
    """Whether nested settings hold a key, which may be dotted."""
    outer, _, inner = key.partition(".")
    return inner in (settings.get(outer) or {}) if inner else outer in settings


def value_of(settings: Mapping[str, Any], key: str) -> Any:
    """What nested settings hold under a key, which may be dotted, or `None`."""
    outer, _, inner = key.partition(".")
    return (settings.get(outer) or {}).get(inner) if inner else settings.get(outer)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key in _MERGED_BY_KEY and isinstance(value, dict) and isinstance(merged.get(key), dict):
                value = {**merged[key], **value}
            merged[key] = copy.deepcopy(value)
    return merged


@cache
def recbole_defaults() -> Mapping[str, Any]:
    folder = RECBOLE / "properties"
    return {**read_settings(folder / "overall.yaml"), **read_settings(folder / "dataset" / "sample.yaml")}
