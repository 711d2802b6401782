"""Running the trials of a search with Ray Tune."""

import io
import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.experiment.parcel import Parcel
from recbole_debias.experiment.points import Draw, SearchOptions, point_of, ray_domains
from recbole_debias.experiment.ray_runtime import job_resources
from recbole_debias.experiment.workers import SCORE, describe, trial, wants_gpu
from recbole_debias.settings.spaces import Space

Entry = dict[str, Any]  # What a study keeps of a trial that has ended.
_GRACE = 4  # Validations before ASHA may stop a trial.
_RETRIES = 3  # For a trial whose worker or node is lost.


@dataclass
class Search:
    """All that is decided before the first trial."""

    config: Config
    shared: Mapping[str, Any]  # The settings of every trial.
    rows: Rows
    dimensions: Space
    options: SearchOptions
    draws: Sequence[Draw | None]

    @property
    def mode(self) -> str:
        return "max" if self.config.valid_metric_bigger else "min"


def run_trials(search: Search, earlier: Sequence[Entry], keep: Callable[[Entry], None]) -> None:
    """Run the trials that are not among the `earlier` ones, and hand each to `keep` as it ends."""
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    class Ledger(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            keep(_entry_of(trial, search.dimensions))

        on_trial_error = on_trial_complete

    needs = job_resources(search.config.typed.threads, wants_gpu(search.config.settings))
    tuning: dict[str, Any] = {"metric": SCORE, "mode": search.mode, "reuse_actors": True}
    if search.options.asha:
        tuning["scheduler"] = ASHAScheduler(max_t=10**6, grace_period=_GRACE, reduction_factor=2)
    if search.options.search == "optuna":
        tuning |= _by_optuna(search, earlier, cpus_a_trial=needs["cpu"])
        space = {}
    else:
        left = list(search.draws)
        for entry in earlier:
            left.remove(entry["drawn"])
        space = {"drawn": tune.grid_search(left)}
    function = tune.with_parameters(
        _guarded_trial,
        dimensions=search.dimensions,
        settings=search.shared,
        rows=search.rows.without_test(),
        parcel=Parcel.pack(),
    )
    # Even at `verbose=0`, Ray Tune prints a table that points to the scratch folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, redirect_stdout(io.StringIO()):
        run = tune.RunConfig(
            name=os.path.basename(scratch),
            storage_path=scratch,
            verbose=0,
            callbacks=[Ledger()],
            failure_config=tune.FailureConfig(max_failures=_RETRIES),
        )
        tune.Tuner(
            tune.with_resources(function, needs),
            param_space=space,
            tune_config=tune.TuneConfig(**tuning),
            run_config=run,
        ).fit()


def _by_optuna(search: Search, earlier: Sequence[Entry], cpus_a_trial: float) -> dict[str, Any]:
    """The arguments of `TuneConfig` with which Optuna chooses the trials, knowing the earlier ones."""
    import optuna
    import ray
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = OptunaSearch.convert_search_space(ray_domains(search.dimensions))
    searcher = OptunaSearch(space, SCORE, search.mode, seed=search.config.typed.seed + len(earlier))
    for entry in earlier:
        if not entry["error"]:
            searcher.add_evaluated_point(entry["drawn"], entry[SCORE])
    # Optuna should hear of a result before it chooses the next trial, so none waits in a queue.
    at_once = max(1, int(ray.cluster_resources().get("CPU", 1) // cpus_a_trial))
    return {"search_alg": searcher, "num_samples": len(search.draws) - len(earlier), "max_concurrent_trials": at_once}


def _draw_in(trial_config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Optuna's draw is a trial's whole config. One that was made beforehand is an entry of it."""
    return trial_config.get("drawn", trial_config)


def _guarded_trial(
    trial_config: Mapping[str, Any], dimensions: Space, settings: Mapping[str, Any], rows: Rows, parcel: Parcel
) -> None:
    """An error of the trial's own is its result; only lost workers are left for Ray to retry."""
    from ray import tune

    try:
        trial(point_of(dimensions, _draw_in(trial_config)), settings, rows, parcel)
    except Exception as error:
        tune.report({SCORE: math.nan, "error": describe(error)})


def _entry_of(ended: Any, dimensions: Space) -> Entry:
    result, drawn = ended.last_result, _draw_in(ended.config)
    error = result.get("error") or (describe(ended.get_error()) if ended.status == "ERROR" else None)
    if error:
        status, figures = "failed", dict.fromkeys((SCORE, "epochs", "seconds"))
    else:
        status = "finished" if result["finished"] else "stopped early"
        figures = {key: result[key] for key in (SCORE, "epochs", "seconds")}
    return {"status": status, "error": error, **figures, "point": point_of(dimensions, drawn), "drawn": drawn}
