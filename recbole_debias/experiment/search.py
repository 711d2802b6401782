"""A search over settings. Trials see validation only; the winner alone is tested, once."""

import functools
import logging
from typing import Any

import pandas as pd
import yaml

from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, ModelName
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.errors import InputError
from recbole_debias.experiment.points import GivenSpace, SearchOptions, all_draws, checked_space
from recbole_debias.experiment.ray_runtime import ray_session
from recbole_debias.experiment.trials import Entry, Search, run_trials
from recbole_debias.experiment.workers import SCORE, Job, named_gpu, run_all, shared_settings
from recbole_debias.reporting import report_outputs, write_report
from recbole_debias.settings import layers
from recbole_debias.settings.checking import check
from recbole_debias.storage import atomic, new_folder
from recbole_debias.terminal import logging_to_screen
from recbole_debias.trainer.run_folder import LOCAL, lasting
from recbole_debias.trainer.study_folder import StudyFolder

logger = logging.getLogger(__name__)


def tune(
    model: ModelName = None,
    dataset: Data = None,
    space: GivenSpace = None,
    search: str = "optuna",
    trials: int | None = None,
    asha: bool = True,
    ray_address: str | None = None,
    config_file_list: Files = None,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Returns `summary.csv`, a row for each trial. Its `attrs` hold the `output` folder and the report's `verdict`.

    With `overwrite`, files in that folder that are not an earlier output of the same kind may be replaced.
    """
    with logging_to_screen() as set_level:
        options = SearchOptions(**check(SearchOptions, {"search": search, "trials": trials, "asha": asha}))
        config, shared = shared_settings(model, dataset, config_file_list, settings)
        set_level(config.typed.state)
        dimensions = checked_space(space, config, shared)
        draws = all_draws(dimensions, options, config.typed.seed)
        study = _free_folder(config, overwrite)
        rows = prepare_rows(config)
        log_split(rows)
        plan = {
            "data": rows.fingerprint(),
            "settings": lasting(shared),
            "space": dimensions,
            "search": options.model_dump(),
        }
        with study.open("search", plan, config.typed.resume):
            is_finished = "winner" in study.state and (study.path / "best" / "result.json").exists()
            if not is_finished:
                _finish(study, Search(config, shared, rows, dimensions, options, draws), ray_address)
            return write_report(study.path, study.path)


def _free_folder(config: Config, overwrite: bool) -> StudyFolder:
    """The folder that the settings ask for; refused at once if a search there would lose something."""
    settings = config.typed
    study = StudyFolder(
        settings.output or new_folder(settings.checkpoint_dir, f"tune-{config.model}-{config.source.name}")
    )
    outputs = report_outputs("search", study.path)
    outputs[study.path / "best.yaml"] = lambda path: "winner" in study.read()
    study.check_free(["best"], outputs, settings.resume, overwrite)
    return study


def _finish(study: StudyFolder, search: Search, ray_address: str | None) -> None:
    """Run the trials that are left, and test the winner."""
    entries, total = study.state["entries"], len(search.draws)
    logger.info("%d of %d trials to do, in %s", total - len(entries), total, study.path)
    with ray_session(ray_address, gpu=named_gpu(search.config, search.shared)):
        if len(entries) < total:
            run_trials(search, earlier=list(entries), keep=functools.partial(_keep, study, search))
        if len(entries) < total:  # Ray Tune takes Ctrl-C for itself, and returns.
            raise KeyboardInterrupt
        _test_winner(study, search)


def _keep(study: StudyFolder, search: Search, entry: Entry) -> None:
    config, entries = search.config, study.state["entries"]
    entries.append({"model": config.model, "seed": entry["point"].get("seed", config.typed.seed), **entry})
    study.save()
    outcome = entry["error"] or f"{entry['status']}, valid {config.typed.valid_metric} {entry[SCORE]:.4f}"
    level = logging.ERROR if entry["error"] else logging.INFO
    logger.log(level, "[%d/%d] %s: %s", len(entries), len(search.draws), entry["point"], outcome)


def _test_winner(study: StudyFolder, search: Search) -> None:
    entries = study.state["entries"]
    scored = [entry for entry in entries if not entry["error"]]
    if not scored:
        raise InputError(f"Every trial failed. The first error: {entries[0]['error']}")
    best_of = max if search.config.valid_metric_bigger else min
    winner = best_of(scored, key=lambda entry: entry[SCORE])
    (study.path / "best" / "result.json").unlink(missing_ok=True)  # It would mark the winner as tested.
    study.state["winner"] = entries.index(winner)
    study.save()

    # The point may have been read from the folder, so no code is loaded for it.
    best = Config(stored=layers.merge(search.shared, layers.normalise(winner["point"])))
    settings = {"model": best.model, "dataset": best.dataset} | best.settings
    for_any_machine = {key: value for key, value in settings.items() if key not in LOCAL}
    with atomic(study.path / "best.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(for_any_machine, sort_keys=False), "utf-8")
    logger.info("Training the winner again and testing it: %s", winner["point"])
    [(_, error)] = run_all({study.path / "best": Job(settings, search.rows)})
    if error:
        raise InputError(f"The winner's run failed: {error}")
