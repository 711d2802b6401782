"""Another system's lists, best first and in the past's numbers. They take as much memory as they have rows."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute
from scipy.sparse import csr_array

from recbole_debias.auditing.past import Past
from recbole_debias.data.reading.lists import ListColumns, ListRows, read_list_rows
from recbole_debias.data.reading.matching import match_ids
from recbole_debias.errors import InputError
from recbole_debias.outputs import recognises
from recbole_debias.serving.writing import are_columns_of_lists, is_lists_file
from recbole_debias.settings.schema import DataSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GivenLists:
    """The entries of all lists, one list after another."""

    user_ids: pd.Index  # Of each list, as the file writes them.
    users: np.ndarray  # The past's number for the user of each list; 0 for one with no history.
    lengths: np.ndarray  # Of each list.
    items: np.ndarray  # Of each entry. Items that nobody likes are numbered after the catalogue.
    scores: np.ndarray | None  # Of each entry, falling within a list. `None` if the file has none that do.
    item_ids: pd.Index  # By number, padding included, as the file writes them.
    unknown_item_ids: pd.Index  # Those after the catalogue.

    @cached_property
    def starts(self) -> np.ndarray:
        """The first entry of each list."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def with_history(self) -> np.ndarray:
        """The lists whose user has a history, in the order of the past's users. All figures are about these."""
        return np.argsort(self.users)[np.count_nonzero(self.users == 0) :]

    def places(self) -> np.ndarray:
        """Each entry's place in its list, from 1."""
        return np.arange(1, len(self.items) + 1) - np.repeat(self.starts, self.lengths)

    def padded(self, by_entry: np.ndarray, chosen: np.ndarray, width: int) -> np.ndarray:
        """The first `width` values of each chosen list. 0 fills a short one, and none is wider than the longest."""
        lengths = self.lengths[chosen]
        place = np.arange(min(width, lengths.max(initial=1)))
        values = by_entry.take(self.starts[chosen, None] + place, mode="clip")
        values[place >= lengths[:, None]] = 0
        return values

    def are_among(self, pairs: csr_array) -> np.ndarray:
        """For each entry, are its user and item in `pairs`, a matrix of the past's users × its items."""
        known = np.where(self.items < pairs.shape[1], self.items, 0)
        return pairs[np.repeat(self.users, self.lengths), known] > 0

    def only(self, kept: np.ndarray) -> Self:
        """The lists with only the `kept` entries. A list may become empty."""
        lengths = np.diff(np.r_[0, np.cumsum(kept)][self.starts + self.lengths], prepend=0)
        scores = None if self.scores is None else self.scores[kept]
        return replace(self, lengths=lengths, items=self.items[kept], scores=scores)


@dataclass(frozen=True)
class Checks:
    """All that was odd in a file of lists."""

    counts: dict[str, int]
    notes: list[str]  # One for each count that calls for it. No user is named, as these go on the page.


def is_ours(source: Path | pd.DataFrame) -> bool:
    """Whether the lists have the form that `recommend` and `rerank` give them."""
    if isinstance(source, pd.DataFrame):
        return are_columns_of_lists(source.columns)
    return recognises(is_lists_file, source)


def read_lists(
    source: Path | pd.DataFrame, past: Past, settings: DataSettings, columns: ListColumns
) -> tuple[GivenLists, Checks]:
    """Only a row with no user or no item, and a repeat within a list, are left out."""
    if is_ours(source):  # We write them in one way, however the data set was saved.
        settings = settings.model_copy(update={"encoding": "utf-8", "quoted": True})
    read = read_list_rows(source, settings, columns)
    pyarrow.default_memory_pool().release_unused()
    logger.info("Read %s rows of lists from %s.", f"{len(read.user) + read.incomplete:,}", read.where)
    logger.info("  Columns: %s.", ", ".join(f"{name} ({role})" for name, role in read.roles.items()))
    user_ids, item_ids = read.user.categories, read.item.categories
    users, items = match_ids(user_ids, past.user_ids), match_ids(item_ids, past.item_ids)
    _require_shared_ids(read.where, "user", users.numbers, user_ids, past.user_ids)
    _require_shared_ids(read.where, "item", items.numbers, item_ids, past.item_ids)

    is_unknown = items.numbers == 0
    item_numbers = np.where(is_unknown, len(past.item_ids) + np.cumsum(is_unknown, dtype=np.int32), items.numbers)
    spellings = np.array([*past.rows.item_ids, *item_ids[is_unknown]], object)
    spellings[item_numbers] = item_ids
    order = _without_repeats(_best_first(read), read)
    owner = read.user.codes[order]
    lists = GivenLists(
        user_ids=user_ids,
        users=users.numbers,
        lengths=np.bincount(owner, minlength=len(user_ids)),
        items=item_numbers[read.item.codes[order]],
        scores=None if read.score is None else _falling(read.score[order], owner),
        item_ids=pd.Index(spellings),
        unknown_item_ids=item_ids[is_unknown],
    )
    counts = _count_oddities(read, order, lists, past) | {"respelled_ids": users.respelled + items.respelled}
    checks = Checks(counts, _notes(counts, read, lists))
    for note in checks.notes:
        logger.warning("  %s", note)
    return lists, checks


