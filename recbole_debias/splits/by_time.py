"""`TS`, the split by time: the model learns the past and is tested on the future."""

import datetime
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recbole_debias.data import cleaning
from recbole_debias.data.feedback.standing import Timelines
from recbole_debias.data.rows import LATEST, Rows
from recbole_debias.data.splitting import Split, in_catalogue
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import Settings
from recbole_debias.splits import periods

logger = logging.getLogger(__name__)


class TimeSplit(Split):
    """Takes the shares of training, validation and test, or the two times at which the last two begin."""

    suits_sequences = True
    _description = "TS"  # Until the cuts are known.

    def check(self) -> None:
        if not self._has_given_cuts():
            self.check_shares(3)
            return
        for cut in self.arguments:
            if not _is_time(cut):
                raise ValueError(f"TS takes three shares, or two dates written as 2024-03-31; {cut!r} is none")

    def _has_given_cuts(self) -> bool:
        return isinstance(self.arguments, list) and len(self.arguments) == 2

    def describe(self) -> str:
        return self._description

    def events_for_rating_scale(self, events: pd.DataFrame) -> np.ndarray | slice:
        if not (self._has_given_cuts() and periods.can_be_cut(events)):
            return slice(None)
        time = events["time"].to_numpy()
        return time < periods.given_cuts(self.arguments, time)[0]

    def pairs(self, events: pd.DataFrame) -> pd.DataFrame:
        if not periods.can_be_cut(events):
            raise InputError("The split TS needs rows of at least three different times; the data has none.")
        cut = CutEvents(events, self.arguments, self.settings)
        self._description = cut.description
        return cut.accepted_pairs()

    def divide(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """The periods have decided the parts already."""
        return rows


class CutEvents:
    """Events cut into three periods by a `rule`: three shares, or two times."""

    def __init__(self, events: pd.DataFrame, rule: Sequence[Any], settings: Settings) -> None:
        time, timelines = events["time"].to_numpy(), Timelines(events, settings.rm_dup_inter)
        cuts = periods.given_cuts(rule, time) if len(rule) == 2 else periods.cuts_by_shares(rule, events, timelines)
        self.pairs = periods.pairs_by_period(events, timelines, cuts, settings)
        del timelines
        self.undated = int(np.isnan(time).sum())
        first, second = (periods.time_as_text(cut, periods.ticks_a_second(time)) for cut in cuts)
        self.description = f"TS {list(rule)} (by time: validation from {first}, test from {second})"

    def accepted_pairs(self) -> pd.DataFrame:
        """The pairs within the catalogue. From here on the cut is final, so the log says what it gave."""
        pairs = self.pairs
        logger.info(
            "  Made %s pairs of a user and an item, each in the part in which it was first liked.", f"{len(pairs):,}"
        )
        cleaning.say_which_pairs_are_no_likes(pairs["verdict"].to_numpy())
        if self.undated:
            logger.warning(
                "  %s rows have no time: they are in no part, and only a refit learns from them.", f"{self.undated:,}"
            )
        return in_catalogue(pairs, np.any([pairs[name].notna() for name in LATEST], axis=0))


def _is_time(cut: Any) -> bool:
    """Is it a time in the data's own numbers, or a date as ISO text."""
    if isinstance(cut, int | float):
        return not isinstance(cut, bool)
    try:
        datetime.datetime.fromisoformat(str(cut))
    except ValueError:
        return False
    return True
