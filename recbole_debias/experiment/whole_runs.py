"""Training and testing the runs of a study: side by side on Ray or, if there is little to do, in this process."""

import gc
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from recbole_debias.cluster.parcel import Parcel
from recbole_debias.cluster.ray_runtime import job_resources
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.references import References
from recbole_debias.experiment.workers import describe, on_this_worker, wants_gpu
from recbole_debias.quick_start import train_and_test
from recbole_debias.storage import atomic
from recbole_debias.terminal import logging_to_screen
from recbole_debias.trainer.run_folder import RunFolder

# Starting Ray and its workers takes some six seconds. Up to these sizes, that is more than it saves.
_FEW_RUNS = 4
_FEW_ROWS = 2 * 10**7  # Summed over all epochs that the runs may take.

Files = dict[str, bytes]  # Those of a run folder, by name.


class Job(NamedTuple):
    """One run."""

    settings: Mapping[str, Any]
    rows: Rows
    references: References | None = None  # Those of its split, if they are known already.


def is_worth_ray(runs: Sequence[Mapping[str, Any]], rows: Rows, config: Config) -> bool:
    """Whether runs with these settings go to Ray. A GPU's always do, so that this process keeps no card."""
    is_running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    most_rows = rows.train.nnz * sum(settings["epochs"] for settings in runs)
    return is_running or config.device.type != "cpu" or len(runs) > _FEW_RUNS or most_rows > _FEW_ROWS


def run_here(jobs: Mapping[Path, Job]) -> Iterator[tuple[Path, str | None]]:
    """Train the jobs in turn, and write their run folders. Yields each folder, with its error if it failed."""
    for folder, job in jobs.items():
        outcome = _files_or_error(job, lambda settings: Config(stored=settings))
        yield folder, _written(folder, outcome)


def run_on_ray(jobs: Mapping[Path, Job]) -> Iterator[tuple[Path, str | None]]:
    """As `run_here`, but each job is trained on a worker."""
    import ray

    distinct_rows = {id(job.rows): job.rows for job in jobs.values()}
    stored = {key: ray.put(rows) for key, rows in distinct_rows.items()}
    parcel = ray.put(Parcel.pack())
    pending = {}
    for folder, job in jobs.items():
        needs = job_resources(job.settings["threads"], wants_gpu(job.settings))
        # CUDA gives a card back only when its process ends, so a worker that has used one takes no second job.
        most_jobs = 1 if needs["gpu"] else 0
        task = ray.remote(num_cpus=needs["cpu"], num_gpus=needs["gpu"], max_calls=most_jobs)(_on_a_worker)
        pending[task.remote(job.settings, stored[id(job.rows)], job.references, parcel)] = folder
    while pending:
        [ready], _ = ray.wait(list(pending))
        folder = pending.pop(ready)
        try:
            outcome = ray.get(ready)
        except ray.exceptions.RayError as error:
            outcome = describe(error)
        yield folder, _written(folder, outcome)


def _on_a_worker(settings: Mapping[str, Any], rows: Rows, references: References | None, parcel: Parcel) -> Files | str:
    def config_of(settings: Mapping[str, Any]) -> Config:
        parcel.unpack()
        return on_this_worker(settings)

    return _files_or_error(Job(settings, rows, references), config_of)


def _files_or_error(job: Job, config_of: Callable[[Mapping[str, Any]], Config]) -> Files | str:
    try:
        with tempfile.TemporaryDirectory() as scratch, logging_to_screen():
            train_and_test(config_of(job.settings), job.rows, RunFolder(scratch), references=job.references)
            return {path.name: path.read_bytes() for path in Path(scratch).iterdir() if not path.name.startswith(".")}
    except Exception as error:  # One run's fault must not lose the others.
        return describe(error)
    finally:
        gc.collect()


def _written(folder: Path, outcome: Files | str) -> str | None:
    """Write the files of a run that finished, or return the error of one that did not."""
    if isinstance(outcome, str):
        return outcome
    for name in sorted(outcome, key=lambda name: name == "result.json"):  # It marks the run as finished.
        with atomic(folder / name) as scratch:
            scratch.write_bytes(outcome[name])
    return None
