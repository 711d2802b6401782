"""The run folder: everything needed to resume, evaluate or serve a run, wherever it is moved."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import torch

import recbole_debias
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.outputs import Recogniser, check_replaceable, expanded, json_with, recognises
from recbole_debias.settings.schema import LIMITS
from recbole_debias.storage import (
    SCRATCH_FILES,
    Damaged,
    atomic,
    is_lock_file,
    is_tensor_file,
    new_folder,
    read_json,
    read_owner,
    read_tensors,
    read_versioned,
    reading,
    write_json,
    write_tensors,
)
from recbole_debias.trainer.snapshot import Snapshot
from recbole_debias.trainer.upgrading import upgraded_settings

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2  # Format 1 has no dial, no `identity` and no `checksum`, and its other files name no owner.

# In the order of training. Only a run that tests a second model has a `validated` one besides the `measured` one.
Stage = Literal["validated", "measured", "refit"]
_STAGES: tuple[Stage, ...] = ("validated", "measured", "refit")
# Settings about this machine and this call. They may differ when a run is resumed or loaded.
LOCAL = {"threads", "use_gpu", "gpu_id", "output", "checkpoint_dir", "resume"}
LOCAL |= {"show_progress", "state", "log_wandb", "tensorboard"}
# The rows themselves are compared, so it does not matter where they are read from.
_PLACES = {"dataset", "data_path", "download_url", "item_file", *LIMITS}


def lasting(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that must be the same when a run or a study is resumed."""
    return {key: value for key, value in settings.items() if key not in LOCAL | _PLACES}


def _digest(content: Mapping[str, Any]) -> str:
    """The same for any layout of the JSON and any order of its keys."""
    as_stored = json.loads(json.dumps(content))
    return hashlib.sha256(json.dumps(as_stored, sort_keys=True).encode()).hexdigest()


def _share_or_copy(source: Path, target: Path) -> None:
    """Tensor files are large and are never written in place, so on one file system two folders share them."""
    if source.suffix == ".safetensors":
        with suppress(OSError):
            target.parent.mkdir(exist_ok=True)
            target.hardlink_to(source.resolve())
            return
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)


is_run_file = json_with("format_version", "fingerprint", "settings")
is_study_file = json_with("format_version", "kind", "plan", "entries")
_is_result_file = json_with("format_version", "scores_of", "test_result")


