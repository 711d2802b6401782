"""How a pair of a user and an item stands after its events. Every split, and every history, is settled here."""

import numpy as np
import pandas as pd

from recbole_debias.data.feedback.rules import Verdict

# The latest of a pair's strongest events decides. Likes, dislikes and full returns are equally strong.
_STRENGTH = np.array([min(verdict, Verdict.LIKE) for verdict in Verdict], np.int8)


def codes(frame: pd.DataFrame, name: str) -> np.ndarray:
    """The numbers of a categorical column's values."""
    return frame[name].cat.codes.to_numpy()


def pair_numbers(frame: pd.DataFrame) -> np.ndarray:
    """A number for each row's user and item, which sorts by user and then by item."""
    return codes(frame, "user").astype(np.int64) * len(frame["item"].cat.categories) + codes(frame, "item")


def is_like(verdicts: np.ndarray) -> np.ndarray:
    """For each verdict, does it count for its item."""
    return (verdicts >= Verdict.VIEW) & (verdicts <= Verdict.PURCHASE)


class Timelines:
    """Each pair's events in order of time. `rule` is `rm_dup_inter`: `first`, `last`, or `None` to go by meaning.

    `order` lists the rows of `events` pair by pair, and `starts` says where in it each pair begins. All other arrays,
    and all places, follow `order`.
    """

    def __init__(self, events: pd.DataFrame, rule: str | None) -> None:
        self.rule = rule
        pairs = pair_numbers(events)
        self.order = np.argsort(pairs)
        is_start = np.diff(pairs[self.order], prepend=-1) != 0
        del pairs
        self.starts = np.flatnonzero(is_start)
        self._order_repeats(events, is_start)
        self.verdicts = events["verdict"].to_numpy()[self.order]
        if "amount" in events and (self.verdicts == Verdict.RETURN).any():
            self._silence_partial_returns(events["amount"].to_numpy()[self.order], np.cumsum(is_start))

    def _order_repeats(self, events: pd.DataFrame, is_start: np.ndarray) -> None:
        """Rows with no time count as the oldest. Rows of equal time keep the order of the file, with returns last."""
        places = np.flatnonzero(~(is_start & np.r_[is_start[1:], True]))
        pair_of_row = np.zeros(len(events), np.int32)
        pair_of_row[self.order[places]] = np.cumsum(is_start[places], dtype=np.int32)
        rows = np.flatnonzero(pair_of_row)
        keys = []  # The last one counts most.
        if "amount" in events:
            keys.append(events["verdict"].to_numpy()[rows] == Verdict.RETURN)
        if "time" in events:
            keys.append(np.nan_to_num(events["time"].to_numpy()[rows], nan=-np.inf))
        if "part" in events:
            keys.append(events["part"].to_numpy()[rows])
        if keys:
            rows = rows[np.lexsort(keys)]
        # One sort of whole numbers is several times faster than a stable one.
        by_pair = np.sort(pair_of_row[rows].astype(np.int64) * len(rows) + np.arange(len(rows)))
        self.order[places] = rows[by_pair % max(len(rows), 1)]

    def _silence_partial_returns(self, amounts: np.ndarray, pair: np.ndarray) -> None:
        """A return after which the user still holds some of the item says nothing. Only earlier events count."""
        is_return = self.verdicts == Verdict.RETURN
        counted = np.isin(pair, pair[is_return]) & (is_return | (self.verdicts == Verdict.PURCHASE))
        places = np.flatnonzero(counted & np.isfinite(amounts))
        change = pd.Series(np.where(is_return[places], -amounts[places], amounts[places]))
        total = change.groupby(pair[places]).cumsum()
        # What was bought before the file begins may be returned within it; that is no debt against later purchases.
        held = total - total.groupby(pair[places]).cummin().clip(upper=0)
        self.verdicts[places[is_return[places] & (held.to_numpy() > 1e-6)]] = Verdict.SILENT

    def deciding(self, visible: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, the place of the event that decides among the `visible` ones, and whether there is one."""
        size = len(self.order)
        if self.rule is None:
            keys = _STRENGTH[self.verdicts].astype(np.int64)
            keys *= size
            keys += np.arange(size)
        else:
            keys = np.arange(size) if self.rule == "last" else np.arange(size)[::-1].copy()
        if visible is not None:
            keys[~visible] = -1
        best = np.maximum.reduceat(keys, self.starts)
        places = size - 1 - best if self.rule == "first" else best % size
        return np.where(best >= 0, places, self.starts), best >= 0

    def says_something(self, places: np.ndarray) -> np.ndarray:
        """A pair of nothing but blank ratings or ignored events is neither liked nor disliked."""
        return (self.verdicts[places] != Verdict.SILENT) | (self.rule is not None)


def settle(events: pd.DataFrame, rule: str | None) -> pd.DataFrame:
    """The deciding row of each pair, sorted by user and item, with `liked` and `says_something`.

    A pair that is in two parts stays in the earlier one.
    """
    timelines, visible = Timelines(events, rule), None
    if "part" in events:
        part = events["part"].to_numpy()[timelines.order]
        visible = part == np.repeat(part[timelines.starts], np.diff(timelines.starts, append=len(part)))
    places, _ = timelines.deciding(visible)
    pairs = events.take(timelines.order[places])
    pairs["liked"], pairs["says_something"] = is_like(timelines.verdicts[places]), timelines.says_something(places)
    return pairs
