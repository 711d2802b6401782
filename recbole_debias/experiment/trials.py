"""Running the trials of one or more searches with Ray Tune."""

import io
import logging
import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

from recbole_debias.cluster.parcel import Parcel
from recbole_debias.cluster.ray_runtime import job_resources
from recbole_debias.data.rows import Rows
from recbole_debias.experiment.ledger import Entry, Ledger, Search
from recbole_debias.experiment.workers import SCORE, describe, trial, wants_gpu

logger = logging.getLogger(__name__)

_RETRIES = 3  # For a trial whose worker or node is lost.


def trials_at_once(searches: Sequence[Search]) -> int:
    """How many trials the running Ray has cores for."""
    import ray

    return max(1, int(ray.cluster_resources().get("CPU", 1) // _needs(searches)["cpu"]))


def _needs(searches: Sequence[Search]) -> dict[str, float]:
    threads = max(search.config.typed.threads or 1 for search in searches)
    return job_resources(threads, any(wants_gpu(search.config.settings) for search in searches))


def run_trials(ledgers: Mapping[str, Ledger], keep: Callable[[str, Entry], None]) -> None:
    """Run the trials that are left of the named searches, and hand each to `keep` as it ends."""
    if not any(ledger.left() for ledger in ledgers.values()):
        return
    from ray import tune

    class NextTrial(tune.search.Searcher):
        def suggest(self, trial_id: str) -> Any:
            """`None` makes Ray Tune ask again later."""
            for name, ledger in ledgers.items():
                if (number := ledger.start_next()) is not None:
                    return {"search": name, "number": number, "point": ledger.running[number]["point"]}
            return None if any(ledger.left() for ledger in ledgers.values()) else self.FINISHED

        def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
            """`Keeper` is told more."""

        def save(self, checkpoint_path: str) -> None:
            """The study folder holds all that resuming needs."""

    class Keeper(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            name = trial.config["search"]
            entry = ledgers[name].end(trial.config["number"], _outcome_of(trial))
            keep(name, entry)
            _log(name, ledgers[name], entry)

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            """Ray Tune does not retry a trial that loses a reused worker before it starts, so it is suggested again."""
            if trial.should_recover():
                del ledgers[trial.config["search"]].running[trial.config["number"]]
            else:
                self.on_trial_complete(iteration, trials, trial)

    def stops(trial_id: str, result: Mapping[str, Any]) -> bool:
        if result.get("error") or result["finished"]:
            return False
        ledger, number = ledgers[result["config"]["search"]], result["config"]["number"]
        return not ledger.goes_on(number, result["training_iteration"], result[SCORE])

    searches = [ledger.search for ledger in ledgers.values()]
    distinct_rows = {id(search.rows): search.rows for search in searches}
    without_test = {key: rows.without_test() for key, rows in distinct_rows.items()}
    function = tune.with_parameters(
        _guarded_trial,
        settings={name: ledger.search.shared for name, ledger in ledgers.items()},
        rows={name: without_test[id(ledger.search.rows)] for name, ledger in ledgers.items()},
        parcel=Parcel.pack(),
    )
    tuning = tune.TuneConfig(
        search_alg=NextTrial(),
        num_samples=-1,  # Until `NextTrial` has no more.
        max_concurrent_trials=trials_at_once(searches),
        reuse_actors=not _needs(searches)["gpu"],  # CUDA gives a card back only when its process ends.
        trial_dirname_creator=lambda trial: trial.trial_id,  # By default the name spells the whole point.
    )
    # Even at `verbose=0`, Ray Tune prints a table that points to the scratch folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, redirect_stdout(io.StringIO()):
        run = tune.RunConfig(
            name=os.path.basename(scratch),
            storage_path=scratch,
            verbose=0,
            stop=stops,
            callbacks=[Keeper()],
            failure_config=tune.FailureConfig(max_failures=_RETRIES),
        )
        tune.Tuner(tune.with_resources(function, _needs(searches)), tune_config=tuning, run_config=run).fit()
    if any(ledger.left() for ledger in ledgers.values()):  # Ray Tune takes Ctrl-C for itself, and returns.
        raise KeyboardInterrupt


def _guarded_trial(
    task: Mapping[str, Any], settings: Mapping[str, Mapping[str, Any]], rows: Mapping[str, Rows], parcel: Parcel
) -> None:
    """An error of the trial's own is its result; only lost workers are left for Ray to retry."""
    from ray import tune

    try:
        trial(task["point"], settings[task["search"]], rows[task["search"]], parcel)
    except Exception as error:
        tune.report({SCORE: math.nan, "error": describe(error)})


def _outcome_of(ended: Any) -> dict[str, Any]:
    result, figures = ended.last_result, (SCORE, "epochs", "seconds")
    error = result.get("error")
    if not error and ended.status == "ERROR":
        cause = ended.get_error()
        error = describe(cause) if cause else f"Its worker was lost {_RETRIES + 1} times."
    if error:
        return {"status": "failed", "error": error, **dict.fromkeys(figures)}
    status = "finished" if result["finished"] else "stopped early"
    return {"status": status, "error": None, **{key: result[key] for key in figures}}


def _log(name: str, ledger: Ledger, entry: Entry) -> None:
    search = ledger.search
    outcome = entry["error"] or f"{entry['status']}, valid {search.config.typed.valid_metric} {entry[SCORE]:.4f}"
    level = logging.ERROR if entry["error"] else logging.INFO
    logger.log(level, "[%d/%d] %s %s: %s", len(ledger.ended), len(search.draws), name, entry["point"], outcome)
