"""One run, from settings to a finished run folder."""

import gc
import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, given_settings
from recbole_debias.data import Dataset, data_preparation
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.conclusion import conclusion
from recbole_debias.evaluator.outcome import Outcome
from recbole_debias.evaluator.references import References, measure_references
from recbole_debias.settings import layers
from recbole_debias.storage import locked
from recbole_debias.terminal import logging_to_file, logging_to_screen
from recbole_debias.trainer import Trainer, build_trainer
from recbole_debias.trainer.retraining import retrain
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
    references: References | None = None,
) -> dict[str, Any]:
    """Runs that share a split can share its `references`; without them, they are measured here."""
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
        trainer.fit(train, valid, saved=bool(folder), show_progress=config["show_progress"])
        result, chosen, valid_scored = _about_training(trainer, rows), trainer.chosen, trainer.valid_scored
        del train
        if rows.is_by_time:
            # A model that is a whole period stale would understate every method that follows trends.
            logger.info("Training again on all rows before the test, for %d epoch(s).", chosen.epochs)
            del trainer
            gc.collect()  # Or two models would be in memory at once.
            trainer = retrain(config, test.training, chosen, "measured", folder)
        outcome = Outcome.of(trainer.model, test)
        trainer.wandblogger.log_eval_metrics(outcome.test.metrics, head="eval")
        del trainer
        gc.collect()
        if references is None:
            references = measure_references(valid, test) if config["references"] else {}
        result |= outcome.as_plain() | {
            "references": {name: reference.metrics for name, reference in references.items()},
            "conclusion": conclusion(outcome, valid_scored, references),
            "refit": bool(folder and config["refit"]),
        }
        if result["refit"]:
            del valid, test
            logger.info("Refitting on all rows for %d epoch(s). The scores stay the measured model's.", chosen.epochs)
            retrain(config, rows.all_for_training(), chosen, "refit", folder)
        result["seconds"]["total"] = round(time.perf_counter() - started, 4)
        if folder:
            folder.finish(result)
    return result | {"valid_score_bigger": config["valid_metric_bigger"], "output": folder and str(folder.path)}


def _about_training(trainer: Trainer, rows: Rows) -> dict[str, Any]:
    config, history = trainer.config, trainer.history
    return {
        "model": config["model"],
        "backbone": config["backbone"],
        "dataset": config["dataset"],
        "seed": config["seed"],
        "scores_of": "measured",
        "best_epoch": trainer.best_epoch,
        "valid_metric": trainer.valid_metric,
        "best_valid_score": trainer.best_valid_score,
        "best_valid_result": trainer.best_valid_result,
        "choices": trainer.chosen.choices,
        "split_method": rows.method,
        "split": rows.summary(),
        "history": [{key: entry.get(key) for key in ("epoch", "losses", "valid")} for entry in history],
        "seconds": {
            "epochs": [round(entry["seconds"], 4) for entry in history],
            "validations": [round(entry["valid_seconds"], 4) for entry in history if "valid" in entry],
        },
    }


run_recbole_debias = run


def objective_function(
    config_dict: Mapping[str, Any] | None = None, config_file_list: Files = None, saved: bool = True
) -> dict[str, Any]:
    """The objective for RecBole's `HyperTuning`, which chooses by `best_valid_score` alone."""
    return run(None, None, config_file_list, {"state": "WARNING", "references": False, **(config_dict or {})}, saved)
