"""The run folder: everything needed to resume, evaluate or serve a run, wherever it is moved."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import torch

import recbole_debias
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.storage import (
    new_folder,
    read_json,
    read_tensors,
    read_versioned,
    reading,
    write_json,
    write_tensors,
)
from recbole_debias.trainer.snapshot import Snapshot

FORMAT_VERSION = 1

Stage = Literal["measured", "refit"]
# Settings about this machine and this call. They may differ when a run is resumed or loaded.
LOCAL = {"threads", "use_gpu", "gpu_id", "output", "checkpoint_dir", "resume", "show_progress", "state", "log_wandb"}
# The rows themselves are compared, so it does not matter where they are read from.
_PLACES = {"dataset", "data_path", "download_url", "item_file"}


def lasting(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that must be the same when a run or a study is resumed."""
    return {key: value for key, value in settings.items() if key not in LOCAL | _PLACES}


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.run_file, self.result_file = self.path / "run.json", self.path / "result.json"

    @classmethod
    def of(cls, config: Config) -> Self:
        """The folder that the settings ask for; refused at once if training there would lose something."""
        if not config["output"]:
            return cls(new_folder(config["checkpoint_dir"], f"{config['model']}-{config['dataset']}"))
        folder = cls(config["output"])
        folder._check_free(config)
        return folder

    def _check_free(self, config: Config) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --output names a folder.")
        if (self.path / "study.json").exists():
            raise InputError(f"{self.path} holds a search or a comparison. Choose another --output.")
        if self.result_file.exists():
            raise InputError(f"{self.path} holds a finished run, which is never overwritten. Choose another --output.")
        if not config["resume"] and self._has_progress():
            raise InputError(f"{self.path} holds an unfinished run. Add --resume, or choose another --output.")

    def _has_progress(self) -> bool:
        return any(self.weights(stage).exists() or self.checkpoint(stage).exists() for stage in ("measured", "refit"))

    def weights(self, stage: Stage) -> Path:
        return self.path / f"{stage}.safetensors"

    def checkpoint(self, stage: Stage) -> Path:
        return self.path / f"{stage}-checkpoint.safetensors"

    def begin(self, config: Config, rows: Rows) -> None:
        """Record the settings and the rows or, when resuming, check them against the record."""
        self._check_free(config)
        for leftover in self.path.glob(".*.partial"):
            leftover.unlink()
        if self._has_progress():
            return self._check_unchanged(config, rows)
        write_tensors(
            self.path / "rows.safetensors", {k: torch.tensor(v) for k, v in rows.arrays().items()}, rows.method
        )
        write_json(
            self.path / "ids.json", {"user_ids": rows.user_ids, "item_ids": rows.item_ids, "titles": rows.titles}
        )
        record = {"format_version": FORMAT_VERSION, "written_by": recbole_debias.__version__, "model": config["model"]}
        record |= {"dataset": config.dataset, "refit": config["refit"], "fingerprint": rows.fingerprint()}
        write_json(self.run_file, record | {"settings": config.settings})

    def _check_unchanged(self, config: Config, rows: Rows) -> None:
        record = self.record()
        then, now = {"model": record["model"], **record["settings"]}, {"model": config["model"], **config.settings}
        for key in lasting(then):
            if then[key] != now.get(key):
                raise InputError(f"Cannot resume {self.path}: '{key}' was {then[key]!r} and is now {now.get(key)!r}.")
        if record["fingerprint"] != rows.fingerprint():
            raise InputError(f"Cannot resume {self.path}: the data has changed since the run began.")

    def record(self) -> dict[str, Any]:
        if not self.run_file.is_file():
            raise InputError(f"{self.path} is not a run folder, or is damaged: it has no {self.run_file.name}.")
        return read_versioned(self.run_file, FORMAT_VERSION, ["model", "dataset", "refit", "fingerprint", "settings"])

    def settings(self) -> dict[str, Any]:
        """The run's settings that hold on any machine, with its model and data set."""
        record = self.record()
        kept = {key: value for key, value in record["settings"].items() if key not in LOCAL}
        return kept | {key: record[key] for key in ("model", "dataset")}

    def rows(self) -> Rows:
        arrays, method = read_tensors(self.path / "rows.safetensors")
        with reading(self.path / "ids.json"):
            columns: dict[str, Any] = {name: values.numpy() for name, values in arrays.items()}
            rows = Rows(**columns, **read_json(self.path / "ids.json"), method=method)
            if rows.fingerprint() != self.record()["fingerprint"]:
                raise ValueError("it does not match the run")
        return rows

    def save_model(self, stage: Stage, snapshot: Snapshot) -> None:
        write_tensors(self.weights(stage), snapshot.tensors, snapshot.values)

    def load_model(self, stage: Stage, model: Any) -> None:
        if not self.weights(stage).exists() and not self.result_file.exists():
            raise InputError(
                f"The run in {self.path} has not finished. Continue it with --resume --output={self.path}."
            )
        with reading(self.weights(stage)):
            Snapshot(*read_tensors(self.weights(stage))).put_into(model)

    def finish(self, result: dict[str, Any]) -> None:
        write_json(self.result_file, {"format_version": FORMAT_VERSION, **result})
        for stage in ("measured", "refit"):
            self.checkpoint(stage).unlink(missing_ok=True)
