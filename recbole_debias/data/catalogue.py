"""What the user says of the items themselves: which of them may be ranked, and what the item file holds."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_debias.data.reading import names, values
from recbole_debias.data.reading.formats import open_table
from recbole_debias.data.reading.matching import match_ids
from recbole_debias.data.reading.table import Layout, match
from recbole_debias.data.reading.titles import read_item_file
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import LIMITS, DataSettings, Settings

logger = logging.getLogger(__name__)


def read_item_ids(given: str | Path | pd.DataFrame | Iterable[object], settings: DataSettings) -> list[str]:
    """The distinct ids in the item column of a file or a DataFrame, or the given ids themselves as text."""
    if not isinstance(given, str | Path | pd.DataFrame):
        return list(dict.fromkeys(map(str, given)))
    wanted = {"item": names.catalogue_id(settings)}
    layout = Layout(wanted, settings.encoding, quoted=settings.quoted, may_be_empty=True)
    with open_table(given if isinstance(given, pd.DataFrame) else Path(given), layout) as table:
        places = match(table.header, wanted, table.where)
        if not places:
            raise InputError(
                f"Found no item column in {table.where}, whose header reads {[*map(names.shown, table.header[:20])]}. "
                f"Put the name {settings.ITEM_ID_FIELD} above the ids."
            )
        [cells] = table.read([places["item"]])
        return values.ids(cells, "item").categories.tolist() if len(cells) else []


def limited(rows: Rows, settings: Settings, limits: Collection[str] = LIMITS) -> Rows:
    """The rows with the settings' `candidates` and `blocked`, or with those of the two that `limits` names.

    Unknown ids are kept too, since newer data may know an item that these rows do not.
    """
    lists: dict[str, Any] = {name: getattr(settings, name) for name in LIMITS if name in limits}
    for name, given in lists.items():
        if given is not None:
            lists[name] = _as_the_data_spells_them(name, read_item_ids(given, settings), rows)
    rows = replace(rows, **lists)
    if not rows.is_allowed[1:].any():
        raise InputError("No item of the data is left to rank: each is blocked, or is not among the candidates.")
    return rows


def _as_the_data_spells_them(name: str, ids: list[str], rows: Rows) -> list[str]:
    numbers = match_ids(pd.Index(ids, dtype=object), pd.Index(rows.item_ids[1:])).numbers
    unknown = [one for one, number in zip(ids, numbers, strict=True) if not number]
    if unknown:
        message = "%s of the %s ids in '%s' are not items of the data, such as '%s'."
        logger.warning(message, f"{len(unknown):,}", f"{len(ids):,}", name, unknown[0])
    return sorted([*(rows.item_ids[number] for number in numbers if number), *unknown])


def described(rows: Rows, settings: DataSettings, titles: pd.Series | None = None) -> Rows:
    """The rows with the titles and the other columns of `item_file`, or else with the `titles` of the events."""
    columns = None
    if settings.item_file:
        table, title = read_item_file(Path(settings.item_file), settings)
        if not table.index.isin(rows.item_ids[1:]).any():
            raise InputError(f"{settings.item_file} has no item of the data, such as '{rows.item_ids[1]}'.")
        columns = {name: _by_item(table[name], rows) for name in table}
        titles = None if title is None else table[title]
    if titles is None:
        return replace(rows, titles=None, item_columns=columns)
    by_item = _by_item(titles, rows)
    logger.info("  Found titles for %s of %s items.", f"{sum(map(bool, by_item)):,}", f"{len(by_item) - 1:,}")
    return replace(rows, titles=by_item, item_columns=columns)


def _by_item(cells: pd.Series, rows: Rows) -> list[str]:
    return ["", *cells.reindex(rows.item_ids[1:]).fillna("")]
