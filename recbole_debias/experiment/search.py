"""A search over settings with Ray Tune. Trials see validation only; the winner alone is tested, once."""

import logging
import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import yaml

from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, ModelName
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.experiment.parcel import Parcel
from recbole_debias.experiment.ray_runtime import job_resources, ray_session
from recbole_debias.experiment.workers import (
    SCORE,
    Job,
    check_searchable,
    describe,
    named_gpu,
    run_all,
    shared_settings,
    trial,
    wants_gpu,
)
from recbole_debias.model.ranker import grid
from recbole_debias.reporting import report_outputs, write_report
from recbole_debias.settings import layers
from recbole_debias.settings.admission import Admission
from recbole_debias.settings.checking import check
from recbole_debias.settings.model_defaults import default_space
from recbole_debias.settings.schema import Count, Group
from recbole_debias.settings.spaces import Dimension, Space, read_space, space_from, within_steps
from recbole_debias.storage import atomic, new_folder
from recbole_debias.terminal import logging_to_screen
from recbole_debias.trainer.run_folder import LOCAL, lasting
from recbole_debias.trainer.study_folder import StudyFolder

logger = logging.getLogger(__name__)

Entry = dict[str, Any]
_DEFAULT_TRIALS, _MOST_TRIALS = 16, 100_000
_GRACE = 4  # Validations before ASHA may stop a trial.
_RETRIES = 3  # For a trial whose worker or node is lost.


class Options(Group):
    search: Literal["grid", "random", "optuna"]
    trials: Count | None
    asha: bool


