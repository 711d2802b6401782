"""What a split is, and the steps from events to rows that splits share. The splits themselves are in `splits/`."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from recbole_debias.data import cleaning
from recbole_debias.data.feedback.standing import codes
from recbole_debias.data.rows import PARTS, Part, Rows
from recbole_debias.data.selecting import deal
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import Settings


@dataclass(frozen=True)
class Likes:
    """The likes to be split: one for each pair of a user and an item, sorted by both. Ids count from 1."""

    user: np.ndarray
    item: np.ndarray
    time: np.ndarray | None  # `None` if the data has no times, and NaN for a like that has none.

    def __len__(self) -> int:
        return len(self.user)

    @classmethod
    def of(cls, rows: Rows) -> Likes:
        """The likes among `rows`."""
        return cls(rows.user[rows.liked], rows.item[rows.liked], None if rows.time is None else rows.time[rows.liked])


class Split:
    """A rule that gives each like its part. A subclass needs only `parts`; docs/extending-parts.md has an example.

    Attributes:
        name: The name under which `eval_args.split` gives it.
        arguments: What follows the name there. Unless `check` is overridden, these are three shares.
        settings: The run's settings.
    """

    honours: ClassVar[tuple[str, ...]] = ("order",)  # Which of `cap`, `quota` and `order` in `eval_args` it reads.
    suits_sequences: ClassVar[bool] = False  # Is each user's held-out like later than their training likes.
    origin: ClassVar[str] = ""  # A few words for the log and the report.

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.name, self.arguments = settings.eval_args.split_name, settings.eval_args.split_arguments

    def check(self) -> None:
        """Raise a `ValueError` that says what to write, if `arguments` are of no use. No data has been read yet."""
        self.check_shares(3)

    def check_shares(self, count: int) -> None:
        """Require `count` shares, of which the first and the last two are for training, validation and test."""
        shares = self.arguments
        are_numbers = isinstance(shares, list) and all(
            isinstance(share, int | float) and 0 <= share < math.inf for share in shares
        )
        if not (are_numbers and len(shares) == count and min(shares[0], shares[-2], shares[-1]) > 0):
            raise ValueError(f"{self.name} takes {count} shares, above 0 for training, validation and test")

    def parts(self, likes: Likes, rng: np.random.Generator) -> np.ndarray:
        """`Part.TRAIN`, `Part.VALID` or `Part.TEST` for each like, shape [likes]. Draw from `rng` alone."""
        raise NotImplementedError

    def describe(self) -> str:
        """How the parts came about, in words."""
        words = [self.name]
        if self.arguments is not None:
            words.append(str(self.arguments))
        if self.origin:
            words.append(f"({self.origin})")
        return " ".join(words)

    # The three steps from events to split rows. Only a split that needs more than the likes overrides them.

    def events_for_rating_scale(self, events: pd.DataFrame) -> np.ndarray | slice:
        """The events that may set the scale of the ratings: not those that are known beforehand to be held out."""
        return slice(None)

    def pairs(self, events: pd.DataFrame) -> pd.DataFrame:
        """One row for each pair of a user and an item that passes the filters. So far, every like is for training."""
        pairs = cleaning.one_row_a_pair(events, self.settings)
        pairs = cleaning.within_count_filters(pairs, pairs["liked"].to_numpy(), self.settings)
        liked = pairs["liked"].to_numpy()
        return in_catalogue(pairs.assign(part=np.where(liked, Part.TRAIN, Part.EXCLUDED).astype(np.int8)), liked)

    def divide(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """The rows that were made from `pairs`, each in its final part."""
        return self.with_parts(rows, self.parts(Likes.of(rows), rng))

    def with_parts(self, rows: Rows, parts_of_likes: np.ndarray) -> Rows:
        """`rows` with their likes in the given parts."""
        count = np.count_nonzero(rows.liked)
        if np.shape(parts_of_likes) != (count,) or not np.isin(parts_of_likes, list(PARTS.values())).all():
            raise InputError(
                f"The split {self.name} must give Part.TRAIN, Part.VALID or Part.TEST for each of the {count:,} likes."
            )
        part = rows.part.copy()
        part[rows.liked] = parts_of_likes
        return replace(rows, part=part)

    def parts_of_opinions(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        """For each of the divided rows, the part with which its rating becomes known.

        Dislikes are held out as often as likes. Or the split would lower the mean rating of the items that it tests.
        """
        shares = [int(rows.likes(part).sum()) for part in PARTS.values()]
        drawn = deal(len(rows.part), np.flatnonzero(~rows.liked), list(PARTS.values()), shares, rng)
        return np.where(rows.liked, rows.part, drawn)


def in_catalogue(pairs: pd.DataFrame, liked: np.ndarray) -> pd.DataFrame:
    """The catalogue is what someone liked; dislikes within it are remembered."""
    user_likes, item_is_liked = (
        np.bincount(ids, liked)[ids] > 0 for ids in (codes(pairs, "user"), codes(pairs, "item"))
    )
    kept = user_likes & item_is_liked
    return pairs if kept.all() else pairs[kept]
