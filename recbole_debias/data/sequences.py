"""Histories: read from files of sequences, and built for sequential models."""

import numpy as np
import pandas as pd

from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError

NO_SEQUENCE = "No user has two training events, so there is no sequence to learn from."


def join_sequence_files(events: pd.DataFrame) -> pd.DataFrame:
    """One timeline a user from rows of (history, target) that overlap, as prefixes and later parts do.

    A held-out row's history is never trained on unless the training file holds it too.
    """
    is_target = events["time"] == 0
    if events.duplicated(["part", "sequence", "item"]).any():
        repeat = events[events.duplicated(["part", "sequence", "item"])].iloc[0]
        raise InputError(
            f"A sequence of user '{repeat['user']}' repeats the item '{repeat['item']}'. "
            "Lists here leave out a user's history, so remove the repeats."
        )
    length = events.groupby(["part", "sequence"])["time"].transform("size")
    events = events.assign(
        length=length, role=events["part"].where(is_target | (events["part"] == Part.TRAIN), Part.EXCLUDED)
    )
    # Shorter prefixes come first, so an event's first mention is in its place on the timeline.
    events = events.sort_values(["part", "length", "sequence", "time"], ignore_index=True)
    timeline = events.drop_duplicates(["user", "item"])
    # Such files give an order, and no times.
    timeline = timeline.assign(part=timeline["role"], turn=timeline.index.astype(float), time=np.nan)
    return timeline[["user", "item", "part", "turn", "time", "verdict"]]


def timelines(rows: Rows, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen rows by user and time, and for each how many of its user's come before it."""
    assert rows.time is not None
    order = np.flatnonzero(chosen)
    order = order[np.lexsort((rows.time[order], rows.user[order]))]
    user = rows.user[order]
    return order, np.arange(len(order)) - np.searchsorted(user, user)


def windows(items: np.ndarray, ends: np.ndarray, lengths: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each end, the last `width` at most of the `length` items before it, padded on the right; and their number."""
    lengths = np.minimum(lengths, width)
    stretches = np.lib.stride_tricks.sliding_window_view(np.r_[items, np.zeros(width, items.dtype)], width)
    histories = stretches[ends - lengths]
    histories[np.arange(width) >= lengths[:, None]] = 0
    return histories, lengths