def tune(
    model: ModelName = None,
    dataset: Data = None,
    space: Mapping[str, Any] | str | os.PathLike[str] | None = None,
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
        options = check(Options, {"search": search, "trials": trials, "asha": asha})
        config, shared = shared_settings(model, dataset, config_file_list, settings)
        set_level(config.typed.state)
        dimensions = _space(space, config, shared)
        points = _points(dimensions, options, config.typed.seed)
        study = StudyFolder(
            config.typed.output or new_folder(config.typed.checkpoint_dir, f"tune-{config.model}-{config.source.name}")
        )
        outputs = report_outputs("search", study.path)
        outputs[study.path / "best.yaml"] = lambda path: "winner" in study.read()
        study.check_free(["best"], outputs, config.typed.resume, overwrite)
        rows = prepare_rows(config)
        log_split(rows)
        plan = {"data": rows.fingerprint(), "settings": lasting(shared), "space": dimensions, "search": options}
        with study.open("search", plan, config.typed.resume) as entries:

            def keep(entry: Entry) -> None:
                entries.append({"model": config.model, "seed": entry["point"].get("seed", config.typed.seed), **entry})
                study.save()
                outcome = entry["error"] or f"{entry['status']}, valid {config.typed.valid_metric} {entry[SCORE]:.4f}"
                logger.log(
                    logging.ERROR if entry["error"] else logging.INFO,
                    "[%d/%d] %s: %s",
                    len(entries),
                    len(points),
                    entry["point"],
                    outcome,
                )

            if not ("winner" in study.state and (study.path / "best" / "result.json").exists()):
                logger.info("%d of %d trials to do, in %s", len(points) - len(entries), len(points), study.path)
                with ray_session(ray_address, gpu=named_gpu(config, shared)):
                    if len(entries) < len(points):
                        _run_trials(config, shared, rows, dimensions, options, points, list(entries), keep)
                    if len(entries) < len(points):  # Ray Tune takes Ctrl-C for itself, and returns.
                        raise KeyboardInterrupt
                    _test_winner(study, config, shared, rows)
            return write_report(study.path, study.path)


def _space(space: Any, config: Config, shared: Mapping[str, Any]) -> Space:
    """Checked before anything starts. In the shipped space, a setting that the user gives is held fixed."""
    if space is None:
        dimensions = space_from(default_space(config.model_class, config.settings))
        if not dimensions:
            raise InputError(f"There is no shipped search space for {config.model}. Give one with --space.")
        dimensions = {name: one for name, one in dimensions.items() if not _is_set(name, shared)}
    else:
        dimensions = space_from(space) if isinstance(space, Mapping) else read_space(space)
    if not dimensions:
        raise InputError("The search space is empty.")
    check_searchable(dimensions)
    dimensions = {name: _with_plain_names(name, within_steps(name, one)) for name, one in dimensions.items()}
    for name, (kind, values) in dimensions.items():
        for value in values if kind == "choice" else values[:2]:
            Config(config_dict=layers.merge(shared, layers.normalise({name: value})))
    return dimensions


def _with_plain_names(name: str, dimension: Dimension) -> Dimension:
    """A choice may be an outside backbone or sampler."""
    admission = Admission()
    return dimension._replace(values=[admission.value(name, value) for value in dimension.values])


def _is_set(name: str, settings: Mapping[str, Any]) -> bool:
    outer, _, inner = name.partition(".")
    return inner in (settings.get(outer) or {}) if inner else outer in settings


def _domains(dimensions: Space) -> dict[str, Any]:
    """Choices are drawn by their number, so that a value may be a list or a mapping."""
    from ray import tune

    def domain(kind: str, values: list[Any]) -> Any:
        if kind == "choice":
            return tune.choice(list(range(len(values))))
        return tune.randint(values[0], values[1] + 1) if kind == "randint" else getattr(tune, kind)(*values)

    return {name: domain(*dimension) for name, dimension in dimensions.items()}


def _values(dimensions: Space, drawn: Mapping[str, Any]) -> dict[str, Any]:
    def value(dimension: Dimension, draw: Any) -> Any:
        if dimension.kind == "choice":
            return dimension.values[draw]
        return round(draw) if dimension.is_whole else np.array(draw).item()

    return {name: value(dimension, drawn[name]) for name, dimension in dimensions.items()}


def _points(dimensions: Space, options: Mapping[str, Any], seed: int) -> Sequence[dict[str, Any] | None]:
    """Every trial's draw, made beforehand so that a search can resume; `None` where Optuna will choose."""
    is_grid = options["search"] == "grid"
    if is_grid and (ranges := [name for name, one in dimensions.items() if one.kind != "choice"]):
        raise InputError(f"A grid needs lists of values, and '{ranges[0]}' is a range.")
    count = (
        math.prod(len(one.values) for one in dimensions.values()) if is_grid else options["trials"] or _DEFAULT_TRIALS
    )
    if count > _MOST_TRIALS:
        raise InputError(f"The search has {count:,} trials; the limit is {_MOST_TRIALS:,}.")
    if is_grid:
        if options["trials"] not in (None, count):
            raise InputError(f"The grid has {count} points, so --trials={options['trials']} does not apply to it.")
        return grid({name: range(len(one.values)) for name, one in dimensions.items()})
    if options["search"] == "optuna":
        return [None] * count
    rng, domains = np.random.default_rng(seed), _domains(dimensions)
    return [
        {name: np.array(domain.sample(random_state=rng)).item() for name, domain in domains.items()}
        for _ in range(count)
    ]


def _guarded_trial(
    drawn: Mapping[str, Any], dimensions: Space, settings: Mapping[str, Any], rows: Rows, parcel: Parcel
) -> None:
    """An error of the trial's own is its result; only lost workers are left for Ray to retry."""
    from ray import tune

    try:
        trial(_values(dimensions, drawn.get("drawn", drawn)), settings, rows, parcel)
    except Exception as error:
        tune.report({SCORE: math.nan, "error": describe(error)})


def _run_trials(
    config: Config,
    shared: Mapping[str, Any],
    rows: Rows,
    dimensions: Space,
    options: Mapping[str, Any],
    points: Sequence[dict[str, Any] | None],
    earlier: Sequence[Entry],
    keep: Callable[[Entry], None],
) -> None:
    import ray
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    class Ledger(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            result, drawn = trial.last_result, trial.config.get("drawn", trial.config)
            error = result.get("error") or (describe(trial.get_error()) if trial.status == "ERROR" else None)
            entry = {
                "status": "failed" if error else "finished" if result["finished"] else "stopped early",
                "error": error,
            }
            entry |= {key: None if error else result[key] for key in (SCORE, "epochs", "seconds")}
            keep(entry | {"point": _values(dimensions, drawn), "drawn": drawn})

        on_trial_error = on_trial_complete

    mode = "max" if config.valid_metric_bigger else "min"
    needs = job_resources(config.typed.threads, wants_gpu(config.settings))
    settings: dict[str, Any] = {"metric": SCORE, "mode": mode, "reuse_actors": True}
    if options["asha"]:
        settings["scheduler"] = ASHAScheduler(max_t=10**6, grace_period=_GRACE, reduction_factor=2)
    if options["search"] == "optuna":
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        scored = [entry for entry in earlier if not entry["error"]]
        searcher = OptunaSearch(
            OptunaSearch.convert_search_space(_domains(dimensions)), SCORE, mode, seed=config.typed.seed + len(earlier)
        )
        for entry in scored:
            searcher.add_evaluated_point(entry["drawn"], entry[SCORE])
        # Optuna should hear of a result before it chooses the next trial, so none waits in a queue.
        at_once = max(1, int(ray.cluster_resources().get("CPU", 1) // needs["cpu"]))
        settings |= {
            "search_alg": searcher,
            "num_samples": len(points) - len(earlier),
            "max_concurrent_trials": at_once,
        }
        space = {}
    else:
        left = list(points)
        for entry in earlier:
            left.remove(entry["drawn"])
        space = {"drawn": tune.grid_search(left)}
    function = tune.with_parameters(
        _guarded_trial, dimensions=dimensions, settings=shared, rows=rows.without_test(), parcel=Parcel.pack()
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        failures = tune.FailureConfig(max_failures=_RETRIES)
        run = tune.RunConfig(
            name=os.path.basename(scratch),
            storage_path=scratch,
            verbose=0,
            callbacks=[Ledger()],
            failure_config=failures,
        )
        tune.Tuner(
            tune.with_resources(function, needs),
            param_space=space,
            tune_config=tune.TuneConfig(**settings),
            run_config=run,
        ).fit()


def _test_winner(study: StudyFolder, config: Config, shared: Mapping[str, Any], rows: Rows) -> None:
    entries = study.state["entries"]
    if not (scored := [entry for entry in entries if not entry["error"]]):
        raise InputError(f"Every trial failed. The first error: {entries[0]['error']}")
    winner = (max if config.valid_metric_bigger else min)(scored, key=lambda entry: entry[SCORE])
    (study.path / "best" / "result.json").unlink(missing_ok=True)  # It would mark the winner as tested.
    study.state["winner"] = entries.index(winner)
    study.save()
    best = Config(stored=layers.merge(shared, layers.normalise(winner["point"])))  # The point may be from the folder.
    settings = {"model": best.model, "dataset": best.dataset} | best.settings
    with atomic(study.path / "best.yaml") as scratch:
        scratch.write_text(
            yaml.safe_dump({key: settings[key] for key in settings if key not in LOCAL}, sort_keys=False), "utf-8"
        )
    logger.info("Training the winner again and testing it: %s", winner["point"])
    for _, error in run_all({study.path / "best": Job(settings, rows)}):
        if error:
            raise InputError(f"The winner's run failed: {error}")
