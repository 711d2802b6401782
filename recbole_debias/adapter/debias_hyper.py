"""Recbole-Debias's `run_hyper.py`: RecBole's grid search over a parameter file, in one process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recbole.trainer import HyperTuning

from recbole_debias.outputs import check_replaceable, head
from recbole_debias.quick_start import objective_function
from recbole_debias.storage import atomic


def _is_hyper_result(path: Path) -> bool:
    """RecBole writes each trial's settings on one line, and then its results."""
    return head(path).splitlines()[1:2] == ["Valid result:"]


def run_hyper(params_file: str, output: Path, files: list[str], settings: Mapping[str, Any], overwrite: bool) -> None:
    """Try every point, write the results of all that ended to `output`, and print the best."""
    check_replaceable({output: _is_hyper_result}, overwrite)

    def objective(point: dict[str, Any], files: list[str]) -> dict[str, Any]:
        return objective_function({**settings, **point}, files, saved=False)

    tuning = HyperTuning(objective, params_file=params_file, fixed_config_file_list=files)
    try:
        tuning.run()
    finally:
        if tuning.params2result:
            with atomic(output) as scratch:
                tuning.export_result(scratch)
    best = tuning.params2result[tuning.params2str(tuning.best_params)]
    print("best params: ", tuning.best_params)
    print("best result: ", dict(best), sep="\n")
