"""Models × backbones × seeds on one split."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_debias.cluster.ray_runtime import ray_session
from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, given_settings
from recbole_debias.data import Dataset
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.prepare import log_split, prepare_rows, thin_intervened
from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError, nearest
from recbole_debias.evaluator.references import References, measure_references
from recbole_debias.experiment import equal_tuning
from recbole_debias.experiment.ledger import Ledger
from recbole_debias.experiment.plan import Variant, read_experiment, split_config, variants
from recbole_debias.experiment.whole_runs import Job, is_worth_ray, run_here, run_on_ray
from recbole_debias.experiment.workers import named_gpu
from recbole_debias.reporting import report_outputs, write_report
from recbole_debias.settings import layers
from recbole_debias.storage import new_folder
from recbole_debias.terminal import logging_to_screen
from recbole_debias.trainer.run_folder import lasting
from recbole_debias.trainer.study_folder import StudyFolder

logger = logging.getLogger(__name__)

_USUAL_BASELINE = "Vanilla"


def compare(
    models: Sequence[str | type] | str | type | None = None,
    dataset: Data = None,
    backbones: Sequence[str | type] | str | type | None = None,
    seeds: Sequence[int] | str | None = None,
    baseline: str | type | None = None,
    experiment: str | os.PathLike[str] | None = None,
    ray_address: str | None = None,
    config_file_list: Files = None,
    *,
    trials: int | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Returns `summary.csv`, a row for each run. Its `attrs` hold the `output` folder and the report's `verdict`.

    With `overwrite`, files in that folder that are not an earlier output of the same kind may be replaced.
    """
    with logging_to_screen() as set_level:
        flags = {"models": models, "backbones": backbones, "seeds": seeds, "baseline": baseline, "trials": trials}
        plan = read_experiment(experiment, flags)
        shared = layers.merge(
            {"refit": False}, layers.normalise(plan.settings), *given_settings(config_file_list, settings)
        )
        table = variants(plan, dataset, shared)
        common = split_config(table, dataset, shared)
        set_level(common.typed.state)
        baseline = _baseline(table, plan.baseline, is_insisted_on=bool(baseline))
        spaces = equal_tuning.spaces_of(table, plan.trials)
        trials_by_name = {one.name: plan.trials if one.name in spaces else 0 for one in table} if plan.trials else {}
        runs = _runs_by_folder(table, common.split_seed, trials_by_name)
        study = StudyFolder(
            common.typed.output or new_folder(common.typed.checkpoint_dir, f"compare-{common.source.name}")
        )
        outputs = report_outputs("comparison", study.path) | (equal_tuning.trial_outputs(study.path) if spaces else {})
        study.check_free(list(runs), outputs, common.typed.resume, overwrite)

        rows = prepare_rows(common)
        log_split(rows)
        thinned = {
            share: thin_intervened(rows, share, common.split_seed)
            for share in {variant.config.settings["keep_intervened"] for variant in table}
        }
        comparable = {folder: run | {"settings": lasting(run["settings"])} for folder, run in runs.items()}
        searches = equal_tuning.searches_of(table, spaces, plan.trials, common.split_seed, thinned)
        lasting_plan = {"data": rows.fingerprint(), "list of runs": comparable, "search space": spaces or None}
        with study.open("comparison", lasting_plan, common.typed.resume) as entries:
            study.state["baseline"] = baseline
            entries[:] = equal_tuning.without_failures(entries)
            ledgers = equal_tuning.restored(searches, entries)
            done = {entry["folder"] for entry in entries}
            todo = {folder: run for folder, run in runs.items() if folder not in done}
            if trials_left := sum(len(ledger.left()) for ledger in ledgers.values()):
                logger.info("%d of %d trials to do first.", trials_left, plan.trials * len(ledgers))
            logger.info("%d of %d runs to do, in %s", len(todo), len(runs), study.path)
            # It is decided for all runs, not for those that are left, so that resuming changes no result.
            needs_ray = ray_address or spaces or is_worth_ray([run["settings"] for run in runs.values()], rows, common)
            if todo and needs_ray:
                with ray_session(ray_address, gpu=named_gpu(common, shared)):
                    equal_tuning.finish_searches(study, ledgers)
                    _train(study, todo, ledgers, thinned, run_on_ray)
            elif todo:
                _train(study, todo, ledgers, thinned, run_here)
            study.save()
            return write_report(study.path, study.path)


def _train(
    study: StudyFolder,
    todo: Mapping[str, Any],
    ledgers: Mapping[str, Ledger],
    thinned: Mapping[float, Rows],
    run_all: Callable[[Mapping[Path, Job]], Iterator[tuple[Path, str | None]]],
) -> None:
    """Train and test the runs, each with the winner of its search if it has one."""
    entries, total = study.state["entries"], len(study.state["plan"]["list of runs"])

    def keep(path: Path, error: str | None) -> None:
        folder = path.relative_to(study.path).as_posix()
        entries.append({"folder": folder, "status": "failed" if error else "finished", "error": error})
        study.save()
        ended = sum(not equal_tuning.is_trial(entry) for entry in entries)
        logger.log(
            logging.ERROR if error else logging.INFO, "[%d/%d] %s: %s", ended, total, path.name, error or "finished"
        )

    trainable = {}
    for folder, run in todo.items():
        settings_or_error = equal_tuning.with_winner(run["settings"], ledgers.get(run["name"]))
        if isinstance(settings_or_error, str):
            keep(study.path / folder, settings_or_error)
        else:
            trainable[study.path / folder] = settings_or_error
    for path, error in run_all(_jobs(trainable, thinned)):
        keep(path, error)


def _baseline(table: Sequence[Variant], named: str | None, is_insisted_on: bool) -> str:
    """An experiment file's baseline may be missing once `--models` has replaced its runs. A flag's may not."""
    names = [name for variant in table for name in (variant.family, variant.name)]
    if named in names:
        return str(named)
    if is_insisted_on:
        raise InputError(f"The baseline '{named}' is not among the runs. {nearest(named, names)}")
    return _USUAL_BASELINE if _USUAL_BASELINE in names else names[0]


def _runs_by_folder(table: Sequence[Variant], split_seed: int, trials: Mapping[str, int]) -> dict[str, dict[str, Any]]:
    """What the study records of each run, a variant with one seed. The settings are those before any search."""
    runs = {}
    for number, variant in enumerate(table):
        searched = {"trials": trials[variant.name]} if variant.name in trials else {}
        for seed in dict.fromkeys(variant.seeds):
            runs[variant.folder(number, seed)] = {
                "name": variant.name,
                "family": variant.family,
                "point": variant.point,
                "settings": variant.settings(seed) | {"split_seed": split_seed},
                **searched,
            }
    return runs


def _jobs(runs: Mapping[Path, dict[str, Any]], thinned: Mapping[float, Rows]) -> dict[Path, Job]:
    """References are measured once for all runs that have the same rows and the same queries."""
    measured: dict[tuple[float, bool], References] = {}
    jobs = {}
    for folder, settings in runs.items():
        config, share = Config(stored=settings), settings["keep_intervened"]
        key = share, config.is_sequential
        if key not in measured and config.typed.references:
            dataset = Dataset(config, thinned[share])
            valid, test = (HeldOut(config, dataset.only(part)) for part in (Part.VALID, Part.TEST))
            measured[key] = measure_references(valid, test)
        jobs[folder] = Job(settings, thinned[share], measured.get(key))
    return jobs
