"""Split interactions as plain arrays: all that a run knows of its data."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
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
# Those that hold a pair's opinion at the end of each part, where a split knows more than the pair's one row tells.
OPINIONS = [f"opinion in {name}" for name in PARTS]


def decayed_counts(likes: csr_array, ages: np.ndarray | None, half_life: float) -> np.ndarray:
    """Each item's count in a users × items matrix whose entries have these ages."""
    assert ages is not None
    return np.bincount(likes.indices, np.exp2(-ages / half_life), minlength=likes.shape[1])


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
    # Only where the data has dislikes: `[3, items]`, what `approval.py` makes of all that is known after each part.
    approvals: np.ndarray | None = None
    titles: list[str] | None = None
    item_columns: dict[str, list[str]] | None = None  # Those of the item file, each with a cell for every item.
    candidates: list[str] | None = None  # The raw ids of the only items that are ranked.
    blocked: list[str] | None = None  # Those of items that never are.
    borrows_validation: bool = False  # Validation was cut from a training file, and goes back before the test.
    method: str = field(default="", compare=False)  # How the parts came about, in words.

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items, padding included."""
        return len(self.user_ids), len(self.item_ids)

    def likes(self, *parts: Part) -> np.ndarray:
        """For each row, is it a like in one of these parts."""
        in_parts = [self.part == int(part) for part in parts]  # Far faster than `np.isin`.
        return self.liked & np.any(in_parts, axis=0)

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

    @property
    def tests_a_second_model(self) -> bool:
        """Whether the model that is tested is trained again, on the training and the validation rows."""
        return self.is_by_time or self.borrows_validation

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
    def is_allowed(self) -> np.ndarray:
        """For each item, do `candidates` and `blocked` let it be ranked."""
        allowed = np.ones(self.shape[1], bool)
        if self.candidates is not None:
            allowed[1:] &= pd.Index(self.item_ids[1:]).isin(self.candidates)
        if self.blocked:
            allowed[1:] &= ~pd.Index(self.item_ids[1:]).isin(self.blocked)
        return allowed

    @cached_property
    def barred(self) -> np.ndarray:
        """To add to scores: -inf for an item that is not allowed or whose first like is still to come, and else 0."""
        is_to_come = self.is_by_time & (self.popularity == 0)
        return np.where(is_to_come | ~self.is_allowed, -np.inf, 0).astype(np.float32)

    @property
    def approval(self) -> np.ndarray:
        """How much better each item was rated in training than its raters' other items; all 0 without dislikes."""
        return np.zeros(self.shape[1], np.float32) if self.approvals is None else self.approvals[Part.TRAIN]

    def recent_popularity(self, half_life: float) -> np.ndarray:
        """Each item's training count, with a like worth half as much for every `half_life` of its age."""
        return decayed_counts(self.train, self.ages, half_life)

    def trained_on_for(self, part: Part) -> Rows:
        """The rows of the model that is scored on `part`."""
        return self._before_test if self.tests_a_second_model and part == Part.TEST else self

    @cached_property
    def _before_test(self) -> Rows:
        if self.is_by_time:
            return self._training_through(Part.VALID)
        part = np.where(self.part == Part.VALID, Part.TRAIN, self.part).astype(np.int8)
        return replace(self.as_known_after(Part.VALID), part=part, borrows_validation=False)

    def all_for_training(self) -> Rows:
        """The rows of a model that is refit on everything."""
        return self._training_through(Part.TEST)

    def _training_through(self, last: Part) -> Rows:
        known = self.as_known_after(last)
        liked = known.liked_in_the_end
        part = np.where(liked, Part.TRAIN, Part.EXCLUDED).astype(np.int8)
        return replace(known, part=part, liked=liked, borrows_validation=False)

    def as_known_after(self, part: Part) -> Rows:
        """With what changes from part to part as it stood at the end of this one, for all three."""
        latest = None if self.latest is None else np.broadcast_to(self.latest[:, [part]], self.latest.shape)
        return replace(self, latest=latest, approvals=None if self.approvals is None else self.approvals[[part] * 3])

    def only(self, kept: np.ndarray) -> Rows:
        """Some of the rows, with all ids as they are."""
        columns: dict[str, Any] = {name: values[kept] for name, values in self.arrays().items() if name != "approvals"}
        return replace(self, **columns)

    def without_test(self) -> Rows:
        """The rows that a search may see."""
        known = [Part.TRAIN, Part.VALID, Part.VALID]
        before = replace(self, approvals=None if self.approvals is None else self.approvals[known])
        if self.latest is None:
            return before.only(self.part != Part.TEST)
        # A dislike or a repeat may be from after the second cut, too.
        return replace(before, latest=self.latest[:, known]).only(self.likes(Part.TRAIN, Part.VALID))

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each part's size, and the entropy in nats of its item frequencies."""
        counts = {name: np.bincount(self.item[self.likes(part)]) for name, part in PARTS.items()}
        return {
            name: {"rows": int(count.sum()), "entropy": round(float(entr(count / count.sum()).sum()), 4)}
            for name, count in counts.items()
        }

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that are there, by name."""
        values: Iterable[tuple[str, Any]] = ((one.name, getattr(self, one.name)) for one in fields(self))
        return {name: value for name, value in values if isinstance(value, np.ndarray)}

    def plain_values(self) -> dict[str, Any]:
        """What a run stores as JSON: all but the arrays and the `method`."""
        names = ("user_ids", "item_ids", "titles", "item_columns", "candidates", "blocked", "borrows_validation")
        return {name: getattr(self, name) for name in names}

    def fingerprint(self) -> str:
        """A hash that is equal for equal rows, ids, parts and limits on what is ranked."""
        digest = hashlib.sha256(json.dumps([self.user_ids, self.item_ids]).encode())
        if protocol := [one for one in (self.candidates, self.blocked, self.borrows_validation) if one]:
            digest.update(json.dumps([bool(self.candidates), *protocol]).encode())
        for name, values in self.arrays().items():
            if name != "given_time":  # Nothing is learned from it.
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()
