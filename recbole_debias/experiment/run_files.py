"""The settings files that the runs of an experiment name, such as the `best.yaml` of a search."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from recbole_debias.config import Config
from recbole_debias.config.config import Data, given_settings
from recbole_debias.errors import InputError
from recbole_debias.experiment.workers import SHARED
from recbole_debias.settings import layers
from recbole_debias.settings.admission import as_list
from recbole_debias.settings.schema import DataSettings
from recbole_debias.trainer.run_folder import LOCAL, lasting

KEY = "config_files"
_OF_THE_SPLIT = (SHARED & DataSettings.model_fields.keys() | {"dataset", "eval_args"}) - {"keep_intervened"}
_ABOUT_SCORING = {"mode", "protocol", "new_users"}  # The keys of `eval_args` that move no row.
_OF_THE_COMPARISON = (SHARED | LOCAL | {"seed", "refit"}) - {"keep_intervened"}


def read_run_files(name: str, run: Mapping[str, Any]) -> dict[str, Any]:
    """The merged settings of the files that a run names."""
    files = as_list(run.get(KEY) or [])
    if not all(isinstance(file, str) for file in files):
        raise InputError(f"The {KEY} of '{name}' must be a path or a list of paths.")
    return given_settings(files, None)[0]


def of_the_model(from_files: Mapping[str, Any]) -> dict[str, Any]:
    """What a run takes from its files for itself. The data, the scoring and the seeds are the comparison's."""
    return {key: value for key, value in from_files.items() if key not in _OF_THE_COMPARISON}


def with_split_of_files(
    shared: Mapping[str, Any], dataset: Data, files_by_run: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    """The comparison's settings, over the data and the split that its runs' files describe.

    Settings that were searched on one split must not be tested on another split of the same data, whose test rows the
    search has seen. A file that was made on other data brings no split.
    """
    named_data = shared.get("dataset") if dataset is None else Config(dataset=dataset).dataset
    splits = {
        name: {key: value for key, value in files.items() if key in _OF_THE_SPLIT}
        for name, files in files_by_run.items()
        if not (named_data and "dataset" in files) or _name_of(files["dataset"]) == _name_of(named_data)
    }
    merged = layers.merge(*splits.values(), shared)
    for name, split in splits.items():
        # A file that names no data, such as a paper's, only offers its split.
        _refuse_another_split(name, split if "dataset" in split else layers.merge(split, shared), merged)
    return merged


def _name_of(dataset: Any) -> str:
    """The same data may be read from another place."""
    return PurePath(str(dataset)).name


def _refuse_another_split(name: str, split: Mapping[str, Any], merged: Mapping[str, Any]) -> None:
    if "dataset" in split and _name_of(split["dataset"]) != _name_of(merged["dataset"]):
        raise InputError(
            f"The runs' files are for different data: '{name}' has {split['dataset']}, and another has "
            f"{merged['dataset']}. Name the data of the comparison with --dataset."
        )
    for key, value in lasting(split).items():
        if key == "eval_args" and isinstance(value, dict):
            value = {inner: one for inner, one in value.items() if inner not in _ABOUT_SCORING}
        if layers.merge(merged, {key: value})[key] != merged[key]:
            raise InputError(
                f"The file of the run '{name}' has {key} {value}, and the comparison has {merged[key]}. All runs share "
                "one split, and settings that were chosen on another split of the same data have seen its test rows."
            )
