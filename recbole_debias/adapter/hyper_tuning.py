"""Repairs to RecBole's `HyperTuning`, applied on registration."""

import math
from typing import Any

import numpy as np
from recbole.trainer import hyper_tuning

from recbole_debias.errors import InputError
from recbole_debias.settings.spaces import Dimension, read_parameter_file


def repair() -> None:
    """Make it read parameter files safely, and search a whole grid on today's hyperopt."""
    stock_init = hyper_tuning.HyperTuning.__init__

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        stock_init(self, *args, **kwargs)
        if getattr(self.algo, "func", None) is _next_in_grid:
            self.early_stop_fn = None  # It would end the grid after ten trials without a gain.

    hyper_tuning.HyperTuning.__init__ = init
    hyper_tuning.HyperTuning._build_space_from_file = staticmethod(_space_from_file)  # Its own calls `eval`.
    hyper_tuning.exhaustive_search = _next_in_grid  # Its own hands hyperopt a generator that it no longer takes.


def _space_from_file(path: str) -> dict[str, Any]:
    return {name: _distribution(name, dimension) for name, dimension in read_parameter_file(path).items()}


def _distribution(name: str, dimension: Dimension) -> Any:
    from hyperopt import hp
    from hyperopt.pyll import scope

    kind, values = dimension
    if kind == "choice":
        return hp.choice(name, values)
    if kind == "loguniform":
        values = [math.log(bound) for bound in values]
    drawn = getattr(hp, kind)(name, *values)
    return scope.int(drawn) if dimension.is_whole else drawn  # hyperopt draws 48.0, which is no size of a tensor.


def _next_in_grid(new_ids: list[int], domain: Any, trials: Any, seed: int, **unused: Any) -> list[Any]:
    """A search algorithm for hyperopt: the nth trial gets the nth combination of the choices."""
    sizes = {name: len(options) for name, options in hyper_tuning._parameters(domain.expr).items()}
    if missing := domain.params.keys() - sizes.keys():
        raise InputError(f"An exhaustive search takes only 'choice' parameters, and {sorted(missing)} are ranges.")
    [number] = new_ids
    point = np.unravel_index(len(trials), list(sizes.values()))
    record = {"tid": number, "cmd": domain.cmd, "workdir": domain.workdir, "idxs": dict.fromkeys(sizes, new_ids)}
    record["vals"] = {name: [int(index)] for name, index in zip(sizes, point, strict=True)}
    return list(trials.new_trial_docs(new_ids, [None], [domain.new_result()], [record]))
