"""RecBole's `load_data_and_model` and `resume_checkpoint`, for a run folder in place of a pickle."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_debias.data import Dataset, data_preparation
from recbole_debias.errors import InputError
from recbole_debias.trainer.checkpoint import load_checkpoint
from recbole_debias.trainer.run_folder import RunFolder, Stage
from recbole_debias.trainer.snapshot import Snapshot
from recbole_debias.trainer.updated_runs import measured_folder

if TYPE_CHECKING:
    from recbole_debias.trainer.base import BaseTrainer

File = str | os.PathLike[str]


def _run_folder(model_file: File) -> RunFolder:
    """The measured run that a folder, its measured weights or their checkpoint belongs to."""
    path = Path(model_file).expanduser()
    folder = RunFolder(path if path.is_dir() else path.parent)
    stages: list[Stage] = ["validated", "measured"]
    if path not in (folder.path, *map(folder.weights, stages), *map(folder.checkpoint, stages)):
        raise InputError(
            f"{model_file} is neither a run folder nor its {folder.weights('measured').name}. No pickle is read here, "
            "and a refit model has seen the test rows."
        )
    return measured_folder(folder)


def resume(trainer: BaseTrainer, model_file: File) -> None:
    """Continue from the last epoch or, once the run has finished and dropped its checkpoint, from the best one."""
    folder = _run_folder(model_file)
    if (model := folder.record()["model"]) != trainer.config.model:
        raise InputError(f"{folder.path} holds a run of {model}, not of {trainer.config.model}.")
    stage: Stage = "validated" if folder.rows().tests_a_second_model else "measured"  # The one that stops early.
    if folder.checkpoint(stage).exists():
        load_checkpoint(folder.checkpoint(stage), trainer)
        return
    folder.load_model(stage, trainer.model)
    result = folder.result()
    trainer.optimizer = trainer._build_optimizer()  # It holds an average of the weights that were replaced.
    trainer.best, trainer.best_epoch = Snapshot.of(trainer.model), result["best_epoch"]
    trainer.start_epoch, trainer.cur_step = trainer.best_epoch + 1, 0
    trainer.history = result["history"][: trainer.start_epoch]
    trainer.best_valid_score = trainer.history[-1]["valid"]


def load_run(model_file: File) -> tuple[Any, ...]:
    """The config, the measured model, the data set and the three loaders."""
    from recbole_debias.serving import Run  # It imports the trainer, which imports this module.

    run = Run(_run_folder(model_file).path)
    model, _ = run.model("measured")
    dataset = Dataset(run.config, run.rows)
    return run.config, model, dataset, *data_preparation(run.config, dataset)