def _require_shared_ids(where: str, kind: str, numbers: np.ndarray, ids: pd.Index, known: pd.Index) -> None:
    if not numbers.any():
        raise InputError(
            f"No {kind} of {where} has a like in the data set. Its ids look like '{ids[0]}', and those of the data set "
            f"like '{known[0]}'. Were the lists made from this data, and do they hold its ids, not a model's numbers?"
        )


def _best_first(read: ListRows) -> np.ndarray:
    """The rows by user, then by rank, then by score. Blanks come last, and ties keep the order of the file."""
    keys = [read.user.codes]
    if read.rank is not None:
        keys.append(np.where(np.isnan(read.rank), np.inf, read.rank))
    if read.score is not None:
        keys.append(np.where(np.isnan(read.score), np.inf, -read.score))
    # Most files are in order already, and looking is many times faster than sorting.
    is_tied, is_in_order = np.ones(len(read.user) - 1, bool), True
    for key in keys:
        is_in_order &= not (is_tied & (key[1:] < key[:-1])).any()
        is_tied &= key[1:] == key[:-1]
    if is_in_order:
        return np.arange(len(read.user))
    # Sorting by user first leaves short runs, which stay in the cache while each is sorted.
    by_user = np.argsort(keys[0], kind="stable")
    table = pyarrow.table({str(number): key[by_user] for number, key in enumerate(keys)})
    return by_user[pyarrow.compute.sort_indices(table, [(name, "ascending") for name in table.column_names])]


def _without_repeats(order: np.ndarray, read: ListRows) -> np.ndarray:
    """An item that is in a list twice keeps its better place."""
    pairs = read.user.codes[order].astype(np.int64) * len(read.item.categories) + read.item.codes[order]
    if np.diff(np.sort(pairs)).all():
        return order
    return order[np.sort(np.unique(pairs, return_index=True)[1])]


def _falling(scores: np.ndarray, owner: np.ndarray) -> np.ndarray | None:
    """The scores if they fall along every list, or their negatives if they rise, as distances do."""
    if not np.isfinite(scores).all():
        return None
    steps = np.diff(scores)[owner[1:] == owner[:-1]]
    if (steps <= 0).all():
        return scores
    return -scores if (steps >= 0).all() else None


def _count_oddities(read: ListRows, order: np.ndarray, lists: GivenLists, past: Past) -> dict[str, int]:
    deciding = read.score if read.rank is None else read.rank
    blank = tied = 0
    if deciding is not None:
        deciding, owner = deciding[order], read.user.codes[order]
        blank = int(np.isnan(deciding).sum())
        tied = int(((deciding[1:] == deciding[:-1]) & (owner[1:] == owner[:-1])).sum())
    counts = {
        "rows": len(read.user) + read.incomplete,
        "lists": len(lists.users),
        "shortest": lists.lengths.min(),
        "longest": lists.lengths.max(),
        "short_lists": np.count_nonzero(lists.lengths < lists.lengths.max()),
        "incomplete_rows": read.incomplete,
        "repeated_rows": len(read.user) - len(order),
        "blank_rows": blank,
        "tied_rows": tied,
        "unknown_users": np.count_nonzero(lists.users == 0),
        "unknown_items": len(lists.unknown_item_ids),
        "rows_of_unknown_items": np.count_nonzero(lists.items >= past.rows.shape[1]),
        "rows_liked_already": np.count_nonzero(lists.are_among(past.rows.train)),
        "users_with_no_list": len(past.user_ids) - len(lists.with_history),
    }
    return {key: int(count) for key, count in counts.items()}


def _notes(counts: dict[str, int], read: ListRows, lists: GivenLists) -> list[str]:
    wording = {
        "incomplete_rows": "{incomplete_rows:,} row(s) have no user or no item, and are left out.",
        "repeated_rows": "{repeated_rows:,} row(s) repeat an item within a list. It keeps its best place.",
        "short_lists": (
            "The lists are ragged, with {shortest:,} to {longest:,} items: {short_lists:,} of {lists:,} are shorter "
            "than the longest."
        ),
        "blank_rows": "{blank_rows:,} row(s) have a blank {deciding}, and come last in their lists.",
        "tied_rows": "{tied_rows:,} row(s) tie with the one before in their {deciding}. They keep {tie_break}.",
        "unknown_users": (
            "{unknown_users:,} list(s) are for unknown users, who have no like in the data set. They are in no figure."
        ),
        "unknown_items": (
            "{rows_of_unknown_items:,} row(s) hold {unknown_items:,} unknown item(s), such as '{example}', that nobody "
            "likes in the data set. They keep their places, as items with no likes."
        ),
        "rows_liked_already": (
            "{rows_liked_already:,} row(s) hold an item that their user likes already. It can never be a hit."
        ),
        "users_with_no_list": "{users_with_no_list:,} user(s) of the data set have no list.",
        "respelled_ids": (
            "{respelled_ids:,} id(s) are written otherwise than in the data set, as 7 for 7.0, and were matched."
        ),
    }
    has_both = read.rank is not None and read.score is not None
    words = {
        "deciding": "score" if read.rank is None else "rank",
        "tie_break": "the order of their scores" if has_both else "the order of the file",
        "example": next(iter(lists.unknown_item_ids), ""),
    }
    notes = [text.format(**counts, **words) for key, text in wording.items() if counts[key]]
    if read.rank is None and read.score is None:
        notes.insert(0, "There is no rank and no score, so each list is taken in the order of its rows.")
    if has_both and lists.scores is None:
        notes.insert(0, "The scores do not follow the ranks, so only the ranks are used.")
    return notes
