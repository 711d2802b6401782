"""A search over settings. Trials see validation only; the winner alone is tested, once."""

import logging
from typing import Any

import pandas as pd
import yaml

from recbole_debias.cluster.ray_runtime import ray_session
from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, ModelName
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.errors import InputError
from recbole_debias.experiment.ledger import Entry, Ledger, Search
from recbole_debias.experiment.points import GivenSpace, SearchOptions, all_draws, checked_space
from recbole_debias.experiment.trials import run_trials, trials_at_once
from recbole_debias.experiment.whole_runs import Job, run_on_ray
from recbole_debias.experiment.workers import named_gpu, shared_settings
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
                _finish(study, Search(config, shared, rows, dimensions, draws, options.asha), ray_address)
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

    def keep(model: str, entry: Entry) -> None:
        entry |= {"model": model, "seed": entry["point"].get("seed", search.config.typed.seed)}
        entries.append(entry)
        study.save()

    with ray_session(ray_address, gpu=named_gpu(search.config, search.shared)):
        # Twice what the cores need, so that one long trial does not hold up the rest. A resumed search keeps it.
        lag = study.state.setdefault("lag", 2 * (trials_at_once([search]) - 1))
        ledger = Ledger(search, lag)
        ledger.restore(entries)
        run_trials({search.config.model: ledger}, keep)
        _test_winner(study, ledger)


def _test_winner(study: StudyFolder, ledger: Ledger) -> None:
    entries, search, winner = study.state["entries"], ledger.search, ledger.winner()
    if winner is None:
        raise InputError(f"Every trial failed. The first error: {entries[0]['error']}")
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
    [(_, error)] = run_on_ray({study.path / "best": Job(settings, search.rows)})
    if error:
        raise InputError(f"The winner's run failed: {error}")
