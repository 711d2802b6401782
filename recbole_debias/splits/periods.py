"""The three periods of a split by time. Nothing in a period can change what stood before it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recbole_debias.data.cleaning import in_core
from recbole_debias.data.feedback.standing import Timelines, codes, is_like
from recbole_debias.data.rows import LATEST, OPINIONS, PARTS, Part
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import DataSettings

_YEAR_1973, _YEAR_5138 = 1e8, 1e11  # In seconds since 1970.


def ticks_a_second(times: np.ndarray) -> int | None:
    """1 for seconds since 1970, 1,000 for milliseconds and so on; `None` for numbers that are no dates."""
    middle = np.nanmedian(times)
    return next((ticks for ticks in (1, 10**3, 10**6, 10**9) if _YEAR_1973 <= middle / ticks < _YEAR_5138), None)


def time_as_text(time: float, ticks: int | None) -> str:
    """A date where the time is one, and otherwise the number. `ticks` is what `ticks_a_second` gave."""
    if ticks is None or not 0 <= time / ticks < 9e9:
        return f"{time:.15g}"
    return f"{pd.Timestamp(time / ticks, unit='s'):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def given_cuts(rule: Sequence[str | float], times: np.ndarray) -> list[float]:
    """Two dates, or two numbers, on the scale of the file's times."""
    ticks = ticks_a_second(times)
    cuts = [pd.Timestamp(cut).timestamp() * (ticks or 1) if isinstance(cut, str) else float(cut) for cut in rule]
    first, last = np.nanmin(times), np.nanmax(times)
    if not first < cuts[0] < cuts[1] <= last:
        raise InputError(
            f"The cuts of TS, {rule[0]} and {rule[1]}, must be in order and within the times of the data, "
            f"which run from {time_as_text(first, ticks)} to {time_as_text(last, ticks)}."
        )
    return cuts


def can_be_cut(events: pd.DataFrame) -> bool:
    """Whether the events have at least three different times."""
    if "time" not in events:
        return False
    time = events["time"]
    return bool(time.between(time.min(), time.max(), inclusive="neither").any())


def cuts_by_shares(shares: Sequence[float], events: pd.DataFrame, timelines: Timelines) -> list[float]:
    """The times before which the given shares of the pairs were first liked. Rows of one time stay together."""
    time = events["time"].to_numpy()[timelines.order]
    time[~is_like(timelines.verdicts)] = np.nan
    first_likes = np.fmin.reduceat(time, timelines.starts)
    return np.nanquantile(first_likes, np.cumsum(shares[:2]) / sum(shares), method="higher").tolist()


def pairs_by_period(
    events: pd.DataFrame, timelines: Timelines, cuts: Sequence[float], settings: DataSettings
) -> pd.DataFrame:
    """One row for each pair, sorted by user and item, with its `part`, its `LATEST` likes and its `OPINIONS`.

    A pair belongs to the first period at whose end it stood as a like. Count filters apply anew at each end, to what
    stood then. A row with no time is in no part, and only the model that is refit on all rows learns from it.
    """
    order, starts = timelines.order, timelines.starts
    time, liked = events["time"].to_numpy()[order], is_like(timelines.verdicts)
    is_dated = ~np.isnan(time)
    table = events[["user", "item"]].take(order[starts]).reset_index(drop=True)

    # Each of these has an entry for each pair.
    user = codes(table, "user")
    latest = np.full((len(starts), len(PARTS)), np.nan)
    part = np.full(len(starts), Part.EXCLUDED, np.int8)
    rating_row = starts.copy()  # The event whose rating the pair keeps.
    was_liked = np.zeros(len(starts), bool)  # At the end of any period so far.
    is_sampled = np.ones(len(starts), bool)
    opinions = {}
    for period, end in zip(PARTS.values(), [*cuts, None], strict=True):
        deciding, has_events = timelines.deciding(None if end is None else time < end)
        is_liked = liked[deciding] & has_events & is_sampled
        user_sample = settings.user_sample if period == Part.TRAIN else None  # Drawn once, for all periods.
        stands = is_liked & in_core(table, is_liked, settings, user_sample)
        if user_sample:
            is_sampled = np.isin(user, user[stands])
        latest[stands, period] = np.nan_to_num(time[deciding[stands]], nan=np.nanmin(time))
        begins = stands & ~was_liked & is_dated[deciding]
        part[begins], rating_row[begins] = period, deciding[begins]
        was_liked |= is_liked
        if settings.use_dislikes and not liked.all():
            is_dislike = has_events & ~liked[deciding] & timelines.says_something(deciding)
            opinion = events["rating"].to_numpy()[order[deciding]] if "rating" in events else liked[deciding]
            opinions[OPINIONS[period]] = np.where(stands | is_dislike, opinion, np.nan).astype(np.float32)

    # A pair stays if it ever stood as a like, or if it never was one and speaks against its item.
    kept = np.isfinite(latest).any(1) | (~was_liked & timelines.says_something(deciding))
    first_like = np.minimum.reduceat(np.where(liked & is_dated, np.arange(len(time)), len(time)), starts)
    begun = order[np.where(was_liked & (first_like < len(time)), first_like, starts)]
    del time, first_like  # On a large file, memory peaks here.
    columns = {name: table[name].array for name in table}
    columns |= {"part": part, "liked": part != Part.EXCLUDED, "verdict": timelines.verdicts[deciding]}
    columns |= dict(zip(LATEST, latest.T, strict=True)) | opinions
    for name, row in {"time": begun, "turn": begun, "rating": order[rating_row]}.items():
        if name in events:
            columns[name] = events[name].to_numpy()[row]
    pairs = pd.DataFrame(columns, copy=False)
    return pairs if kept.all() else pairs[kept]


def returning_users(pairs: pd.DataFrame) -> int:
    """How many users have both a history and a like to find, in the held-out part that has fewer of them."""
    user, part = codes(pairs, "user"), pairs["part"].to_numpy()
    counts = []
    for later in (Part.VALID, Part.TEST):
        has_history = np.bincount(user, pairs[LATEST[later - 1]].notna()) > 0
        counts.append(int(np.count_nonzero(np.bincount(user, part == later)[has_history])))
    return min(counts)
