"""The course of one search: which trial comes next, which is stopped early, and which has won.

A trial has a number, and Optuna's choice for it depends only on the seed, that number and the results of a fixed range
of lower numbers. So neither the order in which trials end nor an interruption changes the points that are tried.
"""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.experiment.points import Draw, draw_of, point_of, ray_domains
from recbole_debias.experiment.workers import SCORE
from recbole_debias.settings import layers
from recbole_debias.settings.spaces import Space

Entry = dict[str, Any]  # What a study keeps of a trial that has ended.
_FIRST_RUNG = 4  # ASHA may stop a trial at this validation, and at its doublings.
_MOST_RANDOM_TRIALS = 10


@dataclass
class Search:
    """All that is decided before the first trial.

    Attributes:
        config: The model's settings before the search.
        shared: The settings of every trial.
        rows: The split. Trials get it without the test rows.
        dimensions: The space.
        draws: Each trial's draw; `None` where Optuna will choose.
        asha: Whether weak trials are stopped early.
        starts_at_defaults: Whether trial 0 has the values of `config`, in place of a draw.
    """

    config: Config
    shared: Mapping[str, Any]
    rows: Rows
    dimensions: Space
    draws: Sequence[Draw | None]
    asha: bool = False
    starts_at_defaults: bool = False


@dataclass
class Ledger:
    """The trials of a search that have started or ended, by number.

    Attributes:
        search: The search.
        lag: How many of the trials just before it a choice of Optuna's does without, so that they can run beside it.
        ended: The entries.
        running: The point and the draw of each trial that has started and not ended.
        curves: Each trial's best score so far, after each of its validations.
    """

    search: Search
    lag: int
    ended: dict[int, Entry] = field(default_factory=dict)
    running: dict[int, Entry] = field(default_factory=dict)
    curves: dict[int, list[float]] = field(default_factory=dict)

    def restore(self, entries: Sequence[Entry]) -> None:
        """Take in the trials that ended before an interruption."""
        for entry in entries:
            number = entry.get("number")
            if number is None:  # Release 0.1.0 kept no numbers.
                number = next(one for one in self.left() if self.search.draws[one] in (None, entry["drawn"]))
            self.ended[number], self.curves[number] = entry, entry.get("curve", [])

    def left(self) -> list[int]:
        """The numbers of the trials that have not ended."""
        return [number for number in range(len(self.search.draws)) if number not in self.ended]

    def start_next(self) -> int | None:
        """The number of a trial that is now `running`; `None` if none can start before another has ended."""
        number = next((one for one in self.left() if one not in self.running), None)
        if number is None or any(one not in self.ended for one in self._awaited_by(number)):
            return None
        search = self.search
        if number == 0 and search.starts_at_defaults:
            point = {name: layers.value_of(search.config.settings, name) for name in search.dimensions}
            drawn = draw_of(search.dimensions, point)
        else:
            drawn = search.draws[number] or self._choice_of_optuna(number)
            point = point_of(search.dimensions, drawn)
        self.running[number], self.curves[number] = {"point": point, "drawn": drawn}, []
        return number

    def goes_on(self, number: int, validation: int, score: float) -> bool:
        """Note a trial's score after a validation, counted from 1. At a rung, ASHA stops one below the median."""
        self.curves[number][validation - 1 :] = [score]  # A trial that has lost its node starts again from 1.
        is_rung = validation >= _FIRST_RUNG and validation.bit_count() == 1
        if not (self.search.asha and is_rung):
            return True
        others = self._awaited_by(number) if self.search.draws[number] is None else self.curves.keys() - {number}
        rivals = [self.curves[one][validation - 1] for one in others if len(self.curves[one]) >= validation]
        return not rivals or self._merit(score) >= self._merit(statistics.median(rivals))

    def end(self, number: int, outcome: Mapping[str, Any]) -> Entry:
        """The entry of a trial that has ended."""
        self.ended[number] = {"number": number, **outcome, **self.running.pop(number), "curve": self.curves[number]}
        return self.ended[number]

    def winner(self) -> Entry | None:
        """The best trial, or the first of equals; `None` if all have failed.

        Finished trials come first: one that was stopped early has a score without the dial and the item prior.
        """
        scored = [entry for _, entry in sorted(self.ended.items()) if not entry["error"]]
        return max(scored, key=lambda one: (one["status"] == "finished", self._merit(one[SCORE])), default=None)

    def _merit(self, score: float) -> float:
        return score if self.search.config.valid_metric_bigger else -score

    @property
    def _random_trials(self) -> int:
        """Optuna draws at random until it knows so many results."""
        return min(_MOST_RANDOM_TRIALS, max(2, len(self.search.draws) // 2))

    def _awaited_by(self, number: int) -> range:
        """The trials whose results may bear on this one's point, or through ASHA on a later one's."""
        earlier = range(number - self.lag)
        is_free = self.search.draws[number] is not None or (len(earlier) < self._random_trials and not self.search.asha)
        return range(0) if is_free else earlier

    def _choice_of_optuna(self, number: int) -> Draw:
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = OptunaSearch.convert_search_space(ray_domains(self.search.dimensions))
        seed = int(np.random.SeedSequence([self.search.config.typed.seed, number]).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(n_startup_trials=self._random_trials, seed=seed)
        study = optuna.create_study(sampler=sampler, direction="maximize")
        for entry in (self.ended[one] for one in self._awaited_by(number)):
            if entry["drawn"] and not entry["error"]:
                merit = self._merit(entry[SCORE])
                study.add_trial(optuna.trial.create_trial(params=entry["drawn"], distributions=space, value=merit))
        return dict(study.ask(space).params)
