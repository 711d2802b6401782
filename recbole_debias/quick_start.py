"""One run, from settings to a finished run folder."""

import gc
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from recbole_debias.config import Config, layers
from recbole_debias.config.config import Data, Files, given_settings
from recbole_debias.data import Dataset, data_preparation
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.loaders import train_loader
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.data.rows import Part, Rows
from recbole_debias.evaluator.groups import by_group
from recbole_debias.evaluator.metrics import list_held_out, report
from recbole_debias.model.base import Choices, Model
from recbole_debias.storage import locked
from recbole_debias.terminal import logging_to_file, logging_to_screen
from recbole_debias.trainer import Trainer, build_trainer
from recbole_debias.trainer.run_folder import RunFolder

logger = logging.getLogger(__name__)


def run(
    model: str | None = None,
    dataset: Data = None,
    config_file_list: Files = None,
    config_dict: Mapping[str, Any] | None = None,
    saved: bool = True,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train, choose the epoch on validation and test once.

    Returns what `result.json` holds, with `valid_score_bigger` and `output`, the run folder (`None` unless `saved`).
    With `overwrite`, the run may replace files in that folder that no run wrote.
    """
    started = time.perf_counter()
    with logging_to_screen() as set_level:
        from_files, from_dict = given_settings(config_file_list, config_dict)
        given = layers.merge(from_dict, layers.normalise(settings))
        asked = layers.merge(from_files, given)
        resumed = RunFolder(asked["output"]) if asked.get("resume") is True and asked.get("output") else None
        if resumed:
            resumed.check_resumable()
            stored = resumed.settings()
            unnamed = {key: value for key, value in stored.items() if key not in from_files}
            same_model = (model or asked.get("model", stored["model"])) == stored["model"]
            given = layers.merge(unnamed if same_model else {}, given)
        config = Config(model, dataset, config_file_list, given)
        set_level(config["state"])
        folder = RunFolder.of(config, overwrite) if saved else None
        # A run stands alone: it can be resumed where its data is not.
        from_folder = dataset is None and "dataset" not in asked and not config.source.path.exists()
        rows = resumed.rows() if resumed and from_folder else prepare_rows(config)
        return train_and_test(config, rows, folder, started)


def train_and_test(
    config: Config,
    rows: Rows,
    folder: RunFolder | None,
    started: float | None = None,
    on_validation: Callable[[int, float], None] | None = None,
) -> dict[str, Any]:
    started = started or time.perf_counter()
    train, valid, test = data_preparation(config, Dataset(config, rows))
    trainer = build_trainer(config, train.dataset)
    with ExitStack() as stack:
        if folder:
            stack.enter_context(locked(folder.path))
            folder.begin(config, rows)
            stack.enter_context(logging_to_file(folder.log_file))
        log_split(rows)
        on_backbone = f" on {config['backbone']}" if config["backbone"] else ""
        logger.info(
            "Training %s%s (%s)%s",
            config["model"],
            on_backbone,
            config["device"],
            f" in {folder.path}" if folder else "",
        )
        trainer.folder = folder
        trainer.fit(train, valid, saved=bool(folder), show_progress=config["show_progress"], callback_fn=on_validation)
        refit = bool(folder and config["refit"])
        result = _test(trainer, test, refit)
        if folder and refit:
            del trainer, train, valid, test  # Or two models would be in memory at once.
            gc.collect()
            _refit(config, rows, folder, result["best_epoch"] + 1, result["choices"])
        result["seconds"]["total"] = round(time.perf_counter() - started, 4)
        if folder:
            folder.finish(result)
    return result | {"valid_score_bigger": config["valid_metric_bigger"], "output": folder and str(folder.path)}


def _test(trainer: Trainer, test: HeldOut, refit: bool) -> dict[str, Any]:
    config, rows, history = trainer.config, test.dataset.rows, trainer.history
    lists = list_held_out(trainer.model, test)
    test_result = report(lists, test)
    trainer.wandblogger.log_eval_metrics(test_result, head="eval")
    return {
        "model": config["model"],
        "backbone": config["backbone"],
        "dataset": config["dataset"],
        "seed": config["seed"],
        "scores_of": "measured",
        "refit": refit,
        "best_epoch": trainer.best_epoch,
        "valid_metric": trainer.valid_metric,
        "best_valid_score": trainer.best_valid_score,
        "best_valid_result": trainer.best_valid_result,
        "test_result": test_result,
        **({"test_groups": by_group(lists, test)} if config.is_sequential else {}),
        "choices": getattr(trainer.model, "choices", {}),
        "split_method": rows.method,
        "split": rows.summary(),
        "history": [{key: entry.get(key) for key in ("epoch", "losses", "valid")} for entry in history],
        "seconds": {
            "epochs": [round(entry["seconds"], 4) for entry in history],
            "validations": [round(entry["valid_seconds"], 4) for entry in history if "valid" in entry],
        },
    }


def _refit(config: Config, rows: Rows, folder: RunFolder, epochs: int, choices: Choices) -> None:
    """An intervened split starves rare items, so the model that serves is trained again, on every like."""
    logger.info("Refitting on all rows for %d epoch(s). The scores stay those of the measured model.", epochs)
    everything = Dataset(config, rows.all_for_training()).only(Part.TRAIN)
    trainer = build_trainer(config, everything)
    trainer.folder, trainer.stage, trainer.epochs = folder, "refit", epochs
    if isinstance(trainer.model, Model):
        trainer.model.choices = choices
    trainer.fit(train_loader(config, everything), show_progress=config["show_progress"])


run_recbole_debias = run


def objective_function(
    config_dict: Mapping[str, Any] | None = None, config_file_list: Files = None, saved: bool = True
) -> dict[str, Any]:
    """The objective for RecBole's `HyperTuning`, which chooses by `best_valid_score` alone."""
    return run(None, None, config_file_list, {"state": "WARNING", **(config_dict or {})}, saved)
