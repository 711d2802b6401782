"""One run, from settings to a finished run folder."""

import gc
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, ModelName, given_settings
from recbole_debias.data import Dataset, data_preparation
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.conclusion import conclusion
from recbole_debias.evaluator.outcome import Outcome
from recbole_debias.evaluator.references import References, measure_references
from recbole_debias.guest import keeping_host_state
from recbole_debias.settings import layers
from recbole_debias.settings.admission import admitted
from recbole_debias.storage import locked
from recbole_debias.terminal import headline, logging_to_file, logging_to_screen, recording_log
from recbole_debias.trainer import Trainer, build_trainer
from recbole_debias.trainer.retraining import retrain
from recbole_debias.trainer.run_folder import RunFolder

logger = logging.getLogger(__name__)

_FEW_ROWS = 100_000


class Result(dict[str, Any]):
    """What `run` returns: a dict that shows its headline, where all of it would fill the screen."""

    def __repr__(self) -> str:
        if not self.keys() >= {"model", "backbone", "dataset", "valid_metric", "test_result", "best_epoch", "output"}:
            return super().__repr__()
        return f"<Result of {headline(self)}; output={self['output']!r}; keys: {', '.join(self)}>"


@keeping_host_state()
def run(
    model: ModelName = None,
    dataset: Data = None,
    config_file_list: Files = None,
    config_dict: Mapping[str, Any] | None = None,
    saved: bool = True,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> Result:
    """Train, choose the epoch on validation and test once.

    Returns what `result.json` holds, with `valid_score_bigger` and `output`, the run folder (`None` unless `saved`).
    With `overwrite`, the run may replace files in that folder that no run wrote.
    """
    started = time.perf_counter()
    with logging_to_screen() as set_level:
        from_files, from_dict = given_settings(config_file_list, config_dict)
        given = layers.merge(from_dict, admitted(settings), admitted({"model": model}) if model else {})
        asked = layers.merge(from_files, given)
        resumed = RunFolder(asked["output"]) if asked.get("resume") is True and asked.get("output") else None
        stored = _settings_to_resume(resumed, asked.get("model")) if resumed else None
        config = Config(None, dataset, config_file_list, given, stored=stored)
        set_level(config.typed.state)
        folder = RunFolder.of(config, overwrite) if saved else None
        # A run stands alone: it can be resumed where its data is not.
        from_folder = dataset is None and "dataset" not in asked and not config.source.path.exists()
        with recording_log() as about_the_input:
            rows = resumed.rows() if resumed and from_folder else prepare_rows(config)
        return Result(train_and_test(config, rows, folder, started, earlier_log=about_the_input))


def _settings_to_resume(folder: RunFolder, model: str | None) -> dict[str, Any] | None:
    """Another model gets none of them, so that the run folder can say that the model is what differs."""
    folder.check_resumable()
    stored = folder.settings()
    return stored if model in (None, stored["model"]) else None


def train_and_test(
    config: Config,
    rows: Rows,
    folder: RunFolder | None,
    started: float | None = None,
    references: References | None = None,
    earlier_log: Sequence[logging.LogRecord] = (),
) -> dict[str, Any]:
    """Runs that share a split can share its `references`; without them, they are measured here."""
    started = started or time.perf_counter()
    train, valid, test = data_preparation(config, Dataset(config, rows))
    trainer = build_trainer(config, train.dataset)
    with ExitStack() as stack:
        if folder:
            stack.enter_context(locked(folder.path))
            folder.begin(config, rows)
            stack.enter_context(logging_to_file(folder.log_file, earlier_log))
        log_split(rows)
        on_backbone = f" on {config.backbone}" if config.backbone else ""
        in_folder = f" in {folder.path}" if folder else ""
        logger.info("Training %s%s (%s)%s", config.model, on_backbone, config.device, in_folder)
        trainer.folder = folder
        laps = _Laps()
        trainer.fit(train, valid, saved=bool(folder), show_progress=config.typed.show_progress)
        laps.end("training")
        result, chosen, valid_scored = _about_training(trainer, rows), trainer.chosen, trainer.valid_scored
        del train
        if rows.tests_a_second_model:
            # A model that is a whole period stale, or lacks rows that published runs train on, would be understated.
            logger.info("Training again with the validation rows, for %d epoch(s).", chosen.epochs)
            del trainer
            _free_the_last_model(rows)
            trainer = retrain(config, test.training, chosen, "measured", folder)
            laps.end("training again")
        outcome = Outcome.of(trainer.model, test)
        trainer.wandblogger.log_eval_metrics(outcome.test.metrics, head="eval")
        del trainer
        _free_the_last_model(rows)
        laps.end("test")
        if references is None:
            references = measure_references(valid, test) if config.typed.references else {}
            laps.end("references")
        result |= outcome.as_plain() | {
            "references": {name: reference.metrics for name, reference in references.items()},
            "conclusion": conclusion(outcome, valid_scored, references),
            "refit": bool(folder and config.typed.refit),
        }
        if result["refit"]:
            del valid, test
            logger.info("Refitting on all rows for %d epoch(s). The scores stay the measured model's.", chosen.epochs)
            retrain(config, rows.all_for_training(), chosen, "refit", folder)
            laps.end("refit")
        result["seconds"] |= {"steps": laps.seconds, "total": round(time.perf_counter() - started, 4)}
        if folder:
            folder.finish(result)
    return result | {"valid_score_bigger": config.valid_metric_bigger, "output": folder and str(folder.path)}


def _free_the_last_model(rows: Rows) -> None:
    """A trainer is in a reference cycle, so two models would be in memory at once. A small one is not worth a sweep."""
    if len(rows.user) > _FEW_ROWS:
        gc.collect()


class _Laps:
    """The seconds of steps that follow one another."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last_end = time.perf_counter()

    def end(self, step: str) -> None:
        began, self._last_end = self._last_end, time.perf_counter()
        self.seconds[step] = round(self._last_end - began, 4)


def _about_training(trainer: Trainer, rows: Rows) -> dict[str, Any]:
    config, history = trainer.config, trainer.history
    return {
        "model": config.model,
        "backbone": config.backbone,
        "dataset": config.source.name,
        "seed": config.typed.seed,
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
