"""What a run knows of its users and items, in forms from which one user is read without touching the others."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from recbole_debias.data.queries import Histories
from recbole_debias.data.rows import PARTS, Part, Rows
from recbole_debias.errors import InputError, nearest
from recbole_debias.serving.once import BuiltOnce
from recbole_debias.serving.tables import KnownIds, KnownItemIds, Texts

Kinds = frozenset[str]  # Of a user's known items: some of the parts, and `disliked`.
EVERYTHING: Kinds = frozenset([*PARTS, "disliked"])
AS_TESTED: Kinds = frozenset(["train", "valid"])


def parse_exclude(exclude: Iterable[str] | str | None) -> Kinds:
    """The kinds of known item that lists leave out, from what the user wrote."""
    if exclude is None:
        return EVERYTHING
    is_listed = isinstance(exclude, Iterable) and not isinstance(exclude, str)
    names = exclude if is_listed else str(exclude).split(",")
    chosen = frozenset(str(name).strip() for name in names)
    options = [*PARTS, "disliked", "all", "none"]
    if unknown := chosen.difference(options):
        raise InputError(f"Bad value '{min(unknown)}' for 'exclude'. {nearest(min(unknown), options)}")
    return EVERYTHING if "all" in chosen else chosen - {"none"}


class Known:
    """The run's ids and titles, and each user's items. `rows` are the run's own, with their split."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.users, self.items = KnownIds(rows.user_ids), KnownItemIds(rows.item_ids)
        self.titles = Texts(rows.titles) if rows.titles else None
        self._matrices = BuiltOnce[csr_array]()
        self._histories = BuiltOnce[Histories]()

    def excluded(self, kinds: Kinds) -> csr_array:
        """The items of these kinds, users × items."""
        return self._matrices.get(kinds, lambda: self.rows.matrix(self._rows_of(kinds)))

    def likes(self, as_tested: bool) -> csr_array:
        """Users × items: all likes that still stand or, `as_tested`, those that were known before the test."""
        return self._matrices.get(as_tested, lambda: self.rows.matrix(self._past(as_tested)))

    def histories(self, as_tested: bool) -> Histories:
        """The same likes in the order of time."""
        return self._histories.get(as_tested, lambda: Histories.of(self.rows, self._past(as_tested)))

    def _past(self, as_tested: bool) -> np.ndarray:
        return self._rows_of(AS_TESTED) & self.rows.liked if as_tested else self.rows.liked_in_the_end

    def _rows_of(self, kinds: Kinds) -> np.ndarray:
        """A mask of the rows of these kinds. A like that is in no part counts with training."""
        rows, parts = self.rows, [PARTS[name] for name in kinds & PARTS.keys()]
        if "train" in kinds:
            parts.append(Part.EXCLUDED)
        in_no_part = np.where(rows.liked_in_the_end, "train" in kinds, "disliked" in kinds)
        return np.where(rows.liked, rows.likes(*parts), in_no_part)