class RunFolder:
    """The files of one run: its settings, rows, models, checkpoints and result.

    With `overwrite`, a new run may replace files that no run wrote. It never replaces another run.

    Attributes:
        update: What `run.json` is to say of the earlier run, if `update` is writing this folder.
    """

    def __init__(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        self.path, self.overwrite = expanded(path), overwrite
        self.run_file, self.result_file = self.path / "run.json", self.path / "result.json"
        self.log_file = self.path / "train.log"
        self.update: dict[str, Any] | None = None

    @classmethod
    def of(cls, config: Config, overwrite: bool = False, update: dict[str, Any] | None = None) -> Self:
        """The folder that the settings ask for; refused at once if training there would lose something."""
        path = config.typed.output or new_folder(config.typed.checkpoint_dir, f"{config.model}-{config.source.name}")
        folder = cls(path, overwrite)
        folder.update = update
        folder._check_free(config)
        return folder

    def outputs(self) -> dict[Path, Recogniser]:
        """Every file that a run may write."""
        has_run = recognises(is_run_file, self.run_file)
        outputs: dict[Path, Recogniser] = {
            self.run_file: is_run_file,
            self.result_file: _is_result_file,
            self.path / "ids.json": json_with("user_ids", "item_ids", "titles"),
            self.path / "rows.safetensors": is_tensor_file,
            self.path / ".lock": is_lock_file,
            self.log_file: lambda path: has_run,
        }
        for stage in _STAGES:
            outputs[self.weights(stage)] = is_tensor_file
            outputs[self.checkpoint(stage)] = lambda path: has_run or is_tensor_file(path)  # It may be damaged.
        return outputs

    def _check_free(self, config: Config) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --output names a folder.")
        if recognises(is_study_file, self.path / "study.json"):
            raise InputError(f"{self.path} holds a search or a comparison. Choose another --output.")
        if recognises(_is_result_file, self.result_file):
            raise InputError(f"{self.path} holds a finished run, which is never overwritten. Choose another --output.")
        if config.typed.resume:
            self.check_resumable()
        elif self._has_progress():
            raise InputError(f"{self.path} holds an unfinished run. Add --resume, or choose another --output.")
        check_replaceable(self.outputs(), self.overwrite)

    def check_resumable(self) -> None:
        """Refuse a folder that holds no readable run, or one that another command began."""
        if not self.run_file.exists():
            raise InputError(f"{self.path} holds no run to resume. Check --output, or leave out --resume to begin one.")
        if self.record().get("update") != self.update:
            raise InputError(
                f"{self.path} was begun by another command: --resume continues a run with `run`, and an update with "
                "`update` and the same earlier run."
            )

    def _learned_files(self) -> list[Path]:
        return [path for stage in _STAGES for path in (self.weights(stage), self.checkpoint(stage))]

    def _has_progress(self) -> bool:
        outputs = self.outputs()
        return any(path.exists() and recognises(outputs[path], path) for path in self._learned_files())

    def weights(self, stage: Stage) -> Path:
        """The file of a stage's finished model."""
        return self.path / f"{stage}.safetensors"

    def checkpoint(self, stage: Stage) -> Path:
        """The file from which a stage's training resumes."""
        return self.path / f"{stage}-checkpoint.safetensors"

    def begin(self, config: Config, rows: Rows) -> None:
        """Record the settings and the rows or, when resuming, check them against the record."""
        self._check_free(config)
        for leftover in self.path.glob(SCRATCH_FILES):
            leftover.unlink()
        if self._has_progress():
            self._check_unchanged(config, rows)
            self._check_checkpoints()
            return
        # Whatever has these names was not written by a run, and would be taken for this one's progress.
        for path in (self.result_file, *self._learned_files()):
            path.unlink(missing_ok=True)
        if self.log_file.exists():
            self.log_file.write_bytes(b"")
        self._write_rows(rows)
        self._write_record(config, rows)

    def _write_rows(self, rows: Rows) -> None:
        columns = {name: torch.tensor(values) for name, values in rows.arrays().items()}
        write_tensors(self.path / "rows.safetensors", columns, rows.method)
        write_json(self.path / "ids.json", rows.plain_values())

    def _write_record(self, config: Config, rows: Rows) -> None:
        record = {"format_version": FORMAT_VERSION, "written_by": recbole_debias.__version__, "model": config.model}
        record |= {"dataset": config.dataset, "refit": config.typed.refit, "fingerprint": rows.fingerprint()}
        record["identity"] = _digest(
            {"model": config.model, "rows": record["fingerprint"], "settings": lasting(config.settings)}
        )
        record["settings"] = config.settings
        if self.update:
            record["update"] = self.update
        write_json(self.run_file, record | {"checksum": _digest(record)})

    def _check_checkpoints(self) -> None:
        """A checkpoint is not synced to disk, so a power cut can spoil it. Training then repeats what it held."""
        for number, stage in enumerate(_STAGES):
            if not (path := self.checkpoint(stage)).exists():
                continue
            try:
                read_tensors(path)
            except Damaged as error:
                logger.warning("%s. The %s model is trained again from its first epoch.", error, stage)
                for later in _STAGES[number:]:
                    self.checkpoint(later).unlink(missing_ok=True)
                return
            self._check_owner(path, stage, "Remove it to train that model again.")

    def owner(self, stage: Stage) -> str | None:
        """What this run writes into the weights and the checkpoint of a stage, to know them again."""
        identity = self.record().get("identity")
        return f"{stage} model of {identity}" if identity else None

    def _check_owner(self, path: Path, stage: Stage, advice: str) -> None:
        if read_owner(path) != self.owner(stage):
            raise InputError(
                f"{self.path} is damaged: {path.name} is not the {stage} model of the run in run.json. {advice}"
            )

    def _check_unchanged(self, config: Config, rows: Rows) -> None:
        record = self.record()
        then, now = {"model": record["model"], **record["settings"]}, {"model": config.model, **config.settings}
        for key in lasting(then):
            if then[key] != now.get(key):
                raise InputError(f"Cannot resume {self.path}: '{key}' was {then[key]!r} and is now {now.get(key)!r}.")
        if record["fingerprint"] != rows.fingerprint():
            raise InputError(f"Cannot resume {self.path}: the data has changed since the run began.")

    def record(self) -> dict[str, Any]:
        """What `run.json` holds, checked, and with the settings of an earlier format brought up to date."""
        if not self.run_file.is_file():
            raise InputError(f"{self.path} is not a run folder, or is damaged: it has no {self.run_file.name}.")
        record = read_versioned(self.run_file, FORMAT_VERSION, ["model", "dataset", "refit", "fingerprint", "settings"])
        checksum = record.pop("checksum", None)
        if (checksum or record["format_version"] > 1) and checksum != _digest(record):
            raise InputError(
                f"{self.run_file} is damaged: it was changed after the run wrote it. Restore the original."
            )
        return record | {"settings": upgraded_settings(record["settings"], record["format_version"])}

    def result(self) -> dict[str, Any]:
        """What `result.json` holds."""
        self._check_finished(self.result_file)
        result = read_versioned(self.result_file, FORMAT_VERSION, ["test_result"])
        if result.get("identity") != self.record().get("identity"):
            raise InputError(f"{self.path} is damaged: {self.result_file.name} is that of another run.")
        return result

    def settings(self) -> dict[str, Any]:
        """The run's settings that hold on any machine, with its model and data set."""
        record = self.record()
        kept = {key: value for key, value in record["settings"].items() if key not in LOCAL}
        return kept | {key: record[key] for key in ("model", "dataset")}

    def rows(self) -> Rows:
        """The split rows that the run was given."""
        arrays, method = read_tensors(self.path / "rows.safetensors")
        with reading(self.path / "ids.json"):
            columns: dict[str, Any] = {name: values.numpy() for name, values in arrays.items()}
            rows = Rows(**columns, **read_json(self.path / "ids.json"), method=method)
            if rows.fingerprint() != self.record()["fingerprint"]:
                raise ValueError("it does not match the run")
        return rows

    def save_model(self, stage: Stage, snapshot: Snapshot) -> None:
        """Store the finished model of a stage."""
        write_tensors(self.weights(stage), snapshot.tensors, snapshot.values, owner=self.owner(stage))

    def _check_finished(self, needed: Path) -> None:
        if not needed.exists() and not self.result_file.exists():
            raise InputError(
                f"The run in {self.path} has not finished. Continue it with --resume --output={self.path}."
            )

    def snapshot(self, stage: Stage) -> Snapshot:
        """The stored state of a stage's finished model."""
        self._check_finished(self.weights(stage))
        self._check_owner(self.weights(stage), stage, "Restore the original.")
        return Snapshot(*read_tensors(self.weights(stage)))

    def load_model(self, stage: Stage, model: Any) -> None:
        """Put a stage's stored state into a model that was built from the run's settings and rows."""
        with reading(self.weights(stage)):
            self.snapshot(stage).put_into(model)

    def copy_without_refit(self, target: RunFolder) -> None:
        """Make `target` this finished run, as it would be had it not been refit."""
        stamped = (self.run_file, self.result_file)
        for path in self.outputs():
            if path.exists() and path not in (*stamped, self.weights("refit"), self.path / ".lock"):
                _share_or_copy(path, target.path / path.name)
        record = read_json(self.run_file) | {"refit": False}
        if record.pop("checksum", None):
            record["checksum"] = _digest(record)
        write_json(target.run_file, record)
        write_json(target.result_file, self.result() | {"refit": False})

    def finish(self, result: dict[str, Any]) -> None:
        """Write the result, which marks the run as finished, and drop the checkpoints."""
        record = self.record()  # A run that began in format 1 ends in it.
        stamp = {key: record[key] for key in ("format_version", "identity") if key in record}
        write_json(self.result_file, stamp | result)
        for stage in _STAGES:
            self.checkpoint(stage).unlink(missing_ok=True)
