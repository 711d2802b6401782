"""Which items one request may list: its candidates, its block list, and its conditions on the item file's columns."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recbole_debias.data.catalogue import read_item_ids
from recbole_debias.data.reading.names import plain
from recbole_debias.errors import InputError, nearest
from recbole_debias.outputs import expanded
from recbole_debias.serving.known import Known
from recbole_debias.serving.once import BuiltOnce
from recbole_debias.serving.request import as_text
from recbole_debias.settings.schema import DataSettings

logger = logging.getLogger(__name__)

type ItemList = Iterable[object] | pd.DataFrame | str | os.PathLike[str]
type Where = Mapping[str, Any] | Iterable[str] | str

# A column is split by the first of these that it holds. A comma between digits belongs to a number.
_SEPARATORS = [re.compile(pattern) for pattern in (r"\|", ";", r"(?<!\d),|,(?!\d)")]
_AROUND_A_VALUE = " \t[]'\""  # A list that was written out as text, `['a', 'b']`, is one too.


class Limits(NamedTuple):
    """What a request says of the items. `None` sets no limit."""

    candidates: ItemList | None
    blocked: ItemList | None
    where: Where | None


class ItemFilter:
    """Turns a request's limits into a mask over the items."""

    def __init__(self, known: Known, settings: DataSettings) -> None:
        self.known, self.settings = known, settings
        self._indexes = BuiltOnce[dict[str, np.ndarray]]()

    def barred(self, listable: np.ndarray, limits: Limits) -> np.ndarray | None:
        """To add to scores: -inf for each item that the request leaves out. `None` if it sets no limit.

        `listable` marks the items that the model would list without these limits.
        """
        candidates, blocked, where = limits
        if candidates is None and blocked is None and where is None:
            return None
        allowed = listable.copy()
        if candidates is not None:
            allowed &= self._named(candidates, "candidates")
        if blocked is not None:
            allowed &= ~self._named(blocked, "blocked")
        for column, values in _conditions(where or {}).items():
            allowed &= self._having(column, values)
        if not allowed[1:].any():
            raise InputError("No item is left to list: each is blocked, is no candidate, or does not meet 'where'.")
        return np.where(allowed, np.float32(0), np.float32(-np.inf))

    def _mask(self, items: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.known.rows.shape[1], bool)
        mask[items] = True
        return mask

    def _named(self, given: ItemList, name: str) -> np.ndarray:
        if not isinstance(given, Iterable | os.PathLike):
            raise InputError(f"Bad value {given!r} for '{name}': give a list of ids, a table or a file.")
        ids = read_item_ids(expanded(given) if isinstance(given, str | os.PathLike) else given, self.settings)
        items = self.known.items.numbers_of(ids)
        if len(unknown := np.flatnonzero(items == 0)):
            message = "%s of the %s ids in '%s' are not items of the run, such as '%s'."
            logger.warning(message, f"{len(unknown):,}", f"{len(ids):,}", name, ids[unknown[0]])
        return self._mask(items)

    def _having(self, asked: str, values: list[str]) -> np.ndarray:
        """A mask of the items that have any of the values in a column."""
        columns = self.known.rows.item_columns
        if not columns:
            raise InputError(f"The run has no item file, so it has no column '{asked}'. Give one with --item_file.")
        column = asked if asked in columns else next((one for one in columns if plain(one) == plain(asked)), None)
        if column is None:
            raise InputError(f"The item file has no column '{asked}'. {nearest(asked, columns)}".strip())
        if not values:
            raise InputError(f"'where' gives no value for the column '{column}'.")
        index = self._indexes.get(column, lambda: _items_by_value(columns[column]))
        found = [index[key] for key in map(_as_key, values) if key in index]
        if missing := [value for value in values if _as_key(value) not in index]:
            problem = f"No item of the run has '{missing[0]}' in the column '{column}'."
            if not found:
                single_values = [key for key in index if "|" not in key]
                raise InputError(f"{problem} {nearest(missing[0], single_values)}".strip())
            logger.warning("%s That leaves out %d of the %d values.", problem, len(missing), len(values))
        return self._mask(np.concatenate(found))


def _conditions(where: Where) -> dict[str, list[str]]:
    """The values that each column may have, from a mapping or from texts such as `genres=Comedy`."""
    if isinstance(where, Mapping):
        return {str(column): as_text(values) for column, values in where.items()}
    conditions = defaultdict(list)
    for condition in as_text(where):
        column, has_value, value = condition.partition("=")
        if not has_value:
            raise InputError(f"Bad value '{condition}' for 'where': write COLUMN=VALUE, such as genres=Comedy.")
        conditions[column.strip().lower()].append(value)
    return conditions


def _as_key(value: str) -> str:
    return value.strip(_AROUND_A_VALUE).casefold()


def _items_by_value(cells: Sequence[str]) -> dict[str, np.ndarray]:
    """An item is found by its whole cell, and by each of the values in it."""
    separator = next((one for one in _SEPARATORS if any(map(one.search, cells))), _SEPARATORS[0])
    items = defaultdict(list)
    for item, cell in enumerate(cells):
        for key in {_as_key(value) for value in (cell, *separator.split(cell))} - {""}:
            items[key].append(item)
    return {key: np.array(found) for key, found in items.items()}
