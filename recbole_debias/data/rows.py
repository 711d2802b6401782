"""Split interactions as plain arrays: all that a run knows of its data."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

PADDING = "[PAD]"


class Part(IntEnum):
    """Where a row belongs. Runs store these numbers."""

    TRAIN = 0
    VALID = 1
    TEST = 2
    EXCLUDED = 3  # In no part, yet not to be recommended: a dislike, or the history of a user who is only tested.


PARTS = {"train": Part.TRAIN, "valid": Part.VALID, "test": Part.TEST}
# The columns of a table of pairs that become `Rows.latest`.
LATEST = [f"latest in {name}" for name in PARTS]


@dataclass(frozen=True)
class Rows:
    """One row for each (user, item) pair, sorted by both. Id 0 is padding; the others follow the sorted raw ids."""

    user: np.ndarray
    item: np.ndarray
    part: np.ndarray
    liked: np.ndarray
    user_ids: list[str]
    item_ids: list[str]
    time: np.ndarray | None = None  # Where the order of events matters, each row's turn: no two are equal.
    rating: np.ndarray | None = None
    intervened: np.ndarray | None = None
    given_time: np.ndarray | None = None  # The file's own times, where `time` holds turns.
    # Only when split by time: `[rows, 3]`, the pair's latest like at the end of each part, or NaN if none stood then.
    latest: np.ndarray | None = None
    titles: list[str] | None = None
    method: str = field(default="", compare=False)  # How the parts came about, in words.

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items, padding included."""
        return len(self.user_ids), len(self.item_ids)

    def likes(self, *parts: Part) -> np.ndarray:
        """For each row, is it a like in one of these parts."""
        return self.liked & np.isin(self.part, parts)

    def matrix(self, chosen: np.ndarray) -> csr_array:
        """The users × items matrix of the chosen rows. Its entries are in row order."""
        starts = np.zeros(self.shape[0] + 1, np.int32)
        np.cumsum(np.bincount(self.user[chosen], minlength=self.shape[0]), out=starts[1:])
        return csr_array((np.ones(starts[-1], np.float32), self.item[chosen], starts), shape=self.shape)

    @cached_property
    def train(self) -> csr_array:
        """The training likes, users × items."""
        return self.matrix(self.likes(Part.TRAIN))

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's training count."""
        return np.bincount(self.train.indices, minlength=self.shape[1])

    @cached_property
    def activity(self) -> np.ndarray:
        """Each user's training count."""
        return np.diff(self.train.indptr)

    @property
    def is_by_time(self) -> bool:
        """Are the parts three periods of time."""
        return self.latest is not None

    @cached_property
    def liked_in_the_end(self) -> np.ndarray:
        """Split by time, a later row may have taken a like back, or made one of a pair that is in no part."""
        return self.liked if self.latest is None else np.isfinite(self.latest[:, Part.TEST])

    @property
    def file_time(self) -> np.ndarray | None:
        """The times as the data gave them or, where it gave only an order, the turns."""
        return self.time if self.given_time is None or np.isnan(self.given_time).all() else self.given_time

    @cached_property
    def ages(self) -> np.ndarray | None:
        """For each entry of `train`, how long before the newest one it was last liked; `None` without times."""
        times: np.ndarray | None
        if self.latest is not None:
            times = self.latest[:, Part.TRAIN]
        else:
            times = self.time if self.given_time is None else self.given_time
        if times is None:
            return None
        times = times[self.likes(Part.TRAIN)]
        if np.isnan(times).all():
            return None
        ages = np.nanmax(times) - times
        return np.nan_to_num(ages, nan=np.nanmax(ages))

    @cached_property
    def horizon(self) -> float:
        """How far validation looks ahead. Half-lives are multiples of it, so they suit any unit and pace of time."""
        assert self.latest is not None
        now, then = (self.latest[self.likes(part), part].max() for part in (Part.TRAIN, Part.VALID))
        return float(then - now)

    @cached_property
    def barred(self) -> np.ndarray:
        """To add to scores: -inf for an item whose first like is still to come, and 0 for all others."""
        return np.where(self.is_by_time & (self.popularity == 0), -np.inf, 0).astype(np.float32)

    def recent_popularity(self, half_life: float) -> np.ndarray:
        """Each item's training count, with a like worth half as much for every `half_life` of its age."""
        assert self.ages is not None
        return np.bincount(self.train.indices, np.exp2(-self.ages / half_life), minlength=self.shape[1])

    def trained_on_for(self, part: Part) -> "Rows":
        """The rows of the model that is scored on `part`. Split by time, the tested one has learned validation too."""
        return self._before_test if self.is_by_time and part == Part.TEST else self

    @cached_property
    def _before_test(self) -> "Rows":
        return self._training_through(Part.VALID)

    def all_for_training(self) -> "Rows":
        """The rows of a model that is refit on everything."""
        return self._training_through(Part.TEST)

    def _training_through(self, last: Part) -> "Rows":
        latest = None if self.latest is None else np.broadcast_to(self.latest[:, [last]], self.latest.shape)
        liked = self.liked if latest is None else np.isfinite(latest[:, last])
        return replace(
            self, part=np.where(liked, Part.TRAIN, Part.EXCLUDED).astype(np.int8), liked=liked, latest=latest
        )

    def only(self, kept: np.ndarray) -> "Rows":
        """Some of the rows, with all ids as they are."""
        columns: dict[str, Any] = {name: values[kept] for name, values in self.arrays().items()}
        return replace(self, **columns)

    def without_test(self) -> "Rows":
        """The rows that a search may see."""
        if self.latest is None:
            return self.only(self.part != Part.TEST)
        # A dislike or a repeat may be from after the second cut, too.
        before = replace(self, latest=self.latest[:, [Part.TRAIN, Part.VALID, Part.VALID]])
        return before.only(self.likes(Part.TRAIN, Part.VALID))

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each part's size, and the entropy in nats of its item frequencies."""
        counts = {name: np.bincount(self.item[self.likes(part)]) for name, part in PARTS.items()}
        return {
            name: {"rows": int(count.sum()), "entropy": round(float(entr(count / count.sum()).sum()), 4)}
            for name, count in counts.items()
        }

    def arrays(self) -> dict[str, np.ndarray]:
        """The columns that are there, by name."""
        values: Iterable[tuple[str, Any]] = ((one.name, getattr(self, one.name)) for one in fields(self))
        return {name: value for name, value in values if isinstance(value, np.ndarray)}

    def fingerprint(self) -> str:
        """A hash that is equal for equal rows, ids and parts."""
        digest = hashlib.sha256(json.dumps([self.user_ids, self.item_ids]).encode())
        for name, values in self.arrays().items():
            if name != "given_time":  # Nothing is learned from it.
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()
