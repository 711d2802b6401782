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
    TRAIN = 0
    VALID = 1
    TEST = 2
    KNOWN = 3  # In no part, yet not to be recommended: a dislike, or the history of a user who is only tested.


PARTS = {"train": Part.TRAIN, "valid": Part.VALID, "test": Part.TEST}


@dataclass(frozen=True)
class Rows:
    """One row for each (user, item) pair, sorted by both. Id 0 is padding; the others follow the sorted raw ids."""

    user: np.ndarray
    item: np.ndarray
    part: np.ndarray
    liked: np.ndarray
    user_ids: list[str]
    item_ids: list[str]
    time: np.ndarray | None = None
    rating: np.ndarray | None = None
    intervened: np.ndarray | None = None
    titles: list[str] | None = None
    method: str = field(default="", compare=False)  # How the parts came about, in words.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.item_ids)

    def likes(self, *parts: Part) -> np.ndarray:
        return self.liked & np.isin(self.part, parts)

    def matrix(self, chosen: np.ndarray) -> csr_array:
        """The users × items matrix of the chosen rows. Its entries are in row order."""
        starts = np.zeros(self.shape[0] + 1, np.int32)
        np.cumsum(np.bincount(self.user[chosen], minlength=self.shape[0]), out=starts[1:])
        return csr_array((np.ones(starts[-1], np.float32), self.item[chosen], starts), shape=self.shape)

    @cached_property
    def train(self) -> csr_array:
        return self.matrix(self.likes(Part.TRAIN))

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's training count."""
        return np.bincount(self.train.indices, minlength=self.shape[1])

    @cached_property
    def activity(self) -> np.ndarray:
        """Each user's training count."""
        return np.diff(self.train.indptr)

    def all_for_training(self) -> "Rows":
        return replace(self, part=np.where(self.liked, Part.TRAIN, Part.KNOWN).astype(np.int8))

    def only(self, kept: np.ndarray) -> "Rows":
        """Some of the rows, with all ids as they are."""
        columns: dict[str, Any] = {name: values[kept] for name, values in self.arrays().items()}
        return replace(self, **columns)

    def without_test(self) -> "Rows":
        return self.only(self.part != Part.TEST)

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each part's size, and the entropy in nats of its item frequencies."""
        counts = {name: np.bincount(self.item[self.likes(part)]) for name, part in PARTS.items()}
        return {
            name: {"rows": int(count.sum()), "entropy": round(float(entr(count / count.sum()).sum()), 4)}
            for name, count in counts.items()
        }

    def arrays(self) -> dict[str, np.ndarray]:
        values: Iterable[tuple[str, Any]] = ((one.name, getattr(self, one.name)) for one in fields(self))
        return {name: value for name, value in values if isinstance(value, np.ndarray)}

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([self.user_ids, self.item_ids]).encode())
        for values in self.arrays().values():
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()
