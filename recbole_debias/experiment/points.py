"""Which settings a search tries: its space, and the draws from it.

A draw holds the number of each choice, so that a value may be a list or a mapping. A point holds the values.
"""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from recbole_debias.config import Config
from recbole_debias.errors import InputError
from recbole_debias.experiment.workers import check_searchable
from recbole_debias.model.ranker import grid
from recbole_debias.settings import layers
from recbole_debias.settings.admission import Admission
from recbole_debias.settings.model_defaults import default_space
from recbole_debias.settings.schema import Count, Group
from recbole_debias.settings.spaces import Dimension, Space, read_space, space_from, within_steps

Draw = dict[str, Any]
GivenSpace = Mapping[str, Any] | str | os.PathLike[str] | None
_DEFAULT_TRIALS, _MOST_TRIALS = 16, 100_000


class SearchOptions(Group):
    search: Literal["grid", "random", "optuna"]
    trials: Count | None
    asha: bool


def checked_space(space: GivenSpace, config: Config, shared: Mapping[str, Any]) -> Space:
    """The space to search, with every choice and bound tried as a setting before anything starts.

    In the model's default space, a setting that the user gives is held fixed.
    """
    if space is None:
        dimensions = open_dimensions(config, shared, advice="Give one with --space.")
    else:
        dimensions = space_from(space) if isinstance(space, Mapping) else read_space(space)
    if not dimensions:
        raise InputError("The search space is empty.")
    return checked_dimensions(dimensions, shared)


def open_dimensions(config: Config, fixed: Mapping[str, Any], advice: str) -> Space:
    """The model's default space, less the `fixed` settings. A model that has none is refused, with the `advice`."""
    dimensions = space_from(default_space(config.model_class, config.settings))
    if not dimensions:
        raise InputError(f"There is no shipped search space for {config.model}. {advice}")
    return {name: one for name, one in dimensions.items() if not layers.has_key(fixed, name)}


def checked_dimensions(dimensions: Space, shared: Mapping[str, Any]) -> Space:
    """Try every choice and bound as a setting, beside the `shared` ones."""
    check_searchable(dimensions)
    dimensions = {name: _with_plain_names(name, within_steps(name, one)) for name, one in dimensions.items()}
    for name, (kind, values) in dimensions.items():
        choices_or_bounds = values if kind == "choice" else values[:2]
        for value in choices_or_bounds:
            Config(config_dict=layers.merge(shared, layers.normalise({name: value})))
    return dimensions


def _with_plain_names(name: str, dimension: Dimension) -> Dimension:
    """A choice may be an outside backbone or sampler."""
    admission = Admission()
    return dimension._replace(values=[admission.value(name, value) for value in dimension.values])


def ray_domains(dimensions: Space) -> dict[str, Any]:
    """The space as Ray Tune draws from it."""
    from ray import tune

    def domain(kind: str, values: list[Any]) -> Any:
        if kind == "choice":
            return tune.choice(list(range(len(values))))
        if kind == "randint":
            lowest, highest = values
            return tune.randint(lowest, highest + 1)  # Ray leaves out the upper bound.
        return getattr(tune, kind)(*values)

    return {name: domain(*dimension) for name, dimension in dimensions.items()}


def point_of(dimensions: Space, drawn: Mapping[str, Any]) -> dict[str, Any]:
    """The plain values that a draw stands for."""

    def value(dimension: Dimension, draw: Any) -> Any:
        if dimension.kind == "choice":
            return dimension.values[draw]
        return round(draw) if dimension.is_whole else np.array(draw).item()

    return {name: value(dimension, drawn[name]) for name, dimension in dimensions.items()}


def draw_of(dimensions: Space, point: Mapping[str, Any]) -> Draw | None:
    """The draw that stands for a point, or `None` if the point lies outside the space."""
    drawn: Draw = {}
    for name, (kind, values) in dimensions.items():
        value = point[name]
        if kind == "choice":
            if value not in values:
                return None
            drawn[name] = values.index(value)
            continue
        if not (isinstance(value, int | float) and values[0] <= value <= values[1]):
            return None
        if kind == "quniform" and not math.isclose(value / values[2], round(value / values[2])):
            return None
        drawn[name] = value
    return drawn


def all_draws(dimensions: Space, options: SearchOptions, seed: int) -> Sequence[Draw | None]:
    """Every trial's draw, made beforehand so that a search can resume; `None` where Optuna will choose."""
    if options.search == "grid":
        return _grid_draws(dimensions, options.trials)
    count = options.trials or _DEFAULT_TRIALS
    refuse_too_many(count)
    if options.search == "optuna":
        return [None] * count
    rng, domains = np.random.default_rng(seed), ray_domains(dimensions)
    return [
        {name: np.array(domain.sample(random_state=rng)).item() for name, domain in domains.items()}
        for _ in range(count)
    ]


def _grid_draws(dimensions: Space, trials: int | None) -> list[Draw]:
    if ranges := [name for name, one in dimensions.items() if one.kind != "choice"]:
        raise InputError(f"A grid needs lists of values, and '{ranges[0]}' is a range.")
    count = math.prod(len(one.values) for one in dimensions.values())
    refuse_too_many(count)
    if trials not in (None, count):
        raise InputError(f"The grid has {count} points, so --trials={trials} does not apply to it.")
    return grid({name: range(len(one.values)) for name, one in dimensions.items()})


def refuse_too_many(count: int) -> None:
    if count > _MOST_TRIALS:
        raise InputError(f"The search has {count:,} trials; the limit is {_MOST_TRIALS:,}.")
